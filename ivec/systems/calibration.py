"""Calibration of any system's raw scores, learned on training speakers whom the system was refitted without.

The papers decide by the sign of the raw score. That score is no probability, since the splices of one speaker are not
independent. A logistic regression on held-out speakers makes it one, and a linear regression rescales the severity.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from ivec.cache import Step, digest
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.copies import ORIGINAL, PART
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.models.calibration import LinearModel, fit_calibration, fit_ridge, sigmoid
from ivec.models.folds import speaker_weights
from ivec.progress import track
from ivec.systems.base import RawScore, System, Training
from ivec.systems.scores import SessionScore
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet

SEVERITY_PENALTY = 1.0

CalibrationFold = tuple[Training, TrainingSet]
"""The system as it is refitted without some speakers, and the sessions of those speakers."""


@dataclass(frozen=True)
class Calibrator:
    """Turns a raw score into a row of the results."""

    prevalence: float
    score_range: tuple[float, float]
    calibration: LinearModel | None = None
    severity: LinearModel | None = None
    own_severity: bool = False
    """If true, `severity` rescales the system's own estimate. Otherwise it reads the raw score, as in the paper."""

    @classmethod
    def fit(
        cls,
        sessions: Sequence[Session],
        held_out: Sequence[tuple[Session, RawScore]],
        *,
        calibrate: bool,
        regressor: str,
        score_range: tuple[float, float],
    ) -> Calibrator:
        """`held_out` may hold a session several times, once for each copy. Each speaker has the same weight."""
        prevalence = float(np.mean([session.label == 1 for session in sessions]))
        calibration = severity = None
        if held_out and calibrate:
            calibration = fit_calibration(
                np.array([[raw.mean_llr] for _, raw in held_out]),
                np.array([session.label for session, _ in held_out]),
                speaker_weights([session.speaker for session, _ in held_out]),
            )
        rated = [(session, raw) for session, raw in held_out if session.score is not None]
        own_severity = all(raw.severity is not None for _, raw in rated)
        if regressor == "raw":
            severity, own_severity = LinearModel(np.ones(1), 0.0), True
        elif rated and regressor != "none":
            inputs = np.array([_severity_input(raw, own_severity) for _, raw in rated])
            ratings = np.array([session.score for session, _ in rated])
            weights = speaker_weights([session.speaker for session, _ in rated])
            severity = fit_ridge(inputs, ratings, weights, SEVERITY_PENALTY)
            if severity.slopes[0] < 0:  # A negative slope is chance, and would turn the system's estimates round.
                severity = LinearModel(np.zeros(1), float(np.average(ratings, weights=weights)))
        return cls(prevalence, score_range, calibration, severity, own_severity)

    def apply(self, session: Session, seconds: float, raw: RawScore, prior: float | None = None) -> SessionScore:
        if not np.isfinite([raw.llr, raw.mean_llr]).all():
            raise IvecError(f"The score of {session.name} is not finite. Check its audio and the front-end's values.")
        calibrated_llr = probability = severity = None
        if self.calibration:
            prior = self.prevalence if prior is None else prior
            calibrated_llr = float(self.calibration(np.array([raw.mean_llr])))
            probability = float(sigmoid(calibrated_llr + np.log(prior / (1 - prior))))
        if self.severity and not (self.own_severity and raw.severity is None):
            severity = float(np.clip(self.severity(_severity_input(raw, self.own_severity)), *self.score_range))
        return SessionScore(
            session=session.name,
            speech_seconds=round(seconds, 3),
            splices=len(raw.splice_llrs) or None,
            speech_source=session.speech_source,
            llr=float(raw.llr),
            calibrated_llr=calibrated_llr,
            probability=probability,
            decision=int((raw.llr if calibrated_llr is None else calibrated_llr) > 0),
            severity=severity,
            prior=prior if self.calibration else None,
            splice_llrs=tuple(raw.splice_llrs.tolist()),
            splice_times=tuple(raw.splice_times.tolist()),
            embedding=tuple(raw.embedding.tolist()),
            details={name: float(value) for name, value in raw.details.items()},
        )


def _severity_input(raw: RawScore, own_severity: bool) -> np.ndarray:
    return np.array([raw.severity if own_severity else raw.mean_llr])


def held_out_scores(folds: Sequence[CalibrationFold]) -> Iterator[tuple[Session, FeatureIndexEntry, RawScore]]:
    """Score each training session, and its copies, with the system that was fitted without its speaker."""
    for training, held_out in track(folds, "Calibration", len(folds)):
        # A sub-session is left out, since it is shorter than anything that will be scored.
        entries = [entry for entry in held_out.speech.entries if not entry.copy.startswith(PART)]
        raw_scores = training.raw_scores(held_out.features, entries)
        yield from zip(held_out.sessions_of(entries), entries, raw_scores, strict=True)


def train_calibrator(
    data: TrainingSet,
    folds: Sequence[CalibrationFold],
    calibrate: bool,
    regressor: str,
    score_range: tuple[float, float],
) -> Calibrator:
    held_out = [(session, raw) for session, _, raw in held_out_scores(folds)]
    return Calibrator.fit(data.sessions, held_out, calibrate=calibrate, regressor=regressor, score_range=score_range)


class StoredScores(msgspec.Struct):
    """Scores as the result of a step. In this wrapper they are stored as one JSON value."""

    scores: list[SessionScore]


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
            calibrate=settings.calibration.enabled,
            regressor=settings.severity.regressor,
            score_range=settings.corpus.score_range,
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

    def score(self, features: Features, sessions: Sequence[Session]) -> list[SessionScore]:
        """Score the sessions' originals, which `features` must hold in the same order."""
        names = [session.name for session in sessions]
        entries = [entry for entry in features.entries_of(names) if entry.copy == ORIGINAL]
        calibrator, raw_scores = self.calibrator.load(), self.training.raw_scores(features, entries)
        return [
            calibrator.apply(session, entry.seconds, raw)
            for session, entry, raw in zip(sessions, entries, raw_scores, strict=True)
        ]
