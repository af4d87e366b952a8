"""Text and tables as LaTeX, which pdfLaTeX, XeLaTeX and LuaLaTeX all compile, whatever names a study uses."""

import re
import unicodedata
from collections.abc import Sequence

from ivec.evaluation.labels import printable
from ivec.report.table import Table

WIDEST_ROW = 78
"""About this many characters fit between an article's margins."""
_GREEK = "αalpha βbeta γgamma δdelta εepsilon ηeta θtheta κkappa λlambda μmu πpi ρrho σsigma τtau φphi χchi ωomega"
_SYMBOLS = "ΔDelta ±pm ×times ≤leq ≥geq ≈approx →rightarrow"
_LETTERS = "ßss æae ÆAE øo ØO łl ŁL œoe ŒOE ıi"
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    # After the \\ that ends a row, these would be read as its options.
    **{character: "{" + character + "}" for character in "[]*"},
    **{pair[0]: f"$\\{pair[1:]}$" for pair in f"{_GREEK} {_SYMBOLS}".split()},
    **{pair[0]: f"{{\\{pair[1:]}}}" for pair in _LETTERS.split()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "²": "$^2$",
    "°": r"$^\circ$",
    "′": "$'$",
    "−": "$-$",
    "–": "{--}",
    "—": "{---}",
    "‘": "{`}",
    "’": "{'}",
    "“": "{``}",
    "”": "{''}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)


def latex_text(text: str) -> str:
    """Return LaTeX that prints the text as it is."""
    escaped = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    escaped = re.sub(r"(?<![^\s(])-(?=\d)|(?<=\{\[\})-(?=\d)", "$-$", escaped)
    escaped = re.sub(r"(?<![{-])-{2,}", lambda hyphens: "{}".join(hyphens[0]), escaped)
    return re.sub(r"[^\x00-\x7f]+", lambda run: _other_script(run[0]), escaped)


def _character(character: str) -> str:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and accents and set(accents) <= _ACCENTS.keys():
        for accent in accents:
            letter = f"{{\\{_ACCENTS[accent]}{{{letter}}}}}"
        return letter
    return _ESCAPES.get(character, character)


def _other_script(characters: str) -> str:
    """pdfLaTeX would stop at these, so it gets their code points. The other engines get the characters."""
    code_points = " ".join(f"U+{ord(character):04X}" for character in characters)
    return rf"{{\ifdefined\Umathchar {characters}\else({code_points})\fi}}"


def tabular(table: Table, footnotes: Sequence[str] = ()) -> str:
    """Return a `tabular` that needs no package. If it would be too wide, each interval stands below its figure."""
    columns, rows = len(table.header), list(table.rows)
    if sum(max(map(len, column)) + 2 for column in zip(table.header, *rows, strict=True)) > WIDEST_ROW:
        rows = [line for row in rows for line in _with_intervals_below(row)]
    header, *lines = (" & ".join(map(_cell, row)) + r" \\" for row in (table.header, *rows))
    notes = [rf"\multicolumn{{{columns}}}{{l}}{{\footnotesize {latex_text(note)}}} \\" for note in footnotes]
    opening = rf"\begin{{tabular}}{{{'l' * columns}}}"
    return "\n".join([opening, r"\hline", header, r"\hline", *lines, r"\hline", *notes, r"\end{tabular}"])


def _cell(text: str) -> str:
    return r"\quad " + latex_text(text.lstrip()) if text.startswith("  ") else latex_text(text)


def _with_intervals_below(row: Sequence[str]) -> list[list[str]]:
    name, *cells = row
    parts = [match.groups() if (match := re.fullmatch(r"(\S+) (\[\S+, \S+\])", cell)) else (cell, "") for cell in cells]
    figures, intervals = [figure for figure, _ in parts], [interval for _, interval in parts]
    return [[name, *figures], ["", *intervals]] if any(intervals) else [list(row)]


def floating_table(table: Table, caption: str, label: str) -> str:
    """Return a captioned `table`, which shrinks to the width of the line if it has to. It needs graphicx."""
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\setlength{\belowcaptionskip}{4pt}",
            rf"\caption{{{latex_text(caption)}}}\label{{tab:{label}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            tabular(table) + "}",
            r"\end{table}",
        ]
    )
