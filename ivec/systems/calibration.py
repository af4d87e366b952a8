"""Training any system together with its calibrator, which learns from speakers whom the system was refitted without."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec

from ivec.cache import Step, digest
from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.errors import IvecError
from ivec.frontends.copies import EXCERPT, ORIGINAL
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.progress import track
from ivec.systems.base import System, Training
from ivec.systems.calibrator import Calibrator
from ivec.systems.people import RawRow
from ivec.systems.scores import SessionScore
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet

CalibrationFold = tuple[Training, TrainingSet]
"""The system as it is refitted without some speakers, and the sessions of those speakers."""


def held_out_scores(folds: Sequence[CalibrationFold]) -> Iterator[tuple[FeatureIndexEntry, RawRow]]:
    """Score each training session, and its excerpts, with the system that was fitted without its speaker."""
    for training, held_out in track(folds, "Calibration", len(folds)):
        stored = held_out.features.entries_of(held_out.speech.names)
        entries = [entry for entry in stored if entry.copy == ORIGINAL or entry.copy.startswith(EXCERPT)]
        raw_scores = training.raw_scores(held_out.features, entries)
        for entry, session, raw in zip(entries, held_out.sessions_of(entries), raw_scores, strict=True):
            yield entry, RawRow(session, entry.seconds, raw)


def train_calibrator(
    data: TrainingSet, folds: Sequence[CalibrationFold], target: Target, calibrate: bool, regressor: str
) -> Calibrator:
    whole: list[RawRow] = []
    excerpts: list[RawRow] = []
    for entry, row in held_out_scores(folds):
        (whole if entry.copy == ORIGINAL else excerpts).append(row)
    return Calibrator.fit(data.sessions, whole, excerpts, target=target, calibrate=calibrate, regressor=regressor)


class Scores(msgspec.Struct):
    """What a model says about some sessions. As the result of a step, this is stored as one JSON value."""

    sessions: list[SessionScore]
    people: list[SessionScore] = []
    """The scores of `people.pooled_sessions` of those sessions that were scored."""
    refusals: dict[str, str] = {}
    """Why each of the other sessions was not scored, by its name."""


class CalibratedTraining:
    """The steps of a system and of its calibration, on one training set. The recipe and `ivec cv` both use this."""

    def __init__(self, system: System, data: TrainingSet) -> None:
        self.system, self.data = system, data
        self.training = system.train(data)
        settings = system.settings
        self._calibration_folds = self.folds if system.needs_folds else []
        self.calibrator = Step(
            data.store,
            "calibrator",
            train_calibrator,
            data,
            self._calibration_folds,
            settings.target,
            calibrate=settings.calibration.enabled,
            regressor=settings.severity.regressor,
        )
        self.key = digest(self.training.key, self.calibrator.key)

    @cached_property
    def folds(self) -> list[CalibrationFold]:
        settings, shared = self.system.settings, self.training.shared_with_folds()
        splits = self.data.split(settings.calibration.folds, settings.seed)
        return [(self.system.train(kept, shared), held_out) for kept, held_out in splits]

    def steps(self, evaluated: Sequence[Features], *, with_folds: bool = False) -> dict[Stage, list[Step]]:
        """Return the steps by stage. `with_folds` includes the folds even where calibration does not need them."""
        steps = self.training.steps(evaluated)
        planned = {step.key for stage_steps in steps.values() for step in stage_steps}
        fitting = list(steps.get(Stage.FIT, []))
        for training, _ in self.folds if with_folds else self._calibration_folds:
            for stage_steps in training.steps([]).values():
                fitting += [step for step in stage_steps if step.key not in planned]
        return steps | {Stage.FIT: [*fitting, self.calibrator]}

    def score(self, features: Features, sessions: Sequence[Session]) -> Scores:
        """Score the sessions that `score-session` would accept."""
        refusals = self._refusals(features, sessions)
        rows = self.raw_rows(features, [session for session in sessions if session.name not in refusals])
        calibrator = self.calibrator.load()
        return Scores([calibrator.apply(*row) for row in rows], calibrator.apply_to_people(rows), refusals)

    def raw_rows(self, features: Features, sessions: Sequence[Session]) -> list[RawRow]:
        """Score the sessions' originals, which `features` must hold in the same order."""
        entries = _originals(features, sessions)
        raw_scores = self.training.raw_scores(features, entries)
        return list(map(RawRow, sessions, [entry.seconds for entry in entries], raw_scores, strict=True))

    def _refusals(self, features: Features, sessions: Sequence[Session]) -> dict[str, str]:
        refusals: dict[str, str] = {}
        for member, member_features in zip(self.training.members, features.members, strict=True):
            refusals |= member._refusals(member_features, sessions)
        for entry in _originals(features, sessions):
            try:
                if entry.quality:
                    entry.quality.check(entry.session, self.data.limits)
            except IvecError as error:
                refusals[entry.session] = str(error)
        return refusals


def _originals(features: Features, sessions: Sequence[Session]) -> list[FeatureIndexEntry]:
    return [entry for entry in features.entries_of(session.name for session in sessions) if entry.copy == ORIGINAL]
