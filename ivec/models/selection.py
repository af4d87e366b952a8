"""Feature selection by mutual information with the label (Nasir et al., 2016, section 6.1), and standardisation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ivec.models.scaling import inverse_deviations
from ivec.parallel import thread_map

# Values are clipped, so that a tracking failure or a dimension that hardly varied in training cannot decide alone.
MAX_DEVIATIONS = 8
_BLOCK_DIMS = 128


def _by_blocks(function: Callable[[np.ndarray], np.ndarray], vectors: np.ndarray) -> np.ndarray:
    """Apply a function to a few dimensions at a time, which saves memory. It receives the shape (dims, rows)."""
    blocks = [vectors[:, start : start + _BLOCK_DIMS] for start in range(0, vectors.shape[1], _BLOCK_DIMS)]
    return np.concatenate(list(thread_map(lambda block: function(np.ascontiguousarray(block.T)), blocks)))


def mutual_information(vectors: np.ndarray, labels: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """Return I(X; Y) in nats between each dimension X, cut at its quantiles, and the label Y."""
    shares = np.column_stack([weights * (labels == label) for label in np.unique(labels)]) / weights.sum()
    last_of_bin = (np.arange(1, bins + 1) * len(vectors) - 1) // bins

    def block_information(block: np.ndarray) -> np.ndarray:
        edges = np.sort(block)[:, last_of_bin]
        cumulative = [(block <= edge[:, None]) @ shares for edge in edges.T]
        joint = np.diff(cumulative, axis=0, prepend=0)  # Its shape is (bins, dims, labels).
        independent = joint.sum(axis=2, keepdims=True) * shares.sum(axis=0)
        ratios = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
        return (joint * np.log(ratios)).sum(axis=(0, 2))

    return _by_blocks(block_information, vectors)


@dataclass(frozen=True)
class Standardiser:
    """Selects `columns`, and gives them mean 0 and standard deviation 1. A constant column becomes 0."""

    columns: np.ndarray
    means: np.ndarray
    scales: np.ndarray

    def __post_init__(self) -> None:
        same_shapes = self.columns.ndim == 1 and self.columns.shape == self.means.shape == self.scales.shape
        if not same_shapes or self.columns.dtype.kind != "i" or self.columns.min() < 0:
            raise ValueError("its selected dimensions do not fit each other")

    @classmethod
    def fit(cls, vectors: np.ndarray, weights: np.ndarray) -> Standardiser:
        """Learn the weighted mean and standard deviation of every column."""
        shares = weights / weights.sum()

        def moments(block: np.ndarray) -> np.ndarray:
            means = block @ shares
            return np.column_stack([means, np.sqrt((block - means[:, None]) ** 2 @ shares)])

        means, deviations = _by_blocks(moments, vectors).T
        scales = inverse_deviations(deviations, means)
        return cls(np.arange(len(means)), means.astype(np.float32), scales.astype(np.float32))

    def best(self, merits: np.ndarray, count: int) -> Standardiser:
        """Keep the `count` columns with the highest merits. Of equal ones, the first are kept."""
        merits = np.where(self.scales > 0, merits.round(12), -np.inf)
        kept = np.sort(np.argsort(-merits, kind="stable")[:count])
        return Standardiser(self.columns[kept], self.means[kept], self.scales[kept])

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        kept = vectors.take(self.columns, axis=1).astype(np.float32, copy=False)
        kept -= self.means
        kept *= self.scales
        return kept.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS, out=kept)
