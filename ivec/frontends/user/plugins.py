"""Finding a user's front-end, and a digest of the files that make it what it is."""

import importlib
import importlib.util
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from ivec import cache
from ivec.errors import IvecError, nearest
from ivec.frontends.registry import BUILT_IN, GROUP
from ivec.frontends.user import modules as user_modules


class Plugin(NamedTuple):
    function: Any
    digest: str
    folder: Path | None
    """Of a file that is given by its path: where its imports are looked for."""


def entry_points() -> dict[str, str]:
    from importlib import metadata  # slow to import

    return {point.name: point.value for point in metadata.entry_points(group=GROUP)}


@contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Turns an exception into a message with the user's own lines."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not (
                Path(frame.filename).is_relative_to(user_modules.PACKAGE)
                or "importlib" in frame.filename
                or "contextlib" in frame.filename
            )
        ]
        own = [frame for frame in frames if not user_modules.is_installed(Path(frame.filename))] or frames[:1]
        lines = "".join([*traceback.format_list(own), *traceback.format_exception_only(error)])
        raise IvecError(f"{doing}:\n{lines.rstrip()}") from None


def _locate(spec: str) -> tuple[Path, str, str]:
    """The folder to import from, the module, and the name in it."""
    if ":" not in spec:
        if spec not in (installed := entry_points()):
            raise IvecError(f"There is no front-end named '{spec}'. {_advice(spec, [*BUILT_IN, *installed])}")
        if ":" not in (spec := installed[spec]):
            raise IvecError(f"An entry point names the module {spec} alone. Declare it as {spec}:name.")
    source, _, name = spec.rpartition(":")
    if source.endswith(".py"):
        path = Path(source).resolve()
        if not path.is_file() or "." in path.stem:
            raise IvecError(f"The front-end's file {path} does not exist, or has two dots in its name. Correct it.")
        return path.parent, path.stem, name
    user_modules.import_from(None)
    if (root := user_modules.root_of(source)) is None:
        raise IvecError(
            f"The front-end's module '{source}' is not installed here, or on a worker. Install it, "
            f"or give it as file.py:{name}."
        )
    return root, source, name


def _advice(spec: str, known: list[str]) -> str:
    if spec.endswith(".py"):
        return f"Name the function too, as in {spec}:features."
    if Path(spec).is_dir():
        return f"Give a folder of features as file={spec}."
    return f"Did you mean {nearest(spec, known)}? Give your own as file.py:name or package.module:name."


def _build(module_name: str, name: str, options: dict[str, Any], failing: str) -> tuple[Any, list[Path]]:
    """The callable, and the files that it declares."""
    with users_code(failing):
        module = importlib.import_module(module_name)
    if not callable(function := getattr(module, name, None)):
        raise IvecError(f"{failing}: it has no function or class '{name}'. Did you mean {nearest(name, dir(module))}?")
    with users_code(failing):
        if isinstance(function, type):
            function = function(**options)
        elif options:
            function = update_wrapper(partial(function, **options), function)
        files, folder = getattr(function, "files", ()), Path(module.__file__ or "").parent
        return function, [folder / file for file in ([files] if isinstance(files, str | Path) else files)]


def load_plugin(spec: str, options: dict[str, Any]) -> Plugin:
    root, module_name, name = _locate(spec)
    failing, folder = f"The front-end {spec} cannot be loaded", root if ".py:" in spec else None
    with users_code(failing):
        own = user_modules.digests(user_modules.sources(root, module_name, elsewhere=False))
    user_modules.import_from(folder)
    user_modules.forget_edited(own)
    top = module_name.partition(".")[0]
    ours, taken = PathFinder.find_spec(top, [str(root)]), importlib.util.find_spec(top)
    if ours and taken and taken.origin != ours.origin:
        raise IvecError(f"{ours.origin} has the name of the module {taken.origin or top}. Rename the file.")
    for _ in range(2):  # what else it reads is known only once it has run, as it may add to sys.path
        function, files = _build(module_name, name, options, failing)
        with users_code(failing):
            declared = user_modules.digests(files)
            others = user_modules.digests(user_modules.sources(root, module_name, elsewhere=True) - own.keys())
        if not user_modules.forget_edited(others | declared):
            break
    digest = cache.digest(name, sorted(own.values()), [declared[file] for file in files])
    return Plugin(function, f"{digest}+{cache.digest(sorted(others.values()))}" if others else digest, folder)
