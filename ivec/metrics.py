"""Metrics for two classes, for a numeric score, and for verification trials.

`weights` says how often each session counts. Given one row of weights for each bootstrap draw, a metric returns one
value for each draw. A value that the data leave undefined, such as the AUC of one class, is NaN.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ivec.errors import IvecError

type Value = Any
"""A float, or an array with one float for each row of `weights`."""

TARGET_PRIOR = 0.01
"""The prior probability of a target trial, in the detection cost."""


def ratio_or_nan(numerator: Value, denominator: Value) -> Value:
    """Divide, and give NaN without a warning where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _weights_or_ones(weights: np.ndarray | None, sessions: int) -> np.ndarray:
    return np.ones(sessions) if weights is None else weights


def _weighted_mean(values: np.ndarray, weights: np.ndarray | None, among: np.ndarray | None = None) -> Value:
    """Return the mean of the values or, given the mask `among`, of those that it selects."""
    weights = _weights_or_ones(weights, len(values))
    selected = np.ones(len(values)) if among is None else among.astype(float)
    return ratio_or_nan(weights @ (values * selected), weights @ selected)


def auc(labels: ArrayLike, scores: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return the area under the ROC curve, which is the chance that a positive session outscores a negative one.

    It is Mann and Whitney's U over the number of pairs, so a tie counts half.

    Parameters
    ----------
    labels : array of shape (sessions,) or (labellings, sessions)
        1 marks the positive class. Several labellings, as in a permutation test, give one value each.
    scores : array of shape (sessions,)
        Higher scores speak for the positive class.
    weights : array of shape (sessions,) or (draws, sessions), optional
        How often each session counts.
    """
    is_positive, scores = np.asarray(labels) == 1, np.asarray(scores, dtype=float)
    weights = _weights_or_ones(weights, len(scores))
    order = np.argsort(scores)
    cumulative = weights[..., order]
    np.cumsum(cumulative, axis=-1, out=cumulative)
    # Only positive sessions need a rank. It is the weight of all lower scores, plus half that of the equal ones.
    ranked = np.flatnonzero(np.atleast_2d(is_positive).any(axis=0))
    first_equal = np.searchsorted(scores[order], scores[ranked], side="left")
    last_equal = np.searchsorted(scores[order], scores[ranked], side="right") - 1
    below = cumulative[..., first_equal] - weights[..., order[first_equal]]
    up_to = cumulative[..., last_equal]
    positive_weights = weights[..., ranked] * is_positive[..., ranked]
    rank_sum = np.vecdot(positive_weights, below + up_to) / 2
    positives = positive_weights.sum(axis=-1)
    negatives = weights @ (~is_positive).T
    return ratio_or_nan(rank_sum - positives**2 / 2, positives * negatives)


class Confusion(NamedTuple):
    """A confusion matrix of two classes. Its `precision`, `recall` and `f1` are those of the positive class."""

    true_negative: Value
    false_positive: Value
    false_negative: Value
    true_positive: Value

    @property
    def negative_class(self) -> Confusion:
        """The same decisions, with the roles of the classes exchanged."""
        return Confusion(*reversed(self))

    @property
    def total(self) -> Value:
        return sum(self)

    @property
    def support(self) -> Value:
        """The number of sessions that are truly positive."""
        return self.true_positive + self.false_negative

    @property
    def predicted_positive(self) -> Value:
        return self.true_positive + self.false_positive

    @property
    def precision(self) -> Value:
        return ratio_or_nan(self.true_positive, self.predicted_positive)

    @property
    def recall(self) -> Value:
        return ratio_or_nan(self.true_positive, self.support)

    @property
    def sensitivity(self) -> Value:
        return self.recall

    @property
    def specificity(self) -> Value:
        return self.negative_class.recall

    @property
    def f1(self) -> Value:
        """This is NaN for a class that has no sessions, since no system could have found any."""
        denominator = np.where(self.support > 0, self.support + self.predicted_positive, 0)
        return ratio_or_nan(2 * self.true_positive, denominator)

    @property
    def macro_f1(self) -> Value:
        return (self.f1 + self.negative_class.f1) / 2

    @property
    def weighted_f1(self) -> Value:
        negative = self.negative_class
        return ratio_or_nan(self.f1 * self.support + negative.f1 * negative.support, self.total)

    @property
    def accuracy(self) -> Value:
        return ratio_or_nan(self.true_positive + self.true_negative, self.total)


def confusion(labels: ArrayLike, decisions: ArrayLike, weights: np.ndarray | None = None) -> Confusion:
    """Count the sessions by their true class and the decision.

    Parameters
    ----------
    labels, decisions : arrays of shape (sessions,)
        1 is the positive class, and 0 the negative.
    weights : array of shape (sessions,) or (draws, sessions), optional
        How often each session counts.
    """
    cells = 2 * np.asarray(labels, dtype=int) + np.asarray(decisions, dtype=int)  # They index the fields of Confusion.
    counts = _weights_or_ones(weights, len(cells)) @ np.eye(4)[cells]
    return Confusion(*counts.T)


def cllr(labels: ArrayLike, llrs: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return the log-likelihood-ratio cost in bits. It is 0 for a perfect system, and 1 for one that says nothing.

    Parameters
    ----------
    labels : array of shape (sessions,)
        1 marks the positive class. The two classes have the same weight, whatever their sizes.
    llrs : array of shape (sessions,)
        Log-likelihood ratios, in natural logarithms.
    weights : array of shape (sessions,) or (draws, sessions), optional
        How often each session counts.

    References
    ----------
    N. Brümmer and J. du Preez, "Application-independent evaluation of speaker detection", Computer Speech and
    Language, 2006.
    """
    is_positive, llrs = np.asarray(labels) == 1, np.asarray(llrs, dtype=float)
    bits = np.logaddexp(0, np.where(is_positive, -llrs, llrs)) / np.log(2)
    return (_weighted_mean(bits, weights, is_positive) + _weighted_mean(bits, weights, ~is_positive)) / 2


def rmse(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return the root mean squared error. The parameters are those of `ccc`."""
    return np.sqrt(_weighted_mean(np.subtract(truth, estimates) ** 2, weights))


def mae(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return the mean absolute error. The parameters are those of `ccc`."""
    return _weighted_mean(np.abs(np.subtract(truth, estimates)), weights)


def ccc(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return the concordance correlation coefficient, 2 cov / (var + var + (difference of the means)²).

    Parameters
    ----------
    truth, estimates : arrays of shape (sessions,)
        The true scores, and the system's.
    weights : array of shape (sessions,) or (draws, sessions), optional
        How often each session counts.

    References
    ----------
    L. Lin, "A concordance correlation coefficient to evaluate reproducibility", Biometrics, 1989.
    """
    # Subtracting each series' first value keeps the covariance of a constant exactly zero.
    x, y = (series - series[:1] for series in np.asarray([truth, estimates], dtype=float))
    covariance = _weighted_mean(x * y, weights) - _weighted_mean(x, weights) * _weighted_mean(y, weights)
    # The denominator equals the mean squared error plus twice the covariance.
    return ratio_or_nan(2 * covariance, rmse(truth, estimates, weights) ** 2 + 2 * covariance)


def det_points(targets: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the false-alarm rates and the miss rates at every threshold, from accepting all trials to rejecting all.

    Parameters
    ----------
    targets : array of shape (trials,)
        1 marks a target trial. There must be trials of both kinds.
    scores : array of shape (trials,)
        Higher scores speak for a target trial.
    """
    is_target = np.asarray(targets) == 1
    if is_target.all() or not is_target.any():
        raise IvecError("Error rates need both target and nontarget trials. Add the missing kind to the trial list.")
    thresholds, threshold_of_trial = np.unique(np.asarray(scores, dtype=float), return_inverse=True)

    def share_rejected(among: np.ndarray) -> np.ndarray:
        counts = np.bincount(threshold_of_trial[among], minlength=len(thresholds))
        return np.concatenate([[0], np.cumsum(counts)]) / among.sum()

    return 1 - share_rejected(~is_target), share_rejected(is_target)


def eer(targets: ArrayLike, scores: ArrayLike) -> float:
    """Return the equal error rate in percent. The parameters are those of `det_points`.

    It is interpolated between the two thresholds around it.
    """
    false_alarms, misses = det_points(targets, scores)
    return 100 * float(np.interp(0, misses - false_alarms, misses))


def min_dcf(targets: ArrayLike, scores: ArrayLike) -> float:
    """Return the lowest detection cost of any threshold. The parameters are those of `det_points`.

    Both kinds of error cost 1, and the result is normalised by the cost of the best fixed answer.
    """
    false_alarms, misses = det_points(targets, scores)
    costs = TARGET_PRIOR * misses + (1 - TARGET_PRIOR) * false_alarms
    return float(costs.min() / min(TARGET_PRIOR, 1 - TARGET_PRIOR))
