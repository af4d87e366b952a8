"""From any system's evidence to a row of the results, by lines fitted on held-out training speakers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.models.calibration import LinearModel, fit_calibration, fit_ridge, sigmoid
from ivec.models.folds import speaker_weights
from ivec.systems.scores import SessionScore
from ivec.systems.settings import Settings
from ivec.systems.shape import RawScore

SEVERITY_PENALTY = 1.0


def _severity_input(evidence: RawScore, own_severity: bool) -> np.ndarray:
    return np.array([evidence.severity if own_severity else evidence.mean_llr])


@dataclass(frozen=True)
class Calibrator:
    prevalence: float
    score_range: tuple[float, float]
    calibration: LinearModel | None = None
    severity: LinearModel | None = None
    own_severity: bool = False
    """The severity line reads the system's own estimate. Otherwise it reads the score, as in the paper."""

    @classmethod
    def fit(
        cls, sessions: Sequence[Session], held_out: Sequence[tuple[Session, RawScore]], settings: Settings
    ) -> "Calibrator":
        """`held_out` may hold a session several times, once for each copy. A speaker counts once."""
        prevalence = float(np.mean([session.label == 1 for session in sessions]))
        calibration = severity = None
        if held_out and settings.calibration.enabled:
            strengths = np.array([[evidence.mean_llr] for _, evidence in held_out])
            calibration = fit_calibration(
                strengths,
                np.array([one.label for one, _ in held_out]),
                speaker_weights([one.speaker for one, _ in held_out]),
            )
        scored = [pair for pair in held_out if pair[0].score is not None]
        own_severity = all(evidence.severity is not None for _, evidence in scored)
        if settings.severity.regressor == "raw":
            severity, own_severity = LinearModel(np.ones(1), 0.0), True
        elif scored and settings.severity.regressor != "none":
            inputs = np.array([_severity_input(evidence, own_severity) for _, evidence in scored])
            scores = np.array([one.score for one, _ in scored])
            weights = speaker_weights([one.speaker for one, _ in scored])
            severity = fit_ridge(inputs, scores, weights, SEVERITY_PENALTY)
            if severity.slopes[0] < 0:  # chance, which would turn the system's estimates round
                severity = LinearModel(np.zeros(1), float(np.average(scores, weights=weights)))
        return cls(prevalence, settings.corpus.score_range, calibration, severity, own_severity)

    def decide(self, session: Session, seconds: float, evidence: RawScore, prior: float | None = None) -> SessionScore:
        if not np.isfinite([evidence.llr, evidence.mean_llr]).all():
            raise IvecError(f"The score of {session.name} is not finite. Check its audio and the front-end's values.")
        prior = self.prevalence if prior is None else prior
        calibrated = float(self.calibration(np.array([evidence.mean_llr]))) if self.calibration else None
        severity = None
        if self.severity and not (self.own_severity and evidence.severity is None):
            severity = float(np.clip(self.severity(_severity_input(evidence, self.own_severity)), *self.score_range))
        return SessionScore(
            session=session.name,
            speech_seconds=round(seconds, 3),
            splices=len(evidence.splice_llrs) or None,
            speech_source=session.speech_source,
            llr=float(evidence.llr),
            calibrated_llr=calibrated,
            probability=None if calibrated is None else float(sigmoid(calibrated + np.log(prior / (1 - prior)))),
            decision=int((evidence.llr if calibrated is None else calibrated) > 0),
            severity=severity,
            prior=None if calibrated is None else prior,
            splice_llrs=tuple(evidence.splice_llrs.tolist()),
            splice_times=tuple(evidence.splice_times.tolist()),
            embedding=tuple(evidence.embedding.tolist()),
            details={name: float(value) for name, value in evidence.details.items()},
        )
