"""Reads the times in a table of turns: which columns hold them, in which unit, and how they are spelled."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ivec.corpus.transcripts.turns import Span
from ivec.errors import IvecError
from ivec.io.text_tables import Row, Table, quoted, simplified

# A heading is matched in its `simplified` form. It has an optional noun, the role, and an optional unit.
_HEADING = re.compile(
    r"(?:turn|segment|seg|utterance|utt|time|t)?"
    r"(?:(?P<start>start|begin|beginn|onset|from|[tx]min|anfang|début|inicio)"
    r"|(?P<stop>stop|end|ende|offset|to|finish|[tx]max|fin)|(?P<duration>duration|dur|dauer))"
    r"(?:time|timestamp|timecode)?(?:in)?"
    r"(?P<unit>s|secs?|seconds|ssmsec|(?:h?h)?mmss(?:ms)?|ms|msecs?|millis|milliseconds)?"
)
_MILLISECONDS = {"ms", "msec", "msecs", "millis", "milliseconds"}
# This matches 1:02.5 and 00:01:02,500, also after pandas' "0 days" or a date that spreadsheets and pandas use as zero.
_CLOCK = re.compile(
    r"\[?(?:(?P<days>\d{1,3}) days?,? |(?:1899-12-3[01]|1900-01-01|1904-01-01|1970-01-01)[ T])?"
    r"(?:(?P<hours>\d{1,3}):)?(?P<minutes>\d{1,4}):(?P<seconds>(?:[0-5]?\d|60)(?:[.,]\d+)?)(?P<morning> AM)?\]?"
)
# This matches 62.5s, 1 min 2.5 s and ISO 8601's P0DT0H1M2.5S.
_WITH_UNITS = re.compile(
    r"(?=.*\d)(?:P(?:(?P<days>\d{1,3})D)?T)?(?:(?P<hours>\d{1,3}) ?h ?)?(?:(?P<minutes>\d{1,4}) ?m(?:in)? ?)?"
    r"(?:(?P<seconds>\d{1,6}(?:[.,]\d+)?) ?s(?:ec)?)?",
    re.IGNORECASE,
)
_PLAIN_SECONDS = re.compile(r"\d{1,9}(?:\.\d+)?", re.ASCII)
_GROUPED_THOUSANDS = re.compile(r"\d{1,3}(?:[.,]\d{3})*", re.ASCII)
_MIN_TURN_MILLISECONDS = 100
_DAY_SECONDS = 86400


class TimeHeading(NamedTuple):
    role: str
    """This is start, stop or duration."""
    unit: str


@lru_cache(maxsize=256)
def parse_time_heading(heading: str) -> TimeHeading | None:
    """Recognise a heading such as `start_time`, `End (ms)` or ELAN's `Begin Time - ss.msec`."""
    match = _HEADING.fullmatch(simplified(heading))
    if match is None:
        return None
    role = next(role for role in ("start", "stop", "duration") if match[role])
    return TimeHeading(role, match["unit"] or "")


def has_time_columns(headings: Sequence[str]) -> bool:
    """Tell whether there is a column of starts, and one of stops or durations."""
    roles = {parsed.role for parsed in map(parse_time_heading, headings) if parsed}
    return "start" in roles and len(roles) > 1


def is_time(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text) or re.fullmatch(r"\d+([.,]\d+)?", text))


def read_spans(table: Table, recording_seconds: float) -> list[Span]:
    """Return each row's start and stop in seconds. Plain numbers under a heading with no unit are judged by size."""
    start_column, stop_column = _column(table, "start"), _column(table, "stop")
    end_column = stop_column or _column(table, "duration")
    cells = list(zip(table.values(start_column), table.values(end_column), strict=True))
    if stop_column and _are_grouped_milliseconds(cells, _unit(start_column)):
        return [(_digits(start) / 1000, _digits(stop) / 1000) for start, stop in cells]
    starts, ends = _times(table, start_column, "start"), _times(table, end_column, "stop")
    stops = ends if stop_column else [round(start + length, 9) for start, length in zip(starts, ends, strict=True)]
    spans = list(zip(starts, stops, strict=True))
    if not spans or _unit(start_column) or _unit(end_column) or ":" in table.rows[0].get(start_column):
        return spans
    if _are_milliseconds(spans, recording_seconds):
        return [(start / 1000, stop / 1000) for start, stop in spans]
    if _are_days(spans):
        return [(round(start * _DAY_SECONDS, 6), round(stop * _DAY_SECONDS, 6)) for start, stop in spans]
    return spans


