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
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a row's \\ these would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def without_blanks(self) -> "Table":
        """The table less the rows and columns that hold nothing but their name."""
        rows = [row for row in self.rows if any(cell != ABSENT for cell in row[1:])]
        kept = [index for index in range(len(self.header)) if any(row[index] != ABSENT for row in rows)]
        return Table([self.header[index] for index in kept], [[row[index] for index in kept] for row in rows])

    def text(self) -> str:
        if not self.rows:
            return ""
        lines = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
            for line in lines
        )

    def latex(self, footnotes: Sequence[str] = ()) -> str:
        """A `tabular` that needs no package."""
        columns = len(self.header)
        header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in (self.header, *self.rows))
        notes = [rf"\multicolumn{{{columns}}}{{l}}{{\footnotesize {_latex_text(note)}}} \\" for note in footnotes]
        opening = rf"\begin{{tabular}}{{{'l' * columns}}}"
        return "\n".join([opening, r"\hline", header, r"\hline", *rows, r"\hline", *notes, r"\end{tabular}"])


def _latex_text(text: str) -> str:
    return printable(text).translate(LATEX_ESCAPES)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """None is empty, floats keep every digit, and text that a spreadsheet would run gets a leading apostrophe."""
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_csv_cell, row) for row in (header, *rows))
    return output.getvalue()


def _csv_cell(cell: object) -> object:
    if isinstance(cell, str) and (cell.startswith(FORMULA_OPENERS) or cell.lstrip().startswith(FORMULA_OPENERS)):
        return "'" + cell
    return cell


def prose(sentences: Iterable[str], bullet: str = "") -> str:
    """Each sentence on lines of its own. Paths and options stay whole."""
    wrapper = textwrap.TextWrapper(
        PROSE_WIDTH, initial_indent=bullet, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(printable(sentence)) for sentence in sentences)


def terminal_text(blocks: Iterable[str], context: Context) -> str:
    """Blocks with a blank line between them, under the warning about synthetic speech where it applies."""
    return "\n\n".join(filter(None, [SYNTHETIC if context.synthetic else "", *blocks])) + "\n"
