"""Puts each person's visits in order, by a column of visit numbers, names or dates."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any

from ivec.corpus.columns import cell_of, further_columns, natural_order, number_in
from ivec.corpus.session import Session
from ivec.errors import IvecError, listed
from ivec.io.text_tables import simplified

_HEADINGS = (
    *("visit", "visitnumber", "visitno", "visitid", "timepoint", "wave"),
    *("date", "visitdate", "sessiondate", "recordingdate"),
)
_DATE = re.compile(r"(\d{1,4})[-/.](\d{1,2})[-/.](\d{1,4})(?:[ T].*)?")
_NAMED_VISITS = {"screening": -2, "baseline": -1, "bl": -1, "pre": -1, "before": -1, "mid": 1, "post": 2, "after": 2}
_NAMED_VISITS |= {"followup": 3, "first": -1, "second": 1, "third": 2, "test": -1, "retest": 1}

Visits = list[list[Session]]
"""One person's visits, in order, each with its sessions."""


def visit_column(sessions: Sequence[Session]) -> str | None:
    columns = {simplified(column): column for column in further_columns(sessions)}
    return next((columns[heading] for heading in _HEADINGS if heading in columns), None)


def visits_by_person(sessions: Sequence[Session], column: str) -> list[Visits]:
    """Return the visits of everybody who has several. Raise `IvecError` if their order is unclear."""
    by_speaker: dict[str, list[Session]] = defaultdict(list)
    for session in sessions:
        if cell_of(session, column):
            by_speaker[session.speaker].append(session)
    returning = [group for group in by_speaker.values() if len({cell_of(part, column) for part in group}) > 1]
    if not returning:
        return []
    cells = {cell_of(session, column) for group in by_speaker.values() for session in group}
    first, *others = ([_in_order(group, column, key) for group in returning] for key in _readings(cells, column))
    if any(other != first for other in others):
        raise IvecError(f"The dates in {column} could have the day or the month first. Write them as 2026-03-31.")
    return [visits for visits in first if len(visits) > 1]


def _in_order(sessions: Sequence[Session], column: str, key: Callable[[str], Any]) -> Visits:
    by_time = defaultdict(list)
    for session in sessions:
        by_time[key(cell_of(session, column))].append(session)
    return [by_time[time] for time in sorted(by_time)]


def _readings(cells: set[str], column: str) -> list[Callable[[str], Any]]:
    """Return a key that sorts the cells, for each way in which they can be read."""
    if all(number_in(cell) is not None for cell in cells):
        return [number_in]
    readings = [{cell: _date(cell, order) for cell in cells} for order in ("ymd", "dmy", "mdy")]
    if dates := [reading.get for reading in readings if all(reading.values())]:
        return list(dates)
    # Names such as baseline, week 2 and week 10 have an order if all the numbered ones count the same thing.
    numbered = [cell for cell in cells if simplified(cell) not in _NAMED_VISITS]
    if (
        all(re.search(r"\d", cell) for cell in numbered)
        and len({re.sub(r"\d+", "", simplified(cell)) for cell in numbered}) <= 1
    ):
        return [lambda cell: (_NAMED_VISITS.get(simplified(cell), 0), *natural_order(simplified(cell))[1])]
    raise IvecError(f"The order of the visits in {column} is unclear: {listed(cells, 5)}. Number them, or give dates.")


def _date(cell: str, order: str) -> date | None:
    """Recordings of one day are one visit, so the time is ignored."""
    match = _DATE.fullmatch(cell)
    if not match or (order == "ymd") != (len(match[1]) == 4):
        return None
    year, month, day = (int(match[1 + order.index(part)]) for part in "ymd")
    try:
        return date(year if year > 99 else 2000 + year, month, day)
    except ValueError:
        return None