def _unit(column: str) -> str:
    heading = parse_time_heading(column)
    return heading.unit if heading else ""


def _column(table: Table, role: str) -> str:
    """Return the column that has a role, or an empty string. ELAN may export one time in several units."""
    columns = [column for column in table.columns if (heading := parse_time_heading(column)) and heading.role == role]
    columns = [column for column in columns if _unit(column)] or columns
    if len({_unit(column) for column in columns}) < len(columns):
        raise IvecError(f"{table.file} has more than one column for the {role}: {quoted(columns)}. Keep one.")
    return columns[0] if columns else ""


def _times(table: Table, column: str, role: str) -> list[float]:
    """Return a column's times in seconds, or as they stand if neither they nor their heading have a unit."""
    per_second = 1000 if _unit(column) in _MILLISECONDS else 1
    cells = table.values(column)
    if all(map(_PLAIN_SECONDS.fullmatch, cells)):
        return [float(cell) / per_second for cell in cells]
    times, problems = [], []
    for row in table.rows:
        try:
            times.append(_time(table, row, column, role, per_second))
        except IvecError as error:
            problems.append(error)
    if len(problems) > 1:
        raise IvecError(f"{problems[0]} In all, {len(problems)} {role} times cannot be read.")
    if problems:
        raise problems[0]
    return times


def _time(table: Table, row: Row, column: str, role: str, per_second: int) -> float:
    text = row.get(column)
    if match := _CLOCK.fullmatch(text) or _WITH_UNITS.fullmatch(text):
        days, hours, minutes = (int(match[part] or 0) for part in ("days", "hours", "minutes"))
        if match.groupdict().get("morning"):  # A spreadsheet may show one second as 12:00:01 AM.
            hours %= 12
        seconds = float((match["seconds"] or "0").replace(",", "."))
        return round(_DAY_SECONDS * days + 3600 * hours + 60 * minutes + seconds, 9)
    if ":" in text:
        raise IvecError(
            f"{table.where(row)}: {column} is {text[:40]!r}, which is no time from the start of the recording. "
            "Write seconds or h:mm:ss.s."
        )
    number = table.number(row, column)
    if number is None:
        raise IvecError(f"{table.where(row)} has no {role} time. Fill it in, or remove the row.")
    return number / per_second


def _are_milliseconds(spans: Sequence[Span], recording_seconds: float) -> bool:
    """Whisper's TSV has whole milliseconds under the plain headings `start` and `end`.

    As seconds, such turns would last minutes and run far past the recording. As milliseconds they must reach beyond
    its first eighth, which hundredths of a second would not.
    """
    if not all(start.is_integer() and stop.is_integer() for start, stop in spans):
        return False
    long_turns = bool(np.median([stop - start for start, stop in spans]) >= _MIN_TURN_MILLISECONDS)
    return long_turns and max(stop for _, stop in spans) / 1000 > recording_seconds / 8


def _are_grouped_milliseconds(cells: Sequence[tuple[str, str]], unit: str) -> bool:
    """A spreadsheet may show 250 and 2250 milliseconds as 250 and 2,250. Read as seconds, that turn runs backwards."""
    if not all(_GROUPED_THOUSANDS.fullmatch(cell) for row in cells for cell in row):
        return False
    crosses_a_second = (
        start.isdigit() and not stop.isdigit() and int(start) > _digits(stop) / 1000 for start, stop in cells
    )
    in_order = all(_digits(start) <= _digits(stop) for start, stop in cells)
    return in_order and (unit in _MILLISECONDS or (not unit and any(crosses_a_second)))


def _digits(cell: str) -> int:
    return int(re.sub(r"[.,]", "", cell))


def _are_days(spans: Sequence[Span]) -> bool:
    """pandas writes a time span into a workbook as a plain number of days. No transcript ends within half a second."""
    return 0 < max(stop for _, stop in spans) < 0.5
