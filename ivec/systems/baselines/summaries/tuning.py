"""Grid search over folds of speakers. Standardisation and feature selection are refitted in each fold."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ivec.corpus.session import Session
from ivec.systems.baselines.summaries.examples import Examples
from ivec.systems.baselines.summaries.learners import Learner, Parameters

SMALLEST_SPREAD = 1e-9


class Candidate(NamedTuple):
    selected: int
    """The number of features that are kept."""
    parameters: Parameters


def candidates(learner: Learner, selected_counts: Sequence[int]) -> list[Candidate]:
    return [Candidate(count, parameters) for count in selected_counts for parameters in learner.grid]


def _session_scores(learner: Learner, counts: Sequence[int], training: Examples, held_out: Examples) -> np.ndarray:
    """Return an array of (candidates, held-out sessions), with a further axis for many classes."""
    scores = []
    for standardise in training.standardisers(counts):
        for outputs in learner.try_grid(training, standardise(training.vectors), standardise(held_out.vectors)):
            scores.append([learner.pool(session_outputs) for session_outputs in held_out.by_session(outputs)])
    return np.array(scores)


def tune(learner: Learner, selected_counts: Sequence[int], folds: Iterable[tuple[Examples, Examples]]) -> Candidate:
    """Return the candidate that does best on the held-out sessions of all folds together. Of equals, the first wins."""
    sessions: list[Session] = []
    by_fold = []
    for training, held_out in folds:
        sessions += held_out.sessions
        by_fold.append(_session_scores(learner, selected_counts, training, held_out))
    # A strong L1 penalty leaves no weight. Such a constant model can seem good by the luck of each fold's offset.
    varies = np.all(
        [np.ptp(scores, axis=1).reshape(len(scores), -1).max(axis=1) > SMALLEST_SPREAD for scores in by_fold], axis=0
    )
    merits = [(varies[row], *learner.merit(sessions, scores)) for row, scores in enumerate(np.hstack(by_fold))]
    return candidates(learner, selected_counts)[merits.index(max(merits))]
