"""Digests of the contents of files, so that a file which was moved, copied or touched still counts as the same."""

import hashlib
import os
import zipfile
from pathlib import Path

import xxhash

from ivec.io import atomic
from ivec.io.files import StoredFile, file_stamp, is_zip

_by_stamp: dict[str, str] = {}
"""The digests that this process knows, by path, size and modification time. A file is read again when these change."""
_used: set[str] = set()


def content_digest(file: StoredFile) -> str:
    """A digest of the file's bytes that does not depend on its name, folder or modification time."""
    stamp = f"{file_stamp(file.path)}|{file.member}"
    if stamp not in _by_stamp:
        if not os.path.isfile(file.path):  # noqa: PTH113 - a corpus has thousands of files
            return "missing"  # whatever reads the file will say so
        _by_stamp[stamp] = _read_digest(file)
    _used.add(stamp)
    return _by_stamp[stamp]


def _read_digest(file: StoredFile) -> str:
    if file.member and is_zip(file.path) and zipfile.is_zipfile(file.path):
        # A zip's directory has each member's checksum, which saves unpacking it.
        with StoredFile(file.path).open() as (stream, _), zipfile.ZipFile(stream) as archive:
            return ",".join(
                f"{info.CRC}-{info.file_size}" for info in archive.infolist() if info.filename == file.member
            )
    if file.member:
        return f"{content_digest(StoredFile(file.path))}|{file.member}"
    with file.open() as (stream, _):
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]


def recall_digests(path: Path) -> None:
    """Load the digests that `save_digests` wrote, so that files which have not changed are not read again."""
    if path.exists():
        _by_stamp.update(atomic.read_json(path))


def save_digests(path: Path) -> None:
    """Save the digests that this process has used, if the file lacks any of them."""
    digests = {stamp: _by_stamp[stamp] for stamp in _used}
    if not (path.exists() and digests.keys() <= atomic.read_json(path).keys()):
        atomic.write_json(path, digests)
