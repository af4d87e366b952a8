"""The one reader of tables as people save them."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ivec.errors import IvecError
from ivec.io.files import StoredFile

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
TITLE_LINES = 50

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_DELIMITERS = "\t,;|"
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


class Row(NamedTuple):
    line: int
    cells: dict[str, str]

    def get(self, column: str) -> str:
        return self.cells.get(column, "")


@dataclass
class Table:
    file: StoredFile
    columns: list[str]
    """Known columns under the caller's names, the others as written."""
    rows: list[Row]

    def where(self, row: Row) -> str:
        return f"{self.file}, line {row.line}"

    def number(self, row: Row, column: str) -> float | None:
        """None for an empty cell."""
        text = row.get(column)
        if _GROUPED.fullmatch(text) and self._decimal_marks[column] - {text[-4]}:
            raise IvecError(
                f"{self.where(row)}: {column} {text!r} is ambiguous, as the column has both points and commas. "
                "Save it without thousands separators."
            )
        return parse_number(text, f"{self.where(row)}: {column}")

    @cached_property
    def _decimal_marks(self) -> dict[str, set[str]]:
        return {column: {_last_mark(row.get(column)) for row in self.rows} - {""} for column in self.columns}


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def parse_number(text: str, what: str) -> float | None:
    """A number with a decimal point or comma, or None for a blank. `what` names it in the refusal."""
    if is_missing(text):
        return None
    plain = text
    if "," in text:
        plain = text.replace(".", "").replace(",", ".") if _last_mark(text) == "," else text.replace(",", "")
    if not _NUMBER.fullmatch(plain) or not math.isfinite(number := float(plain)):
        raise IvecError(f"{what} is {text[:40]!r}, which is not a number. Correct it.")
    return number


def simplified(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def read_text(file: StoredFile) -> str:
    return decode(file, file.read(MAX_BYTES))


def decode(file: StoredFile, data: bytes) -> str:
    """The file's text, with \\n for every kind of line end."""
    from charset_normalizer import from_bytes

    decoded = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise IvecError(f"{file} is not text in a known encoding. Save it as UTF-8 (in a spreadsheet, as CSV UTF-8).")
    text = re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))
    if text.count("\n") > MAX_ROWS + 1:
        raise IvecError(f"{file} has more than the limit of {MAX_ROWS:,} rows. Check that it is the right file.")
    return text


def read_table(file: StoredFile, known: Mapping[str, Sequence[str]], required: Sequence[str]) -> Table:
    return parse_table(file, read_text(file), known, required)


def parse_table(file: StoredFile, text: str, known: Mapping[str, Sequence[str]], required: Sequence[str]) -> Table:
    """`known` gives each column's accepted headings. The header is the first line that has the `required` ones."""
    headings = {simplified(heading): column for column, accepted in known.items() for heading in accepted}
    lines = text.split("\n")
    for skipped, line in enumerate(lines[:TITLE_LINES]):
        for delimiter in _DELIMITERS:
            header = [cell.strip(' "\xa0') for cell in _split_header(line, delimiter)]
            columns = [headings.get(simplified(cell), cell) for cell in header]
            if set(required) <= set(columns):
                records = _records(file, lines, skipped + 1, delimiter)
                return _build(file, header, columns, records, spill="text" if delimiter == "\t" else None)
    wanted = ", ".join(known[column][0] for column in required)
    first = next((line.strip()[:80] for line in lines if line.strip()), None)
    found = f"It begins {first!r}" if first else "It is empty"
    raise IvecError(f"{file} has no header with the columns {wanted}. {found}. Add the header, or give another file.")


def _last_mark(text: str) -> str:
    at = max(text.rfind("."), text.rfind(","))
    return text[at] if at >= 0 else ""


def _split_header(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True), [])


def _records(file: StoredFile, lines: list[str], skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    if delimiter == "\t":  # DAIC-WOZ does not quote, so a stray quotation mark must not swallow the next rows
        for number, line in enumerate(lines[skipped:], skipped + 1):
            yield number, [_unquoted(cell.strip()) for cell in line.split("\t")]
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


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _build(
    file: StoredFile, header: list[str], columns: list[str], records: Iterator[tuple[int, list[str]]], spill: str | None
) -> Table:
    """`spill` names a column that, standing last, may itself hold the delimiter."""
    while not columns[-1]:
        columns.pop()
    named = [column for column in columns if column]
    if repeated := next((column for column in named if named.count(column) > 1), None):
        raise IvecError(f"{file} has more than one column for {repeated}. Remove or rename one.")
    rows, width = [], len(columns)
    for number, cells in records:
        if not any(cells) or cells == header:
            continue
        if any(cells[width:]):
            if columns[-1] != spill:
                raise IvecError(
                    f"{file}, line {number} has {len(cells)} cells, but the header has {width}. "
                    "Put quotation marks round a cell that holds the separator."
                )
            cells[width - 1] = " ".join(cells[width - 1 :])
        rows.append(Row(number, {column: cell for column, cell in zip(columns, cells, strict=False) if column}))
    return Table(file, named, rows)
