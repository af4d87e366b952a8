"""Reads tables of turns: DAIC-WOZ's and E-DAIC's, Whisper's TSV, ELAN's and Praat's exports, and users' own."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from ivec.corpus.labels import whole_number
from ivec.corpus.transcripts.formats.times import has_time_columns, is_time, parse_time_heading, read_spans
from ivec.corpus.transcripts.speakers import (
    are_speakers,
    could_be_speakers,
    fill_unnamed,
    is_anonymous,
    is_interviewer,
    is_known_speaker,
    is_speaker_heading,
)
from ivec.corpus.transcripts.tiers import Layer, Tier, is_pause, parse_tier_name, turns_of_tiers
from ivec.corpus.transcripts.turns import NotATranscriptError, ReadingContext, Span, Turn, make_turn, speaker_key
from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.text_tables import (
    DELIMITERS,
    Row,
    Table,
    beginning,
    choose_sheet,
    delimited_table,
    quoted,
    simplified,
    split_records,
    workbook_tables,
)

_TEXT_HEADINGS = ("value", "text", "transcript", "transcription", "utterance", "words", "word", "annotation", "content")
_RECORDING_HEADING = re.compile(r"(?:audio|wav|video|media)?(?:file|recording|session|interview|audio|wav|video|uri)?")
_RECORDING_SUFFIX = re.compile(r"(?:name|id|path)$")
_PERSON_HEADING = re.compile(r"(?:participant|person|subject|voice|author)(?:name|id)?|name")
_TIER_HEADINGS = ("tier", "tiername", "tierid")
_NUMERIC = re.compile(r"[\d.,:eE+-]*\d")
_WANTED = "the columns start and end"


def name_columns(header: list[str]) -> list[str] | None:
    """Name the column of words `text`. The others keep their headings, since their contents decide what they are."""
    if not has_time_columns(header):
        return None
    columns = [heading or f"column {number}" for number, heading in enumerate(header, 1)]
    keys = [simplified(heading) for heading in header]
    if text_heading := next((heading for heading in _TEXT_HEADINGS if heading in keys), None):
        columns[keys.index("text" if "text" in keys else text_heading)] = "text"
    return columns


def read_workbook(data: bytes, context: ReadingContext) -> list[Turn]:
    return turns_of_table(choose_sheet(_sheets(context.file, data), context.recording_names), context)


def read_delimited(text: str, context: ReadingContext) -> list[Turn]:
    return turns_of_table(_table(context.file, text), context)


# Every session of a study may name the same large table, so the last one is kept.
@lru_cache(maxsize=1)
def _sheets(file: StoredFile, data: bytes) -> list[Table]:
    tables = workbook_tables(file, data, name_columns)
    if not tables:
        raise NotATranscriptError(f"{file} has no sheet with {_WANTED}. Add the header, or give another file.")
    return tables


@lru_cache(maxsize=1)
def _table(file: StoredFile, text: str) -> Table:
    if table := delimited_table(file, text, name_columns):
        return table
    first_line = next((line for line in text.split("\n") if line.strip() and not _is_comment(line)), "")
    for delimiter in DELIMITERS:
        has_times = sum(is_time(cell.strip(' "')) for cell in first_line.split(delimiter)) >= 2
        if has_times and (table := _headerless_table(file, text, delimiter)):
            return table
    raise NotATranscriptError(
        f"{file} is not a transcript in a known form. {beginning(text)} Give a table with a header that has "
        f"{_WANTED}, or WebVTT, SRT, RTTM, a TextGrid, an ELAN file or Whisper's JSON."
    )


def _is_comment(line: str) -> bool:
    return line.lstrip('"').startswith("#")


def _headerless_table(file: StoredFile, text: str, delimiter: str) -> Table | None:
    """Read ELAN's tab-delimited export, or Audacity's labels.

    ELAN writes the tier, perhaps the participant, the start, end and duration in up to three forms each, and the text.
    """
    records = [
        (line, cells)
        for line, cells in split_records(file, text.split("\n"), 0, delimiter)
        if any(cells) and not _is_comment(cells[0])
    ]
    width = max((len(cells) for _, cells in records), default=0)
    cell_columns = [[cells[index] if index < len(cells) else "" for _, cells in records] for index in range(width)]
    forms = [_time_form(cells) for cells in cell_columns]
    # The start is the first column whose form recurs, and the end is the next column of that form.
    start = next((index for index, form in enumerate(forms[:3]) if form and form in forms[index + 1 :]), None)
    if start is None or all(forms):
        return None
    columns = [f"column {number}" for number in range(1, width + 1)]
    columns[:start] = ["tier", "participant"][:start]
    columns[start], columns[forms.index(forms[start], start + 1)] = "start", "end"
    if after_times := [index for index in range(start, width) if _holds_words(cell_columns[index])]:
        columns[after_times[0] if start else after_times[-1]] = "text"
    table = Table(file, columns, [Row(line, dict(zip(columns, cells, strict=False))) for line, cells in records])
    # If a turn ends before it starts, the second time is something else, such as a duration.
    return table if all(begin <= end for begin, end in read_spans(table, math.inf)) else None


def _holds_words(cells: Sequence[str]) -> bool:
    """Tell a column of words from one of times, of which a few may be missing or misspelled."""
    filled = [cell for cell in cells if cell]
    return 2 * sum(bool(_NUMERIC.fullmatch(cell)) for cell in filled) < len(filled)


def _time_form(cells: Sequence[str]) -> str:
    """Return how a column spells its times, or an empty string if it holds anything else."""
    if not all(map(is_time, cells)):
        return ""
    if ":" in cells[0]:
        return "clock"
    return "whole" if all(cell.isdigit() for cell in cells) else "decimal"


def turns_of_table(table: Table, context: ReadingContext, *, blank_is_ditto: bool = True) -> list[Turn]:
    """Return this recording's turns. With `blank_is_ditto`, a speaker may be named only where the speaker changes."""
    table = _rows_of_recording(table, context)
    spans = read_spans(table, context.duration)
    columns = [column for column in _label_columns(table) if any(table.values(column))]
    tier_column = next((column for column in columns if simplified(column) in _TIER_HEADINGS), None)
    if tier_column and not any(map(is_speaker_heading, columns)):
        return turns_of_tiers(_tiers_in_rows(table, spans, tier_column), context)
    if layer_column := next((column for column in columns if _names_layers(table, column)), None):
        return turns_of_tiers(_tiers_in_rows(table, spans, layer_column), context)
    speaker_column = _sure_speaker_column(table, columns, context)
    if speaker_column is None and _has_column_per_tier(table, columns, context):
        return turns_of_tiers([_tier_in_column(table, spans, column) for column in columns], context)
    speaker_column = speaker_column or _likely_speaker_column(table, columns, context)
    turns = [
        make_turn(start, stop, row.get(speaker_column) if speaker_column else None, row.get("text"))
        for row, (start, stop) in zip(table.rows, spans, strict=True)
    ]
    return fill_unnamed(turns, context) if speaker_column and blank_is_ditto else turns


