"""A GMM with diagonal covariances, and its training by EM."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.models.alignment import FramePosteriors, Scorer, align
from ivec.models.em import run_em
from ivec.parallel import serial_blas, thread_map

VARIANCE_FLOOR = 1e-3  # of each dimension's variance in the data
WEAK_COUNT = 3.0
TRAINING_BEAM = 9.0
SHORTLIST = 20
SHARD_FRAMES = 6144
GROWTH_STEPS = 8
GROWTH_FRAMES_PER_GAUSSIAN = 48


@dataclass(frozen=True)
class Gmm:
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    kaldi_pruning: bool = False
    """Prune posteriors exactly as gmm-global-get-post does, which an extractor that Kaldi trained expects."""

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer.of(self.weights, self.means, self.variances)

    def align(self, frames: np.ndarray, min_posterior: float, step: int = 1) -> FramePosteriors:
        """With a step of n, every nth frame has posteriors that sum to n, and the others have none."""
        if self.kaldi_pruning:
            return align_shards(lambda shard: _align_as_kaldi(shard, self.scorer, min_posterior), frames, step)
        # Gaussians far below the floor are dropped anyway, and hardly move the sum that it is measured against.
        scorer, beam = self.scorer, 2.5 - np.log(min_posterior)
        return align_shards(lambda shard: align(shard, scorer, beam=beam, floor=min_posterior)[0], frames, step)


def _align_as_kaldi(shard: np.ndarray, scorer: Scorer, min_posterior: float) -> FramePosteriors:
    beam = -np.log(min(min_posterior, 0.5))  # above a half, only the best stays anyway
    (starts, components, shares), _ = align(shard, scorer, beam=beam, floor=0.0)
    sizes, firsts = np.diff(starts), starts[:-1]
    for crowded in np.flatnonzero(sizes > SHORTLIST):
        frame_shares = shares[starts[crowded] : starts[crowded + 1]]
        frame_shares[np.argsort(frame_shares)[:-SHORTLIST]] = 0
    floors = np.minimum(min_posterior * np.add.reduceat(shares, firsts), np.maximum.reduceat(shares, firsts))
    kept = shares >= floors.repeat(sizes)
    shares /= np.add.reduceat(shares * kept, firsts).repeat(sizes)
    return FramePosteriors(np.append(0, kept.cumsum())[starts], components[kept], shares[kept])


def shards(frames: np.ndarray) -> list[np.ndarray]:
    return [frames[start : start + SHARD_FRAMES] for start in range(0, len(frames), SHARD_FRAMES)]


def align_shards(
    align_shard: Callable[[np.ndarray], FramePosteriors], frames: np.ndarray, step: int
) -> FramePosteriors:
    parts = list(thread_map(align_shard, shards(frames[::step])))
    counts = np.zeros(len(frames) + 1, np.int64)
    counts[1::step] = np.concatenate([np.diff(part.starts) for part in parts])
    return FramePosteriors(
        np.cumsum(counts),
        np.concatenate([part.components for part in parts]),
        np.concatenate([part.posteriors for part in parts]) * np.float32(step),
    )


class GmmStatistics(NamedTuple):
    moments: np.ndarray
    """(components, 1 + 2 dims): the count, and the sums of x and x², where x is a frame less the scorer's centre."""
    log_likelihood: float
    """Per frame."""


@kernel
def _moments(frames: np.ndarray, centre: np.ndarray, alignment: FramePosteriors, out: np.ndarray) -> None:
    dims = frames.shape[1]
    powers = np.zeros(out.shape[1], np.float32)
    powers[0] = 1
    for row in range(len(frames)):
        for dim in range(dims):
            value = frames[row, dim] - centre[dim]
            powers[1 + dim], powers[1 + dims + dim] = value, value * value
        for entry in range(alignment.starts[row], alignment.starts[row + 1]):
            total, posterior = out[alignment.components[entry]], alignment.posteriors[entry]
            for term in range(len(powers)):
                total[term] += posterior * powers[term]


