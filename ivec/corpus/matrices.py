"""Large tables that hold only numbers, as programs write them and as people save them again."""

import codecs
import re
from itertools import islice
from typing import NamedTuple

import numpy as np

from ivec.audio.files import StoredFile
from ivec.corpus.tables import TITLE_LINES, decode
from ivec.errors import IvecError

MAX_BYTES = 4 * 2**30

_LINE = re.compile(rb"[^\r\n]+")
_NUMBER = re.compile(r"[+-]?(?:[\d.,]+(?:e[+-]?\d+|#\w+)?|inf|nan)", re.IGNORECASE)
_SAMPLE = 2**16


class Matrix(NamedTuple):
    file: StoredFile
    header: list[str]
    """Empty where the file has none."""
    values: np.ndarray
    """(rows, columns), float32, with NaN for a missing value."""


def parse_matrix(file: StoredFile, data: bytes) -> Matrix:
    from ivec.corpus.numerals import read_rows  # numba is slow to import

    data = _plain(file, data)
    start, separator, header, width = _opening(file, data)
    point = "," if separator != "," and b"," in data[start : start + _SAMPLE] else "."
    text = np.frombuffer(data, np.uint8, offset=start)
    values = np.empty((len(text) // max(width, 2) + 1, width), np.float32)  # only the rows that are filled take memory
    rows, fault, cells = read_rows(text, ord(separator), ord(point), values)
    if fault >= 0:
        before = data[: start + fault]
        line = 1 + (before.count(b"\n") or before.count(b"\r"))
        if cells:
            raise IvecError(
                f"{file}, line {line} has {cells} cells, where the table has {width} columns. If the file was cut "
                "short, download it again; otherwise save it with decimal points and without thousands separators."
            )
        cell = re.split(f"[{separator}\r\n]", data[start + fault : start + fault + 40].decode(errors="replace"))[0]
        raise IvecError(
            f"{file}, line {line}: {cell!r} is not a number with the decimal mark {point!r}. "
            "Correct it, or use the file as it was first written."
        )
    return Matrix(file, header, values[:rows])


def _plain(file: StoredFile, data: bytes) -> bytes:
    data = data.removeprefix(codecs.BOM_UTF8)
    if not data.isascii() or b"\0" in data[:_SAMPLE]:
        data = decode(file, data).replace("\xa0", " ").replace("−", "-").encode()
    return data if data.endswith((b"\n", b"\r")) else data + b"\n"


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip(' \t"') for cell in line.rstrip(f' \t"{separator}').split(separator)]


def _opening(file: StoredFile, data: bytes) -> tuple[int, str, list[str], int]:
    """Where the first row of numbers starts, its separator, the header above it, and the number of columns."""
    above = ""
    for found in islice(_LINE.finditer(data), TITLE_LINES):
        line = found[0][:_SAMPLE].decode(errors="replace")
        separator = next((mark for mark in ";|\t" if mark in line.strip()), ",")
        cells = _cells(line, separator)
        numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
        counted = numbers == [str(column) for column in range(len(numbers))]  # as pandas names unnamed columns
        if 2 * len(numbers) > len(cells) > 1 and not (counted and len(numbers) > 2):
            header = _cells(above, separator)
            header = header if len(header) >= len(cells) else []
            return found.start(), separator, header, len(header or cells)
        above = line if any(cells) else above
    seen = f"It has {above[:60]!r}" if above else "It is empty"
    raise IvecError(
        f"{file} has no rows of numbers separated by commas, semicolons or tabs. {seen}. Download or make it again."
    )
