"""Finds the source files behind a user's front-end, and makes sure that Python imports them as they are now.

Python imports each module once, but a notebook or a Dask worker outlives edits. So this remembers which file, with
which contents, each module name stood for. When that changes, the users' modules are imported anew.
"""

import ast
import hashlib
import importlib.util
import py_compile
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

PACKAGE = Path(__file__).parents[2]


class UserFile(NamedTuple):
    """A module or a declared data file of the user's. `name` is the module's name, or else the file's path."""

    name: str
    path: Path
    digest: str

    @classmethod
    def read(cls, name: str, path: Path) -> UserFile:
        with path.open("rb") as file:
            return cls(name, path, hashlib.file_digest(file, "sha256").hexdigest())


_files_in_use: dict[str, UserFile] = {}
_folder_on_path: str | None = None


def prepare_imports(folder: Path | None, files: Collection[UserFile]) -> bool:
    """Make `import` give these versions of these modules, and return whether it had other versions.

    Parameters
    ----------
    folder
        For a front-end that is given as a file, the folder in which its imports are looked for.
    files
        The front-end's modules and declared files.
    """
    put_on_path(folder)
    outdated = any(_files_in_use.get(file.name, file) != file for file in files)
    if outdated:
        # An unchanged module may hold names from a changed one, so all of them go.
        for file in _files_in_use.values():
            _forget_module(file)
        _files_in_use.clear()
    for file in files:
        if file.name not in _files_in_use:
            _files_in_use[file.name] = file
            _check_bytecode_by_hash(file.path)
    return outdated


def forget_earlier_imports(files: Collection[UserFile]) -> None:
    """Forget modules that the user has imported, as in a notebook, since they may have been edited after that."""
    for file in files:
        if file.name not in _files_in_use and not is_installed(file.path):
            _forget_module(file)


def put_on_path(folder: Path | None) -> None:
    """Put this folder on `sys.path`, in place of the previous front-end's."""
    global _folder_on_path
    if _folder_on_path not in (None, str(folder)):
        with suppress(ValueError):
            sys.path.remove(str(_folder_on_path))
        _folder_on_path = None
    if folder and str(folder) not in sys.path:
        sys.path.append(str(folder))  # It comes last, so that no file beside the front-end hides a library.
        _folder_on_path = str(folder)


def _forget_module(file: UserFile) -> None:
    imported_from = getattr(sys.modules.get(file.name), "__file__", None)
    if not imported_from or Path(imported_from).resolve() != file.path.resolve():
        return  # It has not been imported, or a library has this name.
    name = file.name
    while name:  # A package holds its submodules as attributes, so it goes with them.
        sys.modules.pop(name, None)
        name = name.rpartition(".")[0]


def _check_bytecode_by_hash(path: Path) -> None:
    """By default Python compares only a source's size and whole second, and so it can miss a quick edit."""
    if path.suffix == ".py" and not is_installed(path) and Path(importlib.util.cache_from_source(str(path))).exists():
        with suppress(OSError):
            py_compile.compile(str(path), quiet=2, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)


def is_installed(path: Path) -> bool:
    return "site-packages" in path.parts or "dist-packages" in path.parts


def find_module(name: str) -> ModuleSpec | None:
    """Find a top-level module as `import` would, had no other front-end brought one of that name."""
    on_path = PathFinder.find_spec(name) if name in _files_in_use else None
    return on_path or importlib.util.find_spec(name)


def import_root(module: str) -> Path | None:
    """Return the folder from which Python would import a module, if there is one."""
    try:
        spec = find_module(module.partition(".")[0])
    except ValueError, ImportError:
        return None
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).parent
    return Path(str(spec.origin)).parent if spec and spec.has_location else None


def source_files(root: Path, module: str, *, other_folders: bool) -> set[UserFile]:
    """Return the files of a module and of all the user's modules that it imports, within functions too.

    Parameters
    ----------
    root, module
        The folder to import from, and the module's name.
    other_folders
        Whether to follow imports to other folders on `sys.path`. Libraries are always left out.
    """
    # Of an installed front-end, only its own package counts as the user's code.
    user_folder = root / module.partition(".")[0] if is_installed(root) else root
    files: dict[Path, UserFile] = {}
    pending = [(root, path) for path in _module_paths(root, module)]
    while pending:
        home, path = pending.pop()
        if path in files or path.is_relative_to(PACKAGE):
            continue
        files[path] = UserFile.read(_module_name(home, path), path)
        for name, level in _imports(path):
            paths = _module_paths(path.parents[level - 1] if level else home, name)
            for imported in paths:
                if imported.is_relative_to(user_folder) or not is_installed(imported):
                    pending.append((home, imported))
            if other_folders and not paths and not level and (other_root := _root_unless_library(name)):
                pending += [(other_root, imported) for imported in _module_paths(other_root, name)]
    return set(files.values())


def _imports(path: Path) -> Iterator[tuple[str, int]]:
    """Yield each name that the file imports, and the number of dots before it."""
    for node in ast.walk(ast.parse(path.read_bytes(), str(path))):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name, 0
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield f"{node.module}.{alias.name}" if node.module else alias.name, node.level


def _module_paths(root: Path, module: str) -> list[Path]:
    """Return the files under `root` that importing the module would run."""
    candidates, folder = [], root
    for part in module.split("."):
        candidates += [folder / f"{part}.py", folder / part / "__init__.py"]
        folder /= part
    return [path for path in candidates if path.is_file()]


def _module_name(root: Path, path: Path) -> str:
    if not path.is_relative_to(root):  # A relative import has climbed out of the folder.
        return str(path)
    return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def _root_unless_library(module: str) -> Path | None:
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or top == PACKAGE.name:
        return None
    root = import_root(module)
    if root is None or is_installed(root) or root.is_relative_to(sysconfig.get_path("stdlib")):
        return None
    return root
