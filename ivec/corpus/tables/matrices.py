"""Reads large tables that hold only numbers, as programs write them and as people save them again."""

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
_BLOCK_BYTES = 2**19  # A block stays in the processor's cache.
_EMPTY_BYTES = 2**16  # No header is longer.


class EmptyTableError(IvecError):
    """The table holds a header at most, as when the tracker never found a face."""


class Matrix(NamedTuple):
    file: StoredFile
    header: list[str]
    """This is empty if the file has no header."""
    values: np.ndarray
    """The shape is (rows, columns) and the type float32. A missing value is NaN."""


def read_matrix(file: StoredFile) -> Matrix:
    """Read a table block by block, so that its text is never in memory all at once."""
    with file.open() as (stream, size):
        check_size(file, size, MAX_BYTES)
        return _read(file, stream, size)


def parse_matrix(file: StoredFile, data: bytes) -> Matrix:
    """Read a table whose contents are already in memory."""
    return _read(file, io.BytesIO(data), len(data))


def is_empty(file: StoredFile) -> bool:
    """Tell, without parsing it, whether a table has nothing beyond one line."""
    with file.open() as (stream, size):
        if size > _EMPTY_BYTES:
            return False
        lines = stream.read().replace(b"\0", b"").splitlines()  # UTF-16 has a zero byte beside each line end.
    return len([line for line in lines if line.strip()]) <= 1


class _Format(NamedTuple):
    start: int
    """The first row of numbers starts at this byte."""
    separator: str
    decimal_mark: str
    header: list[str]
    columns: int


def _next_block(stream: IO[bytes]) -> bytes:
    """Read whole lines. The block ends with a line end, unless the stream is exhausted."""
    block = stream.read(_BLOCK_BYTES)
    return b"".join([block, stream.readline(), _LF]) if block else b""


def _read(file: StoredFile, stream: IO[bytes], size: int) -> Matrix:
    from ivec.corpus.tables.numeric_csv import read_rows  # numba is slow to import.

    block = _next_block(stream)
    if not block.removeprefix(codecs.BOM_UTF8).isascii() or b"\0" in block:
        # The parser reads ASCII, so decode the file and replace a spreadsheet's own space and minus sign.
        stream.seek(0)
        data = decode(file, stream.read()).replace("\xa0", " ").replace("−", "-").encode()
        stream, size = io.BytesIO(data), len(data)
        block = _next_block(stream)
    form = _find_format(file, block)
    # This is the most rows that the file could have. Only those that are filled take memory.
    values = np.empty((size // form.columns + 2, form.columns), np.float32)
    start, rows, block_offset = form.start, 0, 0
    while block:
        if stream.tell() > size:
            raise IvecError(f"{file} grew while it was read. Wait until it has been written.")
        text = np.frombuffer(block, np.uint8, offset=start)
        new_rows, fault_offset, cells = read_rows(text, ord(form.separator), ord(form.decimal_mark), values[rows:])
        if fault_offset >= 0:
            raise _fault(file, stream, form, block_offset + start + fault_offset, cells)
        rows += new_rows
        start, block_offset = 0, stream.tell()
        block = _next_block(stream)
    return Matrix(file, form.header, values[:rows])


def _fault(file: StoredFile, stream: IO[bytes], form: _Format, offset: int, cells: int) -> IvecError:
    """Describe the fault that `read_rows` found at this byte of the stream, with its line."""
    stream.seek(0)
    before = stream.read(offset)
    where = f"{file}, line {1 + (before.count(_LF) or before.count(_CR))}"
    if cells:
        return IvecError(
            f"{where} has {cells} cells, where the table has {form.columns} columns. If the file was cut short, "
            "download it again; otherwise save it with decimal points and without thousands separators."
        )
    line_start = max(before.rfind(_LF), before.rfind(_CR), 0)
    column = 1 + before[line_start:].count(form.separator.encode())
    cell = re.split(f"[{form.separator}\r\n]", stream.read(40).decode(errors="replace"))[0]
    return IvecError(
        f"{where}, column {column}: {cell!r} is not a number with the decimal mark {form.decimal_mark!r} and no "
        "thousands separator. Correct it, or remove the column if it is one of text."
    )


def _find_format(file: StoredFile, block: bytes) -> _Format:
    """Find the first row of numbers. The line above it is the header, if it has a cell for each column."""
    text_start = len(codecs.BOM_UTF8) if block.startswith(codecs.BOM_UTF8) else 0
    line_above = ""
    for match in islice(_LINE.finditer(block, text_start), TITLE_LINES):
        line = match[0][:_BLOCK_BYTES].decode(errors="replace")
        separator = next((mark for mark in ";|\t" if mark in line.strip()), ",")
        cells = _cells(line, separator)
        if _is_row_of_numbers(cells):
            header = _cells(line_above, separator)
            if len(header) < len(cells):
                header = []
            decimal_mark = "," if separator != "," and b"," in block[match.start() :] else "."
            return _Format(match.start(), separator, decimal_mark, header, len(header or cells))
        if any(cells):
            line_above = line
    contents = f"It has {line_above[:60]!r}" if line_above else "It is empty"
    error_type = IvecError if len(_LINE.findall(block)) > 1 else EmptyTableError
    raise error_type(
        f"{file} has no rows of numbers separated by commas, semicolons or tabs. {contents}. Download or make it again."
    )


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip(' \t"') for cell in line.rstrip(f' \t"{separator}').split(separator)]


def _is_row_of_numbers(cells: list[str]) -> bool:
    from ivec.corpus.tables.numeric_csv import MISSING_WORDS

    filled = [cell.lower().lstrip("+-").replace(",", ".") for cell in cells if cell]
    numbers = [cell for cell in filled if _NUMBER.fullmatch(cell) or cell in MISSING_WORDS]
    # pandas heads unnamed columns 0, 1, 2 and so on.
    is_numbering = len(numbers) > 2 and numbers == [str(column) for column in range(len(numbers))]
    return len(filled) > 1 and len(numbers) > len(filled) / 2 and not is_numbering
