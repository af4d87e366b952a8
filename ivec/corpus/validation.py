"""What a corpus holds, and everything that is wrong with it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ivec.audio.quality import Quality
from ivec.corpus.daic.layout import table_name
from ivec.corpus.discover import survey_corpus
from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.speech import read_speech, recording_hash
from ivec.corpus.survey import Survey
from ivec.corpus.tables.columns import COLUMNS
from ivec.corpus.tables.feature_files import attach_tables
from ivec.errors import IvecError, listed
from ivec.parallel import thread_map

_SAMPLED_SECONDS = 30
_TELLING_Z = 2.8  # two-sided p of 0.005, since several things are compared
_TELLING_AUC = 0.65
_NOTICEABLE = {"bandwidth": 250.0, "level": 1.0}


@dataclass(frozen=True)
class Findings:
    path: str
    kind: str
    synthetic: bool
    official: bool
    splits: dict[str, dict[str, Any]]
    files: dict[str, int]
    tables: dict[str, int]
    """How many sessions have each kind of table that a front-end can read."""
    notes: list[str]
    warnings: list[str]
    """What does not stop a run, but may mislead it."""
    problems: list[str]
    remedy: str

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def as_text(self) -> str:
        lines = [f"{self.path}: {self.kind or 'no corpus'}{' (synthetic)' if self.synthetic else ''}"]
        for split, facts in self.splits.items():
            lines.append(
                f"  {split}: {facts['sessions']} sessions of {facts['speakers']} speakers, "
                f"{facts['hours']:.2f} h of audio, {facts['segment_hours']:.2f} h in segments"
            )
            lines += [f"    {topic}: {_counted(facts[topic])}" for topic in ("classes", "genders")]
        if self.files:
            lines.append(f"  files: {_counted(self.files)}")
        if self.splits:
            lines.append(f"  tables: {_counted(self.tables) or 'none'}")
        for title, items in {"Notes": self.notes, "Warnings": self.warnings, "Problems": self.problems}.items():
            if items:
                lines += ["", f"{title}:", *(f"  - {item}" for item in items)]
        return "\n".join([*lines, "", self.remedy if self.problems else "No problems found."]).rstrip()


class _Sample(NamedTuple):
    digest: str
    bandwidth: float = 0
    level: float = 0
    complaint: str = ""


def check_corpus(corpus: CorpusSettings, audio: AudioSettings) -> Findings:
    survey = survey_corpus(corpus, audio)
    sessions = [session for split in survey.splits.values() for session in split]
    samples = {}
    sampled = thread_map(lambda session: _sample(session, audio, measured=not survey.trials), sessions)
    for session, sample in zip(sessions, sampled, strict=True):
        if isinstance(sample, str):
            survey.refuse(sample, session.name)
        else:
            samples[session.name] = sample
    warnings = [*_repeats(survey, samples)]
    tables = _count_tables(sessions, Path(corpus.path), warnings)
    if not survey.trials:
        _check_training_set(survey)
        warnings += [sample.complaint for sample in samples.values() if sample.complaint]
        seen = [one for split in ("train", "dev") for one in survey.splits.get(split, ()) if one.name in samples]
        warnings += _confounds(seen, samples, corpus)  # test's labels must not steer any choice
    return Findings(
        path=corpus.path,
        kind=survey.kind,
        synthetic=survey.synthetic,
        official=survey.official,
        splits={split: _summary(members, corpus) for split, members in survey.splits.items()},
        files=survey.files,
        tables=tables,
        notes=survey.notes,
        warnings=warnings,
        problems=survey.problems,
        remedy=survey.remedy(),
    )


def _count_tables(sessions: Sequence[Session], root: Path, warnings: list[str]) -> dict[str, int]:
    """A fault here stops only the systems that read tables."""
    try:
        attached = attach_tables(sessions, list(COLUMNS), [root])
    except IvecError as error:
        warnings.append(f"The tables cannot be used: {error}")
        return {}
    lacking = {kind: [one.name for one in attached if kind not in one.tables] for kind in COLUMNS}
    present = {kind: names for kind, names in lacking.items() if len(names) < len(sessions)}
    warnings += [
        f"{len(names)} session(s) have no {table_name(kind)}: {listed(names)}."
        for kind, names in present.items()
        if names
    ]
    return {kind: len(sessions) - len(names) for kind, names in present.items()}


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def _summary(sessions: Sequence[Session], corpus: CorpusSettings) -> dict[str, Any]:
    classes = Counter("unlabelled" if s.label is None else corpus.class_names[s.label] for s in sessions)
    genders = Counter({"f": "female", "m": "male", None: "not given"}[s.gender] for s in sessions)
    return {
        "sessions": len(sessions),
        "speakers": len({session.speaker for session in sessions}),
        "hours": sum(session.duration for session in sessions) / 3600,
        "segment_hours": sum(session.seconds for session in sessions) / 3600,
        "classes": dict(sorted(classes.items())),
        "genders": dict(sorted(genders.items())),
    }


def _opening(session: Session) -> Session:
    """The session's first stretch of speech, which an archive gives without being unpacked to its end."""
    before = accumulate((segment.stop - segment.start for segment in session.segments), initial=0.0)
    wanted = _SAMPLED_SECONDS * (4 if session.needs_vad else 1)
    segments = tuple(
        Segment(segment.start, min(segment.stop, segment.start + wanted - taken))
        for segment, taken in zip(session.segments, before, strict=False)
        if taken < wanted
    )
    return replace(session, segments=segments)


