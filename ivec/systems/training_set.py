"""The sessions that a system is trained on, and their folds by speaker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ivec.audio.quality import SpeechLimits
from ivec.cache import digest
from ivec.corpus.session import Session
from ivec.frontends.copies import EXCERPT
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.models.folds import score_folds, speaker_folds


def folds_of(sessions: Sequence[Session], people: Sequence[str], count: int, seed: int) -> list[int]:
    """Return each session's fold. The folds are stratified by class or, in a regression, by score."""
    if all(session.label is None for session in sessions):
        return score_folds(people, [session.score or 0 for session in sessions], n_folds=count, seed=seed)
    return speaker_folds(people, [session.label or 0 for session in sessions], n_folds=count, seed=seed)


@dataclass(frozen=True)
class TrainingSpeech:
    """The features of some sessions, without their labels. A step that takes this is not redone for new labels."""

    features: Features
    names: list[str]

    @cached_property
    def key(self) -> str:
        return digest(self.features.key, self.names)

    @cached_property
    def entries(self) -> list[FeatureIndexEntry]:
        """The index entries of the sessions' originals and copies."""
        return [entry for entry in self.features.entries_of(self.names) if not entry.copy.startswith(EXCERPT)]


@dataclass(frozen=True)
class TrainingSet:
    """The sessions to train on, with their labels and features."""

    store: Path
    """The folder that keeps the steps which are trained on these sessions."""
    features: Features
    """The features of these sessions, and perhaps of others that a fold holds out."""
    sessions: Sequence[Session]
    recordings: Mapping[str, str]
    """The hash of each session's recording. Speaker verification has none."""
    person_of: Mapping[str, str]
    """Speakers who share a recording or a voice are one person, and so share a fold."""
    unlabelled: Features | None = None
    """The sessions of another domain, to which the user asks that the back end be adapted. A fold has none."""

    @cached_property
    def key(self) -> str:
        facts = [
            (session.speaker, session.label, session.score, session.speech_source, self.recordings.get(session.name))
            for session in self.sessions
        ]
        return digest(self.speech.key, facts, self.people)

    @cached_property
    def speech(self) -> TrainingSpeech:
        return TrainingSpeech(self.features, [session.name for session in self.sessions])

    def sessions_of(self, entries: Sequence[FeatureIndexEntry]) -> list[Session]:
        """Return the session of each entry."""
        by_name = {session.name: session for session in self.sessions}
        return [by_name[entry.session] for entry in entries]

    @cached_property
    def limits(self) -> SpeechLimits:
        """What a model of these sessions accepts."""
        return SpeechLimits.of([entry.quality for entry in self.speech.entries if entry.quality])

    @cached_property
    def people(self) -> list[str]:
        return [self.person_of.get(session.speaker, session.speaker) for session in self.sessions]

    def split(self, count: int, seed: int) -> list[tuple[TrainingSet, TrainingSet]]:
        """Return the sessions to train on and those that are held out, for each of `count` folds by speaker."""
        fold_numbers = folds_of(self.sessions, self.people, count, seed)
        folds = []
        for fold in range(max(fold_numbers) + 1):
            kept: list[Session] = []
            held_out: list[Session] = []
            for session, number in zip(self.sessions, fold_numbers, strict=True):
                (held_out if number == fold else kept).append(session)
            folds.append((replace(self, sessions=kept, unlabelled=None), replace(self, sessions=held_out)))
        return folds

    def split_for_tuning(self, count: int, seed: int) -> list[tuple[TrainingSet, TrainingSet]]:
        """These folds differ from those of calibration, on which the winner would look better than it is."""
        return self.split(count, seed + 1)
