"""A GMM with full covariances. As in Kaldi, its diagonal part picks the few Gaussians that each frame is scored on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.models.alignment import FramePosteriors, Scorer, shortlist
from ivec.models.baum_welch import MemoryChunk, Totals, totals
from ivec.models.gmm import SHORTLIST, Gmm, align_shards, shards
from ivec.parallel import serial_blas, thread_map

TRAINING_FLOOR = 1e-4
_GATHERED_FRAMES = 256


class _Densities(NamedTuple):
    """A Gaussian's weighted log-density is its constant less half the squared length of (x - mean) @ root."""

    means: np.ndarray
    roots: np.ndarray
    constants: np.ndarray


@kernel
def _log_densities(frames: np.ndarray, listed: np.ndarray, densities: _Densities) -> np.ndarray:
    """For each entry of the shortlists, by one matrix product per Gaussian over the frames that list it."""
    means, roots, constants = densities
    dims, size, entries = frames.shape[1], listed.shape[1], listed.ravel()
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
    return out.reshape(listed.shape)


@dataclass(frozen=True)
class FullGmm:
    weights: np.ndarray
    means: np.ndarray
    precisions: np.ndarray
    """(components, dims, dims): the inverses of the covariances."""

    @classmethod
    def of(cls, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> "FullGmm":
        with serial_blas:
            precisions = np.linalg.inv(covariances)
        return cls(weights, means, (precisions + precisions.transpose(0, 2, 1)) / 2)

    def covariances(self) -> np.ndarray:
        with serial_blas:
            return np.linalg.inv(self.precisions.astype(np.float64))

    def diagonal(self) -> Gmm:
        """Return the GMM that keeps only the diagonals of the covariances."""
        return Gmm(self.weights, self.means, self.covariances().diagonal(axis1=1, axis2=2).copy())

    @cached_property
    def _scorers(self) -> tuple[Scorer, _Densities]:
        with serial_blas:
            roots = np.linalg.cholesky(self.precisions.astype(np.float64))
        volumes = np.log(np.einsum("cdd->cd", roots) / np.sqrt(2 * np.pi)).sum(axis=1)
        terms = self.means, roots, np.log(self.weights) + volumes
        return (
            Scorer.of(self.weights, self.means, np.einsum("cdd->cd", self.covariances())),
            _Densities(*(np.ascontiguousarray(term, np.float32) for term in terms)),
        )

    def shortlists(self, frames: np.ndarray) -> np.ndarray:
        listed = shortlist(frames, self._scorers[0], min(SHORTLIST, len(self.weights)))
        return np.minimum(listed, len(self.weights) - 1)  # a frame that overflows may list the scorer's padding

    def posteriors(
        self, frames: np.ndarray, floor: float, listed: np.ndarray | None = None
    ) -> tuple[FramePosteriors, np.ndarray]:
        """As `alignment.align`, for one shard: posteriors and log-likelihoods over each frame's shortlist."""
        frames = np.ascontiguousarray(frames, np.float32)
        listed = self.shortlists(frames) if listed is None else listed
        scores = _log_densities(frames, listed, self._scorers[1])
        best = scores.max(axis=1, keepdims=True)
        shares = np.exp(np.maximum(scores - best, -60))  # smaller numbers are slow, and add nothing
        total = shares.sum(axis=1, keepdims=True)
        kept = shares >= np.minimum(np.float32(floor) * total, 1)
        shares *= kept
        shares /= shares.sum(axis=1, keepdims=True)
        starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
        return FramePosteriors(starts, listed[kept], shares[kept]), (best + np.log(total))[:, 0]

    def align(self, frames: np.ndarray, min_posterior: float, step: int = 1) -> FramePosteriors:
        """As `Gmm.align`."""
        return align_shards(lambda shard: self.posteriors(shard, min_posterior)[0], frames, step)


def accumulate(gmm: FullGmm, frames: np.ndarray, shortlists: list[np.ndarray] | None = None) -> tuple[Totals, float]:
    """The E-step, on float32 frames, and the log-likelihood per frame. `shortlists` has an array per shard."""
    parts = shards(frames)

    def aligned(index: int) -> tuple[MemoryChunk, float]:
        alignment, log_likelihoods = gmm.posteriors(
            parts[index], TRAINING_FLOOR, shortlists[index] if shortlists else None
        )
        chunk = MemoryChunk(np.array([[0, len(parts[index])]]), parts[index], alignment)
        return chunk, log_likelihoods.sum(dtype=np.float64)

    chunks, log_likelihoods = zip(*thread_map(aligned, range(len(parts))), strict=True)
    return totals(chunks, gmm.means), float(sum(log_likelihoods) / len(frames))


def train_full_gmm(start: Gmm, frames: np.ndarray, iterations: int) -> tuple[FullGmm, list[float]]:
    """The model, and the log-likelihood per frame before each iteration of EM. Shortlists are chosen once.

    Each Gaussian also gets as many imagined frames as there are dimensions, spread as in `start`. They keep its
    covariance invertible, however few frames it has.
    """
    dims = frames.shape[1]
    diagonal = start.variances[:, :, None] * np.eye(dims)
    gmm, objectives = FullGmm.of(start.weights, start.means, diagonal), []
    shortlists = list(thread_map(gmm.shortlists, shards(frames)))
    for _ in range(iterations):
        found, objective = accumulate(gmm, frames, shortlists)
        objectives.append(objective)
        counts = np.maximum(found.counts, 1e-3)
        covariances = (found.scatter + dims * diagonal) / (counts + dims)[:, None, None]
        gmm = FullGmm.of(counts / counts.sum(), found.means, covariances)
    return gmm, objectives
