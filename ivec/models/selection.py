"""Choosing dimensions by their mutual information with a label, and standardising them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ivec.models.scaling import inverse_deviations
from ivec.parallel import thread_map

FARTHEST = 8  # deviations: a tracking failure, or a dimension that hardly varied in training, must not decide alone
_BLOCK = 128


def _by_blocks(function: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray) -> np.ndarray:
    """A function of each dimension, in little memory. It gets (dims, rows)."""
    blocks = [vectors[:, at : at + _BLOCK] for at in range(0, vectors.shape[1], _BLOCK)]
    return np.concatenate(list(thread_map(lambda block: function(np.ascontiguousarray(block.T)), blocks)))


def mutual_information(vectors: np.ndarray, labels: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """In nats, between the label, 0 or 1, and each dimension cut at its quantiles."""
    shares = np.column_stack([weights * (labels == label) for label in (0, 1)]) / weights.sum()
    last_of_bin = (np.arange(1, bins + 1) * len(vectors) - 1) // bins

    def of_block(block: np.ndarray) -> np.ndarray:
        edges = np.sort(block)[:, last_of_bin]
        joint = np.diff([(block <= edge[:, None]) @ shares for edge in edges.T], axis=0, prepend=0)
        independent = joint.sum(axis=2, keepdims=True) * shares.sum(axis=0)
        return (joint * np.log(np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0))).sum((0, 2))

    return _by_blocks(of_block, vectors)


@dataclass(frozen=True)
class Standardiser:
    """Keeps some dimensions, with mean 0 and deviation 1. A constant one becomes 0."""

    columns: np.ndarray
    means: np.ndarray
    scales: np.ndarray

    def __post_init__(self) -> None:
        alike = self.columns.ndim == 1 and self.columns.shape == self.means.shape == self.scales.shape
        if not alike or self.columns.dtype.kind != "i" or self.columns.min() < 0:
            raise ValueError("its selected dimensions do not fit each other")

    @classmethod
    def fit(cls, vectors: np.ndarray, weights: np.ndarray) -> "Standardiser":
        shares = weights / weights.sum()

        def moments(block: np.ndarray) -> np.ndarray:
            means = block @ shares
            return np.column_stack([means, np.sqrt((block - means[:, None]) ** 2 @ shares)])

        means, deviations = _by_blocks(moments, vectors).T
        scales = inverse_deviations(deviations, means)
        return cls(np.arange(len(means)), means.astype(np.float32), scales.astype(np.float32))

    def best(self, merits: np.ndarray, count: int) -> "Standardiser":
        """With that many dimensions; of equals, the first."""
        merits = np.where(self.scales > 0, merits.round(12), -np.inf)
        kept = np.sort(np.argsort(-merits, kind="stable")[:count])
        return Standardiser(self.columns[kept], self.means[kept], self.scales[kept])

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        kept = vectors.take(self.columns, axis=1).astype(np.float32, copy=False)
        kept -= self.means
        kept *= self.scales
        return kept.clip(-FARTHEST, FARTHEST, out=kept)
