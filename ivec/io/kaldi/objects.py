"""Kaldi's tokens, numbers, vectors and matrices, binary or text.

Kaldi's own reader runs a name that ends in a pipe sign, and allocates whatever a header asks for. This one opens plain
files only, and checks every size against the bytes that are left.
"""

import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from ivec.errors import IvecError

BINARY = b"\0B"
ALL = slice(None)
_MAX_WORD_BYTES = 4096
_TEXT_BLOCK = 8192
_FLOATS: dict[str, np.dtype] = {"F": np.dtype("<f4"), "D": np.dtype("<f8")}
_COMPRESSED: dict[str, np.dtype] = {"CM": np.dtype("u1"), "CM2": np.dtype("<u2"), "CM3": np.dtype("u1")}
# In the format CM, these bytes stand for a column's 0th, 25th, 75th and 100th percentile.
_PERCENTILE_CODES = (0, 64, 192, 255)


class Malformed(Exception):
    """Says what is wrong with the bytes. `opened` adds the name of the file and the remedy."""


class _Header(NamedTuple):
    kind: str
    shape: tuple[int, ...]
    dtype: np.dtype
    size: int
    """The number of bytes of data that follow."""
    minimum: float = 0.0
    span: float = 0.0


def refuse_stream(name: str, where: str) -> None:
    """Refuse a name that Kaldi would run as a command or read as standard input. `where` begins the message."""
    if name == "-" or name.startswith("|") or name.endswith("|"):
        raise IvecError(
            f"{where} names a command or a standard stream, '{name}', and those are never run or read. "
            "Write its output to a file, as with Kaldi's copy-feats, and name that file."
        )


@contextmanager
def opened(path: Path, expected: str) -> Iterator[KaldiReader]:
    """Open a file, and turn any failure to read it into an IvecError. `expected` says what it should hold."""
    refuse_stream(str(path).strip(), "The path")
    try:
        if not path.is_file():
            raise IvecError(f"{path} {'is not a plain file' if path.exists() else 'does not exist'}. Check the path.")
        with path.open("rb") as file:
            yield KaldiReader(file)
    except OSError as error:
        raise IvecError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from None
    except Malformed as error:
        raise IvecError(
            f"{path} cannot be read as {expected}: {error}. Check that it is the right file, or write it again."
        ) from None


