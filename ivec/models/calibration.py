"""Linear maps from the raw scores of held-out speakers to log-likelihood ratios and to estimates of severity.

References
----------
J. Platt, "Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods",
Advances in Large Margin Classifiers, 1999.
"""

from dataclasses import dataclass

import numpy as np

# Uninformative scores get this slope per standard deviation, so that they keep their order but carry no weight.
MIN_SLOPE = 1e-3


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
        coefficients += np.clip(np.linalg.solve(hessian, gradient), -1, 1)
    slope, offset = coefficients if coefficients[0] > MIN_SLOPE else (MIN_SLOPE, log_odds)
    return LinearModel(np.array([slope / deviation]), float(offset - log_odds - slope * mean / deviation))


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


def fit_ridge(inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float) -> LinearModel:
    """Fit a weighted ridge regression. The ridge is `penalty` times the inputs' mean variance."""
    mean, target_mean = np.average(inputs, axis=0, weights=weights), np.average(targets, weights=weights)
    weighted = (inputs - mean).T * weights
    scatter = weighted @ (inputs - mean)
    variance = np.trace(scatter) / len(scatter) / weights.sum() or 1.0
    slopes = np.linalg.solve(scatter + penalty * variance * np.eye(len(scatter)), weighted @ (targets - target_mean))
    return LinearModel(slopes, float(target_mean - mean @ slopes))
