"""Reads tables as people save them: delimited text or workbooks, with the header wherever it stands."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.workbooks import is_workbook, read_sheets

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
TITLE_LINES = 50
DELIMITERS = "\t,;|"

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # The mark in 1.234 may be a decimal mark or a thousands separator.
_THOUSANDS_SPACE = re.compile(r"(?<=\d) (?=\d{3}\b)")
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:[^"\t]|"")*+"(?![^\t\n])')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)

ColumnNamer = Callable[[list[str]], list[str] | None]
"""Takes the cells of a row. If they are the header, it returns a name for each column, and otherwise None."""


class Row(NamedTuple):
    """Holds a row's cells by column, and its line number in the file."""

    line: int
    cells: dict[str, str]

    def get(self, column: str) -> str:
        return self.cells.get(column, "")


@dataclass
class Table:
    """Holds a table's cells as text, and knows where each row came from."""

    file: StoredFile
    columns: list[str]
    """Known columns have the caller's names, and the others have their headings."""
    rows: list[Row]
    sheet: str = ""
    row_noun: str = "line"

    def where(self, row: Row) -> str:
        """Name a row's place for a message."""
        sheet = f", sheet {self.sheet!r}" if self.sheet else ""
        return f"{self.file}{sheet}, {self.row_noun} {row.line}"

    def values(self, column: str) -> list[str]:
        return [row.cells.get(column, "") for row in self.rows]

    def number(self, row: Row, column: str) -> float | None:
        """Return the number in a cell, or None if the cell is empty."""
        text = row.get(column)
        if _GROUPED.fullmatch(text) and self._decimal_marks[column] - {text[-4]}:
            raise IvecError(
                f"{self.where(row)}: {column} {text!r} is ambiguous, as the column has both points and commas. "
                "Save it without thousands separators."
            )
        return parse_number(text, f"{self.where(row)}: {column}")

    @cached_property
    def _decimal_marks(self) -> dict[str, set[str]]:
        return {column: set(map(_last_mark, self.values(column))) - {""} for column in self.columns}


def is_missing(text: str) -> bool:
    """Tell whether a cell is empty, or holds a placeholder such as `NA`."""
    return text.lower() in _MISSING


def parse_number(text: str, what: str) -> float | None:
    """Parse a number with a decimal point or comma. A blank gives None. `what` names the value in an error."""
    if is_missing(text):
        return None
    plain = _THOUSANDS_SPACE.sub("", unicodedata.normalize("NFKC", text))
    if "," in plain:
        plain = plain.replace(".", "").replace(",", ".") if _last_mark(plain) == "," else plain.replace(",", "")
    if not _NUMBER.fullmatch(plain) or not math.isfinite(number := float(plain)):
        raise IvecError(f"{what} is {text[:40]!r}, which is not a number. Correct it.")
    return number


def simplified(name: str) -> str:
    """Return a name without its letter case, spaces and punctuation, for comparison."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def read_text(file: StoredFile) -> str:
    """Read a text file in any of the encodings that `decode` knows."""
    return decode(file, file.read(MAX_BYTES))


def decode(file: StoredFile, data: bytes) -> str:
    """Return the file's text, with \\n for every kind of line end."""
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    # Valid UTF-8 does not arise by chance, although the library may rank its reading as Windows-1252 higher.
    decoded = max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset, default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise IvecError(f"{file} is not text in a known encoding. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8).")
    text = re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))
    if text.count("\n") > MAX_ROWS + 1:
        raise IvecError(f"{file} has more than the limit of {MAX_ROWS:,} rows. Check that it is the right file.")
    return text


def read_table(file: StoredFile, known: Mapping[str, Sequence[str]], required: Sequence[str]) -> Table:
    """Read a table from delimited text or a workbook.

    Parameters
    ----------
    file
        The table may stand under a title, and in a workbook on any visible sheet.
    known
        The headings that each column may have, by the caller's name for it. Case and punctuation are ignored.
    required
        The header is the first row that has all of these columns.
    """
    column_of = {simplified(heading): column for column, headings in known.items() for heading in headings}

    def name_columns(header: list[str]) -> list[str] | None:
        columns = [column_of.get(simplified(heading), heading) for heading in header]
        return columns if set(required) <= set(columns) else None

    data = file.read(MAX_BYTES)
    wanted = "the columns " + ", ".join(known[column][0] for column in required)
    if is_workbook(data):
        tables = workbook_tables(file, data, name_columns)
        if not tables:
            raise IvecError(f"{file} has no sheet with {wanted}. Add the header, or give another file.")
        return choose_sheet(tables, [Path(file.name).stem])
    text = decode(file, data)
    table = delimited_table(file, text, name_columns)
    if table is None:
        raise IvecError(f"{file} has no header with {wanted}. {beginning(text)} Add the header, or give another file.")
    return table


