"""Recognises the kind of a corpus, calls its reader, and applies the checks that hold for every kind."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ivec.audio.source import AudioSource
from ivec.corpus.daic.corpus import read_daic
from ivec.corpus.daic.layout import SYNTHETIC_MARKER, Layout
from ivec.corpus.daic.split_files import COLUMNS as SPLIT_FILE_COLUMNS
from ivec.corpus.daic.split_files import read_split_files
from ivec.corpus.embeddings import EMBEDDINGS_NOTE
from ivec.corpus.kaldi.corpus import data_dirs, kaldi_labels, kaldi_paths, read_kaldi
from ivec.corpus.labels import find_column
from ivec.corpus.leakage import ambiguous_names, shared_speakers
from ivec.corpus.problems import Problem, say_once
from ivec.corpus.session import SPLITS, Corpus
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.study import COLUMNS as STUDY_COLUMNS
from ivec.corpus.study import TABLE_NAME, read_study, read_study_table, study_paths
from ivec.corpus.survey import Survey
from ivec.corpus.target import Task
from ivec.errors import IvecError, listed, nearest
from ivec.io.embeddings import embedding_files, read_embeddings
from ivec.io.files import file_stamp
from ivec.io.text_tables import Table
from ivec.notes import describe_counts

_PROBLEMS_SHOWN = 200
_FEWEST_NOTES_GROUPED = 10  # The few repairs that DAIC-WOZ needs are each recorded in full.
_STUDY_TABLES = (TABLE_NAME, str(Path(TABLE_NAME).with_suffix(".xlsx")))


def read_corpus(
    corpus: CorpusSettings, audio: AudioSettings, *, task: Task = "depression", labelled: bool = True
) -> Corpus:
    """Read a corpus of any kind, and repair its known faults.

    Parameters
    ----------
    corpus : CorpusSettings
        Where the corpus is, which sessions to leave out, and how to read its labels.
    audio : AudioSettings
        The sample rate and the channel that will be used.
    task : str
        It says whether classes are read, or a score, or both.
    labelled : bool
        Whether every session of train and dev must have a label.

    Returns
    -------
    Corpus
        The sessions by split, with a note on each repair.

    Raises
    ------
    IvecError
        One error lists all the corpus's problems.
    """
    survey = survey_corpus(corpus, audio, task=task, labelled=labelled)
    if survey.problems:
        raise IvecError(_refusal(survey))
    return Corpus(
        kind=survey.kind,
        splits=survey.splits,
        notes=survey.notes,
        synthetic=survey.synthetic,
        official=survey.official,
        trials=survey.trials,
    )


def survey_corpus(
    corpus: CorpusSettings, audio: AudioSettings, *, task: Task = "depression", labelled: bool = True
) -> Survey:
    """Read as much as can be read. Problems are recorded, not raised."""
    survey = Survey(corpus, audio, corpus.target_of(task), labelled)
    root = _root(corpus)
    with survey.attempt():
        if root.is_file() and str(root.resolve()) in corpus.embeddings:
            raise IvecError(
                f"{root} is given as the study's table and as its embeddings, so the outcome would be part of each "
                "vector. Put the vectors in a file of their own."
            )
        survey.embeddings = read_embeddings(corpus.embeddings) if corpus.embeddings else {}
        match _recognise(root):
            case Layout() as layout:
                read_daic(root, layout, survey)
            case Path() as table:
                read_study(table, survey)
            case _:
                read_kaldi(root, survey)
    if survey.embeddings:
        survey.files = {"embedding": len(survey.sessions)}
    survey.splits = {
        split: sorted(survey.splits[split], key=lambda session: session.name)
        for split in SPLITS
        if survey.splits.get(split)
    }
    _check_exclusions(survey)
    _check_speakers(survey)
    _check_session_names(survey)
    _check_labels(survey)
    if not survey.splits and not survey.problems:
        survey.refuse(f"{root} lists no sessions, or all are excluded. Add some.")
    survey.notes += [*_repair_notes(survey), *([EMBEDDINGS_NOTE] if corpus.embeddings else _audio_notes(survey))]
    return survey


def outcome_cells(corpus: CorpusSettings) -> list[str]:
    """Return the cells of the target's column, or else the labels, as they are written. No audio is read."""
    root = _root(corpus)
    with suppress(IvecError):  # read_corpus reports the error.
        match _recognise(root):
            case Layout() as layout:
                return _cells(read_split_files(layout), SPLIT_FILE_COLUMNS, corpus) if corpus.target else []
            case Path() as table:
                return _cells([read_study_table(table)], STUDY_COLUMNS, corpus)
            case _:
                return kaldi_labels(root)
    return []


def _cells(tables: list[Table], known: dict[str, list[str]], corpus: CorpusSettings) -> list[str]:
    cells = []
    for table in tables:
        if column := find_column(corpus.target or "label", table, known):
            cells += [row.get(column) for row in table.rows if row.get("session") not in corpus.exclude]
    return cells


def corpus_stamp(corpus: CorpusSettings) -> str:
    """Return a digest that changes whenever a file that `read_corpus` uses does. No audio is read."""
    root, stamps = _root(corpus), []
    with suppress(IvecError):  # read_corpus reports the error. The files met so far make the stamp.
        for used in chain(embedding_files(corpus.embeddings), _used_files(root)):
            stamps.append(file_stamp(used) if isinstance(used, str) else used.stamp())
    return hashlib.sha256("\n".join(sorted(stamps)).encode(errors="surrogateescape")).hexdigest()[:32]


