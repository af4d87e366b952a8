"""Confidence intervals from resampling speakers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ivec.corpus.session import Session
from ivec.evaluation.predictions import LOWER_IS_BETTER, Predictions

DRAWS = 2000

Draws = Mapping[str, np.ndarray]
"""For each metric, its value on the sessions as they are, followed by its value in each draw."""


class SpeakerBootstrap:
    """Draws of speakers with replacement. A drawn speaker brings all of their sessions.

    All that one bootstrap measures shares its draws, so the differences between two systems are paired.

    Parameters
    ----------
    sessions : iterable of Session
        Their speakers are resampled. With only one speaker there are no draws, and so no intervals.
    seed : int
        Seeds the draws, which do not depend on the order of the sessions.
    """

    def __init__(self, sessions: Iterable[Session], seed: int) -> None:
        names = sorted({session.speaker for session in sessions})
        self._column_of = {name: column for column, name in enumerate(names)}
        speakers = len(names)
        draws = DRAWS if speakers > 1 else 0
        picks = np.random.default_rng(seed).integers(max(speakers, 1), size=(draws, speakers))
        # Each draw is offset into bins of its own, so that one call counts the picks of all draws.
        offsets = speakers * np.arange(draws)[:, None]
        counts = np.bincount((picks + offsets).ravel(), minlength=picks.size).reshape(picks.shape)
        # The array is column-major, because every metric picks out columns.
        self._counts = np.asfortranarray(np.vstack([np.ones(speakers), counts]))

    def weights(self, sessions: Sequence[Session]) -> np.ndarray:
        """Return how often each session counts: once in the first row, and then as in each draw."""
        return self._counts[:, [self._column_of[session.speaker] for session in sessions]]

    def measure(self, repeats: Sequence[Predictions]) -> Draws:
        """Average the metrics over repeats. A draw holds the same speakers in each, since repeats add no people."""
        by_repeat = [repeat.measure(self.weights(repeat.sessions)) for repeat in repeats]
        shared_metrics = [name for name in by_repeat[0] if all(name in values for values in by_repeat)]
        return {name: np.mean([values[name] for values in by_repeat], axis=0) for name in shared_metrics}


def estimate(values: np.ndarray) -> float | None:
    """Return a metric's value on the sessions as they are, or None where it is undefined."""
    return float(values[0]) if np.isfinite(values[0]) else None


def interval(values: np.ndarray) -> list[float] | None:
    """Return the bounds of the central 95% of the draws in which a metric is defined."""
    drawn = values[1:]
    defined = drawn[np.isfinite(drawn)]
    if estimate(values) is None or len(defined) == 0:
        return None
    return np.percentile(defined, [2.5, 97.5]).tolist()


def summarise(draws: Draws) -> dict[str, Any]:
    """Return each metric's estimate under its name, and all of their intervals under `intervals`."""
    estimates = {name: estimate(values) for name, values in draws.items()}
    intervals = {name: interval(values) for name, values in draws.items()}
    return {**estimates, "intervals": intervals}


def differences(draws: Draws, reference: Draws) -> dict[str, Any]:
    """Summarise `draws` minus `reference`, for the metrics that both have."""
    return summarise({name: values - reference[name] for name, values in draws.items() if name in reference})


def advantage(difference: Mapping[str, Any], metric: str) -> int | None:
    """Say on which side of zero the whole interval of a difference lies.

    The result is 1 for the better side, -1 for the worse, 0 if the interval holds zero, and None if there is none.
    """
    bounds = difference["intervals"].get(metric)
    if bounds is None:
        return None
    low, high = bounds
    if low <= 0 <= high:
        return 0
    is_better = high < 0 if metric in LOWER_IS_BETTER else low > 0
    return 1 if is_better else -1