def delimited_table(file: StoredFile, text: str, name_columns: ColumnNamer) -> Table | None:
    """Return the table under the first line that is a header, or None if there is no such line."""
    lines = text.split("\n")
    for header_line, line in enumerate(lines[:TITLE_LINES], 1):
        for delimiter in DELIMITERS:
            header = [cell.strip(' "\xa0') for cell in _split_header(line, delimiter)]
            while header and not header[-1]:
                header.pop()
            if columns := name_columns(header):
                records = split_records(file, lines, header_line, delimiter)
                # Tab-separated transcripts are not quoted, so their last column may itself hold tabs.
                open_ended = delimiter == "\t" and columns[-1] == "text"
                return _build_table(file, header, columns, records, open_ended=open_ended)
    return None


def workbook_tables(file: StoredFile, data: bytes, name_columns: ColumnNamer) -> list[Table]:
    """Return a table for each sheet that has a header."""
    tables = []
    for sheet, rows in read_sheets(file, data).items():
        for header_row, header in enumerate(rows[:TITLE_LINES], 1):
            if columns := name_columns(header):
                table = _build_table(file, header, columns, enumerate(rows[header_row:], header_row + 1))
                table.sheet, table.row_noun = sheet, "row"
                tables.append(table)
                break
    return tables


def choose_sheet(tables: Sequence[Table], names: Sequence[str]) -> Table:
    """Return the only table that has rows, or else the one whose sheet has one of `names`."""
    filled = [table for table in tables if table.rows] or tables[:1]
    if len(filled) == 1:
        return filled[0]
    for name in names:
        for table in filled:
            if table.sheet.strip().casefold() == name.casefold():
                return table
    raise IvecError(
        f"{filled[0].file} has such a table in each of the sheets {quoted(table.sheet for table in filled)}. "
        f"Name the right sheet {names[0]!r}, or put all the rows in one."
    )


def quoted(names: Iterable[str], most: int = 10) -> str:
    """List the distinct names for a message, as the file spells them."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(repr(name[:60]) for name in distinct[:most])
    return shown if len(distinct) <= most else f"{shown} and {len(distinct) - most} more"


def beginning(text: str) -> str:
    """Return a sentence that shows how a file begins."""
    first_line = text.strip().partition("\n")[0].strip()
    return f"It begins {first_line[:80]!r}." if first_line else "It is empty."


def _last_mark(text: str) -> str:
    """Return a number's last point or comma, which is its decimal mark."""
    position = max(text.rfind("."), text.rfind(","))
    return text[position] if position >= 0 else ""


def _split_header(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True), [])


def split_records(file: StoredFile, lines: list[str], skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each record after the first `skipped` lines."""
    if delimiter == "\t":
        yield from _split_at_tabs("\n".join(lines[skipped:]), skipped + 1)
        return
    body = re.sub(rf'" +(?=[{delimiter}\n]|\Z)', '"', "\n".join(lines[skipped:]))
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise IvecError(f"{file}, line {number}: {error}. Check the quotation marks there.") from None


def _split_at_tabs(body: str, line_number: int) -> Iterator[tuple[int, list[str]]]:
    """DAIC-WOZ does not quote, so a stray quotation mark must not swallow the next rows, as it would in `csv`.

    A quoted cell may therefore span lines only if it holds no tab.
    """
    if '"' in body:
        body = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\r"), body)
    for record in body.split("\n"):
        yield line_number, [_unquoted(cell.strip()) for cell in record.replace("\r", "\n").split("\t")]
        line_number += 1 + record.count("\r")


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _build_table(
    file: StoredFile,
    header: list[str],
    columns: list[str],
    records: Iterable[tuple[int, list[str]]],
    *,
    open_ended: bool = False,
) -> Table:
    """With `open_ended`, any cells beyond the header belong to the last column."""
    named = [column for column in columns if column]
    if repeated := next((column for column in named if named.count(column) > 1), None):
        raise IvecError(f"{file} has more than one column for {repeated}. Remove or rename one.")
    rows, width = [], len(columns)
    for number, cells in records:
        if not any(cells) or cells == header:
            continue
        if any(cells[width:]):
            if not open_ended:
                raise IvecError(
                    f"{file}, line {number} has {len(cells)} cells, but the header has {width}. "
                    "Put quotation marks round a cell that holds the separator."
                )
            cells[width - 1] = " ".join(cells[width - 1 :])
        rows.append(Row(number, {column: cell for column, cell in zip(columns, cells, strict=False) if column}))
    return Table(file, named, rows)
