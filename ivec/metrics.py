"""Figures of merit for two classes, for a rating, and for verification trials.

`weights` says how often each session counts. Given one row of weights per bootstrap draw, a metric returns one
value per draw. A value that the data leave undefined, such as the AUC of one class, is NaN.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ivec.errors import IvecError

Value: TypeAlias = Any
"""A float, or an array of one float per row of `weights`."""

TARGET_PRIOR = 0.01


def _ratio(numerator: Value, denominator: Value) -> Value:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _weights_of(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.ones(len(values)) if weights is None else weights


def _mean(values: np.ndarray, weights: np.ndarray | None, among: np.ndarray | None = None) -> Value:
    weights = _weights_of(values, weights)
    among = np.ones(len(values)) if among is None else among.astype(float)
    return _ratio(weights @ (values * among), weights @ among)


def auc(labels: ArrayLike, scores: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """The chance that a positive session outscores a negative one. A tie counts half."""
    positive, scores = np.asarray(labels) == 1, np.asarray(scores, dtype=float)
    weights = _weights_of(scores, weights)
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(scores[negatives])]
    running = np.cumulative_sum(weights[..., negatives], axis=-1, include_initial=True)
    below = running[..., np.searchsorted(scores[negatives], scores[positive], side="left")]
    up_to = running[..., np.searchsorted(scores[negatives], scores[positive], side="right")]
    positive_weights = weights[..., positive]
    wins = np.vecdot(positive_weights, below + up_to) / 2
    return _ratio(wins, positive_weights.sum(axis=-1) * running[..., -1])


class Confusion(NamedTuple):
    """The four counts, and what follows from them. `precision`, `recall` and `f1` are the positive class's."""

    true_negative: Value
    false_positive: Value
    false_negative: Value
    true_positive: Value

    @property
    def negative_class(self) -> "Confusion":
        """The same decisions with the classes' roles exchanged."""
        return Confusion(*reversed(self))

    @property
    def support(self) -> Value:
        return self.true_positive + self.false_negative

    @property
    def precision(self) -> Value:
        return _ratio(self.true_positive, self.true_positive + self.false_positive)

    @property
    def recall(self) -> Value:
        return _ratio(self.true_positive, self.support)

    @property
    def sensitivity(self) -> Value:
        return self.recall

    @property
    def specificity(self) -> Value:
        return self.negative_class.recall

    @property
    def f1(self) -> Value:
        """NaN for a class that has no sessions, which nothing could have found."""
        called = self.true_positive + self.false_positive
        return _ratio(2 * self.true_positive, (self.support + called) * (self.support > 0))

    @property
    def macro_f1(self) -> Value:
        return (self.f1 + self.negative_class.f1) / 2

    @property
    def weighted_f1(self) -> Value:
        other = self.negative_class
        return _ratio(self.f1 * self.support + other.f1 * other.support, sum(self))

    @property
    def accuracy(self) -> Value:
        return _ratio(self.true_positive + self.true_negative, sum(self))


def confusion(labels: ArrayLike, decisions: ArrayLike, weights: np.ndarray | None = None) -> Confusion:
    cells = 2 * np.asarray(labels, dtype=int) + np.asarray(decisions, dtype=int)
    return Confusion(*(_weights_of(cells, weights) @ np.eye(4)[cells]).T)


def cllr(labels: ArrayLike, llrs: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """The cost of natural-log likelihood ratios in bits, both classes weighing the same. 1 says nothing."""
    positive, llrs = np.asarray(labels) == 1, np.asarray(llrs, dtype=float)
    bits = np.logaddexp(0, np.where(positive, -llrs, llrs)) / np.log(2)
    return (_mean(bits, weights, positive) + _mean(bits, weights, ~positive)) / 2


def rmse(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    return np.sqrt(_mean(np.subtract(truth, estimates) ** 2, weights))


def mae(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    return _mean(np.abs(np.subtract(truth, estimates)), weights)


def ccc(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Lin's concordance: 2 cov / (var + var + (difference of means)²), whose denominator is MSE + 2 cov."""
    # Measuring from a value of each series keeps the covariance of a constant exactly zero.
    first, second = (series - series[:1] for series in np.asarray([truth, estimates], dtype=float))
    covariance = _mean(first * second, weights) - _mean(first, weights) * _mean(second, weights)
    return _ratio(2 * covariance, rmse(truth, estimates, weights) ** 2 + 2 * covariance)


def det_points(targets: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """False-alarm and miss rates at every threshold, from accepting all trials to rejecting all."""
    targets = np.asarray(targets) == 1
    if targets.all() or not targets.any():
        raise IvecError("Error rates need both target and nontarget trials. Add the missing kind to the trial list.")
    levels, level_of = np.unique(np.asarray(scores, dtype=float), return_inverse=True)

    def rejected(kind: np.ndarray) -> np.ndarray:
        counts = np.bincount(level_of[kind], minlength=len(levels))
        return np.cumulative_sum(counts, include_initial=True) / kind.sum()

    return 1 - rejected(~targets), rejected(targets)


def eer(targets: ArrayLike, scores: ArrayLike) -> float:
    """The equal error rate in percent, interpolated between the two thresholds around it."""
    false_alarms, misses = det_points(targets, scores)
    return 100 * float(np.interp(0, misses - false_alarms, misses))


def min_dcf(targets: ArrayLike, scores: ArrayLike) -> float:
    """The lowest detection cost, both errors costing 1, as a share of the cost of the best fixed answer."""
    false_alarms, misses = det_points(targets, scores)
    costs = TARGET_PRIOR * misses + (1 - TARGET_PRIOR) * false_alarms
    return float(costs.min() / min(TARGET_PRIOR, 1 - TARGET_PRIOR))
