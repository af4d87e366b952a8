"""Large tables that hold only numbers, as programs write them and as people save them again."""

import codecs
import io
import re
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from ivec.errors import IvecError
from ivec.io.files import StoredFile, check_size
from ivec.io.text_tables import TITLE_LINES, decode

MAX_BYTES = 4 * 2**30

_LINE = re.compile(rb"[^\r\n]+")
_NUMBER = re.compile(r"[\d.][\d. ]*(?:e[+-]?\d+)?")
_LF, _CR = b"\n", b"\r"
_BLOCK = 2**19


class EmptyTableError(IvecError):
    """It holds a header at most, as when the tracker never found a face."""


class Matrix(NamedTuple):
    file: StoredFile
    header: list[str]
    """Empty where the file has none."""
    values: np.ndarray
    """(rows, columns), float32, with NaN for a missing value."""


def read_matrix(file: StoredFile) -> Matrix:
    with file.open() as (stream, size):
        check_size(file, size, MAX_BYTES)
        return _read(file, stream, size)


def parse_matrix(file: StoredFile, data: bytes) -> Matrix:
    return _read(file, io.BytesIO(data), len(data))


def _lines(stream: IO[bytes]) -> bytes:
    """The next whole lines, few enough to stay in the cache."""
    block = stream.read(_BLOCK)
    return block and b"".join([block, stream.readline(), _LF])


def _read(file: StoredFile, stream: IO[bytes], size: int) -> Matrix:
    from ivec.corpus.tables.numeric_csv import read_rows  # numba is slow to import

    block = _lines(stream)
    if not block.removeprefix(codecs.BOM_UTF8).isascii() or b"\0" in block:
        stream.seek(0)
        data = decode(file, stream.read()).replace("\xa0", " ").replace("−", "-").encode()
        stream, size = io.BytesIO(data), len(data)
        block = _lines(stream)
    start, separator, header, width = _opening(file, block)
    point = "," if separator != "," and b"," in block[start:] else "."
    values = np.empty((size // width + 2, width), np.float32)  # only the rows that are filled take memory
    rows = offset = 0
    while block:
        if stream.tell() > size:
            raise IvecError(f"{file} grew while it was read. Wait until it has been written.")
        text = np.frombuffer(block, np.uint8, offset=start)
        added, fault, cells = read_rows(text, ord(separator), ord(point), values[rows:])
        if fault >= 0:
            stream.seek(0)
            before = stream.read(offset + start + fault)
            where = f"{file}, line {1 + (before.count(_LF) or before.count(_CR))}"
            if cells:
                raise IvecError(
                    f"{where} has {cells} cells, where the table has {width} columns. If the file was cut short, "
                    "download it again; otherwise save it with decimal points and without thousands separators."
                )
            column = 1 + before[max(before.rfind(_LF), before.rfind(_CR), 0) :].count(separator.encode())
            cell = re.split(f"[{separator}\r\n]", stream.read(40).decode(errors="replace"))[0]
            raise IvecError(
                f"{where}, column {column}: {cell!r} is not a number with the decimal mark {point!r} and no "
                "thousands separator. Correct it, or remove the column if it is one of text."
            )
        rows, start, offset, block = rows + added, 0, stream.tell(), _lines(stream)
    return Matrix(file, header, values[:rows])


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip(' \t"') for cell in line.rstrip(f' \t"{separator}').split(separator)]


def _opening(file: StoredFile, data: bytes) -> tuple[int, str, list[str], int]:
    """Where the first row of numbers starts, its separator, the header above it, and the number of columns."""
    from ivec.corpus.tables.numeric_csv import MISSING_WORDS

    above, first = "", len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    for found in islice(_LINE.finditer(data, first), TITLE_LINES):
        line = found[0][:_BLOCK].decode(errors="replace")
        separator = next((mark for mark in ";|\t" if mark in line.strip()), ",")
        cells = _cells(line, separator)
        filled = [cell.lower().lstrip("+-").replace(",", ".") for cell in cells if cell]
        numbers = [cell for cell in filled if _NUMBER.fullmatch(cell) or cell in MISSING_WORDS]
        counted = numbers == [str(column) for column in range(len(numbers))]  # as pandas names unnamed columns
        if 2 * len(numbers) > len(filled) > 1 and not (counted and len(numbers) > 2):
            header = _cells(above, separator)
            header = header if len(header) >= len(cells) else []
            return found.start(), separator, header, len(header or cells)
        above = line if any(cells) else above
    seen = f"It has {above[:60]!r}" if above else "It is empty"
    raise (IvecError if len(_LINE.findall(data)) > 1 else EmptyTableError)(
        f"{file} has no rows of numbers separated by commas, semicolons or tabs. {seen}. Download or make it again."
    )
