"""The calibrator, which turns any system's raw score into probabilities, a decision and an estimate of the score.

The papers decide by the sign of the raw score. That score is no probability, since the splices of one speaker are not
independent. A logistic regression on held-out speakers makes it one, and a linear regression rescales the severity.
Both then fall back towards the training set's average as less speech is heard.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ivec import metrics
from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.errors import IvecError
from ivec.models.calibration import (
    ClassCalibration,
    DurationWeight,
    LinearModel,
    conformal_margin,
    fit_blended_calibration,
    fit_calibration,
    fit_class_calibration,
    fit_ridge,
    log_softmax,
    sigmoid,
)
from ivec.models.folds import speaker_weights
from ivec.systems.people import RawRow, pooled_rows
from ivec.systems.scores import SEVERITY_COVERAGE, RawScore, SessionScore

SEVERITY_PENALTY = 1.0
POOLED_SHARE = 0.8
"""People get a calibration of their own where pooling leaves no more than this share of the rows."""


@dataclass(frozen=True)
class SeveritySpread:
    """The 90% margins around the system's estimate, and around the mean score when nothing has been heard."""

    margin: float
    mean: float
    margin_of_mean: float
    weight: DurationWeight | None


@dataclass(frozen=True)
class Calibrator:
    """Turns a raw score into a row of the results. `model.h5` stores these fields."""

    prevalence: float
    score_range: tuple[float, float] | None
    calibration: LinearModel | None = None
    """It reads `mean_llr` and, if it has a second slope, the system's own estimate of the score."""
    severity: LinearModel | None = None
    own_severity: bool = False
    """If true, `severity` rescales the system's own estimate. Otherwise it reads the raw score, as in the paper."""
    class_names: tuple[str, ...] = ()
    """These are given only where there are more than two."""
    class_calibration: ClassCalibration | None = None
    llr_weight: DurationWeight | None = None
    spread: SeveritySpread | None = None
    of_people: Calibrator | None = None
    """This calibrates the pooled recordings of one person."""

    @classmethod
    def fit(
        cls,
        sessions: Sequence[Session],
        held_out: Sequence[RawRow],
        excerpts: Sequence[RawRow] = (),
        *,
        target: Target,
        calibrate: bool,
        regressor: str,
    ) -> Calibrator:
        """Learn from the `held_out` scores of the training `sessions`, and of short `excerpts` of them."""
        calibrator = cls(
            prevalence=float(np.mean([session.label == 1 for session in sessions])),
            score_range=target.score_range,
            class_names=target.class_names if target.is_multiclass else (),
        )

        def fitted(rows: Sequence[RawRow]) -> Calibrator:
            with_classes = calibrator
            if rows and calibrate and not target.is_regression:
                with_classes = calibrator._with_classes(rows, excerpts)
            return with_classes._with_severity(rows, excerpts, regressor)

        people = pooled_rows(held_out)
        has_people = 0 < len(people) <= POOLED_SHARE * len(held_out)
        return replace(fitted(held_out), of_people=fitted(people) if has_people else None)

    def _with_classes(self, rows: Sequence[RawRow], excerpts: Sequence[RawRow]) -> Calibrator:
        scores, labels = np.array([[row.raw.mean_llr] for row in rows]), _labels(rows)
        if self.class_names:
            fitted = replace(self, class_calibration=fit_class_calibration(scores, labels, _weights(rows)))
        elif all(row.raw.severity is not None for row in (*rows, *excerpts)):
            # A score says more than the side of the cut-off that it is on, so its estimate often ranks people better.
            both = np.array([[row.raw.mean_llr, row.raw.severity] for row in rows])
            fitted = replace(self, calibration=fit_blended_calibration(both, labels, _weights(rows)))
        else:
            fitted = replace(self, calibration=fit_calibration(scores, labels, _weights(rows)))
        heard = [*rows, *excerpts]
        llrs, labels, weights = np.array([fitted._llr(row.raw) for row in heard]), _labels(heard), _weights(heard)
        weight = _fit_duration(rows, heard, lambda shares: metrics.cllr(labels, (shares * llrs.T).T, weights))
        return replace(fitted, llr_weight=weight)

    def _with_severity(self, rows: Sequence[RawRow], excerpts: Sequence[RawRow], regressor: str) -> Calibrator:
        rows = [row for row in rows if row.session.score is not None]
        own_severity = all(row.raw.severity is not None for row in rows)
        if regressor == "raw":
            fitted = replace(self, severity=LinearModel(np.ones(1), 0.0), own_severity=True)
        elif rows and regressor != "none" and (own_severity or not self.class_names):
            inputs = np.array([[row.raw.severity if own_severity else row.raw.mean_llr] for row in rows])
            line = fit_ridge(inputs, _scores(rows), _weights(rows), SEVERITY_PENALTY)
            if line.slopes[0] < 0:  # A negative slope is chance, and would turn the system's estimates round.
                line = LinearModel(np.zeros(1), float(np.average(_scores(rows), weights=_weights(rows))))
            fitted = replace(self, severity=line, own_severity=own_severity)
        else:
            return self
        if not rows or any(fitted._estimate(row.raw) is None for row in rows):
            return fitted
        heard = [*rows, *(row for row in excerpts if row.session.score is not None)]
        mean = float(np.average(_scores(rows), weights=_weights(rows)))
        estimated, true, weights = (
            np.array([fitted._estimate(row.raw) for row in heard]),
            _scores(heard),
            _weights(heard),
        )
        weight = None
        if regressor != "raw":
            weight = _fit_duration(
                rows, heard, lambda shares: metrics.rmse(true, mean + shares * (estimated - mean), weights)
            )
        margin, margin_of_mean = (
            conformal_margin(_scores(rows) - estimates, _weights(rows), SEVERITY_COVERAGE)
            for estimates in (fitted._within_range(estimated[: len(rows)]), mean)
        )
        return replace(fitted, spread=SeveritySpread(margin, mean, max(margin, margin_of_mean), weight))

    def _llr(self, raw: RawScore) -> Any:
        """Return the calibrated ratio, or log-likelihoods, that the score would have in a session of usual length."""
        if self.class_calibration:
            return self.class_calibration(np.array([raw.mean_llr]))
        if self.calibration:
            return self.calibration(np.array([raw.mean_llr, raw.severity][: len(self.calibration.slopes)]))
        return None

    def _estimate(self, raw: RawScore) -> float | None:
        value = raw.severity if self.own_severity else raw.mean_llr
        return None if self.severity is None or value is None else float(self.severity(np.array([value])))

    def _within_range(self, estimates: Any) -> Any:
        return np.clip(estimates, *self.score_range) if self.score_range else estimates

    def apply(self, session: Session, seconds: float, raw: RawScore, prior: float | None = None) -> SessionScore:
        if not all(np.isfinite(value).all() for value in (raw.llr, raw.mean_llr, raw.severity) if value is not None):
            raise IvecError(f"The score of {session.name} is not finite. Check its audio and the front-end's values.")
        llr = self._llr(raw)
        if self.llr_weight:
            llr = self.llr_weight(seconds) * llr
        if self.class_names:
            classes = self._many_classes(raw, llr)
        else:
            classes = {} if raw.llr is None else self._two_classes(raw, llr, prior)
        return SessionScore(
            session=session.name,
            speech_seconds=round(seconds, 3),
            splices=len(raw.splice_times) or None,
            speech_source=session.speech_source,
            splice_times=tuple(raw.splice_times.tolist()),
            embedding=tuple(raw.embedding.tolist()),
            details={name: float(value) for name, value in raw.details.items()},
            **classes,
            **self._severity(raw, seconds),
        )

    def with_class_names(self, names: tuple[str, ...]) -> Calibrator:
        """Return a calibrator that calls the classes as another corpus does."""
        of_people = self.of_people and self.of_people.with_class_names(names)
        return replace(self, class_names=names, of_people=of_people) if self.class_names else self

    def apply_to_people(self, rows: Sequence[RawRow]) -> list[SessionScore]:
        """Return a score for each of `people.pooled_sessions`."""
        return [(self.of_people or self).apply(*row) for row in pooled_rows(rows)]

    def _two_classes(self, raw: RawScore, llr: Any, prior: float | None) -> dict[str, Any]:
        splice_llrs = () if raw.splice_llrs is None else tuple(raw.splice_llrs.tolist())
        fields = {
            "llr": float(raw.llr),
            "decision": int((raw.llr if llr is None else llr) > 0),
            "splice_llrs": splice_llrs,
        }
        if llr is None:
            return fields
        prior = self.prevalence if prior is None else prior
        probability = float(sigmoid(llr + np.log(prior / (1 - prior))))
        return fields | {"calibrated_llr": float(llr), "probability": probability, "prior": prior}

    def _many_classes(self, raw: RawScore, llrs: Any) -> dict[str, Any]:
        def by_class(values: np.ndarray) -> dict[str, float]:
            return dict(zip(self.class_names, values.tolist(), strict=True))

        best = int(np.argmax(raw.llr if llrs is None else llrs))
        fields: dict[str, Any] = {"decision": self.class_names[best], "class_llrs": by_class(raw.llr - raw.llr.mean())}
        if raw.splice_llrs is not None:
            rivals = np.delete(raw.splice_llrs, best, axis=1).max(axis=1)
            fields["splice_llrs"] = tuple((raw.splice_llrs[:, best] - rivals).tolist())
        if llrs is not None:
            fields["calibrated_class_llrs"] = by_class(llrs - llrs.mean())
            fields["probabilities"] = by_class(np.exp(log_softmax(llrs)))
        return fields

    def _severity(self, raw: RawScore, seconds: float) -> dict[str, Any]:
        estimate, spread = self._estimate(raw), self.spread
        if estimate is None:
            return {}
        if spread is None:
            return {"severity": float(self._within_range(estimate))}
        share = float(spread.weight(seconds)) if spread.weight else 1.0
        if share < 1:
            estimate = spread.mean + share * (estimate - spread.mean)
        # The part of the scores' variance that the estimate no longer explains goes back into the margin.
        margin = np.sqrt(share**2 * spread.margin**2 + (1 - share**2) * spread.margin_of_mean**2)
        values = self._within_range(self._within_range(estimate) + np.array([0, -margin, margin]))
        return dict(zip(("severity", "severity_low", "severity_high"), values.tolist(), strict=True))


def _labels(rows: Sequence[RawRow]) -> np.ndarray:
    return np.array([row.session.label for row in rows])


def _scores(rows: Sequence[RawRow]) -> np.ndarray:
    return np.array([row.session.score for row in rows], float)


def _weights(rows: Sequence[RawRow]) -> np.ndarray:
    return speaker_weights([row.session.speaker for row in rows])


def _fit_duration(usual: Sequence[RawRow], heard: Sequence[RawRow], loss: Any) -> DurationWeight:
    """Three quarters of the training sessions get their full weight."""
    usual_seconds = max(float(np.percentile([row.seconds for row in usual], 25)), 1e-3)
    return DurationWeight.fit(usual_seconds, np.array([row.seconds for row in heard]), loss)