def accumulate(gmm: Gmm, frames: np.ndarray) -> GmmStatistics:
    """The E-step, on float32 frames."""
    scorer, terms = gmm.scorer, 1 + 2 * frames.shape[1]

    def shard_statistics(start: int) -> tuple[np.ndarray, float]:
        shard = frames[start : start + SHARD_FRAMES]
        alignment, log_likelihoods = align(shard, scorer, beam=TRAINING_BEAM, floor=0.0)
        moments = np.zeros((len(gmm.weights), -(-terms // 8) * 8), np.float32)  # whole vectors
        _moments(shard, scorer.centre, alignment, moments)
        return moments[:, :terms], log_likelihoods.sum(dtype=np.float64)

    total, log_likelihood = np.zeros((len(gmm.weights), terms)), 0.0
    for moments, shard_log_likelihood in thread_map(shard_statistics, range(0, len(frames), SHARD_FRAMES)):
        total += moments
        log_likelihood += shard_log_likelihood
    return GmmStatistics(total, float(log_likelihood / len(frames)))


def update(gmm: Gmm, statistics: GmmStatistics, variance_floor: np.ndarray, rng: np.random.Generator) -> Gmm:
    """The M-step. A Gaussian with almost no frames is replaced by half of a heavy one."""
    counts = statistics.moments[:, 0]
    strong = counts >= min(WEAK_COUNT, counts.max())
    means, squares = np.hsplit(statistics.moments[strong, 1:] / counts[strong, None], 2)
    variances = np.maximum(squares - means**2, variance_floor)
    return split(Gmm(counts[strong] / counts[strong].sum(), means + gmm.scorer.centre, variances), len(counts), rng)


def split(gmm: Gmm, size: int, rng: np.random.Generator) -> Gmm:
    """Halve the heaviest Gaussians until there are `size`."""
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
    """Grows a GMM by splitting, with EM on fresh batches at each size, and refines it by EM on all frames."""

    def __init__(self, frames: np.ndarray, seed: int) -> None:
        self.seed = seed
        self.frames = frames.astype(np.float32, copy=False).take(self._rng(0).permutation(len(frames)), axis=0)
        # A spread of the shuffled frames is enough for a floor and a start.
        spread = self.frames[:50_000].astype(np.float64)
        variance = spread.var(axis=0)
        variance = np.maximum(variance, 1e-6 * (variance.mean() or 1))
        self._single = Gmm(np.ones(1), spread.mean(axis=0)[None], variance[None])
        self._floor = VARIANCE_FLOOR * variance

    def _rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, step])

    def _batches(self, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        length = min(len(self.frames), max(2 * SHARD_FRAMES, GROWTH_FRAMES_PER_GAUSSIAN * size))
        start, places = rng.integers(len(self.frames)), len(self.frames) - length + 1
        for step in range(GROWTH_STEPS):
            yield self.frames[(start + step * length) % places :][:length]

    def grow(self, size: int) -> Gmm:
        gmm, rng = self._single, self._rng(1)
        with serial_blas:
            for halvings in reversed(range(int(size - 1).bit_length())):
                gmm = split(gmm, -(-size >> halvings), rng)
                for batch in self._batches(len(gmm.weights), rng):
                    gmm = update(gmm, accumulate(gmm, batch), self._floor, rng)
        return gmm

    def iterate(self, gmm: Gmm, iteration: int) -> tuple[Gmm, float]:
        """The next model, and the given one's log-likelihood per frame."""
        statistics = accumulate(gmm, self.frames)
        return update(gmm, statistics, self._floor, self._rng(2 + iteration)), statistics.log_likelihood


def train_gmm(
    frames: np.ndarray, num_gauss: int, *, iterations: int, seed: int, checkpoint: Path | None = None
) -> tuple[Gmm, list[float]]:
    """Return the GMM, and the log-likelihood per frame before each iteration."""
    em = GmmTrainer(frames, seed)
    return run_em("UBM", Gmm, lambda: em.grow(num_gauss), em.iterate, iterations, checkpoint)
