"""`ivec check` says what a corpus holds, and everything that is wrong with it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ivec.audio.quality import Quality, SpeechLimits
from ivec.corpus.daic.layout import table_name
from ivec.corpus.discover import survey_corpus
from ivec.corpus.leakage import shared_recordings, speaker_groups
from ivec.corpus.problems import Problem, say_once
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.speech import read_opening, recording_hash
from ivec.corpus.survey import Survey
from ivec.corpus.tables.columns import COLUMNS
from ivec.corpus.tables.feature_files import attach_tables, is_expected
from ivec.corpus.tables.matrices import is_empty
from ivec.errors import IvecError, listed
from ivec.parallel import thread_map
from ivec.survey.target import DEFAULT_FOLDS, Target, Task, check_enough_speakers

_SAMPLED_SECONDS = 30
_SIGNIFICANT_Z = 2.8  # This is a two-sided p of 0.005, since several properties are compared.
_LEAST_AUC = 0.65
_LEAST_DIFFERENCE = {"bandwidth": 250.0, "level": 1.0}
_LEAST_RELATIVE_DIFFERENCE = 0.02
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


class _Measurement(NamedTuple):
    """Holds what the opening of one session shows."""

    recording_hash: str
    quality: Quality | None = None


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
    measurements = _measure_sessions(survey)
    hashes = {name: measurement.recording_hash for name, measurement in measurements.items()}
    _check_shared_recordings(survey, hashes)
    table_counts, table_warnings = _check_tables(survey.sessions, Path(corpus.path))
    warnings = [*_repeated_recordings(survey, hashes), *table_warnings]
    if not survey.trials:
        if not survey.problems:  # Otherwise the missing speakers may be among the refused sessions.
            with survey.attempt():
                groups = speaker_groups(survey.splits.get("train", []), hashes)
                check_enough_speakers(
                    survey.splits, survey.target, cv_folds=cv_folds, training_folds=training_folds, groups=groups
                )
        warnings += _quality_warnings(measurements)
        # The test split's labels must not steer any choice.
        development = [*survey.splits.get("train", []), *survey.splits.get("dev", [])]
        warnings += _confounds(development, measurements, survey.target)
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
    genders = Counter(_GENDER_NAMES[session.gender] for session in sessions)
    return {
        "sessions": len(sessions),
        "speakers": len({session.speaker for session in sessions}),
        "hours": sum(session.duration for session in sessions) / 3600,
        "segment_hours": sum(session.seconds for session in sessions) / 3600,
        "classes": dict(sorted(classes.items())),
        "genders": dict(sorted(genders.items())),
    }


def _measure_sessions(survey: Survey) -> dict[str, _Measurement]:
    """Measure each session. One that cannot be read is refused, and has no measurement."""

    def try_measuring(session: Session) -> _Measurement | str:
        try:
            return _measure(session, survey.audio, with_quality=not survey.trials)
        except IvecError as error:
            return str(error)

    measurements = {}
    for session, outcome in zip(survey.sessions, thread_map(try_measuring, survey.sessions), strict=True):
        if isinstance(outcome, str):
            survey.refuse(outcome, session.name)
        else:
            measurements[session.name] = outcome
    return measurements


def _measure(session: Session, audio: AudioSettings, *, with_quality: bool) -> _Measurement:
    speech = read_opening(session, audio, _SAMPLED_SECONDS)
    if not with_quality:
        return _Measurement(recording_hash(session))
    return _Measurement(recording_hash(session), Quality.of(speech.segments, audio.rate))


def _quality_warnings(measurements: Mapping[str, _Measurement]) -> list[str]:
    """Name the sessions that a model of this corpus would refuse."""
    qualities = {name: measured.quality for name, measured in measurements.items() if measured.quality}
    limits, warnings = SpeechLimits.of(list(qualities.values())), []
    for name, quality in qualities.items():
        try:
            quality.check(f"Session {name}", limits)
        except IvecError as error:
            warnings.append(Problem(str(error), name))
    return say_once(warnings, names=measurements)


def _check_shared_recordings(survey: Survey, hashes: Mapping[str, str]) -> None:
    for leak in shared_recordings(survey.splits, dict.fromkeys(survey.splits, hashes)):
        where = listed([f"{name} ({split})" for split, names in leak.sessions.items() for name in names])
        problem = f"The same recording is in two splits, as {where}. Keep it in one."
        survey.refuse(problem, *leak.later_sessions, subject=leak.later_sessions[0])


def _repeated_recordings(survey: Survey, hashes: Mapping[str, str]) -> Iterator[str]:
    """Warn of sessions of one split that have the same segments of the same recording."""
    repeated = []
    for sessions in survey.splits.values():
        speech = {
            session.name: (hashes[session.name], session.segments) for session in sessions if session.name in hashes
        }
        counts = Counter(speech.values())
        repeated += [name for name in speech if counts[speech[name]] > 1]
    if repeated:
        yield f"{len(repeated)} sessions repeat a recording within their split: {listed(repeated)}."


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


def _confounds(sessions: Sequence[Session], measurements: Mapping[str, _Measurement], target: Target) -> Iterator[str]:
    """Warn of properties of the recordings from which a model could tell the classes apart without the voice."""
    qualities = {name: measured.quality for name, measured in measurements.items() if measured.quality}
    sessions = [session for session in sessions if session.label is not None and session.name in qualities]
    in_second_class = np.array([session.label for session in sessions], bool)
    if in_second_class.all() or not in_second_class.any():
        return
    properties = {
        ("bandwidth", "Hz"): np.array([qualities[session.name].bandwidth for session in sessions]),
        ("level", "dBFS"): np.array([qualities[session.name].level for session in sessions]),
        ("length", "s"): np.array([session.duration for session in sessions]),
        ("length of the segments", "s"): np.array([session.seconds for session in sessions]),
    }
    for (name, unit), values in properties.items():
        first, second = values[~in_second_class], values[in_second_class]
        auc, z = _rank_test(first, second)
        auc = max(auc, 1 - auc)
        least_difference = _LEAST_DIFFERENCE.get(name, _LEAST_RELATIVE_DIFFERENCE * first.mean())
        is_large = abs(first.mean() - second.mean()) >= least_difference and auc >= _LEAST_AUC
        if is_large and abs(z) >= _SIGNIFICANT_Z:
            yield (
                f"The {name} differs by class: on average {first.mean():.0f} {unit} for {target.class_names[0]!r} "
                f"and {second.mean():.0f} {unit} for {target.class_names[1]!r} (AUC {auc:.2f} alone). "
                "A model may learn that instead of the voice."
            )


def _rank_test(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return the AUC of the second group over the first, and the z of Mann and Whitney's test, corrected for ties.

    scipy.stats has this test, but takes longer to import than a small corpus takes to check.
    """
    _, positions, counts = np.unique(np.concatenate([first, second]), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[positions]
    excess = ranks[len(first) :].sum() - len(second) * ranks.mean()
    pairs = len(first) * len(second)
    deviation = math.sqrt(pairs * ranks.var() / (len(ranks) - 1))
    return 0.5 + excess / pairs, excess / deviation if deviation else 0.0
