"""Linear maps from the raw scores of held-out speakers to log-likelihood ratios and to estimates of severity.

References
----------
J. Platt, "Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods",
Advances in Large Margin Classifiers, 1999.
N. Brümmer and D. van Leeuwen, "On calibration of language recognition scores", Odyssey 2006.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ivec.metrics import cllr

# Uninformative scores get this slope per standard deviation, so that they keep their order but carry no weight.
MIN_SLOPE = 1e-3
BLEND_PENALTY = 0.06  # In bits of Cllr. Among a hundred speakers, a smaller gain is mostly chance.


@dataclass(frozen=True)
class LinearModel:
    """The function `values @ slopes + offset`."""

    slopes: np.ndarray
    offset: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values @ self.slopes + self.offset


def sigmoid(values: np.ndarray | float) -> np.ndarray:
    """Turn log-odds into probabilities, without overflow."""
    return np.exp(-np.logaddexp(0, -np.asarray(values)))


def fit_calibration(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> LinearModel:
    """Fit a logistic regression, and subtract the training log-odds, so that it gives a log-likelihood ratio.

    The targets are moved off 0 and 1 as by Platt (1999), which keeps the slope finite where the classes do not overlap.

    Parameters
    ----------
    scores : ndarray of shape (rows, 1)
        Higher scores must stand for the label 1.
    labels : ndarray of shape (rows,)
        Each is 0 or 1.
    weights : ndarray of shape (rows,)
    """
    positives, negatives = weights @ labels, weights @ (1 - labels)
    targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    mean = np.average(scores[:, 0], weights=weights)
    deviation = np.sqrt(np.average((scores[:, 0] - mean) ** 2, weights=weights)) or 1.0
    design = np.column_stack([(scores[:, 0] - mean) / deviation, np.ones(len(scores))])
    log_odds = np.log(positives / negatives)
    coefficients = np.array([0, log_odds])
    for _ in range(100):  # These are the steps of Newton's method.
        predicted = sigmoid(design @ coefficients)
        hessian = (design.T * (weights * predicted * (1 - predicted))) @ design + 1e-6 * np.eye(2)
        gradient = design.T @ (weights * (targets - predicted))
        coefficients += (step := np.clip(np.linalg.solve(hessian, gradient), -1, 1))
        if np.abs(step).max() < 1e-12:
            break
    slope, offset = coefficients if coefficients[0] > MIN_SLOPE else (MIN_SLOPE, log_odds)
    return LinearModel(np.array([slope / deviation]), float(offset - log_odds - slope * mean / deviation))


def fit_blended_calibration(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> LinearModel:
    """Calibrate the best of a few blends of two columns, in both of which higher values stand for the label 1.

    A few dozen speakers could not fix a free weight for each of two such similar scores. The second column is
    trusted more: the first gets a share only where that lowers the cost by more than its share of `BLEND_PENALTY`.
    """
    candidates = []
    for share in np.linspace(0, 1, 5):
        blend = np.array([1 - share, share]) / (scores.std(axis=0) + 1e-12)
        line = fit_calibration((scores @ blend)[:, None], labels, weights)
        blended = LinearModel(blend * line.slopes, line.offset)
        candidates.append((float(cllr(labels, blended(scores), weights)) + BLEND_PENALTY * (1 - share), blended))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def log_softmax(values: np.ndarray) -> np.ndarray:
    """Turn the log-likelihoods along the last axis into log-posteriors under equal priors."""
    return values - np.logaddexp.reduce(values, axis=-1, keepdims=True)


@dataclass(frozen=True)
class ClassCalibration:
    """The calibration of several classes: a scale for each system, and an offset for each class (Brümmer, 2006)."""

    scales: np.ndarray
    offsets: np.ndarray

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores of shape (..., systems, classes) into log-likelihoods of shape (..., classes)."""
        return self.scales @ scores + self.offsets


