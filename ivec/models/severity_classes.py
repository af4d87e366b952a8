"""Classes of severity, and the figures of merit for them. `weights` is as in `metrics.py`."""

import numpy as np
from numpy.typing import ArrayLike

from ivec.metrics import Value, confusion

CLASSES = 5


def class_edges(score_range: tuple[float, float]) -> np.ndarray:
    """The PHQ-8's bands, 0-4 to 20-24, stretched over the range. An estimate counts as its nearest PHQ-8 point."""
    low, high = score_range
    return low + (high - low) * (5 * np.arange(1, CLASSES) - 0.5) / 24


def classes_of(scores: ArrayLike, edges: ArrayLike) -> np.ndarray:
    return np.searchsorted(np.asarray(edges), np.asarray(scores), side="right")


def class_accuracy(truth: np.ndarray, called: np.ndarray, weights: np.ndarray | None = None) -> Value:
    return confusion(np.ones(len(truth)), truth == called, weights).accuracy


def class_f1(truth: np.ndarray, called: np.ndarray, weights: np.ndarray | None = None) -> Value:
    """Each class's F1, weighted by how many sessions the class has."""
    counts = [confusion(truth == one, called == one, weights) for one in np.unique(truth)]
    total = sum(one.support for one in counts)
    return sum(np.nan_to_num(one.f1) * one.support for one in counts) / np.where(total > 0, total, np.nan)
