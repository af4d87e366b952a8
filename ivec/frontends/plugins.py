"""Finding a user's front-end, and a digest of the files that make it what it is."""

import ast
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial, update_wrapper
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from ivec import store
from ivec.errors import IvecError, nearest
from ivec.frontends.catalogue import BUILT_IN, GROUP

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = {"site-packages", "dist-packages"}
_imported: dict[Path, str] = {}
"""The digest that each source file had when this process imported it."""


class Plugin(NamedTuple):
    function: Any
    digest: str


def entry_points() -> dict[str, str]:
    from importlib import metadata  # slow to import

    return {point.name: point.value for point in metadata.entry_points(group=GROUP)}


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Turns an exception into a message with the user's own lines."""
    try:
        yield
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not (
                Path(frame.filename).is_relative_to(_PACKAGE)
                or "importlib" in frame.filename
                or "contextlib" in frame.filename
            )
        ]
        own = [frame for frame in frames if not _INSTALLED & set(Path(frame.filename).parts)] or frames[:1]
        lines = "".join([*traceback.format_list(own), *traceback.format_exception_only(error)])
        raise IvecError(f"{doing}:\n{lines.rstrip()}") from None


def _find(root: Path, module: str) -> Iterator[Path]:
    """The files under `root` that importing the module runs."""
    folder = root
    for part in module.split("."):
        yield from (path for path in (folder / f"{part}.py", folder / part / "__init__.py") if path.is_file())
        folder /= part


def _sources(root: Path, module: str) -> set[Path]:
    """The module's files, and those under `root` that they import, within functions too. Libraries are left out."""
    found: set[Path] = set()
    pending = list(_find(root, module))
    own = root / module.partition(".")[0] if _INSTALLED & set(root.parts) else root
    while pending:
        if (path := pending.pop()) in found:
            continue
        found.add(path)
        for node in ast.walk(ast.parse(path.read_bytes(), str(path))):
            if isinstance(node, ast.Import):
                names, base = [alias.name for alias in node.names], root
            elif isinstance(node, ast.ImportFrom):
                names = [".".join(filter(None, (node.module, alias.name))) for alias in node.names]
                base = path.parents[node.level - 1] if node.level else root
            else:
                continue
            pending += [file for name in names for file in _find(base, name) if file.is_relative_to(own)]
    return found


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _locate(spec: str) -> tuple[Path, str, str]:
    """The folder to import from, the module, and the name in it."""
    if ":" not in spec:
        if spec not in (installed := entry_points()):
            raise IvecError(
                f"There is no front-end named '{spec}'. Did you mean {nearest(spec, [*BUILT_IN, *installed])}? "
                "Give your own as file.py:name or package.module:name."
            )
        spec = installed[spec]
    source, _, name = spec.rpartition(":")
    if source.endswith(".py"):
        path = Path(source).resolve()
        if not path.is_file() or "." in path.stem:
            raise IvecError(f"The front-end's file {path} does not exist, or has two dots in its name. Correct it.")
        return path.parent, path.stem, name
    top = source.partition(".")[0]
    found = importlib.util.find_spec(top) if top else None
    if found is None:
        raise IvecError(
            f"The front-end's module '{source}' is not installed. Install it, or give it as file.py:{name}."
        )
    return Path(next(iter(found.submodule_search_locations or [found.origin or ""]))).parent, source, name


def _forget_edited(digests: dict[Path, str]) -> None:
    """A worker or a notebook outlives edits. Python's bytecode would miss one made within a second of the last."""
    for path, digest in digests.items():
        if _imported.get(path) != digest and not _INSTALLED & set(path.parts):
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(path))).unlink()
    if any(_imported.get(path, digest) != digest for path, digest in digests.items()):
        for name, module in list(sys.modules.items()):
            if Path(getattr(module, "__dict__", {}).get("__file__") or "") in digests:
                del sys.modules[name]
    _imported.update(digests)
    importlib.invalidate_caches()


def load_plugin(spec: str, options: dict[str, Any]) -> Plugin:
    root, module_name, name = _locate(spec)
    failing = f"The front-end {spec} cannot be loaded"
    with users_code(failing):
        digests = {path: _digest(path) for path in _sources(root, module_name) if not path.is_relative_to(_PACKAGE)}
    _forget_edited(digests)
    top = module_name.partition(".")[0]
    ours, taken = PathFinder.find_spec(top, [str(root)]), importlib.util.find_spec(top)
    if ours and taken and taken.origin != ours.origin:
        raise IvecError(f"{ours.origin} has the name of the module {taken.origin or top}. Rename the file.")
    if str(root) not in sys.path:
        sys.path.append(str(root))  # last, so that nothing beside the file hides a library
    with users_code(failing):
        module = importlib.import_module(module_name)
    if not callable(function := getattr(module, name, None)):
        raise IvecError(f"{failing}: it has no function or class '{name}'. Did you mean {nearest(name, dir(module))}?")
    with users_code(failing):
        if isinstance(function, type):
            function = function(**options)
        elif options:
            function = update_wrapper(partial(function, **options), function)
        declared = [_digest(Path(module.__file__ or "").parent / file) for file in getattr(function, "files", ())]
    return Plugin(function, store.digest(name, sorted(digests.values()), declared))
