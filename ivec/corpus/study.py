"""Reads a researcher's own study: one table or workbook with a row per session."""

import os
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from ivec.audio.source import AudioSource
from ivec.corpus.daic.layout import SYNTHETIC_MARKER
from ivec.corpus.labels import OutcomeColumns, parse_gender, require_column, whole_number
from ivec.corpus.loading import Entry
from ivec.corpus.survey import Survey
from ivec.corpus.target import Target
from ivec.errors import IvecError, listed
from ivec.io.files import StoredFile
from ivec.io.text_tables import Row, Table, is_missing, read_table, simplified

TABLE_NAME = "sessions.csv"

COLUMNS = {
    "session": ["session", "session_id"],
    "audio": ["audio", "audio_file", "audio_path"],
    "split": ["split"],
    "label": ["label"],
    "score": ["score"],
    "speaker": ["speaker", "speaker_id"],
    "gender": ["gender"],
    "channel": ["channel"],
    "transcript": ["transcript", "transcript_file", "transcript_path"],
    "transcript_speaker": ["transcript_speaker"],
}
# A column with one of these headings, and with repeated values, is probably meant to be the speaker column.
_PERSON_HEADINGS = ("participant", "subject", "patient", "person", "spk", "spkr", "speakername", "talker")
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
_CHANNELS = {"left": 0, "l": 0, "a": 0, "right": 1, "r": 1, "b": 1}


def read_study(path: Path, survey: Survey) -> None:
    """Add each row's session to the survey, or else its problem. A mistake in the header is raised at once."""
    survey.kind, survey.synthetic = "study", path.with_name(SYNTHETIC_MARKER).exists()
    table = read_study_table(path)
    if "audio" not in table.columns and not survey.embeddings:
        raise IvecError(
            f"{table.file} has no header with the columns session, audio. Add the column of recordings or, if you "
            "have a vector for each session, name their file with --embeddings."
        )
    target = survey.target
    column = require_column(target.column, table, COLUMNS, "--target") if target.column else None
    outcomes = OutcomeColumns.of(table, column, target)
    if survey.labelled:
        _require_outcome(table, outcomes, target)
    not_confounds = {
        *outcomes,
        *(require_column(name, table, COLUMNS, "corpus.outcomes") for name in survey.corpus.outcomes),
    }
    _refuse_misnamed_columns(table, not_confounds)
    entries = []
    first_lines: dict[str, int] = {}
    for row in table.rows:
        name = row.get("session")
        if not name:
            survey.refuse(f"{table.where(row)} has no session name. Fill it in, or remove the row.")
        elif survey.wants(name):
            with survey.attempt(name):
                first_line = first_lines.setdefault(name, row.line)
                if first_line != row.line:
                    raise IvecError(
                        f"{table.where(row)} repeats {table.row_noun} {first_line}'s name. Give each session its own."
                    )
                entries.append((_split(table, row), _entry(table, row, outcomes, not_confounds, target)))
    survey.notes += _label_notes([entry for _, entry in entries], outcomes.label in table.columns, target)
    survey.files = {"audio": len(entries), "transcript": sum(bool(entry.transcripts) for _, entry in entries)}
    survey.load(entries)


def study_paths(path: Path) -> Iterator[str]:
    """Yield the path of the table and of every file that it lists."""
    yield str(path)
    table = read_study_table(path)
    for row in table.rows:
        if row.get("audio"):
            yield _located(table, row.get("audio"))
        yield from _transcript_paths(table, row)


def read_study_table(path: Path) -> Table:
    table = read_table(StoredFile(str(path)), COLUMNS, ["session"])
    # pandas writes a column of whole numbers as 301.0, 302.0 and so on if the column ever had a gap.
    for column in ("session", "speaker"):
        if all(name.endswith(".0") for name in table.values(column)):
            for row in table.rows:
                row.cells[column] = whole_number(row.get(column))
    return table


def _require_outcome(table: Table, outcomes: OutcomeColumns, target: Target) -> None:
    usable = [outcomes.label] if target.cutoff is None and not target.is_regression else outcomes
    if not set(usable) & set(table.columns):
        lack = "neither a label nor a score column" if all(usable) and len(usable) > 1 else f"no {max(usable)} column"
        raise IvecError(f"{table.file} has {lack}. Add one, or name the column to predict with --target.")


