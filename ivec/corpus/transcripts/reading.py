"""Who speaks when: DAIC-WOZ and E-DAIC tables, RTTM and Praat TextGrid, told apart by their contents."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.text_tables import Row, Table, parse_number, parse_table, read_text, simplified

INTERVIEWERS = {"ellie", "interviewer"}

_COLUMNS = {
    "start": ["start_time", "start", "begin", "onset"],
    "stop": ["stop_time", "end_time", "stop", "end", "offset"],
    "speaker": ["speaker"],
    "text": ["value", "text", "words"],
}
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_PRAAT_TOKEN = re.compile(r'"((?:[^"]|"")*)"|(?<![^\s=])(-?\d+(?:\.\d*)?(?:e[+-]?\d+)?)(?!\S)')
_PAUSES = {"", "sil", "silent", "silence", "sp", "pause"}


class Turn(NamedTuple):
    start: float
    stop: float
    speaker: str | None
    """None where the transcript has no speaker column."""
    text: str = ""


def read_transcript(file: StoredFile, names: Sequence[str]) -> list[Turn]:
    """`names` are what the file may call this recording or its participant."""
    text = read_text(file)
    if "ooTextFile" in text[:200]:
        turns = _textgrid(file, text, names)
    elif re.search(r"^ *SPEAKER([ \t]+\S+){2}[ \t]+\d", text, re.MULTILINE) or file.name.lower().endswith(".rttm"):
        turns = _rttm(file, text, names)
    else:
        table = parse_table(file, text, _COLUMNS, ["start", "stop"])
        turns = [_table_turn(table, row) for row in table.rows]
    if not turns:
        raise IvecError(f"{file} holds no turns. Give the recording's whole transcript.")
    return turns


def find_participant(file: StoredFile, turns: Sequence[Turn], names: Sequence[str]) -> str | None:
    """The first of `names` that speaks, else the only speaker who is not the interviewer."""
    speakers = {turn.speaker for turn in turns if turn.speaker is not None}
    if not speakers:
        return None
    if named := next((name for name in map(simplified, names) if name and name in speakers), None):
        return named
    if len(candidates := speakers - INTERVIEWERS - {""}) == 1:
        return candidates.pop()
    raise IvecError(
        f"{file} has no turns of {names[0]!r}; its speakers are {', '.join(map(repr, sorted(speakers)[:10]))}. "
        "Rename the participant there, or name them in corpus.participant or a study's transcript_speaker column."
    )


def _table_turn(table: Table, row: Row) -> Turn:
    speaker = simplified(row.get("speaker")) if "speaker" in table.columns else None
    return Turn(_time(table, row, "start"), _time(table, row, "stop"), speaker, " ".join(row.get("text").split()))


def _time(table: Table, row: Row, column: str) -> float:
    if clock := _CLOCK.fullmatch(row.get(column)):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    seconds = table.number(row, column)
    if seconds is None:
        raise IvecError(f"{table.where(row)} has no {column} time. Fill it in, or remove the row.")
    return seconds


def _rttm(file: StoredFile, text: str, names: Sequence[str]) -> list[Turn]:
    recordings: dict[str, list[Turn]] = {}
    for number, fields in enumerate(map(str.split, text.split("\n")), 1):
        if fields and fields[0].upper() == "SPEAKER":
            where = f"{file}, line {number}"
            times = [parse_number(field, f"{where}: a time") for field in fields[3:5]]
            if len(fields) < 8 or times[0] is None or times[1] is None:
                raise IvecError(f"{where} is not RTTM. Write: SPEAKER file 1 start duration <NA> <NA> speaker")
            turn = Turn(times[0], round(times[0] + times[1], 9), simplified(fields[7]))
            recordings.setdefault(fields[1], []).append(turn)
    if len(recordings) <= 1:
        return next(iter(recordings.values()), [])
    for name in names:
        for recording, turns in recordings.items():
            if name in (recording, Path(recording).stem):
                return turns
    raise IvecError(
        f"{file} describes {len(recordings)} recordings, none named after this session or its audio file. "
        "Correct the second field of its lines."
    )


def _textgrid(file: StoredFile, text: str, names: Sequence[str]) -> list[Turn]:
    """Both of Praat's text forms are the same strings and numbers, with or without labels between them."""
    tokens = (
        match[1].replace('""', '"') if match[2] is None else float(match[2]) for match in _PRAAT_TOKEN.finditer(text)
    )
    try:
        turns = [turn for turn in _intervals(tokens) if turn.text.lower() not in _PAUSES]
    except (ValueError, OverflowError):
        raise IvecError(f"{file} is not a whole TextGrid. Save it from Praat again, as a text file.") from None
    roles = {*map(simplified, names), *INTERVIEWERS}
    if len({turn.speaker for turn in turns}) == 1 and turns[0].speaker not in roles:
        labels = [simplified(turn.text) for turn in turns]
        if 4 * sum(label in roles for label in labels) >= len(labels):  # one tier, labelled with who speaks
            return [turn._replace(speaker=label, text="") for turn, label in zip(turns, labels, strict=True)]
        return [turn._replace(speaker=None) for turn in turns]  # it says when somebody speaks, but not who
    return turns


def _intervals(tokens: Iterator[str | float]) -> Iterator[Turn]:
    def take(count: int) -> list[str | float]:
        return [token for _, token in zip(range(count), tokens, strict=False)]

    _, _, _, _, tiers = take(5)
    for _ in range(int(tiers)):
        kind, name, _, _, size = take(5)
        for _ in range(int(size)):
            if kind == "IntervalTier":
                start, stop, words = take(3)
                yield Turn(float(start), float(stop), simplified(str(name)), " ".join(str(words).split()))
            else:
                _, _ = take(2)
