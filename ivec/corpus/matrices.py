"""Large tables that hold only numbers, as programs write them and as people save them again."""

import codecs
import io
import re
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from ivec.audio.files import StoredFile, check_size
from ivec.corpus.tables import TITLE_LINES, decode
from ivec.errors import IvecError

MAX_BYTES = 4 * 2**30

_LINE = re.compile(rb"[^\r\n]+")
_NUMBER = re.compile(r"[\d.][\d. ]*(?:e[+-]?\d+)?")
_LF, _CR = b"\n", b"\r"
_SAMPLE = 2**16


class Matrix(NamedTuple):
    file: StoredFile
    header: list[str]
    """Empty where the file has none."""
    values: np.ndarray
    """(rows, columns), float32, with NaN for a missing value."""


def read_matrix(file: StoredFile) -> Matrix:
    with file.open() as (stream, size):
        check_size(file, size, MAX_BYTES)
        buffer = np.empty(size, np.uint8).data  # numpy asks for large pages, which fill in a third of the time
        data = buffer[: cast(io.BufferedIOBase, stream).readinto(buffer)]
    return parse_matrix(file, data)


def parse_matrix(file: StoredFile, contents: bytes | memoryview) -> Matrix:
    from ivec.corpus.numerals import read_rows  # numba is slow to import

    data = _plain(file, memoryview(contents))
    start, separator, header, width = _opening(file, data)
    point = "," if separator != "," and b"," in bytes(data[start : start + _SAMPLE]) else "."
    text = np.frombuffer(data, np.uint8, offset=start)
    values = np.empty((len(text) // max(width, 2) + 1, width), np.float32)  # only the rows that are filled take memory
    rows, fault, cells = read_rows(text, ord(separator), ord(point), values)
    if fault < 0:
        return Matrix(file, header, values[:rows])
    before, after = bytes(data[: start + fault]), bytes(text[fault : fault + 40]).decode(errors="replace")
    where = f"{file}, line {1 + (before.count(_LF) or before.count(_CR))}"
    if cells:
        raise IvecError(
            f"{where} has {cells} cells, where the table has {width} columns. If the file was cut short, download it "
            "again; otherwise save it with decimal points and without thousands separators."
        )
    column = 1 + before[max(before.rfind(_LF), before.rfind(_CR), 0) :].count(separator.encode())
    cell = re.split(f"[{separator}\r\n]", after)[0]
    raise IvecError(
        f"{where}, column {column}: {cell!r} is not a number with the decimal mark {point!r} and no thousands "
        "separator. Correct it, or remove the column if it is one of text."
    )


def _plain(file: StoredFile, data: memoryview) -> memoryview:
    """ASCII but for any title and header, with a line end last."""
    data = data[3:] if data[:3] == codecs.BOM_UTF8 else data
    if not (sample := bytes(data[:_SAMPLE])).isascii() or b"\0" in sample:
        data = memoryview(decode(file, bytes(data)).replace("\xa0", " ").replace("−", "-").encode())
    return data if data[-1:] in (_LF, _CR) else memoryview(bytes(data) + _LF)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip(' \t"') for cell in line.rstrip(f' \t"{separator}').split(separator)]


def _opening(file: StoredFile, data: memoryview) -> tuple[int, str, list[str], int]:
    """Where the first row of numbers starts, its separator, the header above it, and the number of columns."""
    from ivec.corpus.numerals import MISSING_WORDS

    above = ""
    for found in islice(_LINE.finditer(data), TITLE_LINES):
        line = found[0][:_SAMPLE].decode(errors="replace")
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
    raise IvecError(
        f"{file} has no rows of numbers separated by commas, semicolons or tabs. {seen}. Download or make it again."
    )
