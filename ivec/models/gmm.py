"""A Gaussian mixture model (GMM) with diagonal covariances, and its training by EM.

The E-step gives Gaussian c its posterior γ_tc for each frame x_t, and the M-step sets

    N_c = Σ_t γ_tc,    w_c = N_c / Σ_c N_c,    μ_c = Σ_t γ_tc x_t / N_c,    σ²_c = Σ_t γ_tc x_t² / N_c - μ_c².

Trained on all speakers, this is the universal background model (UBM) of Nasir et al. (2016), section 4.5.

References
----------
D. A. Reynolds, T. F. Quatieri and R. B. Dunn, "Speaker verification using adapted Gaussian mixture models",
Digital Signal Processing 10, 2000.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ivec.models import defaults
from ivec.models._kernels.compiler import kernel
from ivec.models.alignment import (
    SHARD_FRAMES,
    FramePosteriors,
    PackedGmm,
    align,
    align_as_kaldi,
    align_shards,
    prune,
    shards,
)
from ivec.models.em import run_em
from ivec.models.sizes import MIN_FRAMES_PER_GAUSSIAN
from ivec.parallel import serial_blas, thread_map

# These two are shares of a dimension's variance in the data.
VARIANCE_FLOOR = 1e-3
NARROW_VARIANCE = 1e-4  # Below this, float32 cannot resolve a Gaussian that lies far from the centre.

TRAINING_BEAM = 9.0  # The E-step ignores Gaussians that are more nats than this below a frame's best.
WEAK_COUNT = 3.0  # A Gaussian with fewer frames is replaced.
GROWTH_STEPS = 8
LARGE_SIZE = 512  # Beyond this, a split only refines what is there, and a quarter of the steps will do.
GROWTH_FRAMES_PER_GAUSSIAN = 48
KMEANS_FRAMES_PER_GAUSSIAN = 8
KMEANS_MARGIN = 0.01  # The k-means start must be better by this many nats per frame.


@dataclass(frozen=True)
class Gmm:
    """The parameters of a GMM with diagonal covariances.

    Attributes
    ----------
    weights : ndarray of shape (components,)
    means, variances : ndarray of shape (components, dims)
    kaldi_pruning : bool
        Whether posteriors are pruned exactly as by gmm-global-get-post, which an extractor from Kaldi expects.
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    kaldi_pruning: bool = False

    @cached_property
    def packed(self) -> PackedGmm:
        """The model in the layout that the kernels read."""
        return PackedGmm.of(self.weights, self.means, self.variances)

    @cached_property
    def needs_float64(self) -> bool:
        """Whether a Gaussian is too narrow for the float32 kernels. The usual variance floor rules that out."""
        mean = np.average(self.means, axis=0, weights=self.weights)
        total_variance = np.average(self.variances + (self.means - mean) ** 2, axis=0, weights=self.weights)
        return bool((self.variances < NARROW_VARIANCE * total_variance).any())

    def posteriors(self, shard: np.ndarray, *, beam: float, floor: float) -> tuple[FramePosteriors, np.ndarray]:
        """Return the posteriors and log-likelihoods of one shard of frames. See `alignment.align` for the pruning."""
        if not self.needs_float64:
            return align(shard, self.packed, beam=beam, floor=floor)
        from scipy.spatial.distance import cdist  # This import is slow.

        frames = shard.astype(np.float64)
        distances = [
            cdist(frames, mean[None], "sqeuclidean", w=1 / variance)
            for mean, variance in zip(self.means, self.variances, strict=True)
        ]
        constants = np.log(self.weights) - 0.5 * np.log(2 * np.pi * self.variances).sum(axis=1)
        scores = (constants - 0.5 * np.hstack(distances)).astype(np.float32)
        components = np.broadcast_to(np.arange(len(self.weights), dtype=np.uint16), scores.shape)
        return prune(scores, components, max(floor, np.exp(-beam)))

    def align(self, frames: np.ndarray, min_posterior: float, step: int = 1) -> FramePosteriors:
        """Return each frame's posteriors, without those below `min_posterior`.

        With a `step` of n, every nth frame has posteriors that sum to n, and the others have none.
        """
        if self.kaldi_pruning:
            return align_shards(partial(align_as_kaldi, gmm=self.packed, min_posterior=min_posterior), frames, step)
        # Gaussians far below the floor are dropped anyway, and hardly move the sum that it is measured against.
        beam = 2.5 - np.log(min_posterior)
        return align_shards(lambda shard: self.posteriors(shard, beam=beam, floor=min_posterior)[0], frames, step)


