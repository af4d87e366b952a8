"""`ivec check` says what a corpus holds, and everything that is wrong with it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path
from typing import Any

from ivec.corpus.daic.layout import table_name
from ivec.corpus.discover import survey_corpus
from ivec.corpus.leakage import Leak, exact_copies
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.speech import holds_sustained_sounds
from ivec.corpus.survey import Survey
from ivec.corpus.tables.columns import COLUMNS
from ivec.corpus.tables.feature_files import attach_tables, is_expected
from ivec.corpus.tables.matrices import is_empty
from ivec.corpus.target import DEFAULT_FOLDS, Target, Task, check_enough_speakers
from ivec.errors import IvecError, listed
from ivec.parallel import thread_map
from ivec.screening.screen import screen
from ivec.screening.warnings import study_warnings

_GENDER_NAMES = {"f": "female", "m": "male", None: "not given"}


@dataclass(frozen=True)
class Findings:
    """Holds what `ivec check` prints. The fields are the keys of its JSON."""

    path: str
    kind: str
    synthetic: bool
    official: bool
    splits: dict[str, dict[str, Any]]
    files: dict[str, int]
    tables: dict[str, int]
    """This counts the sessions that have each kind of table that a front-end can read."""
    notes: list[str]
    warnings: list[str]
    """These do not stop a run, but may mislead it."""
    problems: list[str]
    remedy: str

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def as_text(self) -> str:
        lines = [f"{self.path}: {self.kind or 'no corpus'}{' (synthetic)' if self.synthetic else ''}"]
        for split, summary in self.splits.items():
            lines.append(
                f"  {split}: {summary['sessions']} sessions of {summary['speakers']} speakers, "
                f"{summary['hours']:.2f} h of audio, {summary['segment_hours']:.2f} h in segments"
            )
            lines += [f"    {topic}: {_counted(summary[topic])}" for topic in ("classes", "genders") if summary[topic]]
        if self.files:
            lines.append(f"  files: {_counted(self.files)}")
        if self.splits:
            lines.append(f"  tables: {_counted(self.tables) or 'none'}")
        for title, messages in {"Notes": self.notes, "Warnings": self.warnings, "Problems": self.problems}.items():
            if messages:
                lines += ["", f"{title}:", *(f"  - {message}" for message in messages)]
        return "\n".join([*lines, "", self.remedy if self.problems else "No problems found."]).rstrip()


def check_corpus(
    corpus: CorpusSettings,
    audio: AudioSettings,
    *,
    task: Task = "depression",
    cv_folds: int = DEFAULT_FOLDS,
    training_folds: Sequence[int] = (DEFAULT_FOLDS,),
) -> Findings:
    """Describe a corpus, and find what would stop or mislead a run on it. Faults are reported, not raised.

    Parameters
    ----------
    corpus : CorpusSettings
        Where the corpus is, which sessions to leave out, and how to read its labels.
    audio : AudioSettings
        How the recordings will be read.
    task : str
        It says whether classes are read, or a score, or both.
    cv_folds, training_folds
        The folds that a run will make, as in `target.check_enough_speakers`.
    """
    survey = survey_corpus(corpus, audio, task=task)
    table_counts, warnings = _check_tables(survey.sessions, Path(corpus.path))
    if survey.trials:
        with survey.attempt():
            _refuse_copies(survey, exact_copies(survey.splits))
    else:
        warnings += _screen(survey, cv_folds, training_folds)
    return Findings(
        path=corpus.path,
        kind=survey.kind,
        synthetic=survey.synthetic,
        official=survey.official,
        splits={split: _summary(sessions, survey.target) for split, sessions in survey.splits.items()},
        files=survey.files,
        tables=table_counts,
        notes=survey.notes,
        warnings=warnings,
        problems=survey.problems,
        remedy=survey.remedy(),
    )


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def _summary(sessions: Sequence[Session], target: Target) -> dict[str, Any]:
    labels = [] if target.is_regression else [session.label for session in sessions]
    classes = Counter("unlabelled" if label is None else target.class_names[label] for label in labels)
    heard = [session for session in sessions if session.speech_source != "embedding"]
    genders = Counter(_GENDER_NAMES[session.gender] for session in sessions)
    return {
        "sessions": len(sessions),
        "speakers": len({session.speaker for session in sessions}),
        "hours": sum(session.duration for session in heard) / 3600,
        "segment_hours": sum(session.seconds for session in heard) / 3600,
        "classes": dict(sorted(classes.items())),
        "genders": dict(sorted(genders.items())),
    }


def _refuse_copies(survey: Survey, leaks: Sequence[Leak]) -> None:
    for leak in leaks:
        where = listed([f"{name} ({split})" for split, names in leak.sessions.items() for name in names])
        problem = f"The same recording is in two splits, as {where}. Keep it in one."
        survey.refuse(problem, *leak.later_sessions, subject=leak.later_sessions[0])


def _screen(survey: Survey, cv_folds: int, training_folds: Sequence[int]) -> list[str]:
    """Record the problems that listening to the sessions shows, and return the warnings."""
    training = survey.splits.get("train", [])
    sustained = holds_sustained_sounds(training, survey.audio)
    screening = screen(survey.splits, survey.audio, sustained=sustained, compares_voices=not survey.synthetic)
    for name, problem in screening.unreadable.items():
        survey.refuse(problem, name)
    _refuse_copies(survey, screening.copies_across(survey.splits))
    if not survey.problems:  # Otherwise the missing speakers may be among the refused sessions.
        with survey.attempt():
            people = screening.people(training)
            check_enough_speakers(
                survey.splits, survey.target, cv_folds=cv_folds, training_folds=training_folds, groups=people
            )
    warnings = study_warnings(survey.splits, screening, survey.target)
    if heard := screening.voices_in_training:
        pairs = listed([f"{speaker} (like {other})" for speaker, other in heard.items()])
        warnings.append(
            f"{len(heard)} held-out speaker(s) have a voice of the training set, so no metric will count them: {pairs}."
        )
    return warnings


def _check_tables(sessions: Sequence[Session], root: Path) -> tuple[dict[str, int], list[str]]:
    """Count the tables of each kind. Their faults are warnings, as they stop only the systems that read tables."""
    counts, warnings = {}, []
    try:
        sessions = attach_tables(sessions, list(COLUMNS), [root])
        files = list({file for session in sessions for file in session.tables.values() if not is_expected(file)})
        empty_files = set(compress(files, thread_map(is_empty, files)))
    except IvecError as error:
        return {}, [f"The tables cannot be used: {error}"]
    for kind in COLUMNS:
        missing = [session.name for session in sessions if kind not in session.tables]
        if len(missing) == len(sessions):
            continue
        counts[kind] = len(sessions) - len(missing)
        if missing:
            warnings.append(f"{len(missing)} session(s) have no {table_name(kind)}: {listed(missing)}.")
        if empty := [session.name for session in sessions if session.tables.get(kind) in empty_files]:
            warnings.append(f"{len(empty)} session(s) have an empty {table_name(kind)}: {listed(empty)}.")
    return counts, warnings
