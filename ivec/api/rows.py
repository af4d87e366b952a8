"""The rows of a results file, with its numbers as numbers."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from typing import Any

from ivec import notebook
from ivec.report.table import FORMULA_OPENERS

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]+)?|-?inf|nan")
_SHOWN_ROWS = 20


class Rows(list[dict[str, Any]]):
    """A list with a dict for each row. `pd.DataFrame` takes it, and Jupyter shows it as a table."""

    @classmethod
    def from_csv(cls, text: str, names: Collection[str] = ()) -> Rows:
        """An empty cell is None. The columns in `names` stay text, even where they look like numbers."""
        header, *lines = ([_unescaped(cell) for cell in line] for line in csv.reader(io.StringIO(text)))
        columns = [
            [cell or None for cell in cells] if heading in names else _typed(cells)
            for heading, cells in zip(header, zip(*lines, strict=True), strict=False)
        ]
        return cls(dict(zip(header, values, strict=True)) for values in zip(*columns, strict=True))

    def _repr_html_(self) -> str:
        header = [name for name in (self[0] if self else ()) if any(row.get(name) is not None for row in self)]
        rest = [f"{len(self)} rows, of which these are the first {_SHOWN_ROWS}."] if len(self) > _SHOWN_ROWS else []
        shown = ([row.get(name) for name in header] for row in self[:_SHOWN_ROWS])
        return notebook.table(header, shown) + notebook.paragraphs(rest)


def _unescaped(cell: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running a cell."""
    rest = cell.removeprefix("'")
    return rest if rest.startswith(FORMULA_OPENERS) or rest.lstrip().startswith(FORMULA_OPENERS) else cell


def _typed(cells: Sequence[str]) -> list[Any]:
    filled = [cell for cell in cells if cell]
    if all(cell in ("True", "False") for cell in filled):
        return [cell == "True" if cell else None for cell in cells]
    kind = int if all(map(_INTEGER.fullmatch, filled)) else float if all(map(_NUMBER.fullmatch, filled)) else str
    return [kind(cell) if cell else None for cell in cells]
