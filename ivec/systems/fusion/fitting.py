"""Fitting a fusion on its members' out-of-fold scores, which are by session and then by member."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from ivec.models.calibration import LinearModel
from ivec.models.selection import Standardiser
from ivec.models.svm import KernelSvm
from ivec.systems.fusion.recogniser import Committee, confidences, deciding
from ivec.systems.scores import SessionScore

Scores = Sequence[Sequence[SessionScore]]


def fit_logistic(scores: Scores, labels: np.ndarray, weights: np.ndarray) -> LinearModel:
    """Less the training log-odds, so that its value is a likelihood ratio."""
    fitted = LogisticRegression(tol=1e-8, max_iter=1000).fit(list(map(deciding, scores)), labels, weights)
    return LinearModel(
        fitted.coef_[0], float(fitted.intercept_[0] - np.log((weights @ labels) / (weights @ (1 - labels))))
    )


def fit_committee(
    scores: Scores, labels: np.ndarray, weights: np.ndarray, counts: list[int], *, draws: int, seed: int
) -> Committee:
    """Each draw has all of the smaller class, and as many of the larger."""
    inputs = np.array([confidences(own, counts) for own in scores])
    standardiser, rng = Standardiser.fit(inputs, weights), np.random.default_rng(seed)
    smaller, larger = sorted((np.flatnonzero(labels == label) for label in (0, 1)), key=len)
    drawn = (np.concatenate([smaller, rng.choice(larger, len(smaller), replace=False)]) for _ in range(draws))
    svms = [
        KernelSvm.fit(standardiser(inputs[rows]), labels[rows], weights[rows], kernel="rbf", cost=1) for rows in drawn
    ]
    return Committee(counts, standardiser, svms)
