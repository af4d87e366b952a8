"""Writing files whole or not at all: each is synced to the disk under a temporary name, and then renamed."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

PARTIAL = ".partial"
"""The suffix of temporary names. A file that has it was left by a run that was killed, or is being written."""


def _temporary_name(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_folder(path: Path) -> None:
    """Make the names in a folder survive a power cut."""
    with suppress(OSError):  # some network file systems cannot sync a folder
        _fsync(path)


def _sync_contents(path: Path) -> None:
    if path.is_symlink():
        return
    if path.is_dir():
        for child in path.iterdir():
            _sync_contents(child)
        sync_folder(path)
    else:
        _fsync(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name for a file or a new folder, which takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_name(path)
    try:
        yield temporary
        _sync_contents(temporary)
        if temporary.is_dir() and path.exists():  # a folder cannot be renamed over another
            replaced = path.rename(_temporary_name(path))
            temporary.rename(path)
            remove(replaced)
        else:
            temporary.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        remove(temporary)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, content: object) -> None:
    write(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def read_json(path: Path) -> Any:
    return msgspec.json.decode(path.read_bytes())


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # the target is on another file system, or on one that has no hard links
        shutil.copy2(source, target)


def install(source: Path, target: Path, names: Iterable[str]) -> None:
    """Put finished files from one folder into another, each whole, and leave the target's other files alone."""
    for name in names:
        with replacing(target / name) as temporary:
            link_or_copy(source / name, temporary)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Give a temporary folder inside `folder`, in which to finish files before they are installed."""
    temporary = _temporary_name(folder / "staging")
    temporary.mkdir(parents=True)
    try:
        yield temporary
    finally:
        remove(temporary)


def files_in(folder: Path) -> list[str]:
    """Return the names of all files below the folder, relative to it."""
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def remove_leftovers(folder: Path) -> None:
    """Remove the temporary files of runs that were killed. Nobody else may be writing in the folder."""
    for leftover in list(folder.rglob(f".{'[0-9a-f]' * 32}{PARTIAL}")):
        remove(leftover)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Remove a folder so that, even after a kill, no part of it stays under its name."""
    if path.exists():
        remove(path.rename(_temporary_name(path)))
