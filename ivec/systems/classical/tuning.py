"""Grid search over folds of speakers. Standardising and selection are refitted in each fold."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ivec.corpus.session import Session
from ivec.systems.classical.examples import Examples
from ivec.systems.classical.learners import Learner, Point

LEAST_SPREAD = 1e-9


class Choice(NamedTuple):
    selected: int
    point: Point


def choices(learner: Learner, counts: Sequence[int]) -> list[Choice]:
    return [Choice(count, point) for count in counts for point in learner.grid]


def _session_scores(learner: Learner, counts: Sequence[int], training: Examples, held_out: Examples) -> np.ndarray:
    """(choices, held-out sessions)."""
    return np.array(
        [
            list(map(learner.fused, held_out.by_session(outputs)))
            for standardise in training.standardisers(counts)
            for outputs in learner.trials(training, standardise(training.vectors), standardise(held_out.vectors))
        ]
    )


def tune(learner: Learner, counts: Sequence[int], folds: Iterable[tuple[Examples, Examples]]) -> Choice:
    """The choice with the best scores of all held-out sessions together; of equals, the first."""
    sessions: list[Session] = []
    by_fold = []
    for training, held_out in folds:
        sessions += held_out.sessions
        by_fold.append(_session_scores(learner, counts, training, held_out))
    # A strong L1 penalty leaves no weight. Such a model can seem good only by the luck of each fold's offset.
    speaks = np.all([np.ptp(scores, axis=1) > LEAST_SPREAD for scores in by_fold], axis=0)
    merits = [(own, *learner.merit(sessions, scores)) for own, scores in zip(speaks, np.hstack(by_fold), strict=True)]
    return choices(learner, counts)[merits.index(max(merits))]
