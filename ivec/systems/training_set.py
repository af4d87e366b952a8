"""The sessions that a system is trained on, and their folds by speaker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ivec.cache import digest
from ivec.corpus.leakage import speaker_groups
from ivec.corpus.session import Session
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.models.folds import speaker_folds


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
        return self.features.entries_of(self.names)


@dataclass(frozen=True)
class TrainingSet:
    """The sessions to train on, with their labels and features."""

    store: Path
    """The folder that keeps the steps which are trained on these sessions."""
    features: Features
    """The features of these sessions, and perhaps of others that a fold holds out."""
    sessions: Sequence[Session]
    recordings: Mapping[str, str]
    """The hash of each session's recording. Speaker verification makes no folds, and has none."""

    @cached_property
    def key(self) -> str:
        facts = [
            (session.speaker, session.label, session.score, session.speech_source, self.recordings.get(session.name))
            for session in self.sessions
        ]
        return digest(self.speech.key, facts)

    @cached_property
    def speech(self) -> TrainingSpeech:
        return TrainingSpeech(self.features, [session.name for session in self.sessions])

    def sessions_of(self, entries: Sequence[FeatureIndexEntry]) -> list[Session]:
        """Return the session of each entry."""
        by_name = {session.name: session for session in self.sessions}
        return [by_name[entry.session] for entry in entries]

    def split(self, count: int, seed: int) -> list[tuple[TrainingSet, TrainingSet]]:
        """Return the sessions to train on and those that are held out, for each of `count` folds by speaker."""
        group_of = speaker_groups(self.sessions, self.recordings)
        people = [group_of[session.speaker] for session in self.sessions]
        labels = [int(session.label == 1) for session in self.sessions]
        fold_numbers = speaker_folds(people, labels, n_folds=count, seed=seed)
        folds = []
        for fold in range(max(fold_numbers) + 1):
            kept: list[Session] = []
            held_out: list[Session] = []
            for session, number in zip(self.sessions, fold_numbers, strict=True):
                (held_out if number == fold else kept).append(session)
            folds.append((replace(self, sessions=kept), replace(self, sessions=held_out)))
        return folds

    def split_for_tuning(self, count: int, seed: int) -> list[tuple[TrainingSet, TrainingSet]]:
        """These folds differ from those of calibration, on which the winner would look better than it is."""
        return self.split(count, seed + 1)
