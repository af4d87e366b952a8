"""A GMM with full covariances, and its training by EM.

EM is that of `gmm.py`, with Σ_c = Σ_t γ_tc (x_t - μ_c)(x_t - μ_c)ᵀ / N_c in place of the variances. As in Kaldi's
sid/train_full_ubm.sh, the diagonals of the covariances select the few Gaussians on which each frame is scored.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ivec.models import defaults
from ivec.models._kernels.compiler import kernel
from ivec.models.alignment import SHORTLIST, FramePosteriors, align_shards, prune, shards, shortlist
from ivec.models.baum_welch import ComponentStats, MemoryChunk, component_stats
from ivec.models.em import run_em
from ivec.models.gmm import Gmm
from ivec.parallel import serial_blas, thread_map

TRAINING_FLOOR = 1e-4  # The E-step drops smaller posteriors.
_GATHERED_FRAMES = 256


class _Densities(NamedTuple):
    """A Gaussian's weighted log-density is its constant less half the squared length of (x - mean) @ root."""

    means: np.ndarray
    roots: np.ndarray
    constants: np.ndarray


@kernel
def _log_densities(frames: np.ndarray, shortlists: np.ndarray, densities: _Densities) -> np.ndarray:
    """Score each entry of the shortlists, by one matrix product per Gaussian over the frames that list it."""
    means, roots, constants = densities
    dims, size, entries = frames.shape[1], shortlists.shape[1], shortlists.ravel()
    # A counting sort groups the entries by their Gaussian.
    ends = np.zeros(len(means) + 1, np.int64)
    for component in entries:
        ends[component + 1] += 1
    ends = np.cumsum(ends)
    places, rows = np.empty(len(entries), np.uint32), np.empty(len(entries), np.uint32)
    for row in range(len(frames)):
        for place in range(row * size, (row + 1) * size):
            at = ends[entries[place]]
            places[at], rows[at] = place, row
            ends[entries[place]] += 1
    out = np.empty(len(entries), np.float32)
    gathered = np.empty((_GATHERED_FRAMES, dims), np.float32)
    whitened = np.empty_like(gathered)
    for component in range(len(means)):
        mean = means[component]
        for start in range(ends[component - 1] if component else 0, ends[component], _GATHERED_FRAMES):
            count = min(_GATHERED_FRAMES, ends[component] - start)
            for index in range(count):
                row = rows[start + index]
                for dim in range(dims):
                    gathered[index, dim] = frames[row, dim] - mean[dim]
            np.dot(gathered[:count], roots[component], whitened[:count])
            for index in range(count):
                square = np.float32(0)
                for dim in range(dims):
                    square += whitened[index, dim] * whitened[index, dim]
                out[places[start + index]] = constants[component] - square / 2
    return out.reshape(shortlists.shape)