class KaldiReader:
    """Reads one Kaldi object after another from an open file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size, self.binary = file, os.fstat(file.fileno()).st_size, False

    def start(self, offset: int) -> None:
        """Go to an object, and note whether it is binary."""
        self.file.seek(min(offset, self.size))
        self.binary = self.file.read(2) == BINARY
        if not self.binary:
            self.file.seek(min(offset, self.size))

    def _require(self, size: int) -> None:
        if size > self.size - self.file.tell():
            raise Malformed("it ends too soon")

    def _read(self, size: int) -> bytes:
        self._require(size)
        return self.file.read(size)

    def word(self) -> str:
        """Read the next token or key, and the space after it. At the end of the file, the result is empty."""
        word = bytearray()
        while (byte := self.file.read(1)) and not (word and byte.isspace()):
            word += byte.strip()
            if byte == b"\0" or len(word) > _MAX_WORD_BYTES:
                raise Malformed(f"there is no name at byte {self.file.tell() - len(word)}")
        return word.decode("utf-8-sig", "replace")

    def expect(self, token: str) -> None:
        if (word := self.word()) != token:
            raise Malformed(f"it has {word[:30]!r} in place of {token}" if word else "it ends too soon")

    def count(self) -> int:
        """Read an integer that gives a size."""
        if self.binary:
            width, value = struct.unpack("<bi", self._read(5))
        else:
            word = self.word()
            width, value = 4, int(word) if word.isdecimal() else -1
        if width != 4 or value < 0:
            raise Malformed(f"there is no size before byte {self.file.tell()}")
        return value

    def number(self) -> float:
        """Read a floating-point number."""
        if not self.binary:
            self._require(1)
            return float(_numbers(self.word().encode()).sum())
        if (width := self._read(1)[0]) not in (4, 8):
            raise Malformed(f"there is no number at byte {self.file.tell()}")
        return float(np.frombuffer(self._read(width), f"<f{width}")[0])

    def _header(self) -> _Header:
        """Read the type and the shape of a binary vector or matrix."""
        kind = self.word()
        if kind in _COMPRESSED:
            minimum, span, rows, columns = struct.unpack("<ffii", self._read(16))
            if min(rows, columns) < 0:
                raise Malformed("a matrix has a negative size")
            if kind == "CM" and not columns and self.file.tell() + 4 <= self.size:
                self._read(4)  # Kaldi gives an empty matrix one more zero.
            percentile_bytes = 8 if kind == "CM" else 0
            size = columns * (rows * _COMPRESSED[kind].itemsize + percentile_bytes)
            header = _Header(kind, (rows, columns), _COMPRESSED[kind], size, minimum, span)
        elif kind in ("FM", "DM", "FV", "DV", "FP", "DP"):
            rows, dtype = self.count(), _FLOATS[kind[0]]
            shape: tuple[int, ...] = (rows,)
            if kind[1] == "M":
                shape = (rows, self.count())
            elif kind[1] == "P":  # A packed symmetric matrix holds only its lower triangle.
                shape = (rows * (rows + 1) // 2,)
            header = _Header(kind, shape, dtype, math.prod(shape) * dtype.itemsize)
        else:
            raise Malformed(
                f"there is no matrix or vector before byte {self.file.tell()}" if kind else "it ends too soon"
            )
        self._require(header.size)
        if header.shape[0] and not header.size:
            raise Malformed("a matrix has rows but no columns")
        return header

    def _bracketed(self) -> bytes:
        """Read the text between the next pair of square brackets."""
        while (byte := self._read(1)).isspace():
            pass
        if byte != b"[":
            raise Malformed(f"there is no matrix or vector at byte {self.file.tell() - 1}")
        blocks = []
        while True:
            self._require(1)
            inside, bracket, beyond = self.file.read(_TEXT_BLOCK).partition(b"]")
            blocks.append(inside)
            if b"[" in inside or b"\0" in inside:
                raise Malformed("a matrix or vector has no closing bracket")
            if bracket:
                self.file.seek(-len(beyond), os.SEEK_CUR)
                return b"".join(blocks)

    def skip_array(self) -> None:
        if self.binary:
            self.file.seek(self._header().size, os.SEEK_CUR)
        else:
            self._bracketed()

    def array(self, rows: slice = ALL) -> np.ndarray:
        """Read `rows` of a vector or matrix. Binary floats keep their type, and text becomes float64."""
        if not self.binary:
            text = self._bracketed()
            if b"\n" not in text and b"\r" not in text:
                return _numbers(text)[rows]
            lines = [_numbers(line) for line in text.splitlines() if line.strip()]
            if len(set(map(len, lines))) > 1:
                raise Malformed("the rows of a matrix differ in length")
            return np.array(lines)[rows] if lines else np.empty((0, 0))
        header = self._header()
        end = self.file.tell() + header.size
        first, last, _ = rows.indices(header.shape[0])
        if header.kind == "CM":
            return self._expand_by_percentiles(header, rows)
        values = np.empty((last - first, *header.shape[1:]), header.dtype)
        self.file.seek(first * (header.size // max(header.shape[0], 1)), os.SEEK_CUR)
        self.file.readinto(values.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        self.file.seek(end)
        return _expanded(values, header) if header.kind in _COMPRESSED else values

    def _expand_by_percentiles(self, header: _Header, rows: slice) -> np.ndarray:
        length, columns = header.shape
        percentiles = _expanded(np.frombuffer(self._read(8 * columns), "<u2").reshape(columns, 4), header)
        codes = np.frombuffer(self._read(length * columns), np.uint8).reshape(columns, length)[:, rows]
        values = np.empty(codes.shape[::-1], np.float32)
        for column, column_percentiles in enumerate(percentiles):
            values[:, column] = np.interp(np.arange(256), _PERCENTILE_CODES, column_percentiles)[codes[column]]
        return values

    def symmetric(self, size: int) -> np.ndarray:
        """Read a symmetric matrix, which is stored as its lower triangle."""
        values = self.array() if self.binary else _numbers(self._bracketed())
        if values.shape != (size * (size + 1) // 2,):
            raise Malformed(f"a symmetric matrix is not of size {size}")
        matrix, lower = np.empty((size, size), values.dtype), np.tri(size, dtype=bool)
        matrix[lower] = matrix.T[lower] = values
        return matrix


def _numbers(text: bytes) -> np.ndarray:
    try:
        return np.array(list(map(float, text.split())))
    except ValueError:
        raise Malformed(f"not all of {text.strip()[:40].decode(errors='replace')!r} is numbers") from None


def _expanded(codes: np.ndarray, header: _Header) -> np.ndarray:
    """Turn compressed integers into the floats that they stand for."""
    with np.errstate(all="ignore"):
        return np.float32(header.minimum) + codes.astype(np.float32) * np.float32(
            header.span / np.iinfo(codes.dtype).max
        )


def encoded(array: np.ndarray) -> bytes:
    """Return a vector or matrix as binary float32."""
    shape = array.shape if array.size else (0,) * array.ndim  # Kaldi has no empty matrix with columns.
    sizes = b"".join(struct.pack("<bi", 4, size) for size in shape)
    return BINARY + (b"FV " if array.ndim == 1 else b"FM ") + sizes + array.astype("<f4", copy=False).tobytes()
