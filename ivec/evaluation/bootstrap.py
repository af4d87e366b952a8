"""Intervals from resampling speakers. All that one bootstrap measures shares its draws, so differences are paired."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ivec.corpus.session import Session
from ivec.evaluation.predictions import LOWER_IS_BETTER, Predictions

DRAWS = 2000

Draws = Mapping[str, np.ndarray]
"""By metric: the value on the sessions as they are, then one value per draw."""


class SpeakerBootstrap:
    def __init__(self, sessions: Iterable[Session], seed: int) -> None:
        speakers = sorted({session.speaker for session in sessions})
        self._place = {speaker: place for place, speaker in enumerate(speakers)}
        size = len(speakers)
        draws = DRAWS if size > 1 else 0
        picks = np.random.default_rng(seed).integers(max(size, 1), size=(draws, size))
        counts = np.bincount((picks + size * np.arange(draws)[:, None]).ravel(), minlength=picks.size)
        # Column-major, because every metric picks out columns.
        self._counts = np.asfortranarray(np.vstack([np.ones(size), counts.reshape(picks.shape)]))

    def weights(self, sessions: Sequence[Session]) -> np.ndarray:
        """How often each session counts: once in the first row, then as in each draw."""
        return self._counts[:, [self._place[session.speaker] for session in sessions]]

    def measure(self, repeats: Sequence[Predictions]) -> Draws:
        """Metrics averaged over repeats. A draw holds the same speakers in each: repeats add no new people."""
        measured = [repeat.measure(self.weights(repeat.sessions)) for repeat in repeats]
        shared = [name for name in measured[0] if all(name in values for values in measured)]
        return {name: np.mean([values[name] for values in measured], axis=0) for name in shared}


def estimate(values: np.ndarray) -> float | None:
    return float(values[0]) if np.isfinite(values[0]) else None


def interval(values: np.ndarray) -> list[float] | None:
    """The central 95% of the draws in which the metric is defined."""
    defined = values[1:][np.isfinite(values[1:])]
    if estimate(values) is None or not len(defined):
        return None
    return np.percentile(defined, [2.5, 97.5]).tolist()


def summarise(draws: Draws) -> dict[str, Any]:
    intervals = {name: interval(values) for name, values in draws.items()}
    return {name: estimate(values) for name, values in draws.items()} | {"intervals": intervals}


def differences(draws: Draws, reference: Draws) -> dict[str, Any]:
    """The summary of `draws` minus `reference`, for the metrics that both have."""
    return summarise({name: values - reference[name] for name, values in draws.items() if name in reference})


def advantage(difference: Mapping[str, Any], metric: str) -> int | None:
    """1 where the whole interval of a difference is on the better side of 0, -1 on the worse side, else 0."""
    bounds = difference["intervals"].get(metric)
    if bounds is None:
        return None
    sign = (bounds[0] > 0) - (bounds[1] < 0)
    return -sign if metric in LOWER_IS_BETTER else sign