def _label_columns(table: Table) -> list[str]:
    """Return the columns that hold neither times nor words."""
    return [column for column in table.columns if column != "text" and not parse_time_heading(column)]


def _rows_of_recording(table: Table, context: ReadingContext) -> Table:
    """Keep this recording's rows, if a column shows that the table covers several."""
    unmatched: tuple[str, list[str]] | None = None
    all_rows = table.rows
    for column in _label_columns(table):
        if is_speaker_heading(column) or simplified(column) in _TIER_HEADINGS or _names_layers(table, column):
            continue
        cells = table.values(column)
        for index in range(1, len(cells)):  # A recording may be named in its first row only.
            cells[index] = cells[index] or cells[index - 1]
        names = list(dict.fromkeys(cells))
        headed = _is_recording_heading(column)
        if len(names) < 2 or not (headed or _divides_conversations(table, cells)):
            continue
        recording = context.find_recording(names)
        if recording is not None and (headed or not is_anonymous(recording)):
            table = replace(table, rows=[row for row, cell in zip(table.rows, cells, strict=True) if cell == recording])
        elif headed or _times_restart(table, cells):
            unmatched = unmatched or (column, names)
    # A column that does not list this recording is harmless only if another has narrowed it to one value.
    if unmatched and (table.rows is all_rows or len(set(table.values(unmatched[0])) - {""}) > 1):
        raise context.unlisted_recording(unmatched[1], f"its column {unmatched[0]!r}")
    return table


def _is_recording_heading(heading: str) -> bool:
    key = simplified(heading)
    stem = _RECORDING_SUFFIX.sub("", key)
    return key == "path" or bool(stem and _RECORDING_HEADING.fullmatch(stem))


def _divides_conversations(table: Table, cells: Sequence[str]) -> bool:
    """Tell whether a column divides the table into blocks of rows that each hold a whole conversation."""
    speaker_column = next(filter(is_speaker_heading, table.columns), None)
    if speaker_column is None:
        return False
    speakers = defaultdict(set)
    for cell, speaker in zip(cells, table.values(speaker_column), strict=True):
        speakers[cell].add(speaker)
    return all(len(names - {""}) > 1 for names in speakers.values())


def _times_restart(table: Table, cells: Sequence[str]) -> bool:
    """Tell whether each value of a column fills one block of rows, and a block begins before the last has ended."""
    boundaries = [index for index in range(1, len(cells)) if cells[index] != cells[index - 1]]
    if len(boundaries) != len(set(cells)) - 1:
        return False
    starts = [start for start, _ in read_spans(table, math.inf)]
    return all(starts[index] < starts[index - 1] for index in boundaries)


