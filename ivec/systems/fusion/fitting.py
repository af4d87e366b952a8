"""Fitting a fusion on its members' out-of-fold scores, which are by session and then by member."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from ivec.models.calibration import Line
from ivec.scores import SessionScore
from ivec.systems.fusion.recogniser import Committee, confidences, deciding

Scores = Sequence[Sequence[SessionScore]]


def fit_logistic(scores: Scores, labels: np.ndarray, weights: np.ndarray) -> Line:
    """Less the training log-odds, so that its value is a likelihood ratio."""
    fitted = LogisticRegression(tol=1e-8, max_iter=1000).fit(list(map(deciding, scores)), labels, weights)
    return Line(fitted.coef_[0], float(fitted.intercept_[0] - np.log((weights @ labels) / (weights @ (1 - labels)))))


def fit_committee(scores: Scores, labels: np.ndarray, counts: list[int], *, draws: int, seed: int) -> Committee:
    """Each draw has all of the smaller class, and as many of the larger."""
    inputs = np.array([confidences(own, counts) for own in scores])
    scales = 1 / np.where(inputs.std(axis=0) > 0, inputs.std(axis=0), 1) / np.sqrt(inputs.shape[1])
    smaller, larger = sorted((np.flatnonzero(labels == label) for label in (0, 1)), key=len)
    rng, weights, offsets = np.random.default_rng(seed), np.zeros((draws, len(labels))), np.zeros(draws)
    for draw in range(draws):
        rows = np.concatenate([smaller, rng.choice(larger, len(smaller), replace=False)])
        svm = SVC(gamma=1.0).fit(inputs[rows] * scales, labels[rows])
        weights[draw, rows[svm.support_]], offsets[draw] = svm.dual_coef_[0], svm.intercept_[0]
    used = weights.any(axis=0)
    return Committee(counts, scales, inputs[used] * scales, weights[:, used], offsets)