def class_balanced(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return weights with the same sum, of which each class has an equal share."""
    totals = np.bincount(labels, weights)
    return weights * totals.sum() / np.count_nonzero(totals) / totals[labels]


def fit_class_calibration(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> ClassCalibration:
    """Fit a multinomial logistic regression in which every class has the same weight.

    Parameters
    ----------
    scores : ndarray of shape (rows, systems, classes)
        A higher score speaks for its class.
    labels, weights : ndarrays of shape (rows,)
    """
    rows, systems, classes = scores.shape
    centred = scores - scores.mean(axis=2, keepdims=True)
    deviations = np.sqrt(np.mean(centred**2, axis=(0, 2))) + 1e-12
    standardised, weights = centred / deviations[:, None], class_balanced(labels, weights)
    # As in `fit_calibration`, targets just short of 1 keep the scale finite.
    targets = (rows * np.eye(classes)[labels] + 1) / (rows + classes)
    scales, offsets = np.zeros(systems), np.zeros(classes)
    for _ in range(100):  # These are the steps of Newton's method.
        predicted = np.exp(log_softmax(scales @ standardised + offsets))
        weighted, errors = weights[:, None] * predicted, weights[:, None] * (targets - predicted)
        deviates = standardised - standardised @ predicted[:, :, None]
        mixed = np.einsum("rsc,rc->sc", deviates, weighted)
        hessian = np.block(
            [
                [np.einsum("rsc,rtc,rc->st", deviates, deviates, weighted), mixed],
                [mixed.T, np.diag(weighted.sum(axis=0)) - weighted.T @ predicted],
            ]
        )
        gradient = np.concatenate([np.einsum("rsc,rc->s", standardised, errors), errors.sum(axis=0)])
        step = np.linalg.solve(hessian + 1e-6 * np.eye(len(hessian)), gradient)
        step /= max(np.abs(step).max(), 1)
        scales, offsets = scales + step[:systems], offsets + step[systems:]
        if np.abs(step).max() < 1e-9:
            break
    if scales.max() < MIN_SLOPE:  # A negative scale is chance, and would turn the system's answers round.
        scales, offsets = np.full(systems, MIN_SLOPE), np.zeros(classes)
    return ClassCalibration(scales / deviations, offsets)


@dataclass(frozen=True)
class DurationWeight:
    """The weight of a session's evidence, which falls from 1 towards 0 as less speech is heard.

    If the error of a score falls as 1 / t with t seconds of speech, its log-likelihood ratio grows as t / (t + τ). The
    weight is that curve, scaled to reach 1 at the usual length of a training session. It grows no further.
    """

    usual_seconds: float
    half_seconds: float
    """This is τ."""

    def __call__(self, seconds: np.ndarray | float) -> np.ndarray:
        heard = np.clip(seconds, 1e-3, self.usual_seconds)
        return heard / (heard + self.half_seconds) * (self.usual_seconds + self.half_seconds) / self.usual_seconds

    @classmethod
    def fit(cls, usual_seconds: float, seconds: np.ndarray, loss: Callable[[np.ndarray], float]) -> DurationWeight:
        """Choose τ. `loss` takes a weight for each of the held-out stretches, which last `seconds`."""
        candidates = [cls(usual_seconds, float(half)) for half in np.geomspace(0.25, 256, 21)]
        return min(candidates, key=lambda weight: loss(weight(seconds)))


def conformal_margin(errors: np.ndarray, weights: np.ndarray, coverage: float) -> float:
    """Return the size that a new speaker's error stays within with probability `coverage`.

    Each speaker's `weights` sum to 1. As in split conformal prediction, the new speaker counts as one more.
    """
    order = np.argsort(np.abs(errors))
    enough = np.searchsorted(np.cumsum(weights[order]), coverage * (weights.sum() + 1) - 1e-9)
    return float(np.abs(errors[order[min(enough, len(order) - 1)]]))


def fit_linear_fusion(scores: np.ndarray, labels: np.ndarray) -> LinearModel:
    """Combine scores of shape (rows, systems) by logistic regression, and calibrate the result."""
    system_weights = np.ones(1)
    if scores.shape[1] > 1:
        from sklearn.linear_model import LogisticRegression  # This import is slow.
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler().fit(scores)
        system_weights = LogisticRegression().fit(scaler.transform(scores), labels).coef_[0] / scaler.scale_
    calibration = fit_calibration((scores @ system_weights)[:, None], labels, np.ones(len(labels)))
    return LinearModel(system_weights * calibration.slopes, calibration.offset)


def fit_ridge(
    inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float, nuisance: np.ndarray | float = 0
) -> LinearModel:
    """Fit a weighted ridge regression. The ridge is `penalty` times the inputs' mean variance.

    With `nuisance`, it is fitted as if noise of that covariance were added to every input.
    """
    mean, target_mean = np.average(inputs, axis=0, weights=weights), np.average(targets, weights=weights)
    weighted = (inputs - mean).T * weights
    scatter = weighted @ (inputs - mean)
    variance = np.trace(scatter) / len(scatter) / weights.sum() or 1.0
    scatter += weights.sum() * nuisance
    slopes = np.linalg.solve(scatter + penalty * variance * np.eye(len(scatter)), weighted @ (targets - target_mean))
    return LinearModel(slopes, float(target_mean - mean @ slopes))
