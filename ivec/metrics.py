"""Metrics for two classes or more, for a numeric score, and for verification trials.

`weights` says how often each session counts. Given one row of weights for each bootstrap draw, a metric returns one
value for each draw. A value that the data leave undefined, such as the AUC of one class, is NaN.
"""

from collections.abc import Sequence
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


def mean_auc(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> Value:
    """Return the mean AUC of each class against the rest. `scores` has a column for each class."""
    return mean_where_defined([auc(labels == label, column, weights) for label, column in enumerate(scores.T)])


def mean_where_defined(values: Value) -> Value:
    """Average over the first axis, and leave out NaN, such as the recall of a class that has no sessions."""
    return ratio_or_nan(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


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


def class_metrics(by_class: Sequence[Confusion]) -> dict[str, Value]:
    """Return the metrics of decisions, given the confusion of each class with the rest.

    The unweighted average recall (UAR) and the macro F1 are means over those classes that have sessions, of which
    there must be two.
    """
    has_two = np.where(sum(counts.support > 0 for counts in by_class) > 1, 1, np.nan)
    total = by_class[0].total
    return {
        "uar": has_two * mean_where_defined([counts.recall for counts in by_class]),
        "macro_f1": has_two * mean_where_defined([counts.f1 for counts in by_class]),
        "weighted_f1": has_two
        * ratio_or_nan(sum(np.nan_to_num(counts.f1) * counts.support for counts in by_class), total),
        "accuracy": ratio_or_nan(sum(counts.true_positive for counts in by_class), total),
    }


def cllr(labels: ArrayLike, llrs: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return the log-likelihood-ratio cost. It is 0 for a perfect system, and 1 for one that says nothing.

    It is the cross-entropy under equal priors, divided by that of the priors alone. For two classes, that is in bits.

    Parameters
    ----------
    labels : array of shape (sessions,)
        The classes, counted from 0. All have the same weight, whatever their sizes.
    llrs : array of shape (sessions,) or (sessions, classes)
        The log-likelihood ratio of the second of two classes, or each class's log-likelihood, in natural logarithms.
    weights : array of shape (sessions,) or (draws, sessions), optional
        How often each session counts.

    References
    ----------
    N. Brümmer and J. du Preez, "Application-independent evaluation of speaker detection", Computer Speech and
    Language, 2006.
    """
    labels, llrs = np.asarray(labels, dtype=int), np.asarray(llrs, dtype=float)
    if llrs.ndim == 1:
        llrs = np.column_stack([np.zeros(len(llrs)), llrs])
    classes = llrs.shape[1]
    costs = (np.logaddexp.reduce(llrs, axis=1) - llrs[np.arange(len(llrs)), labels]) / np.log(classes)
    by_class = [_weighted_mean(costs, weights, labels == label) for label in range(classes)]
    return np.where(np.isfinite(by_class).sum(axis=0) > 1, 1, np.nan) * mean_where_defined(by_class)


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
    doubled = 2 * covariance(truth, estimates, weights)
    # The denominator equals the mean squared error plus twice the covariance.
    return ratio_or_nan(doubled, rmse(truth, estimates, weights) ** 2 + doubled)


def covariance(first: ArrayLike, second: ArrayLike, weights: np.ndarray | None) -> Value:
    """Return the covariance. Either series may have a row for each row of `weights`."""
    # Subtracting each series' first value keeps the covariance of a constant exactly zero.
    x, y = (series - series[..., :1] for series in (np.asarray(first, float), np.asarray(second, float)))
    weights = _weights_or_ones(weights, x.shape[-1])
    mean_xy, mean_x, mean_y = (ratio_or_nan(np.vecdot(weights, part), weights.sum(axis=-1)) for part in (x * y, x, y))
    return mean_xy - mean_x * mean_y


def _variance(series: ArrayLike, weights: np.ndarray | None) -> Value:
    """A draw that holds one value alone has a variance of zero, and not a rounding error."""
    variance = covariance(series, series, weights)
    return np.where(variance > 1e-12 * np.max(np.square(series - np.asarray(series)[..., :1]), initial=0), variance, 0)


def pearson(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return Pearson's correlation. The parameters are those of `ccc`."""
    deviations = np.sqrt(_variance(truth, weights) * _variance(estimates, weights))
    return np.clip(ratio_or_nan(covariance(truth, estimates, weights), deviations), -1, 1)


def spearman(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return Spearman's rank correlation, in which ties share their mean rank. The parameters are those of `ccc`."""
    return pearson(_ranks(truth, weights), _ranks(estimates, weights), weights)


def _ranks(values: ArrayLike, weights: np.ndarray | None) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    order = np.argsort(values)
    cumulative = np.cumsum(_weights_or_ones(weights, len(values))[..., order], axis=-1)
    cumulative = np.concatenate([np.zeros((*cumulative.shape[:-1], 1)), cumulative], axis=-1)
    below, up_to = (cumulative[..., np.searchsorted(values[order], values, side)] for side in ("left", "right"))
    return (below + up_to) / 2


def r2(truth: ArrayLike, estimates: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return R², the share of the variance that the estimates explain. It is negative if the mean would do better."""
    return 1 - ratio_or_nan(rmse(truth, estimates, weights) ** 2, _variance(truth, weights))


def icc(first: ArrayLike, second: ArrayLike, weights: np.ndarray | None = None) -> Value:
    """Return the intraclass correlation for the absolute agreement of two measurements of each person.

    References
    ----------
    K. McGraw and S. Wong, "Forming inferences about some intraclass correlation coefficients", Psychological Methods,
    1996. This is their ICC(A,1).
    """
    sums, differences = np.add(first, second), np.subtract(first, second)
    people = _weights_or_ones(weights, len(sums)).sum(axis=-1)
    # These are the mean squares of a two-way analysis of variance.
    between, error = (_variance(part, weights) * ratio_or_nan(people, people - 1) / 2 for part in (sums, differences))
    visits = people * _weighted_mean(differences, weights) ** 2 / 2
    return ratio_or_nan(between - error, between + error + ratio_or_nan(2 * (visits - error), people))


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


def min_cllr(targets: ArrayLike, scores: ArrayLike) -> float:
    """Return the lowest Cllr of any calibration that keeps the scores' order. The parameters are those of `det_points`.

    That calibration gives one likelihood ratio to all the scores under each edge of the ROC curve's convex hull, as
    pooling adjacent violators would (Brümmer and du Preez, 2006). Cllr less this is the loss to poor calibration.
    """
    false_alarms, misses = det_points(targets, scores)
    # Only a threshold with nontarget trials just below it and target trials just above it can be a corner of the hull.
    is_corner = np.concatenate([[True], (np.diff(false_alarms)[:-1] < 0) & (np.diff(misses)[1:] > 0), [True]])
    hull: list[tuple[float, float]] = []
    for rejected, missed in zip((1 - false_alarms[is_corner]).tolist(), misses[is_corner].tolist(), strict=True):
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (rejected - x1) < (missed - y1) * (x1 - x0):
                break
            hull.pop()
        hull.append((rejected, missed))
    shares = np.diff(hull, axis=0)  # These are the shares of all nontarget and target trials under each edge.
    posteriors = np.where(shares > 0, shares / shares.sum(axis=1, keepdims=True), 1)
    return float(np.sum(shares * np.log2(1 / posteriors)) / 2)