def _root(corpus: CorpusSettings) -> Path:
    """Make the corpus's path absolute. A link to a table is not followed, as the table's paths start beside it."""
    path = Path(corpus.path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _refusal(survey: Survey) -> str:
    problems = survey.problems
    lines = problems
    if len(problems) > 1:
        lines = [f"{survey.corpus.path} has {len(problems)} problems:"]
        lines += [f"- {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    if len(problems) > _PROBLEMS_SHOWN:
        lines.append("`ivec check` lists the rest.")
    return "\n".join([*lines, survey.remedy()]).strip()


def _recognise(root: Path) -> Layout | Path | None:
    """Return the layout of a DAIC corpus, the path of a study's table, or None for Kaldi data directories."""
    if root.is_file():
        return root
    if not root.is_dir():
        raise IvecError(f"The corpus {root} does not exist. Correct the path.")
    if data_dirs(root):
        return None
    layout = Layout.scan(root)
    if not layout.split_files:
        for name in _STUDY_TABLES:
            if (root / name).is_file():
                return root / name
    if layout.split_files or layout.sessions:
        return layout
    raise IvecError(
        f"{root} holds no corpus. Give a folder with DAIC-WOZ's or E-DAIC's sessions and split files, "
        f"a folder with Kaldi data directories train/ and dev/, or a table such as {' or '.join(_STUDY_TABLES)}."
    )


def _used_files(root: Path) -> Iterator[str | AudioSource]:
    """Yield every file that reading the corpus may open."""
    match _recognise(root):
        case Layout() as layout:
            yield str(root / SYNTHETIC_MARKER)
            yield from layout.used_paths()
        case Path() as table:
            yield from study_paths(table)
        case _:
            yield from kaldi_paths(root)


def _check_exclusions(survey: Survey) -> None:
    excluded = set(survey.corpus.exclude)
    if survey.names:
        for name in sorted(excluded - survey.names):
            survey.refuse(f"--exclude names {name!r}, which is no session. Did you mean {nearest(name, survey.names)}?")
    excluded &= survey.names
    if excluded:
        survey.notes.append(f"Excluded {len(excluded)} session(s) as asked: {listed(excluded, len(excluded))}.")


def _check_speakers(survey: Survey) -> None:
    for alike in [] if survey.trials else ambiguous_names(session.speaker for session in survey.sessions):
        survey.refuse(
            f"The speakers {' and '.join(map(repr, alike))} differ only in letter case or leading zeros. "
            "Spell one person's name in one way, and give different people clearly different names.",
            subject=f"speaker {alike[0]}",
        )
    for leak in shared_speakers(survey.splits):
        where = " and ".join(f"{split} ({listed(names, 3)})" for split, names in leak.sessions.items())
        problem = f"Speaker {leak.shared} is in two splits: {where}. Keep each speaker in one."
        survey.refuse(problem, *leak.later_sessions, subject=f"speaker {leak.shared}")


def _check_session_names(survey: Survey) -> None:
    names = Counter(session.name for session in survey.sessions)
    if repeated := [name for name, count in names.items() if count > 1]:
        survey.refuse(f"Two splits have sessions of the same name: {listed(repeated)}. Give each session its own.")


def _check_labels(survey: Survey) -> None:
    if survey.trials or not survey.labelled:
        return
    files = "spk2label or spk2score" if survey.kind == "kaldi" else "the table"
    wanted = survey.target.column or ("score" if survey.target.is_regression else "label or score")
    for split, sessions in survey.splits.items():
        unlabelled = [session.name for session in sessions if not survey.target.is_known_for(session)]
        if unlabelled and split == "test":
            survey.notes.append(f"{len(unlabelled)} test session(s) have no label: they can be scored, not evaluated.")
        elif unlabelled:
            survey.refuse(
                f"{survey.corpus.path}: {len(unlabelled)} session(s) of {split} have no {wanted}: "
                f"{listed(unlabelled)}. Give them in {files}. Only `ivec run --system extractor` needs none."
            )
            if len(unlabelled) < len(sessions):
                survey.unusable.update(unlabelled)


def _repair_notes(survey: Survey) -> Iterator[str]:
    """Describe the repairs of the transcripts. One that many sessions need gets a single note, with its total."""
    repairs = dict(sorted(survey.repairs.items()))
    remarks = [Problem(remark, name) for name, notes in repairs.items() for remark in notes.remarks]
    yield from say_once(remarks, survey.names, _FEWEST_NOTES_GROUPED)
    yield from describe_counts({name: notes.counts for name, notes in repairs.items()})


def _audio_notes(survey: Survey) -> Iterator[str]:
    sessions, wanted_rate, channel = survey.sessions, survey.audio.rate, survey.audio.channel
    rates = Counter(survey.infos[session.name].rate for session in sessions)
    if resampled := [f"{count} at {rate} Hz" for rate, count in sorted(rates.items()) if rate != wanted_rate]:
        yield f"Recordings are resampled to {wanted_rate} Hz: {', '.join(resampled)}."
    if rates and min(rates) < wanted_rate:
        yield f"Resampling cannot restore the band above {min(rates) // 2} Hz: consider audio.rate={min(rates)}."
    multichannel = [
        session for session in sessions if survey.infos[session.name].channels > 1 and session.audio.channel is None
    ]
    if multichannel:
        treatment = "their channels are averaged" if channel == "mix" else f"channel {channel} is used"
        yield f"{len(multichannel)} recording(s) have several channels: {treatment} (see audio.channel)."
    unattributed = [session.name for session in sessions if session.speech_source == "unattributed"]
    if unattributed and not survey.trials:
        yield (
            f"{len(unattributed)} session(s) have no speaker turns: {listed(unattributed)}. Unless diarization finds "
            "their turns, any other voice in them counts as the participant's."
        )
