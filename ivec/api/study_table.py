"""A study that is given as a DataFrame. It is written out as a CSV file, which is then read like any other."""

import csv
import datetime
import hashlib
import io
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from ivec.corpus.daic.layout import SYNTHETIC_MARKER
from ivec.corpus.study import COLUMNS, TABLE_NAME
from ivec.errors import IvecError, as_path
from ivec.io import atomic
from ivec.io.text_tables import is_missing, simplified

_COLUMN_OF = {simplified(heading): column for column, headings in COLUMNS.items() for heading in headings}
_INTEGER_IDS_FILE = "integer_ids.json"
_MISSING_OBJECTS = ("None", "nan", "NaT", "<NA>")


@dataclass(frozen=True)
class StudyTable:
    text: str
    integer_ids: tuple[str, ...]
    """Those of `session` and `speaker` that the caller gave as integers. Results give them back as such."""
    synthetic: bool
    """Whether it lists recordings of ivec's own demos, whose results must say so."""

    @classmethod
    def of(cls, table: Any, root: str | os.PathLike[str] | None) -> StudyTable:
        """Relative paths start at `root`, or else at the working folder."""
        start = as_path(root or ".", "root").absolute()
        cells, is_integer, places = {}, {}, set[Path]()
        for heading, values in _columns(table).items():
            column = _COLUMN_OF.get(simplified(heading))
            is_integer[column] = all(map(_is_whole_number, values))
            if column in ("audio", "transcript"):
                cells[heading] = [_paths_cell(value, heading, start, column == "transcript") for value in values]
                places.update(place for cell in cells[heading] for place in Path(cell).parents[:2])
            else:
                cells[heading] = [_cell(value) for value in values]
        if "session" not in is_integer:
            raise IvecError(
                f"The table needs a column session, which names each row. Its columns are: {', '.join(cells)}."
            )
        is_integer.setdefault("speaker", is_integer["session"])
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([cells, *zip(*cells.values(), strict=True)])
        integer_ids = tuple(column for column in ("session", "speaker") if is_integer[column])
        synthetic = any(os.path.exists(place / SYNTHETIC_MARKER) for place in places)  # noqa: PTH110 - Path can raise.
        return cls(text.getvalue(), integer_ids, synthetic)

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:10]

    def path_in(self, folder: Path) -> Path:
        """The path follows from the contents, so a table that is refused never replaces the one in use."""
        return folder / self.digest / TABLE_NAME

    @contextmanager
    def written_in(self, folder: Path) -> Iterator[Path]:
        """Keep the table under `folder`, and have the block's errors count its rows as the caller does."""
        path = self.path_in(folder)
        if not path.exists():
            atomic.write_json(path.with_name(_INTEGER_IDS_FILE), self.integer_ids)
            if self.synthetic:
                atomic.write(path.with_name(SYNTHETIC_MARKER), "The recordings of this table are synthetic.\n")
            atomic.write(path, self.text)
        try:
            yield path
        except IvecError as error:
            error.args = (self.reworded(str(error), path),)
            raise

    def reworded(self, message: str, path: Path) -> str:
        reader = csv.reader(io.StringIO(self.text))
        last_lines = [reader.line_num for _ in reader]  # A cell may span lines.
        row_on_line = {line + 1: row for row, line in enumerate(last_lines)}
        if str(path) in message:
            message = re.sub(
                r"\bline (\d+)", lambda line: f"row {row_on_line.get(int(line[1]))} (counted from 0)", message
            )
        if "does not exist" in message:
            message += " Relative paths in a DataFrame start at `root`, which is the working folder unless you give it."
        return message.replace(str(path), "The table")

    @contextmanager
    def written_briefly(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder, self.written_in(Path(folder).resolve()) as path:
            yield path


def table_in(corpus: Any, root: str | os.PathLike[str] | None) -> StudyTable | None:
    """Return None if the corpus is a path, or is not given."""
    if corpus is not None and not isinstance(corpus, str | os.PathLike):
        return StudyTable.of(corpus, root)
    if root is not None:
        raise IvecError(
            "root belongs to a DataFrame. The paths in a file start at that file's folder, so leave it out."
        )
    return None


def integer_ids_of(table: Path) -> tuple[str, ...]:
    """Return the `integer_ids` of a table that was kept in an experiment."""
    record = table.with_name(_INTEGER_IDS_FILE)
    return tuple(json.loads(record.read_bytes())) if record.is_file() else ()


def _columns(table: Any) -> dict[str, list[Any]]:
    if hasattr(table, "to_dicts"):  # polars
        table = table.to_dicts()
    elif hasattr(table, "reset_index") and hasattr(table, "columns"):  # pandas
        if not table.columns.is_unique:
            raise IvecError("Two columns of the table have the same name. Remove or rename one.")
        named_levels = [name for name in table.index.names if name is not None and name not in table.columns]
        table = (table.reset_index(named_levels) if named_levels else table).to_dict("list")
    if isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        headings = dict.fromkeys(heading for row in table for heading in row)
        table = {heading: [row.get(heading) for row in table] for heading in headings}
    if not isinstance(table, Mapping) or not all(map(_is_column, table.values())):
        raise IvecError(
            f"The corpus is a {type(table).__name__}. Give a path, a DataFrame, a dict of columns or a list of rows."
        )
    columns = {str(heading): list(values) for heading, values in table.items()}
    lengths = set(map(len, columns.values()))
    if len(lengths) != 1 or 0 in lengths:
        raise IvecError("The table is empty, or its columns differ in length. Give a row for each session.")
    return columns


def _is_column(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping)


def _is_whole_number(value: Any) -> bool:
    """pandas holds integers as floats once their column has had a gap."""
    return isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer()


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if str(value) in _MISSING_OBJECTS:
        return ""
    if _is_whole_number(value) and (isinstance(value, Integral) or abs(value) < 2**53):
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _paths_cell(value: Any, heading: str, start: Path, may_be_several: bool) -> str:
    def absolute(name: str) -> str:
        return str(start / os.path.expanduser(name.strip()))  # noqa: PTH111 - Path.expanduser can raise.

    names: Sequence[Any] = value if may_be_several and isinstance(value, list | tuple) else [value]
    if any(_is_column(name) for name in names):
        raise IvecError(f"The column {heading} must hold paths, and holds a {type(value).__name__}. Save it as a file.")
    names = [name for name in map(_cell, names) if not is_missing(name.strip())]
    if may_be_several and len(names) == 1 and not os.path.exists(absolute(names[0])):  # noqa: PTH110 - as above
        names = [name for name in names[0].split(";") if name.strip()]
    return ";".join(map(absolute, names))
