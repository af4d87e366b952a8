"""How often chance alone ranks the sessions as well as the system does."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ivec.corpus.session import Session
from ivec.evaluation.predictions import Predictions, column

PERMUTATIONS = 1999
SIGNIFICANCE = 0.05


def beats_chance(test: Mapping[str, Any]) -> bool:
    return test["p_value"] is not None and test["p_value"] < SIGNIFICANCE


def permutation_test(repeats: Sequence[Predictions], seed: int) -> dict[str, Any]:
    """The one-sided p-value of the AUC, averaged over repeats. The scores stay fixed and the labels move."""
    labelled = {session.name: session for one in repeats for session in one.sessions if session.label is not None}
    place = {name: index for index, name in enumerate(sorted(labelled))}
    p_value = None
    if len({session.label for session in labelled.values()}) > 1:
        labels = _shuffled_labels([labelled[name] for name in place], np.random.default_rng(seed))
        areas = np.zeros(len(labels))
        for repeat in repeats:
            assert repeat.ranking is not None
            columns = [place[session.name] for session in repeat.sessions if session.label is not None]
            areas += _auc_of_each(labels[:, columns], repeat.ranking[~np.isnan(repeat.labels)])
        p_value = float(np.mean(areas >= areas[0] - 1e-12))
    return {"metric": "auc", "p_value": p_value, "permutations": PERMUTATIONS}


def _shuffled_labels(sessions: Sequence[Session], rng: np.random.Generator) -> np.ndarray:
    """The true labels, then one row per permutation.

    Speakers with one label exchange it whole. A speaker with both labels has them shuffled among their own sessions.
    """
    truth = column(session.label for session in sessions)
    rows_of = defaultdict(list)
    for row, session in enumerate(sessions):
        rows_of[session.speaker].append(row)
    labels = np.tile(truth, (PERMUTATIONS + 1, 1))
    steady = []
    for rows in rows_of.values():
        if np.ptp(truth[rows]):
            labels[1:, rows] = rng.permuted(labels[1:, rows], axis=1)
        else:
            steady.append(rows)
    exchanged = rng.permuted(labels[1:, [rows[0] for rows in steady]], axis=1)
    labels[1:, [row for rows in steady for row in rows]] = exchanged.repeat([len(rows) for rows in steady], axis=1)
    return labels


def _auc_of_each(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The rank-sum form of the AUC, which is one product for all labellings."""
    ordered = np.sort(scores)
    ranks = (np.searchsorted(ordered, scores, side="left") + np.searchsorted(ordered, scores, side="right")) / 2
    positives = labels.sum(axis=1)
    return (labels @ ranks - positives**2 / 2) / np.maximum(positives * (len(scores) - positives), 1)
