"""Loads a user's front-end from a file, a module or an entry point, with a digest of the files that it is made of."""

import importlib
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
from ivec.frontends.user import modules
from ivec.frontends.user.modules import UserFile


class Plugin(NamedTuple):
    """The user's callable, its digest, and the arguments of `modules.prepare_imports` for it."""

    function: Any
    digest: str
    folder: Path | None
    files: set[UserFile]


def entry_points() -> dict[str, str]:
    """Return the `module:name` of each front-end that an installed package offers."""
    from importlib import metadata  # This is slow to import.

    return {point.name: point.value for point in metadata.entry_points(group=GROUP)}


def load_plugin(spec: str, options: dict[str, Any]) -> Plugin:
    """Import the user's front-end as its files are now, and bind its options."""
    importlib.invalidate_caches()  # Python would not see a file that is newer than its listing of the folder.
    root, module_name, name = _locate(spec)
    folder = root if ".py:" in spec else None
    failure = f"The front-end {spec} cannot be loaded"
    with reporting_user_errors(failure):
        sources = modules.source_files(root, module_name, other_folders=False)
    modules.put_on_path(folder)
    _refuse_library_name(root, module_name)
    modules.forget_earlier_imports(sources)
    modules.prepare_imports(folder, sources)

    # Its other files are known only after it has run, since it may add to sys.path. If one changed, it runs again.
    for _ in range(2):
        function, declared_paths = _import_function(module_name, name, options, failure)
        with reporting_user_errors(failure):
            declared = [UserFile.read(str(path), path) for path in declared_paths]
            elsewhere = modules.source_files(root, module_name, other_folders=True) - sources
        files = {*sources, *declared, *elsewhere}
        if not modules.prepare_imports(folder, files):
            break

    digest = cache.digest(name, sorted(file.digest for file in sources), [file.digest for file in declared])
    if elsewhere:
        digest += "+" + cache.digest(sorted(file.digest for file in elsewhere))
    return Plugin(function, digest, folder, files)


@contextmanager
def reporting_user_errors(failure: str) -> Iterator[None]:
    """Turn an exception into a message that starts with `failure`, and shows only the user's own lines."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_machinery(frame.filename)]
        shown = [frame for frame in frames if not modules.is_installed(Path(frame.filename))] or frames[:1]
        lines = "".join([*traceback.format_list(shown), *traceback.format_exception_only(error)])
        raise IvecError(f"{failure}:\n{lines.rstrip()}") from None


def _is_machinery(filename: str) -> bool:
    return Path(filename).is_relative_to(modules.PACKAGE) or "importlib" in filename or "contextlib" in filename


def _locate(spec: str) -> tuple[Path, str, str]:
    """Return the folder to import from, the module, and the name of the callable in it."""
    if ":" not in spec:
        spec = _entry_point(spec)
    source, _, name = spec.rpartition(":")
    if source.endswith(".py"):
        path = Path(source).resolve()
        if not path.is_file() or "." in path.stem:
            raise IvecError(f"The front-end's file {path} does not exist, or has two dots in its name. Correct it.")
        return path.parent, path.stem, name
    modules.put_on_path(None)
    root = modules.import_root(source)
    if root is None:
        raise IvecError(
            f"The front-end's module '{source}' is not installed here, or on a worker. Install it, "
            f"or give it as file.py:{name}."
        )
    return root, source, name


def _entry_point(name: str) -> str:
    installed = entry_points()
    if name not in installed:
        if name.endswith(".py"):
            advice = f"Name the function too, as in {name}:features."
        elif Path(name).is_dir():
            advice = f"Give a folder of features as file={name}."
        else:
            meant = nearest(name, [*BUILT_IN, *installed])
            advice = f"Did you mean {meant}? Give your own as file.py:name or package.module:name."
        raise IvecError(f"There is no front-end named '{name}'. {advice}")
    target = installed[name]
    if ":" not in target:
        raise IvecError(f"An entry point names the module {target} alone. Declare it as {target}:name.")
    return target


def _refuse_library_name(root: Path, module_name: str) -> None:
    top = module_name.partition(".")[0]
    wanted, importable = PathFinder.find_spec(top, [str(root)]), modules.find_module(top)
    if wanted and importable and importable.origin != wanted.origin:
        raise IvecError(f"{wanted.origin} has the name of the module {importable.origin or top}. Rename the file.")


def _import_function(module_name: str, name: str, options: dict[str, Any], failure: str) -> tuple[Any, list[Path]]:
    """Return the callable, and the paths that its attribute `files` declares."""
    with reporting_user_errors(failure):
        module = importlib.import_module(module_name)
    function = getattr(module, name, None)
    if not callable(function):
        raise IvecError(f"{failure}: it has no function or class '{name}'. Did you mean {nearest(name, dir(module))}?")
    with reporting_user_errors(failure):
        if isinstance(function, type):
            function = function(**options)
        elif options:
            function = update_wrapper(partial(function, **options), function)
        declared = getattr(function, "files", ())
        if isinstance(declared, str | Path):
            declared = [declared]
        return function, [Path(module.__file__ or "").parent / file for file in declared]
