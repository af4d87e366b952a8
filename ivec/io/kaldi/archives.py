"""Kaldi's ark and scp files of matrices and vectors."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.errors import IvecError
from ivec.io.digests import content_digest
from ivec.io.files import StoredFile, file_stamp
from ivec.io.kaldi.objects import ALL, KaldiReader, Malformed, encoded, opened, refuse_stream

_LOCATION = re.compile(r"(?P<file>.+?)(?::(?P<offset>[0-9]{1,18}))?(?:\[(?P<ranges>[^][]*)\])?")
_RANGE = re.compile(r"([0-9]{1,18}):([0-9]{1,18})")
_VECTOR_HEADER = b"\0BFV \x04"
_FLOAT_VECTOR = re.compile(rb"([^\s\0]+) " + _VECTOR_HEADER + rb"(....)", re.DOTALL)
_PROBED_BYTES = 256
_OVERSHOOT_ROWS = 3  # Kaldi allows this, since it works out ranges from times.


def write_archive(
    ark: Path,
    scp: Path,
    items: Mapping[str, np.ndarray] | Iterable[tuple[str, np.ndarray]],
    *,
    listed_as: Path | None = None,
) -> None:
    """Write matrices or vectors as a binary Kaldi archive of float32, one at a time.

    Parameters
    ----------
    ark : path
        The archive to write.
    scp : path
        Its index.
    items : mapping, or iterable of pairs
        A key with no spaces, and an array, for each entry.
    listed_as : path, optional
        The name of the archive in the index, if it is to be moved. The default is `ark`.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> ivec.write_archive("ivector.ark", "ivector.scp", {"utt1": np.ones(100)})
    """
    ark_name = os.fsencode(listed_as or ark)
    keys = set()
    with Path(ark).open("wb") as data, Path(scp).open("wb") as index:
        for key, array in items.items() if isinstance(items, Mapping) else items:
            if not isinstance(key, str) or key.split() != [key] or not key.isprintable() or key in keys:
                raise IvecError(f"{key!r} cannot be a key of {ark}. Give each entry its own name, with no spaces.")
            if np.ndim(array) not in (1, 2):
                raise IvecError(f"{key} has the shape {np.shape(array)}. Give a vector or a matrix for {ark}.")
            keys.add(key)
            data.write(key.encode() + b" ")
            index.write(b"%s %s:%d\n" % (key.encode(), ark_name, data.tell()))
            data.write(encoded(np.asarray(array)))


class _Entry(NamedTuple):
    file: Path
    offset: int
    rows: slice = ALL
    columns: slice = ALL


class Archive(Mapping[str, np.ndarray]):
    """The matrices or vectors of a Kaldi archive, as a read-only mapping in the order of the file.

    Entries may be binary, text or compressed. Values are float64 where they are stored so or as text, and otherwise
    float32. An archive holds no data and no open file, so threads can share it and other processes can receive it.

    Parameters
    ----------
    path : path
        An scp file, or an ark file under any other suffix. A pipe, here or in the scp file, is refused and never run.

    Attributes
    ----------
    path : Path
        The absolute path.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> ivec.write_archive("example.ark", "example.scp", {"utt1": np.zeros((300, 39))})
    >>> ivec.Archive("example.scp")["utt1"].shape
    (300, 39)
    """

    def __init__(self, path: Path | str) -> None:
        refuse_stream(str(path).strip(), "The path")
        self.path = Path(path).absolute()
        self._entries: dict[str, _Entry] = {}
        entries = _scp_entries(self.path) if self.path.suffix.lower() == ".scp" else _ark_entries(self.path)
        for key, entry in entries:
            if self._entries.setdefault(key, entry) != entry:
                raise IvecError(f"{self.path} has two entries named {key}. Remove or rename one.")

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def _entry(self, key: str) -> _Entry:
        if key not in self._entries:
            raise MissingKey(f"{self.path} has no entry named {key}. Add it, or check the name.")
        return self._entries[key]

    def __getitem__(self, key: str) -> np.ndarray:
        file, offset, rows, columns = self._entry(key)
        with opened(file, f"entry {key} of a Kaldi archive") as reader:
            reader.start(offset)
            array = reader.array(rows)
            if rows != ALL and len(array) < max(rows.stop - rows.start - _OVERSHOOT_ROWS, 1):
                raise Malformed(f"it lacks rows of the range that {self.path} gives")
            if columns != ALL and (array.ndim != 2 or array.shape[1] < columns.stop):
                raise Malformed(f"it lacks columns of the range that {self.path} gives")
        return np.ascontiguousarray(array[..., columns])

    def digest(self, key: str) -> str:
        """Identify an entry by its file's contents and its place there, whatever the file's path or time."""
        file, *place = self._entry(key)
        return f"{content_digest(StoredFile(str(file)))}|{place}"

    def stamp(self, key: str) -> str:
        """Return a string that changes when the entry's file does, or its place in that file."""
        file, *place = self._entry(key)
        return f"{file_stamp(str(file))}|{place}"


