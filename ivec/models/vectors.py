"""Sufficient statistics of labelled vectors, and whitening with length normalisation."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ivec.errors import IvecError


@dataclass(frozen=True)
class ClassStats:
    """All that a Gaussian back end needs of its vectors, in memory that does not grow with their number."""

    counts: np.ndarray
    means: np.ndarray
    scatter: np.ndarray
    """The sum of outer products of each vector less its group's mean."""

    @classmethod
    def of(cls, vectors: np.ndarray, groups: np.ndarray) -> "ClassStats":
        """`groups` holds each vector's group, from 0; none may be empty."""
        vectors = np.asarray(vectors, np.float64)
        singles = cls(np.ones(len(vectors)), vectors, np.zeros((vectors.shape[1], vectors.shape[1])))
        return singles.merged(groups)

    def merged(self, groups: np.ndarray) -> "ClassStats":
        counts = np.bincount(groups, self.counts)
        means = np.zeros((len(counts), self.means.shape[1]))
        np.add.at(means, groups, self.means * (self.counts / counts[groups])[:, None])
        offsets = (self.means - means[groups]) * np.sqrt(self.counts)[:, None]
        return ClassStats(counts, means, self.scatter + offsets.T @ offsets)

    @classmethod
    def joined(cls, parts: Iterable["ClassStats"]) -> "ClassStats":
        counts, means, scatter = [], [], np.zeros(())
        for part in parts:
            counts.append(part.counts)
            means.append(part.means)
            scatter = scatter + part.scatter
        return cls(np.concatenate(counts), np.concatenate(means), scatter)

    def pooled(self) -> "ClassStats":
        return self.merged(np.zeros(len(self.counts), int))

    def check_classes(self, model: str) -> None:
        if len(self.counts) < 2 or self.counts.max() < 2:
            raise IvecError(
                f"{model} needs two classes or more, one of them with two vectors or more; it was given "
                f"{len(self.counts)} class(es) and {self.counts.sum():.0f} vector(s). Add data."
            )

    def padded_scatter(self) -> tuple[np.ndarray, float]:
        """The scatter with that of some imagined vectors added, and their number.

        Theirs is round, which keeps the sum invertible. They fade fast once there are more vectors than dimensions.
        """
        dims, freedom = len(self.scatter), self.counts.sum() - len(self.counts)
        imagined = dims * max(dims / freedom, 0.01) ** 2
        return self.scatter + imagined * shrunk(self.scatter / freedom, 1), imagined

    def within(self) -> np.ndarray:
        """The covariance within a group, which is always invertible."""
        scatter, imagined = self.padded_scatter()
        return scatter / (self.counts.sum() - len(self.counts) + imagined)


def shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    """Move a share of the covariance to a multiple of the identity with the same trace."""
    return (1 - share) * covariance + share * (np.trace(covariance) / len(covariance) or 1) * np.eye(len(covariance))


def inverse_root(covariance: np.ndarray) -> np.ndarray:
    """The symmetric matrix that whitens."""
    values, axes = np.linalg.eigh(covariance)
    return (axes / np.sqrt(values)) @ axes.T


def length_normalise(vectors: np.ndarray) -> np.ndarray:
    """Scale each vector to length √dims, as Kaldi does."""
    return vectors / np.maximum(np.sqrt(np.mean(vectors**2, axis=-1, keepdims=True)), np.finfo(np.float32).tiny)


def paired_products(left: np.ndarray, right: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The dot product of left[i] and right[j] for each pair (i, j), a few pairs at a time."""
    parts = np.array_split(pairs, len(pairs) // 1024 + 1)
    return np.concatenate([np.einsum("ij,ij->i", left[part[:, 0]], right[part[:, 1]]) for part in parts])


@dataclass(frozen=True)
class Normaliser:
    """Centres, whitens and length-normalises."""

    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, vectors: ClassStats, shrinkage: float = 1e-4) -> "Normaliser":
        total = vectors.pooled()
        return cls(total.means[0], inverse_root(shrunk(total.scatter / total.counts[0], shrinkage)))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return length_normalise((vectors - self.mean) @ self.whitening)
