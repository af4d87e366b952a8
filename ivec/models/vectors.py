"""Sufficient statistics of labelled vectors, and the whitening and length normalisation that precede G-PLDA.

References
----------
D. Garcia-Romero and C. Y. Espy-Wilson, "Analysis of i-vector length normalization in speaker recognition systems",
Interspeech 2011. Nasir et al. (2016) follow it in section 6.3.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ivec.errors import IvecError
from ivec.models import defaults

_PAIRS_PER_BLOCK = 128
_PRODUCTS_PER_PAIR = 16
"""A matrix product gives about so many dot products in the time that it takes to fetch the two rows of one."""


@dataclass(frozen=True)
class ClassStats:
    """All that a Gaussian back end needs of its vectors, in memory that does not grow with their number.

    Attributes
    ----------
    counts : ndarray of shape (classes,)
    means : ndarray of shape (classes, dims)
    scatter : ndarray of shape (dims, dims)
        The within-class scatter: the sum of the outer products of each vector less its class's mean.
    """

    counts: np.ndarray
    means: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, groups: np.ndarray) -> ClassStats:
        """Summarise vectors. `groups` holds each vector's class, numbered from 0, and no class may be empty."""
        vectors = np.asarray(vectors, np.float64)
        singles = cls(np.ones(len(vectors)), vectors, np.zeros((vectors.shape[1], vectors.shape[1])))
        return singles.merged(groups)

    def merged(self, groups: np.ndarray) -> ClassStats:
        """Merge classes. `groups` holds the new class of each present one."""
        counts = np.bincount(groups, self.counts)
        means = np.zeros((len(counts), self.means.shape[1]))
        np.add.at(means, groups, self.means * (self.counts / counts[groups])[:, None])
        offsets = (self.means - means[groups]) * np.sqrt(self.counts)[:, None]
        return ClassStats(counts, means, self.scatter + offsets.T @ offsets)

    @classmethod
    def joined(cls, parts: Iterable[ClassStats]) -> ClassStats:
        """Concatenate the statistics of different classes."""
        counts, means, scatter = [], [], np.zeros(())
        for part in parts:
            counts.append(part.counts)
            means.append(part.means)
            scatter = scatter + part.scatter
        return cls(np.concatenate(counts), np.concatenate(means), scatter)

    def pooled(self) -> ClassStats:
        """Merge all classes into one."""
        return self.merged(np.zeros(len(self.counts), int))

    def check_classes(self, model: str) -> None:
        """Refuse data from which the named model cannot learn how vectors vary between and within classes."""
        if len(self.counts) < 2 or self.counts.max() < 2:
            raise IvecError(
                f"{model} needs two classes or more, one of them with two vectors or more; it was given "
                f"{len(self.counts)} class(es) and {self.counts.sum():.0f} vector(s). Add data."
            )

    def smoothed_scatter(self) -> tuple[np.ndarray, float]:
        """Return the within-class scatter plus an isotropic prior, which makes it invertible, and the prior's count.

        The prior fades quickly once there are more vectors than dimensions.
        """
        dims, degrees_of_freedom = len(self.scatter), self.counts.sum() - len(self.counts)
        prior_count = dims * max(dims / degrees_of_freedom, 0.01) ** 2
        return self.scatter + prior_count * shrunk(self.scatter / degrees_of_freedom, 1), prior_count

    def within(self) -> np.ndarray:
        """Return the within-class covariance, which is always invertible."""
        scatter, prior_count = self.smoothed_scatter()
        return scatter / (self.counts.sum() - len(self.counts) + prior_count)


def shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    """Move a share of the covariance to a multiple of the identity with the same trace."""
    mean_variance = np.trace(covariance) / len(covariance) or 1
    return (1 - share) * covariance + share * mean_variance * np.eye(len(covariance))


def inverse_root(covariance: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix that whitens vectors with this covariance."""
    values, axes = np.linalg.eigh(covariance)
    return (axes / np.sqrt(values)) @ axes.T


def length_normalise(vectors: np.ndarray) -> np.ndarray:
    """Scale each vector to length √dims, as Kaldi does."""
    return vectors / np.maximum(np.sqrt(np.mean(vectors**2, axis=-1, keepdims=True)), np.finfo(np.float32).tiny)


def paired_products(left: np.ndarray, right: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the dot product of left[i] and right[j] for each pair (i, j), in memory that grows only with the pairs."""
    if len(left) * len(right) <= _PRODUCTS_PER_PAIR * len(pairs):
        return (left @ right.T)[pairs[:, 0], pairs[:, 1]]
    products = np.empty(len(pairs), np.result_type(left, right))
    rows, columns = np.ascontiguousarray(pairs.T, np.intp)
    for first in range(0, len(pairs), _PAIRS_PER_BLOCK):
        block = slice(first, first + _PAIRS_PER_BLOCK)
        np.vecdot(left.take(rows[block], axis=0), right.take(columns[block], axis=0), out=products[block])
    return products


@dataclass(frozen=True)
class Normaliser:
    """Centres, whitens and length-normalises vectors."""

    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, vectors: ClassStats, shrinkage: float = defaults.WHITENING_SHRINKAGE) -> Normaliser:
        """Learn the mean and covariance of all vectors. `shrinkage` moves the latter towards the identity."""
        total = vectors.pooled()
        return cls(total.means[0], inverse_root(shrunk(total.scatter / total.counts[0], shrinkage)))

    @classmethod
    def fit_reduced(cls, vectors: np.ndarray, dims: int) -> Normaliser:
        """Standardise each value, and then whiten and keep the first `dims` principal components."""
        mean, deviations = vectors.mean(axis=0), vectors.std(axis=0)
        # A value that is constant but for rounding is left out.
        scales = np.divide(1, deviations, out=np.zeros(len(mean)), where=deviations > 1e-6 * np.abs(mean))
        standardised = (vectors - mean) * scales / np.sqrt(len(vectors))
        if len(vectors) < len(mean):
            _, roots, axes = np.linalg.svd(standardised, full_matrices=False)
            variances, axes = roots**2, axes.T
        else:
            variances, axes = (part[..., ::-1] for part in np.linalg.eigh(standardised.T @ standardised))
        dims = min(dims, int(np.sum(variances > 1e-8 * variances[0])))
        if dims < 1:
            raise IvecError("All the training vectors are the same. Check how they were computed.")
        return cls(mean, scales[:, None] * axes[:, :dims] / np.sqrt(variances[:dims]))

    def adapted(self, vectors: np.ndarray, weights: np.ndarray) -> Normaliser:
        """Centre on the vectors of another domain. Each speaker's weights sum to 1, and the old mean counts as two."""
        return Normaliser((weights @ vectors + 2 * self.mean) / (weights.sum() + 2), self.whitening)

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Centre and whiten the vectors, and leave their lengths."""
        return (vectors - self.mean) @ self.whitening

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return length_normalise(self.whiten(vectors))