def array_at(file: Path, offset: int) -> np.ndarray:
    """Read the vector or matrix that begins at a byte of an archive."""
    with opened(file, "a Kaldi archive") as reader:
        return _array_at(reader, offset)


def _array_at(reader: KaldiReader, offset: int) -> np.ndarray:
    descriptor, start = reader.file.fileno(), offset + len(_VECTOR_HEADER) + 4
    if start < reader.size and (header := os.pread(descriptor, start - offset, offset)).startswith(_VECTOR_HEADER):
        size = 4 * int.from_bytes(header[-4:], "little")
        if start + size <= reader.size:
            return np.frombuffer(os.pread(descriptor, size, start), "<f4")
    reader.start(offset)
    return reader.array()


def read_entries(path: Path) -> Iterator[tuple[str, np.ndarray, str, int]]:
    """Yield the key, the array, the archive and the offset of every entry of an ark or scp file.

    An archive is opened once for each run of its entries, so many short vectors are read faster than by `Archive`.
    """
    if path.suffix.lower() != ".scp":
        yield from _read_ark(path)
        return
    for file, entries in groupby(_scp_entries(path), key=lambda pair: pair[1].file):
        with opened(file, "a Kaldi archive") as reader:
            name = str(file)
            for key, entry in entries:
                if (entry.rows, entry.columns) != (ALL, ALL):
                    raise IvecError(f"{path} gives {key} a range. List whole vectors.")
                yield key, _array_at(reader, entry.offset), name, entry.offset


def _read_ark(ark: Path) -> Iterator[tuple[str, np.ndarray, str, int]]:
    name = str(ark)
    with opened(ark, "a Kaldi archive of matrices or vectors") as reader:
        descriptor, position = reader.file.fileno(), 0
        # Nearly all archives of vectors hold binary floats alone. `KaldiReader` reads any other, a byte at a time.
        while match := _FLOAT_VECTOR.match(os.pread(descriptor, _PROBED_BYTES, position)):
            start, size = position + match.end(), 4 * int.from_bytes(match[2], "little")
            if start + size > reader.size:
                break
            vector = np.frombuffer(os.pread(descriptor, size, start), "<f4")
            yield match[1].decode(errors="replace"), vector, name, position + match.end(1) + 1
            position = start + size
        reader.file.seek(position)
        while key := reader.word():
            reader.start(offset := reader.file.tell())
            yield key, reader.array(), name, offset


class MissingKey(IvecError, KeyError):
    """A KeyError, as a mapping must raise, whose message is shown without quotation marks."""

    __str__ = IvecError.__str__


def _ark_entries(ark: Path) -> Iterator[tuple[str, _Entry]]:
    with opened(ark, "a Kaldi archive of matrices or vectors") as reader:
        while key := reader.word():
            offset = reader.file.tell()
            reader.start(offset)
            reader.skip_array()
            yield key, _Entry(ark, offset)


def _scp_entries(scp: Path) -> Iterator[tuple[str, _Entry]]:
    @cache
    def locate(name: str) -> Path:
        """Kaldi's relative paths start from the recipe's folder, which is usually above the scp file."""
        candidates = [folder / name for folder in (Path.cwd(), *scp.parents)]
        return next(filter(os.path.isfile, candidates), candidates[0])

    with opened(scp, "a Kaldi scp file") as reader:
        text = reader.file.read().decode("utf-8-sig", "surrogateescape")
        if "\0" in text:
            raise Malformed("it is not UTF-8 text")
        for number, line in enumerate(text.splitlines(), 1):
            if not (fields := line.strip().split(maxsplit=1)):
                continue
            if len(fields) < 2 or not (match := _LOCATION.fullmatch(fields[1])):
                raise Malformed(f"line {number} is not a key and a file")
            refuse_stream(match["file"], f"Line {number} of {scp}")
            ranges = [] if match["ranges"] is None else match["ranges"].split(",", 1)
            slices = [_slice(text_range, number) for text_range in ranges]
            yield fields[0], _Entry(locate(match["file"]), int(match["offset"] or 0), *slices)


def _slice(inclusive: str, line: int) -> slice:
    """Turn a range of an scp file, which includes its last index, into a slice."""
    if inclusive == ":":
        return ALL
    if not (match := _RANGE.fullmatch(inclusive)) or int(match[1]) > int(match[2]):
        raise Malformed(f"the range on line {line} is not [first:last] or [first:last,first:last]")
    return slice(int(match[1]), int(match[2]) + 1)