def train_gmm(
    frames: np.ndarray,
    num_gauss: int = defaults.NUM_GAUSS,
    *,
    iterations: int = defaults.GMM_ITERATIONS,
    seed: int,
    try_kmeans: bool = False,
    checkpoint: Path | None = None,
) -> tuple[Gmm, list[float]]:
    """Grow a GMM by splitting Gaussians, and then refine it by EM on all frames.

    Parameters
    ----------
    frames : ndarray of shape (frames, dims)
    num_gauss : int
        The number of Gaussians.
    iterations : int
        The number of EM iterations on all frames.
    seed : int
    try_kmeans : bool
        Also start from k-means, and keep the better start. Splitting suits speech, whose frames overlap, but it can
        leave one Gaussian across two clusters that lie far apart.
    checkpoint : Path, optional
        A file through which an interrupted training resumes.

    Returns
    -------
    gmm : Gmm
    objectives : list of float
        The log-likelihood per frame before each iteration.
    """
    trainer = GmmTrainer(frames, seed, kmeans_clusters=num_gauss if try_kmeans else 0)
    return run_em("UBM", Gmm, lambda: trainer.initialise(num_gauss), trainer.iterate, iterations, checkpoint)


class GmmStats(NamedTuple):
    """The result of the E-step."""

    counts: np.ndarray
    """N, of shape (components,)."""
    first_order: np.ndarray
    """The weighted sum of the frames less the centre of the GMM, of shape (components, dims)."""
    second_order: np.ndarray
    """The weighted sum of the squares of the same differences."""
    log_likelihood: float
    """The mean over the frames."""


@kernel
def _add_moments(frames: np.ndarray, centre: np.ndarray, alignment: FramePosteriors, out: np.ndarray) -> None:
    """Add [1, x, x²] to the rows of each frame's Gaussians, weighted by its posteriors."""
    dims = frames.shape[1]
    powers = np.zeros(out.shape[1], out.dtype)
    powers[0] = 1
    for row in range(len(frames)):
        for dim in range(dims):
            value = frames[row, dim] - centre[dim]
            powers[1 + dim], powers[1 + dims + dim] = value, value * value
        for entry in range(alignment.starts[row], alignment.starts[row + 1]):
            total, posterior = out[alignment.components[entry]], alignment.posteriors[entry]
            for term in range(len(powers)):
                total[term] += posterior * powers[term]


def e_step(gmm: Gmm, frames: np.ndarray) -> GmmStats:
    """Sum the statistics of float32 frames under their posteriors."""
    dims = frames.shape[1]
    terms = 1 + 2 * dims
    padded_terms = 8 * ceil(terms / 8)  # A row then fills whole SIMD vectors.
    centre = gmm.packed.centre.astype(np.float64 if gmm.needs_float64 else np.float32)

    def shard_moments(shard: np.ndarray) -> tuple[np.ndarray, float]:
        alignment, log_likelihoods = gmm.posteriors(shard, beam=TRAINING_BEAM, floor=0.0)
        moments = np.zeros((len(gmm.weights), padded_terms), centre.dtype)
        _add_moments(shard, centre, alignment, moments)
        return moments[:, :terms], log_likelihoods.sum(dtype=np.float64)

    total, log_likelihood = np.zeros((len(gmm.weights), terms)), 0.0
    for moments, shard_log_likelihood in thread_map(shard_moments, shards(frames)):
        total += moments
        log_likelihood += shard_log_likelihood
    return GmmStats(total[:, 0], total[:, 1 : 1 + dims], total[:, 1 + dims :], float(log_likelihood / len(frames)))


def m_step(gmm: Gmm, stats: GmmStats, variance_floor: np.ndarray, rng: np.random.Generator) -> Gmm:
    """Return the likeliest GMM for the statistics. A Gaussian with almost no frames is replaced by a split."""
    kept = stats.counts >= min(WEAK_COUNT, stats.counts.max())
    counts = stats.counts[kept]
    offsets = stats.first_order[kept] / counts[:, None]
    variances = np.maximum(stats.second_order[kept] / counts[:, None] - offsets**2, variance_floor)
    return split(Gmm(counts / counts.sum(), offsets + gmm.packed.centre, variances), len(gmm.weights), rng)


def split(gmm: Gmm, size: int, rng: np.random.Generator) -> Gmm:
    """Split the heaviest Gaussians in two, along random directions, until there are `size` of them."""
    while len(gmm.weights) < size:
        weights, means = gmm.weights.copy(), gmm.means.copy()
        heavy = np.argsort(-weights, kind="stable")[: size - len(weights)]
        step = rng.standard_normal(means[heavy].shape) * np.sqrt(gmm.variances[heavy] / means.shape[1])
        weights[heavy] /= 2
        means[heavy] -= step
        gmm = Gmm(
            np.concatenate([weights, weights[heavy]]),
            np.concatenate([means, means[heavy] + 2 * step]),
            np.concatenate([gmm.variances, gmm.variances[heavy]]),
        )
    return gmm


