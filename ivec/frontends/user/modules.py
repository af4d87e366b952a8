"""The modules behind users' front-ends: which files they are, and keeping them fresh and apart.

A Dask worker or a notebook outlives edits, and may load two folders whose modules have the same names.
"""

import ast
import hashlib
import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

PACKAGE = Path(__file__).parents[2]
_imported: dict[Path, str] = {}
"""The digest that each file had when this process last loaded it."""
_set_aside: dict[Path, dict[str, ModuleType]] = {}
_added: list[Path] = []
"""The one folder that is on `sys.path` for a front-end's sake."""


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def root_of(module: str) -> Path | None:
    """The folder from which Python would import it."""
    top = module.partition(".")[0]
    with suppress(ValueError, ImportError):
        if (found := importlib.util.find_spec(top)) and (found.has_location or found.submodule_search_locations):
            return Path(next(iter(found.submodule_search_locations or [str(found.origin)]))).parent
    return None


def _own_root(module: str) -> Path | None:
    """None for a library."""
    root = None if module.partition(".")[0] in (*sys.stdlib_module_names, PACKAGE.name) else root_of(module)
    return None if root is None or is_installed(root) or root.is_relative_to(sysconfig.get_path("stdlib")) else root


def _find(root: Path, module: str) -> Iterator[tuple[Path, Path]]:
    """The files under `root` that importing the module runs, each with `root`."""
    folder = root
    for part in module.split("."):
        yield from ((path, root) for path in (folder / f"{part}.py", folder / part / "__init__.py") if path.is_file())
        folder /= part


def sources(root: Path, module: str, *, elsewhere: bool) -> set[Path]:
    """The module's files and those that they import, within functions too, from `root` or also from `elsewhere`.

    Libraries are left out.
    """
    found: set[Path] = set()
    pending = list(_find(root, module))
    own = root / module.partition(".")[0] if is_installed(root) else root
    while pending:
        path, home = pending.pop()
        if path in found or path.is_relative_to(PACKAGE):
            continue
        found.add(path)
        for node in ast.walk(ast.parse(path.read_bytes(), str(path))):
            if isinstance(node, ast.Import):
                names, level = [alias.name for alias in node.names], 0
            elif isinstance(node, ast.ImportFrom):
                names, level = [".".join(filter(None, (node.module, one.name))) for one in node.names], node.level
            else:
                continue
            for name in names:
                files = [file for file, _ in _find(path.parents[level - 1] if level else home, name)]
                pending += [(file, home) for file in files if file.is_relative_to(own) or not is_installed(file)]
                if elsewhere and not (files or level) and (other := _own_root(name)):
                    pending += _find(other, name)
    return found


def digests(paths: Iterable[Path]) -> dict[Path, str]:
    found = {}
    for path in paths:
        with path.open("rb") as file:
            found[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _files_of_modules() -> dict[str, str]:
    return {name: str(getattr(one, "__dict__", {}).get("__file__")) for name, one in list(sys.modules.items())}


def forget_edited(current: dict[Path, str]) -> bool:
    """Whether any file has changed since it was loaded. All users' modules are then imported anew."""
    for path, digest in current.items():
        if _imported.get(path) != digest and path.suffix == ".py" and not is_installed(path):
            with suppress(OSError):  # Python's bytecode would miss an edit made within a second of the last
                Path(importlib.util.cache_from_source(str(path))).unlink()
    edited = any(_imported.get(path, digest) != digest for path, digest in current.items())
    _imported.update(current)
    if edited:
        _set_aside.clear()
        known = set(map(str, _imported))
        for name in (name for name, file in _files_of_modules().items() if file in known):
            del sys.modules[name]
    importlib.invalidate_caches()
    return edited


def import_from(root: Path | None) -> None:
    """Make this the folder whose modules `import` finds, in place of another front-end's."""
    if _added and root != _added[0]:
        former = _added.pop()
        with suppress(ValueError):
            sys.path.remove(str(former))
        for name, file in _files_of_modules().items():
            top = f"{former}{os.sep}{name.partition('.')[0]}"
            if file.startswith((f"{top}.", top + os.sep)):
                _set_aside.setdefault(former, {})[name] = sys.modules.pop(name)
    if root and str(root) not in sys.path:
        _added[:] = [root]
        sys.path.append(str(root))  # last, so that nothing beside the file hides a library
        sys.modules.update(_set_aside.pop(root, {}))
