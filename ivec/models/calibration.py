"""From raw scores of held-out speakers to log-likelihood ratios and estimates."""

from dataclasses import dataclass

import numpy as np

LEAST_SLOPE = 1e-3  # per standard deviation: scores that say nothing keep their order, but count for nothing


@dataclass(frozen=True)
class LinearModel:
    slopes: np.ndarray
    offset: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return values @ self.slopes + self.offset


def sigmoid(values: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(values)))


def fit_calibration(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> LinearModel:
    """Logistic regression on (rows, 1) scores, less the training log-odds, so that its value is a likelihood ratio.

    Targets are moved off 0 and 1 as by Platt, which keeps the slope finite where the classes do not overlap.
    """
    positives, negatives = weights @ labels, weights @ (1 - labels)
    targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    mean = np.average(scores[:, 0], weights=weights)
    spread = np.sqrt(np.average((scores[:, 0] - mean) ** 2, weights=weights)) or 1.0
    design = np.column_stack([(scores[:, 0] - mean) / spread, np.ones(len(scores))])
    log_odds = np.log(positives / negatives)
    line = np.array([0, log_odds])
    for _ in range(100):
        predicted = sigmoid(design @ line)
        curvature = (design.T * (weights * predicted * (1 - predicted))) @ design + 1e-6 * np.eye(2)
        line += np.clip(np.linalg.solve(curvature, design.T @ (weights * (targets - predicted))), -1, 1)
    slope, offset = line if line[0] > LEAST_SLOPE else (LEAST_SLOPE, log_odds)
    return LinearModel(np.array([slope / spread]), float(offset - log_odds - slope * mean / spread))


def fit_ridge(inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float) -> LinearModel:
    """Weighted least squares. `penalty` counts rows of weight one, with the inputs' mean variance, that say nothing."""
    mean, target_mean = np.average(inputs, axis=0, weights=weights), np.average(targets, weights=weights)
    weighted = (inputs - mean).T * weights
    scatter = weighted @ (inputs - mean)
    variance = np.trace(scatter) / len(scatter) / weights.sum() or 1.0
    slopes = np.linalg.solve(scatter + penalty * variance * np.eye(len(scatter)), weighted @ (targets - target_mean))
    return LinearModel(slopes, float(target_mean - mean @ slopes))