class GmmTrainer:
    """The state of `train_gmm`: the shuffled frames, the variance floor and the models to start from."""

    def __init__(self, frames: np.ndarray, seed: int, kmeans_clusters: int = 0) -> None:
        self.seed = seed
        self.frames = frames.astype(np.float32, copy=False).take(self._rng(0).permutation(len(frames)), axis=0)
        sample = self.frames[:50_000].astype(np.float64)  # This is enough for a floor and a start.
        variance = sample.var(axis=0)
        variance = np.maximum(variance, 1e-6 * (variance.mean() or 1))
        self._one_gaussian = Gmm(np.ones(1), sample.mean(axis=0)[None], variance[None])
        self._floor = VARIANCE_FLOOR * variance
        self._kmeans_start = None
        if kmeans_clusters > 1:
            clusters = self._kmeans(kmeans_clusters)
            # Clusters that lie far apart are narrower than the usual floor.
            self._floor = np.clip(_narrowest_variances(clusters) / 10, 1e-12 * variance, self._floor)
            counts = np.array([len(cluster) for cluster in clusters])
            means = np.array([cluster.mean(axis=0) for cluster in clusters])
            variances = np.array([cluster.var(axis=0) for cluster in clusters])
            self._kmeans_start = Gmm(counts / counts.sum(), means, np.maximum(variances, self._floor))

    def _rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, step])

    def _kmeans(self, size: int) -> list[np.ndarray]:
        """Divide a sample of the frames into at most `size` clusters."""
        from sklearn.cluster import KMeans  # This import is slow.

        sample = self.frames[: max(SHARD_FRAMES, KMEANS_FRAMES_PER_GAUSSIAN * size)].astype(np.float64)
        size = min(size, len(np.unique(sample, axis=0)))
        with threadpool_limits(1):  # Otherwise the clusters could depend on the number of threads.
            labels = KMeans(size, max_iter=10, random_state=self.seed % 2**32).fit_predict(sample)
        return [sample[labels == label] for label in np.unique(labels)]

    def _batches(self, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield the batches of frames on which a GMM of this size is trained while it grows."""
        length = min(len(self.frames), max(2 * SHARD_FRAMES, GROWTH_FRAMES_PER_GAUSSIAN * size))
        start, positions = rng.integers(len(self.frames)), len(self.frames) - length + 1
        for step in range(GROWTH_STEPS if size <= LARGE_SIZE else GROWTH_STEPS // 4):
            first = (start + step * length) % positions
            yield self.frames[first : first + length]

    def _split_and_train(self, gmm: Gmm, size: int, rng: np.random.Generator) -> Gmm:
        gmm = split(gmm, size, rng)
        for batch in self._batches(size, rng):
            gmm = m_step(gmm, e_step(gmm, batch), self._floor, rng)
        return gmm

    def initialise(self, size: int) -> Gmm:
        """Double one Gaussian until there are `size`. Return that GMM, or the k-means start if that is better."""
        grown, rng = self._one_gaussian, self._rng(1)
        with serial_blas:
            for doublings_left in reversed(range(int(size - 1).bit_length())):
                grown = self._split_and_train(grown, ceil(size / 2**doublings_left), rng)
            if self._kmeans_start is None:
                return grown
            clustered = self._split_and_train(self._kmeans_start, size, rng)
            batch = next(self._batches(size, rng))
            gain = e_step(clustered, batch).log_likelihood - e_step(grown, batch).log_likelihood
        return clustered if gain > KMEANS_MARGIN else grown

    def iterate(self, gmm: Gmm, iteration: int) -> tuple[Gmm, float]:
        """Run one EM iteration. Return the new model, and the given one's log-likelihood per frame."""
        stats = e_step(gmm, self.frames)
        return m_step(gmm, stats, self._floor, self._rng(2 + iteration)), stats.log_likelihood


def _narrowest_variances(clusters: list[np.ndarray]) -> np.ndarray:
    """Return each dimension's smallest variance in a cluster, ignoring small clusters and mostly repeated values."""
    narrowest = np.full(clusters[0].shape[1], np.inf)
    for cluster in clusters:
        if len(cluster) >= MIN_FRAMES_PER_GAUSSIAN:
            lower_quartile, upper_quartile = np.percentile(cluster, [25, 75], axis=0)
            np.minimum(narrowest, cluster.var(axis=0), out=narrowest, where=upper_quartile > lower_quartile)
    return narrowest
