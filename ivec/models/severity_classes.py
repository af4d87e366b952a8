"""The five severity classes of Qureshi et al. (2019), and their metrics. `weights` is as in `ivec.metrics`."""

import numpy as np
from numpy.typing import ArrayLike

from ivec.metrics import Value, confusion, ratio_or_nan

CLASSES = 5


def class_edges(score_range: tuple[float, float]) -> np.ndarray:
    """Return the scores at which the classes part.

    On a scale of 0 to 24 the classes are 0-4, 5-9, 10-14, 15-19 and 20-24. The edges lie halfway between whole
    points, so that an estimate counts as its nearest point. Any other range is mapped linearly onto that scale.
    """
    low, high = score_range
    return low + (high - low) * (5 * np.arange(1, CLASSES) - 0.5) / 24


def classes_of(scores: ArrayLike, edges: ArrayLike) -> np.ndarray:
    """Return the class of each score, counted from 0."""
    return np.searchsorted(np.asarray(edges), np.asarray(scores), side="right")


def class_accuracy(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> Value:
    """Return the share of the sessions whose class is right."""
    return confusion(np.ones(len(truth)), truth == predicted, weights).accuracy


def class_f1(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> Value:
    """Return the mean of the classes' F1 scores, weighted by how many sessions each class has."""
    by_class = [confusion(truth == label, predicted == label, weights) for label in np.unique(truth)]
    weighted_sum = sum(np.nan_to_num(counts.f1) * counts.support for counts in by_class)
    return ratio_or_nan(weighted_sum, sum(counts.support for counts in by_class))
