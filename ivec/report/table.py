"""A table of text cells, and the forms that it is written in."""

import csv
import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from ivec.evaluation.labels import ABSENT, printable
from ivec.report.context import SYNTHETIC, Context

PROSE_WIDTH = 100
FORMULA_OPENERS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Table:
    """A header and rows of text. The first cell of a row is its name."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def without_blanks(self) -> Table:
        """Return the table without the rows and columns that hold nothing but their name."""
        rows = [row for row in self.rows if any(cell != ABSENT for cell in row[1:])]
        columns = [column for column in range(len(self.header)) if any(row[column] != ABSENT for row in rows)]
        header = [self.header[column] for column in columns]
        return Table(header, [[row[column] for column in columns] for row in rows])

    def text(self) -> str:
        """Return aligned columns for a terminal, or nothing if there are no rows."""
        if not self.rows:
            return ""
        header, *rows = ([printable(cell) for cell in row] for row in (self.header, *self.rows))
        # cell_len is the width on a terminal, where a Chinese character takes two columns.
        widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
        rule = ["-" * width for width in widths]
        lines = []
        for row in (header, rule, *rows):
            padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            lines.append("  ".join(padded).rstrip())
        return "\n".join(lines)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return the text of a CSV file.

    None is an empty cell, floats keep every digit, and text that a spreadsheet would run gets a leading apostrophe.
    """
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(map(_csv_cell, row))
    return output.getvalue()


def _csv_cell(cell: object) -> object:
    if isinstance(cell, str) and (cell.startswith(FORMULA_OPENERS) or cell.lstrip().startswith(FORMULA_OPENERS)):
        return "'" + cell
    return cell


def prose(sentences: Iterable[str], bullet: str = "") -> str:
    """Wrap each sentence on lines of its own. Paths and options are never broken."""
    wrapper = textwrap.TextWrapper(
        PROSE_WIDTH, initial_indent=bullet, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(printable(sentence)) for sentence in sentences)


def terminal_text(blocks: Iterable[str], context: Context) -> str:
    """Join the blocks that are not empty with blank lines, under the warning about synthetic speech if it applies."""
    if context.synthetic:
        blocks = [SYNTHETIC, *blocks]
    return "\n\n".join(block for block in blocks if block) + "\n"