def _sample(session: Session, audio: AudioSettings, *, measured: bool) -> _Sample | str:
    try:
        try:
            segments = read_speech(_opening(session), audio).segments
        except IvecError:
            segments = read_speech(session, audio).segments  # the speech may begin later
        digest = recording_hash(session)
    except IvecError as error:
        return str(error)
    if not measured:
        return _Sample(digest)
    quality, complaint = Quality.of(segments, audio.rate), ""
    try:
        quality.check(f"Session {session.name}", expected_bandwidth=0)
    except IvecError as error:
        complaint = str(error)
    return _Sample(digest, quality.bandwidth, quality.level, complaint)


def _repeats(survey: Survey, samples: dict[str, _Sample]) -> Iterator[str]:
    """Refuse a recording that is in two splits, and warn of one that is twice in the same."""
    copies = defaultdict(list)
    for split, sessions in survey.splits.items():
        for session in sessions:
            if session.name in samples:
                copies[samples[session.name].digest].append((split, session))
    repeated = []
    for group in copies.values():
        if len({split for split, _ in group}) > 1:
            where = listed([f"{session.name} ({split})" for split, session in group])
            survey.refuse(f"The same recording is in two splits, as {where}. Keep it in one.")
            survey.unusable.update(session.name for split, session in group if split != group[0][0])
        elif len({session.segments for _, session in group}) < len(group):
            repeated += [session.name for _, session in group]
    if repeated:
        yield f"{len(repeated)} sessions repeat a recording within their split: {listed(repeated)}."


def _check_training_set(survey: Survey) -> None:
    if survey.problems:
        return  # the missing sessions may be among the refused ones
    labels = {session.label for session in survey.splits.get("train", [])}
    for label, name in enumerate(survey.corpus.class_names):
        if label not in labels:
            survey.refuse(f"The training set has no session of the class {name!r}. Add some, or check corpus.cutoff.")


def _confounds(sessions: Sequence[Session], samples: dict[str, _Sample], corpus: CorpusSettings) -> Iterator[str]:
    """Properties of the recordings from which a model could tell the classes without listening to the voice."""
    labelled = [session for session in sessions if session.label is not None]
    labels = np.array([session.label for session in labelled], bool)
    if labels.all() or not labels.any():
        return
    measures = {
        ("bandwidth", "Hz"): [samples[session.name].bandwidth for session in labelled],
        ("level", "dBFS"): [samples[session.name].level for session in labelled],
        ("length", "s"): [session.duration for session in labelled],
        ("length of the segments", "s"): [session.seconds for session in labelled],
    }
    for (measure, unit), listing in measures.items():
        first, second = np.array(listing)[~labels], np.array(listing)[labels]
        auc, z = _rank_test(first, second)
        noticeable = abs(first.mean() - second.mean()) >= _NOTICEABLE.get(measure, 0.02 * first.mean())
        if noticeable and abs(z) >= _TELLING_Z and max(auc, 1 - auc) >= _TELLING_AUC:
            yield (
                f"The {measure} differs by class: on average {first.mean():.0f} {unit} for {corpus.class_names[0]!r} "
                f"and {second.mean():.0f} {unit} for {corpus.class_names[1]!r} (AUC {max(auc, 1 - auc):.2f} alone). "
                "A model may learn that instead of the voice."
            )


def _rank_test(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The AUC of the second group over the first, and Mann and Whitney's z with ties."""
    _, places, counts = np.unique(np.concatenate([first, second]), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[places]
    excess = ranks[len(first) :].sum() - len(second) * ranks.mean()
    pairs = len(first) * len(second)
    spread = math.sqrt(pairs * ranks.var() / (len(ranks) - 1))
    return 0.5 + excess / pairs, excess / spread if spread else 0.0
