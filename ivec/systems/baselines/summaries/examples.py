"""The windows of the training sessions as one matrix, with their standardisation and feature selection."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivec.corpus.session import Session
from ivec.models.calibration import class_balanced
from ivec.models.folds import speaker_weights
from ivec.models.selection import Standardiser, mutual_information

MAP_DIMS = 16


@dataclass(frozen=True)
class Examples:
    sessions: Sequence[Session]
    vectors: np.ndarray
    session_numbers: np.ndarray
    """For each row, the place of its session in `sessions`."""

    @classmethod
    def of(cls, sessions: Sequence[Session], windows: Sequence[np.ndarray]) -> Examples:
        """A session comes once for each of its copies."""
        return cls(sessions, np.concatenate(windows), np.repeat(np.arange(len(windows)), list(map(len, windows))))

    def by_session(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, 1 + np.flatnonzero(np.diff(self.session_numbers)))

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's class. In a regression, features are selected by the third of the scores that a row is in."""
        if self.is_regression:
            return np.searchsorted(np.quantile(self.scores, [1 / 3, 2 / 3]), self.scores)
        return np.array([session.label for session in self.sessions])[self.session_numbers]

    @property
    def is_regression(self) -> bool:
        return self.sessions[0].label is None

    def problems(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the targets and weights of each SVM: one in all, or one for each of many classes against the rest."""
        if self.is_regression:
            yield (self.scores - self.scores.mean()) / (self.scores.std() or 1), self.speaker_weights
            return
        classes = self.labels.max() + 1
        for label in range(classes) if classes > 2 else [1]:
            in_class = (self.labels == label).astype(int)
            yield in_class, class_balanced(in_class, self.balanced_weights)

    @property
    def scores(self) -> np.ndarray:
        return np.array([session.score for session in self.sessions], float)[self.session_numbers]

    @cached_property
    def speaker_weights(self) -> np.ndarray:
        """The weights sum to 1 for each speaker, however long they spoke."""
        return speaker_weights(np.array([session.speaker for session in self.sessions])[self.session_numbers])

    @cached_property
    def balanced_weights(self) -> np.ndarray:
        """Speakers count alike within a class, and so do the classes. The sum is the number of speakers."""
        return self.speaker_weights if self.is_regression else class_balanced(self.labels, self.speaker_weights)

    def standardisers(self, counts: Sequence[int]) -> Iterator[Standardiser]:
        """Yield a standardiser for each count, which keeps that many features, by their mutual information."""
        of_all_features, dims = Standardiser.fit(self.vectors, self.balanced_weights), self.vectors.shape[1]
        merits = np.zeros(dims)
        if min(counts) < dims:
            # One person's windows are alike, so with many bins any trait of a few people would look informative.
            bins = int(np.clip(round(np.sqrt(self.speaker_weights.sum() / 5)), 2, 8))
            merits = mutual_information(self.vectors, self.labels, self.balanced_weights, bins)
        return (of_all_features.best(merits, count) for count in counts)

    def map_axes(self, standardised: np.ndarray) -> np.ndarray:
        """Return the principal axes of the sessions' mean vectors, for the report's map."""
        means = np.array([windows.mean(axis=0, dtype=np.float64) for windows in self.by_session(standardised)])
        _, _, axes = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
        return np.ascontiguousarray(axes[:MAP_DIMS].T)