@dataclass(frozen=True)
class FullGmm:
    """The parameters of a GMM with full covariances.

    Attributes
    ----------
    weights : ndarray of shape (components,)
    means : ndarray of shape (components, dims)
    precisions : ndarray of shape (components, dims, dims)
        The inverses of the covariances.
    """

    weights: np.ndarray
    means: np.ndarray
    precisions: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> FullGmm:
        """Make the model from covariances in place of precisions."""
        with serial_blas:
            precisions = np.linalg.inv(covariances)
        return cls(weights, means, (precisions + precisions.transpose(0, 2, 1)) / 2)

    def covariances(self) -> np.ndarray:
        with serial_blas:
            return np.linalg.inv(self.precisions.astype(np.float64))

    @cached_property
    def diagonal(self) -> Gmm:
        """The GMM that keeps only the diagonals of the covariances."""
        return Gmm(self.weights, self.means, self.covariances().diagonal(axis1=1, axis2=2).copy())

    @cached_property
    def _densities(self) -> _Densities:
        with serial_blas:
            roots = np.linalg.cholesky(self.precisions.astype(np.float64))
        log_normalisers = np.log(roots.diagonal(axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)
        terms = self.means, roots, np.log(self.weights) + log_normalisers
        return _Densities(*(np.ascontiguousarray(term, np.float32) for term in terms))

    def shortlists(self, frames: np.ndarray) -> np.ndarray:
        """Return the Gaussians that the diagonal GMM ranks highest for each frame."""
        components = shortlist(frames, self.diagonal.packed, min(SHORTLIST, len(self.weights)))
        return np.minimum(components, len(self.weights) - 1)  # A frame that overflows may list the padding.

    def posteriors(
        self, shard: np.ndarray, floor: float, shortlists: np.ndarray | None = None
    ) -> tuple[FramePosteriors, np.ndarray]:
        """Return the posteriors and log-likelihoods of one shard of frames, over each frame's shortlist."""
        shard = np.ascontiguousarray(shard, np.float32)
        if shortlists is None:
            shortlists = self.shortlists(shard)
        return prune(_log_densities(shard, shortlists, self._densities), shortlists, floor)

    def align(self, frames: np.ndarray, min_posterior: float, step: int = 1) -> FramePosteriors:
        """Return each frame's posteriors, as `Gmm.align` does."""
        return align_shards(lambda shard: self.posteriors(shard, min_posterior)[0], frames, step)


def train_full_gmm(
    start: Gmm, frames: np.ndarray, iterations: int = defaults.GMM_ITERATIONS
) -> tuple[FullGmm, list[float]]:
    """Give a diagonal GMM full covariances, and train it by EM. Each frame's shortlist is chosen once.

    Parameters
    ----------
    start : Gmm
        A diagonal GMM that was trained on the same frames.
    frames : float32 ndarray of shape (frames, dims)
    iterations : int

    Returns
    -------
    gmm : FullGmm
    objectives : list of float
        The log-likelihood per frame before each iteration.
    """
    prior_covariances = start.variances[:, :, None] * np.eye(frames.shape[1])
    initial = FullGmm.of(start.weights, start.means, prior_covariances)
    shortlists = list(thread_map(initial.shortlists, shards(frames)))

    def iterate(gmm: FullGmm, _iteration: int) -> tuple[FullGmm, float]:
        stats, log_likelihood = e_step(gmm, frames, shortlists)
        return m_step(stats, prior_covariances), log_likelihood

    return run_em("Full-covariance UBM", FullGmm, lambda: initial, iterate, iterations)


def e_step(
    gmm: FullGmm, frames: np.ndarray, shortlists: list[np.ndarray] | None = None
) -> tuple[ComponentStats, float]:
    """Return the statistics of float32 frames and their mean log-likelihood. `shortlists` has an array per shard."""
    frame_shards = shards(frames)

    def align_shard(index: int) -> tuple[MemoryChunk, float]:
        shard = frame_shards[index]
        alignment, log_likelihoods = gmm.posteriors(shard, TRAINING_FLOOR, shortlists[index] if shortlists else None)
        return MemoryChunk(np.array([[0, len(shard)]]), shard, alignment), log_likelihoods.sum(dtype=np.float64)

    chunks, log_likelihoods = zip(*thread_map(align_shard, range(len(frame_shards))), strict=True)
    return component_stats(chunks, gmm.means), float(sum(log_likelihoods) / len(frames))


def m_step(stats: ComponentStats, prior_covariances: np.ndarray) -> FullGmm:
    """Return the GMM for the statistics.

    Each covariance is MAP-smoothed towards its prior, with a prior count of one frame per dimension. That keeps it
    invertible, however few frames its Gaussian has.
    """
    prior_count = stats.means.shape[1]
    counts = np.maximum(stats.counts, 1e-3)
    covariances = (stats.scatter + prior_count * prior_covariances) / (counts + prior_count)[:, None, None]
    return FullGmm.of(counts / counts.sum(), stats.means, covariances)
