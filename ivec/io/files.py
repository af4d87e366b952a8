"""Reads files on disk and members of zip and tar archives alike, without unpacking them."""

import io
import os
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from ivec.errors import IvecError

ARCHIVE_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")
MAX_MEMBER_BYTES = 8 * 2**30

_DAMAGE = (EOFError, NotImplementedError, tarfile.TarError, zipfile.BadZipFile, zlib.error)
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_ENCRYPTED, _SIZES_FOLLOW = 0x1, 0x8


class StoredFile(NamedTuple):
    """A file on disk, or a member of an archive.

    Parameters
    ----------
    path
        The file or the archive.
    member
        The name inside the archive, or "" for a file on disk.
    """

    path: str
    member: str = ""

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else self.path

    @property
    def name(self) -> str:
        return Path(self.member or self.path).name

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], int]]:
        """Yield the open file and its size. A failure while it is read becomes an IvecError too."""
        try:
            with open(self.path, "rb") as file:  # noqa: PTH123 - thousands of clips are opened by name
                if self.member:
                    with _open_member(file, self) as opened:
                        yield opened
                else:
                    yield file, os.fstat(file.fileno()).st_size
        except FileNotFoundError:
            raise IvecError(f"{self.path} does not exist. Correct the path or restore the file.") from None
        except OSError as error:
            raise IvecError(
                f"{self} cannot be read: {error.strerror or error}. Check the file and its permissions."
            ) from None
        except UnicodeError:
            raise IvecError(f"{self} has a name that this locale cannot spell. Set PYTHONUTF8=1.") from None
        except _DAMAGE as error:
            raise IvecError(f"{self} is damaged: {error}. Download the archive again.") from None

    def read(self, limit: int) -> bytes:
        """Return the contents, or refuse a file of more than `limit` bytes."""
        with self.open() as (stream, size):
            check_size(self, size, limit)
            data = stream.read(size or limit + 1)  # A pipe has no size.
            check_size(self, len(data), limit)
            return data


class FileSlice(io.RawIOBase):
    """The bytes of an open file from `start` up to `stop`, as a read-only file of their own."""

    def __init__(self, file: IO[bytes], start: int, stop: int) -> None:
        self._file, self._start, self._size, self._position = file, start, stop - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(origin + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        remaining = self._size - self._position
        if remaining <= 0:
            return b""
        data = read_at(self._file, self._start + self._position, remaining if size < 0 else min(size, remaining))
        self._position += len(data)
        return data


def read_at(stream: IO[bytes], offset: int, size: int) -> bytes:
    """Return `size` bytes from `offset`, or fewer where the file ends."""
    stream.seek(offset)
    return stream.read(size)


def check_size(file: StoredFile, size: int, limit: int) -> None:
    """Refuse a file whose `size` is more than `limit` bytes."""
    if size > limit:
        raise IvecError(f"{file} is larger than the limit of {limit >> 20} MB. Check that it is the right file.")


def file_stamp(path: str) -> str:
    """Return a string that changes when the file is written, appears or disappears."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return f"{path}|missing"
    return f"{path}|{status.st_size}|{status.st_mtime_ns}"


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVE_SUFFIXES)


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def is_truncated_zip(path: str) -> bool:
    return is_zip(path) and not zipfile.is_zipfile(path)


def members(path: str) -> Iterator[str]:
    """Yield the names of an archive's whole files, lazily, because a compressed tar is listed only by reading it."""
    with StoredFile(path).open() as (file, _):
        if is_zip(path):
            yield from (info.filename for info in _zip_directory(file) if not info.is_dir())
        else:
            with tarfile.open(fileobj=file) as archive:
                yield from (info.name for info in archive if info.isfile())


def tar_contents(path: str, wanted: Callable[[str], bool], limit: int) -> Iterator[tuple[StoredFile, bytes]]:
    """Yield the members of a tar whose names are `wanted`, in one pass that goes no further than it is asked to."""
    with StoredFile(path).open() as (file, _), tarfile.open(fileobj=file) as archive:
        for info in archive:
            if info.isfile() and wanted(info.name):
                member = StoredFile(path, info.name)
                check_size(member, info.size, limit)
                yield member, cast(IO[bytes], archive.extractfile(info)).read()


@contextmanager
def _open_member(file: IO[bytes], stored: StoredFile) -> Iterator[tuple[IO[bytes], int]]:
    with ExitStack() as stack:
        stream, size = None, 0
        if is_zip(stored.path):
            if entry := next((info for info in _zip_directory(file) if info.filename == stored.member), None):
                if entry.flag_bits & _ENCRYPTED:
                    raise IvecError(f"{stored} is encrypted. Unpack the archive with its password.")
                file.seek(entry.header_offset)
                _read_local_header(file)
                stream, size = cast(IO[bytes], zipfile.ZipExtFile(file, "r", entry)), entry.file_size
        else:
            archive = stack.enter_context(tarfile.open(fileobj=file))
            if item := next((info for info in archive if info.isfile() and info.name == stored.member), None):
                stream, size = archive.extractfile(item), item.size
        if stream is None:
            raise IvecError(f"{stored.path} does not hold a whole {stored.member}. Download the archive again.")
        if size > MAX_MEMBER_BYTES:
            raise IvecError(
                f"{stored} unpacks to a size beyond the limit of {MAX_MEMBER_BYTES >> 30} GB. "
                "Unpack the archive, if the file is really that large."
            )
        yield stream, size


def _zip_directory(file: IO[bytes]) -> list[zipfile.ZipInfo]:
    try:
        return zipfile.ZipFile(file).infolist()
    except zipfile.BadZipFile:
        return list(_members_before_cut(file))


def _members_before_cut(file: IO[bytes]) -> Iterator[zipfile.ZipInfo]:
    """Yield the members before the cut from their local headers, because a truncated zip has lost its directory."""
    end = file.seek(0, os.SEEK_END)
    file.seek(0)
    while info := _read_local_header(file):
        if info.flag_bits & _SIZES_FOLLOW:
            if not _skip_streamed_member(file, info):
                return
        elif file.seek(info.compress_size, os.SEEK_CUR) > end:
            return
        yield info


def _read_local_header(file: IO[bytes]) -> zipfile.ZipInfo | None:
    offset, header = file.tell(), file.read(_LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\3\4"):
        return None
    _, flags, method, crc, packed, unpacked, name_length, extra_length = _LOCAL_HEADER.unpack(header)
    info = zipfile.ZipInfo(file.read(name_length).decode(errors="replace"))
    info.header_offset, info.flag_bits, info.compress_type = offset, flags, method
    info.CRC, info.compress_size, info.file_size = crc, packed, unpacked
    file.seek(extra_length, os.SEEK_CUR)
    return info


def _skip_streamed_member(file: IO[bytes], info: zipfile.ZipInfo) -> bool:
    """Find the end of a member that was written as a stream, and move past it. Return False if it has none."""
    if info.compress_type != zipfile.ZIP_DEFLATED:
        return False
    start, inflater = file.tell(), zlib.decompressobj(-zlib.MAX_WBITS)
    info.file_size = info.CRC = 0
    while not inflater.eof:
        if not (packed := file.read(2**16)) or info.file_size > MAX_MEMBER_BYTES:
            return False
        unpacked = inflater.decompress(packed)
        info.file_size += len(unpacked)
        info.CRC = zlib.crc32(unpacked, info.CRC)
    end = file.seek(-len(inflater.unused_data), os.SEEK_CUR)
    info.compress_size = end - start
    file.seek(end + max(file.read(28).find(b"PK\3\4", 12), 0))  # The trailer takes 12 to 24 bytes.
    return True
