"""Reads DAIC-WOZ and E-DAIC: first the split files, and then the sessions that they list."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from ivec.audio.source import AudioSource
from ivec.corpus.daic.layout import REQUIRED_KINDS, SYNTHETIC_MARKER, Layout, SessionFiles
from ivec.corpus.daic.split_files import COLUMNS, is_official, read_split_file
from ivec.corpus.labels import OutcomeColumns, find_column, parse_gender, require_column, whole_number
from ivec.corpus.loading import Entry
from ivec.corpus.problems import Problem, say_once
from ivec.corpus.session import SPLITS, Gender
from ivec.corpus.survey import Survey
from ivec.corpus.target import Target
from ivec.errors import IvecError, listed
from ivec.io.text_tables import Row, Table
from ivec.parallel import thread_map

_GENDER_CODES = {"0": "f", "1": "m"}
_WITHHELD = "-1"  # A popular preprocessing tool fills the test split's empty columns with this.


@dataclass
class _Participant:
    """Holds what the split files say about one participant."""

    split: str
    where: str
    """Messages give this file and line."""
    label: int | None
    score: float | None
    gender: Gender | None


def read_daic(root: Path, layout: Layout, survey: Survey) -> None:
    """Add the corpus's sessions, notes and problems to the survey."""
    extended = _is_extended(layout)
    survey.kind = "e-daic" if extended else "daic-woz"
    if not layout.split_files:
        downloads = (
            "labels/train_split.csv, labels/dev_split.csv and labels/test_split.csv"
            if extended
            else "train_split_Depression_AVEC2017.csv, dev_split_Depression_AVEC2017.csv and full_test_split.csv"
        )
        raise IvecError(
            f"{root} holds {len(layout.sessions)} session(s) but no split files. Download {downloads} into it."
        )
    tables = []
    for split in SPLITS:
        for path in layout.split_files.get(split, []):
            with survey.attempt():
                tables.append((split, read_split_file(path)))
    survey.synthetic = (root / SYNTHETIC_MARKER).exists()
    if is_official([table for _, table in tables]):
        survey.kind, survey.official = "daic-woz", True
    participants = _read_participants(tables, survey)
    unlisted = layout.sessions - survey.names
    if unlisted and not survey.problems:
        survey.notes.append(f"Left out {len(unlisted)} session(s) that no split file lists: {listed(unlisted)}.")
    _label_from_scores(participants, survey)
    survey.load(_entries(root, layout, participants, survey))


def _is_extended(layout: Layout) -> bool:
    """Tell whether this is E-DAIC, which has shorter names for its split files, and tars where DAIC-WOZ has zips."""
    names = [Path(path).name.lower() for paths in layout.split_files.values() for path in paths]
    if names:
        return not any("avec2017" in name or name.startswith("full_") for name in names)
    return any(not path.lower().endswith(".zip") for paths in layout.archives.values() for path in paths)


def _read_participants(tables: list[tuple[str, Table]], survey: Survey) -> dict[str, _Participant]:
    participants: dict[str, _Participant] = {}
    target = survey.target
    for split, table in tables:
        if target.column and split != "test":
            require_column(target.column, table, COLUMNS, "--target")
        outcomes = OutcomeColumns.of(table, find_column(target.column, table, COLUMNS), target)
        if split != "test" and not set(outcomes) & set(table.columns):
            survey.refuse(f"{table.file} has neither a PHQ8_Binary nor a PHQ8_Score column. Download it again.")
            continue
        if not table.rows:
            survey.refuse(f"{table.file} lists no participants. Download it again, or remove it.")
        for row in table.rows:
            name = whole_number(row.get("session"))
            if not name.isdigit():
                survey.refuse(f"{table.where(row)}: {name[:40]!r} is not a participant's number. Correct the row.")
            elif survey.wants(name):
                with survey.attempt(name):
                    participant = _read_row(split, table, row, outcomes, target)
                    if name in participants:
                        participant = _merged(participants.pop(name), participant)
                    participants[name] = participant
    return participants


def _read_row(split: str, table: Table, row: Row, outcomes: OutcomeColumns, target: Target) -> _Participant:
    where = table.where(row)
    cells = {column: whole_number(cell) for column, cell in row.cells.items()}
    row = Row(row.line, {column: cell for column, cell in cells.items() if cell != _WITHHELD})
    if not target.column and len(target.class_names) == 2:
        # The files' 0 and 1 keep their meaning, even if the user's class names are numbers.
        target = replace(target, class_names=("0", "1"))
    gender = None
    if "gender" not in outcomes:
        gender = parse_gender(_GENDER_CODES.get(row.get("gender"), row.get("gender")), where)
    return _Participant(split, where, *outcomes.read(table, row, target), gender)


def _merged(first: _Participant, second: _Participant) -> _Participant:
    """Join two rows of one participant. The test split is listed twice, with and without its labels."""
    if first.split != second.split:
        raise IvecError(
            f"it is in two splits, {first.split} ({first.where}) and {second.split} ({second.where}). "
            "Keep each participant in one."
        )
    for attribute in ("label", "score", "gender"):
        values = {getattr(first, attribute), getattr(second, attribute)} - {None}
        if len(values) > 1:
            raise IvecError(f"{first.where} and {second.where} disagree on its {attribute}. Remove the wrong one.")
        setattr(first, attribute, values.pop() if values else None)
    return first


def _label_from_scores(participants: dict[str, _Participant], survey: Survey) -> None:
    """Fill in missing labels, and correct those that contradict their score."""
    target, keep_labels = survey.target, survey.corpus.keep_labels
    contradicted = []
    for name, participant in participants.items():
        implied = target.label_of(participant.score)
        if participant.label is None:
            participant.label = implied
        elif implied is not None and implied != participant.label:
            contradicted.append(name)
            if not keep_labels:
                participant.label = implied
    if contradicted:
        action = "Kept as distributed" if keep_labels else "Corrected"
        survey.notes.append(
            f"{action} {len(contradicted)} label(s) that contradict the score at a cut-off of {target.cutoff:g} "
            f"(see corpus.keep_labels): {listed(contradicted, 30)}."
        )


def _entries(
    root: Path, layout: Layout, participants: dict[str, _Participant], survey: Survey
) -> list[tuple[str, Entry]]:
    """Pair each participant with their files, and with their split."""

    def find(name: str) -> SessionFiles | IvecError:
        try:
            return layout.files_of(name)
        except IvecError as error:
            return error

    entries, damage_notes = [], []
    side_files, file_counts = layout.side_files, Counter[str]()
    for (name, participant), files in zip(participants.items(), thread_map(find, participants), strict=True):
        with survey.attempt(name):
            if isinstance(files, IvecError):
                raise files
            file_counts.update(files.by_kind.keys())
            side_files += files.side_files
            files.require(REQUIRED_KINDS, root)
            if files.damage:
                damage_notes.append(Problem(files.damage, name))
            entry = Entry(
                name=name,
                speaker=name,
                audio=AudioSource(*files.by_kind["audio"]),
                transcripts=(files.by_kind["transcript"],),
                participant_option="corpus.participant",
                official=survey.official,
                label=participant.label,
                score=participant.score,
                gender=participant.gender,
            )
            entries.append((participant.split, entry))
    survey.files = dict(file_counts)
    survey.notes += say_once(damage_notes, survey.names)
    if side_files:
        survey.notes.append(f"Ignored {side_files} macOS side file(s), whose names begin with '._'.")
    return entries
