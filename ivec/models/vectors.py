"""Sufficient statistics of labelled vectors, and whitening with length normalisation."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Groups:
    """All that a Gaussian back end needs of its vectors, in memory that does not grow with their number."""

    counts: np.ndarray
    means: np.ndarray
    scatter: np.ndarray
    """The sum of outer products of each vector less its group's mean."""

    @classmethod
    def of(cls, vectors: np.ndarray, groups: np.ndarray) -> "Groups":
        """`groups` holds each vector's group, from 0; none may be empty."""
        vectors = np.asarray(vectors, np.float64)
        singles = cls(np.ones(len(vectors)), vectors, np.zeros((vectors.shape[1], vectors.shape[1])))
        return singles.merged(groups)

    def merged(self, groups: np.ndarray) -> "Groups":
        counts = np.bincount(groups, self.counts)
        means = np.zeros((len(counts), self.means.shape[1]))
        np.add.at(means, groups, self.means * (self.counts / counts[groups])[:, None])
        offsets = (self.means - means[groups]) * np.sqrt(self.counts)[:, None]
        return Groups(counts, means, self.scatter + offsets.T @ offsets)

    @classmethod
    def joined(cls, parts: Iterable["Groups"]) -> "Groups":
        counts, means, scatter = [], [], np.zeros(())
        for part in parts:
            counts.append(part.counts)
            means.append(part.means)
            scatter = scatter + part.scatter
        return cls(np.concatenate(counts), np.concatenate(means), scatter)

    def pooled(self) -> "Groups":
        return self.merged(np.zeros(len(self.counts), int))


def shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    """Move a share of the covariance to a multiple of the identity with the same trace."""
    return (1 - share) * covariance + share * (np.trace(covariance) / len(covariance) or 1) * np.eye(len(covariance))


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
    def fit(cls, vectors: Groups) -> "Normaliser":
        total = vectors.pooled()
        values, axes = np.linalg.eigh(shrunk(total.scatter / total.counts[0], 1e-4))
        return cls(total.means[0], (axes / np.sqrt(values)) @ axes.T)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return length_normalise((vectors - self.mean) @ self.whitening)
