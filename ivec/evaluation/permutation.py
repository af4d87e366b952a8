"""A permutation test of how often chance alone does as well as the system."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ivec import metrics
from ivec.evaluation.predictions import Predictions

PERMUTATIONS = 1999
SIGNIFICANCE = 0.05
_TIE_TOLERANCE = 1e-12  # Sums of equal values can differ by rounding.


def beats_chance(test: Mapping[str, Any]) -> bool:
    """Return whether the result of `permutation_test` is significant."""
    return test["p_value"] is not None and test["p_value"] < SIGNIFICANCE


def permutation_test(repeats: Sequence[Predictions], metric: str, seed: int) -> dict[str, Any]:
    """Test a metric against chance. The predictions stay fixed, and the truth is permuted among the speakers.

    Parameters
    ----------
    repeats : sequence of Predictions
        The metric is averaged over these, with the same permutations in each.
    metric : {"auc", "uar", "pearson"}
    seed : int
        Seeds the permutations.

    Returns
    -------
    dict
        Its `p_value` is one-sided, and is None if the truth is the same for all sessions.
    """
    is_score = metric == "pearson"
    known = {
        session.name: (session.speaker, truth)
        for repeat in repeats
        for session in repeat.sessions
        if (truth := session.score if is_score else session.label) is not None
    }
    p_value = None
    is_predicted = all((repeat.severities if is_score else repeat.ranking) is not None for repeat in repeats)
    if is_predicted and len({truth for _, truth in known.values()}) > 1:
        column_of = {name: column for column, name in enumerate(sorted(known))}
        speakers, truths = zip(*(known[name] for name in column_of), strict=True)
        permuted = _permute(speakers, np.array(truths, float if is_score else np.int8), np.random.default_rng(seed))
        total = np.zeros(len(permuted))
        for repeat in repeats:
            rows = [row for row, session in enumerate(repeat.sessions) if session.name in known]
            columns = [column_of[repeat.sessions[row].name] for row in rows]
            total += np.nan_to_num(_measure(metric, permuted[:, columns], repeat, rows))
        p_value = float(np.mean(total >= total[0] - _TIE_TOLERANCE))
    return {"metric": metric, "p_value": p_value, "permutations": PERMUTATIONS}


def _measure(metric: str, truths: np.ndarray, predictions: Any, rows: list[int]) -> np.ndarray:
    """Return the metric for each row of `truths`."""
    if metric == "pearson":
        return metrics.pearson(truths, predictions.severities[rows])
    if metric == "auc":
        return metrics.auc(truths, predictions.ranking[rows])
    decisions = predictions.decisions[rows]
    recalls = [
        metrics.ratio_or_nan((truths[:, decisions == label] == label).sum(axis=1), (truths == label).sum(axis=1))
        for label in range(predictions.num_classes)
    ]
    return metrics.mean_where_defined(recalls)


def _permute(speakers: Sequence[str], truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the truth in the first row, followed by a row for each permutation.

    Speakers of one class exchange their labels whole. A speaker with several labels has them shuffled among their own
    sessions. Of scores, all speakers exchange their means, and the deviations from those are shuffled likewise.
    """
    columns_of_speaker = defaultdict(list)
    for column, speaker in enumerate(speakers):
        columns_of_speaker[speaker].append(column)
    truths = np.tile(truth, (PERMUTATIONS + 1, 1))
    permuted, exchanging = truths[1:], []
    for columns in columns_of_speaker.values():
        varies = len(set(truth[columns])) > 1
        if varies:
            permuted[:, columns] = rng.permuted(permuted[:, columns], axis=1)
        if truth.dtype.kind == "f" or not varies:
            exchanging.append(columns)
    means = np.array([truth[columns].mean() for columns in exchanging], truth.dtype)
    shifts = rng.permuted(np.tile(means, (PERMUTATIONS, 1)), axis=1) - means
    for columns, shift in zip(exchanging, shifts.T, strict=True):
        permuted[:, columns] += shift[:, None]
    return truths