def _refuse_misnamed_columns(table: Table, outcomes: set[str]) -> None:
    """If a misnamed column were kept as an extra one, an interviewer could be scored or a speaker could leak."""
    absent = {"speaker", "transcript", "split", "channel", *(outcomes & {"label"})} - set(table.columns)
    for column in table.columns:
        if column in COLUMNS or column in outcomes:
            continue
        name, values = simplified(column), table.values(column)
        if name.removesuffix("id") in _PERSON_HEADINGS and 2 < len(set(values)) < len(values):
            name = "speaker"
        if similar := get_close_matches(name, absent, n=1, cutoff=0.8):
            raise IvecError(
                f"{table.file} has a column {column!r} but none named {similar[0]!r}. Name it so if that is meant; "
                "otherwise give it a clearly different name."
            )


def _located(table: Table, cell: str) -> str:
    """Return the path that a cell names. Windows writes backslashes, and macOS spells accents in another way."""
    spellings = [cell, *(unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD"))]
    folder = Path(table.file.path).parent
    paths = [str(folder / os.path.expanduser(spelling)) for spelling in dict.fromkeys(spellings)]  # noqa: PTH111
    return next(filter(os.path.exists, paths), paths[0])


def _transcript_paths(table: Table, row: Row) -> list[str]:
    """A cell lists one file per speaker with semicolons between them, unless a semicolon is part of one file's name."""
    cell = row.get("transcript")
    if is_missing(cell):
        return []
    whole = _located(table, cell)
    if ";" not in cell or os.path.exists(whole):  # noqa: PTH110 - Path.exists raises for a name that is too long.
        return [whole]
    return [_located(table, name.strip()) for name in cell.split(";") if name.strip()]


def _split(table: Table, row: Row) -> str:
    if "split" not in table.columns:
        return "train"
    written = row.get("split")
    if simplified(written) not in _SPLITS:
        similar = get_close_matches(simplified(written), _SPLITS, n=1)
        hint = f" Did you mean {_SPLITS[similar[0]]}?" if similar else ""
        raise IvecError(f"{table.where(row)}: the split is {written[:40]!r}. Write train, dev or test.{hint}")
    return _SPLITS[simplified(written)]


def _channel(text: str, where: str) -> int | None:
    text = whole_number(text).lower()
    if is_missing(text):
        return None
    if text.isdecimal():
        return int(text)
    if text not in _CHANNELS:
        raise IvecError(f"{where}: the channel is {text[:40]!r}. Write left, right or a number counted from 0.")
    return _CHANNELS[text]


def _entry(table: Table, row: Row, outcomes: OutcomeColumns, not_confounds: set[str], target: Target) -> Entry:
    where = table.where(row)
    for column in ("audio", "speaker"):
        if column in table.columns and not row.get(column):
            raise IvecError(f"{where} has no {column}. Fill it in.")
    label, score = outcomes.read(table, row, target)
    audio, transcript_speaker = row.get("audio"), row.get("transcript_speaker")
    return Entry(
        name=row.get("session"),
        speaker=row.get("speaker") or row.get("session"),
        audio=AudioSource(audio and _located(table, audio), channel=_channel(row.get("channel"), where)),
        transcripts=tuple(StoredFile(path) for path in _transcript_paths(table, row)),
        transcript_speaker="" if is_missing(transcript_speaker) else transcript_speaker,
        participant_option="the transcript_speaker column" if transcript_speaker else Entry.participant_option,
        label=target.label_of(score) if label is None else label,
        score=score,
        gender=None if "gender" in not_confounds else parse_gender(row.get("gender"), where),
        extras={name: row.get(name) for name in table.columns if name not in COLUMNS and name not in not_confounds},
    )


def _label_notes(entries: list[Entry], has_labels: bool, target: Target) -> Iterator[str]:
    """Tell the user where the labels come from, and which of them contradict their scores."""
    if target.cutoff is None:
        return
    if not has_labels:
        yield f"Labels come from the scores: {target.cutoff:g} or more is {target.class_names[1]!r}."
    if differing := [entry.name for entry in entries if target.label_of(entry.score) not in (None, entry.label)]:
        yield (
            f"Kept {len(differing)} label(s) that differ from the score at a cut-off of {target.cutoff:g}: "
            f"{listed(differing)}."
        )
