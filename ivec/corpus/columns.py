"""The further columns of a study's table, such as site or age, as categories or as numbers."""

import re
from collections.abc import Collection, Iterable

from ivec.corpus.session import Session
from ivec.errors import IvecError, listed
from ivec.io.text_tables import is_missing, parse_number, simplified

MAX_CATEGORY_CODES = 5
"""A column with no more distinct numbers than this holds codes, such as sites 1 to 3."""


def further_columns(sessions: Iterable[Session]) -> list[str]:
    return sorted({column for session in sessions for column in session.extras})


def column_named(heading: str, sessions: Iterable[Session], option: str) -> str:
    """Return the column that the user means. `gender` and `speaker` count as columns too."""
    columns = [*further_columns(sessions), "gender", "speaker"]
    alike = [column for column in columns if simplified(column) == simplified(heading)]
    if not alike:
        raise IvecError(f"{option} names {heading!r}, which is no column of the study. Choose from: {listed(columns)}.")
    return heading if heading in alike else alike[0]


def cell_of(session: Session, column: str) -> str:
    """Return the session's text in a column, which is empty for any way of writing a missing value."""
    if column in ("gender", "speaker"):
        return getattr(session, column) or ""
    text = session.extras.get(column, "").strip()
    return "" if is_missing(text) or text == "." else text


def categories_of(sessions: Collection[Session], column: str) -> list[str]:
    """Return each session's cell in a column. Cells that differ only in letter case get one spelling."""
    cells = [cell_of(session, column) for session in sessions]
    spelling = {cell.casefold(): cell for cell in sorted(cells, reverse=True)}
    return [spelling[cell.casefold()] for cell in cells]


def number_in(cell: str) -> float | None:
    try:
        return parse_number(cell, "")
    except IvecError:
        return None


def is_numeric(cells: Iterable[str]) -> bool:
    """Tell whether a column measures a quantity. A stray "unknown" among ages is taken for a missing value."""
    distinct = set(cells) - {""}
    return sum(number_in(cell) is not None for cell in distinct) > max(MAX_CATEGORY_CODES, len(distinct) / 2)


def natural_order(text: str) -> tuple[float, list[str | int]]:
    """Return a key that sorts numbers by their value, and `visit 2` before `visit 10`."""
    number = number_in(text)
    parts: list[str | int] = [
        int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d{1,18})", text.casefold()))
    ]
    return float("inf") if number is None else number, parts