def _sure_speaker_column(table: Table, columns: Sequence[str], context: ReadingContext) -> str | None:
    """Return the column that its heading or its labels show to hold the speakers."""
    headed = list(filter(is_speaker_heading, columns))
    if len(headed) == len(columns) == 1:
        return headed[0]
    speakers = {column: {speaker_key(cell) for cell in table.values(column)} - {""} for column in columns}
    varying = [column for column in columns if len(speakers[column]) > 1]
    candidates = [column for column in varying if column in headed]
    candidates = candidates or [
        column for column in varying if not _is_count(table, column) and are_speakers(table.values(column), context)
    ]
    if not candidates:
        # A column with one value may hold the session's id, while another tells the speakers apart.
        if headed and (suspects := _suspects(table, varying)) and simplified(headed[0]) != "speaker":
            raise _unclear([*headed, *suspects], context)
        return headed[0] if headed else None
    # Prefer the column that names the participant, then one that names the interviewer, then the plainest heading.
    candidates = (
        [column for column in candidates if speakers[column] & context.participant_keys]
        or [column for column in candidates if any(map(is_interviewer, speakers[column]))]
        or candidates
    )
    candidates = [column for column in candidates if simplified(column) == "speaker"] or candidates
    # Several columns agree if they divide the rows alike, as an id and a name do.
    combinations = set(zip(*(table.values(column) for column in candidates), strict=True))
    if any(len(set(table.values(column))) != len(combinations) for column in candidates):
        raise _unclear(candidates, context)
    return candidates[0]


def _likely_speaker_column(table: Table, columns: Sequence[str], context: ReadingContext) -> str | None:
    """Return the only column that is headed like a person and looks like speakers. Refuse any other such column."""
    suspects = _suspects(table, columns)
    people = [column for column in suspects if _PERSON_HEADING.fullmatch(simplified(column))]
    if len(people) == 1:
        return people[0]
    if suspects:
        raise _unclear(suspects, context)
    return None


def _suspects(table: Table, columns: Sequence[str]) -> list[str]:
    """Return the columns whose contents could be speakers."""
    return [column for column in columns if could_be_speakers(table.values(column)) and not _is_count(table, column)]


def _is_count(table: Table, column: str) -> bool:
    """Tell whether a column holds measurements or counts up. Numbered speakers are small numbers that alternate."""
    cells = [whole_number(cell) for cell in table.values(column) if cell]
    if not all(map(_NUMERIC.fullmatch, cells)):
        return False
    if not all(cell.isdecimal() and len(cell) <= 4 for cell in cells):
        return True
    numbers = [int(cell) for cell in cells]
    return numbers == sorted(numbers)


def _unclear(columns: Sequence[str], context: ReadingContext) -> IvecError:
    return IvecError(
        f"{context.file} does not show which column holds the speakers; it may be {quoted(columns)}. "
        "Give the right one the heading 'speaker', or remove them if none does."
    )


def _has_column_per_tier(table: Table, columns: Sequence[str], context: ReadingContext) -> bool:
    """ELAN can export a column for each tier, and people lay out a dialogue in the same way."""
    if "text" in table.columns:
        return False
    partly_filled = [column for column in columns if not all(table.values(column))]
    return len(partly_filled) > 1 or any(is_known_speaker(column, context) for column in partly_filled)


def _tier_in_column(table: Table, spans: Sequence[Span], column: str) -> Tier:
    cells = table.values(column)
    return Tier(column, [make_turn(*span, None, cell) for span, cell in zip(spans, cells, strict=True) if cell])


def _names_layers(table: Table, column: str) -> bool:
    """The Montreal Forced Aligner's CSV has rows of words and rows of phones, which its column `Type` tells apart."""
    if simplified(column) not in ("type", *_TIER_HEADINGS):
        return False
    layers = {parse_tier_name(name)[1] for name in set(table.values(column))}
    return {Layer.WORDS, Layer.PHONES} <= layers


def _tiers_in_rows(table: Table, spans: Sequence[Span], tier_column: str) -> list[Tier]:
    """Gather the rows into a tier for each name in a column, and for each speaker if another column names them."""
    people = [column for column in table.columns if is_speaker_heading(column) or simplified(column) == "participant"]
    participant_column = people[0] if people else ""
    text_column = next((column for column in table.columns if simplified(column) in ("text", "label")), "text")
    intervals = defaultdict(list)
    for row, span in zip(table.rows, spans, strict=True):
        interval = make_turn(*span, None, row.get(text_column))
        intervals[row.get(tier_column), row.get(participant_column)].append(interval)
    tiers = []
    for (name, participant), turns in intervals.items():
        # Praat lists an empty interval as "?". A tier with no words at all marks speech that is not yet transcribed.
        spoken = [turn for turn in turns if turn.text != "?" and not is_pause(turn.text)]
        tiers.append(Tier(name, spoken if any(turn.text for turn in turns) else turns, participant))
    return tiers
