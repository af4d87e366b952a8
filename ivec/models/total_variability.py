"""Training the total-variability model of `extractor.py` by EM (Nasir et al., 2016, section 4.5, equation 2).

The E-step sums A_c = Σ_u N_uc E[w wᵀ] and C_c = Σ_u F_uc E[w]ᵀ over the splices u. With the scatter S_c of n_c frames
about m_c, the M-step is

    T_c = C_c A_c⁻¹,        Σ_c = (S_c - T_c C_cᵀ + τ Σ₀) / (n_c + τ).

So Σ_c is MAP-smoothed towards the pooled covariance Σ₀, with a prior count of τ frames. That keeps it positive definite
where data are few, and the objective includes the prior. Minimum divergence then moves the i-vectors' mean μ and
covariance K into the model, m ← m + T μ and T ← T chol(K), so that their prior stays N(0, I). No step lowers the
objective.

References
----------
P. Kenny, G. Boulianne and P. Dumouchel, "Eigenvoice modeling with sparse training data", IEEE Transactions on Speech
and Audio Processing 13, 2005.
N. Dehak, P. Kenny, R. Dehak, P. Dumouchel and P. Ouellet, "Front-end factor analysis for speaker verification",
IEEE Transactions on Audio, Speech, and Language Processing 19, 2011.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ivec.models import defaults
from ivec.models._kernels import lapack
from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.tiles import add_weighted_sums, unpack, zero_stack
from ivec.models.baum_welch import COMPONENTS_PER_TASK, Chunk, ComponentStats, batches, component_stats
from ivec.models.em import run_em
from ivec.models.extractor import Covariance, Extractor, Inference
from ivec.parallel import for_slices, serial_blas, sum_shards

PRIOR_FRAMES = 100.0  # This is τ.
POWER_ITERATIONS = 1
RELEVANCE_FRAMES = 1.0
START_SPLICES = 16384  # More splices would not improve the initial T.


def train_total_variability(
    chunks: Sequence[Chunk],
    ubm_means: np.ndarray,
    rank: int = defaults.RANK,
    *,
    iterations: int = defaults.TOTAL_VARIABILITY_ITERATIONS,
    seed: int,
    checkpoint: Path | None = None,
    totals: ComponentStats | None = None,
    covariance: Covariance = "full",
) -> tuple[Extractor, list[float]]:
    """Initialise T by a randomised SVD, and train it by EM.

    Parameters
    ----------
    chunks : sequence of Chunk
        The training splices, with their frames and their posteriors under the UBM.
    ubm_means : ndarray of shape (components, dims)
    rank : int
        The dimension of the i-vectors.
    iterations : int
    seed : int
    checkpoint : Path, optional
        A file through which an interrupted training resumes.
    totals : ComponentStats, optional
        Each Gaussian's mean and scatter, if they are known. EM needs those of the very same splices, while the start
        alone can take those of others.
    covariance : {"full", "diagonal"}
        The i-vectors' posterior covariance in the E-step. With "diagonal" this is mean-field variational EM, which is
        quicker at a high rank, and no longer sure to raise the objective.

    Returns
    -------
    extractor : Extractor
    objectives : list of float
        The objective per frame before each iteration.
    """
    trainer = TotalVariabilityTrainer(chunks, ubm_means, totals, covariance)
    return run_em(
        "Total variability",
        Extractor,
        lambda: trainer.initialise(rank, seed),
        lambda extractor, _iteration: trainer.iterate(extractor),
        iterations,
        checkpoint,
    )


class TotalVariabilityTrainer:
    """The state of `train_total_variability`: the splices, and the statistics that do not change between iterations."""

    def __init__(
        self,
        chunks: Sequence[Chunk],
        ubm_means: np.ndarray,
        totals: ComponentStats | None = None,
        covariance: Covariance = "full",
    ) -> None:
        self.chunks, self.covariance = chunks, covariance
        self.totals = totals or component_stats(chunks, ubm_means)
        pooled = self.totals.scatter.sum(axis=0) / self.totals.counts.sum()
        # The ridge keeps Σ₀ invertible where a dimension is constant or repeats another.
        pooled += np.diag(1e-2 * np.diag(pooled) + 1e-6 * (np.diag(pooled).mean() or 1))
        self._prior_scatter = PRIOR_FRAMES * pooled
        self._counts = self.totals.counts + PRIOR_FRAMES

    def iterate(self, extractor: Extractor) -> tuple[Extractor, float]:
        """Run one EM iteration. Return the new model, and the given one's objective per frame."""
        return self.m_step(extractor, self.e_step(extractor))

    def e_step(self, extractor: Extractor) -> TotalVariabilityStats:
        """Sum A and C over all splices, on this machine or on a cluster."""
        return sum_shards(partial(accumulate, covariance=self.covariance), extractor, self.chunks)

    def m_step(self, extractor: Extractor, stats: TotalVariabilityStats) -> tuple[Extractor, float]:
        """Return the new model, and the objective of `extractor`, which needs the same scatter matrices.

        The new T takes over the memory of C in `stats`.
        """
        components, dims, rank = extractor.loadings.shape
        ivector_mean = stats.ivector_sum / self.totals.splices
        moment_sum = np.zeros((rank, rank), np.float32)
        unpack(stats.weighted_moments, components, moment_sum)
        ivector_covariance = moment_sum / self.totals.splices - np.outer(ivector_mean, ivector_mean)
        updated = Extractor(extractor.means.copy(), stats.correlations, np.empty_like(extractor.precisions))
        log_likelihoods_at_zero = np.empty(components)

        def update(part: slice) -> None:
            scatter, old_precisions = self._scatter(extractor.means, part), extractor.precisions[part]
            log_volumes = dims * np.log(2 * np.pi) - _invert_covariances(old_precisions.copy())
            traces = (old_precisions * scatter).sum(axis=(1, 2))
            log_likelihoods_at_zero[part] = -(self._counts[part] * log_volumes + traces) / 2

            loadings = stats.correlations[part].copy()
            _solve_loadings(stats.weighted_moments, part.start, loadings)
            explained = loadings @ stats.correlations[part].transpose(0, 2, 1)
            updated.precisions[part] = self._precisions(scatter - explained, part)

            # This is the step of minimum divergence.
            updated.means[part] += loadings @ ivector_mean.astype(np.float32)
            updated.loadings[part] = (loadings.reshape(-1, rank) @ covariance_root).reshape(loadings.shape)

        with serial_blas:
            covariance_root = np.linalg.cholesky(ivector_covariance).astype(np.float32)
            for_slices(update, components, COMPONENTS_PER_TASK)
        return updated, float((stats.gain + log_likelihoods_at_zero.sum()) / self.totals.counts.sum())

    def initialise(self, rank: int, seed: int) -> Extractor:
        """Start from a randomised SVD of the splices' MAP-adapted means, F / (N + 1), which nearly equal T w.

        Each Gaussian is weighted by the root of its average count, so that rare ones add little noise.
        """
        means, all_components = self.totals.means, slice(None)
        precisions = self._precisions(self._scatter(means, all_components), all_components)
        chunk_step = ceil(sum(len(chunk.spans) for chunk in self.chunks) / max(START_SPLICES, 4 * rank))
        numbered_chunks = list(enumerate(self.chunks))[::chunk_step]
        splices = sum(len(chunk.spans) for _, chunk in numbered_chunks)
        projection, weights = None, np.sqrt(self.totals.counts / self.totals.splices).astype(np.float32)
        with serial_blas:
            for passes_left in reversed(range(POWER_ITERATIONS + 1)):
                stats = sum_shards(_power_iteration, _Subspace(means, weights, projection, rank, seed), numbered_chunks)
                # The coordinates are whitened, so that F ≈ N T w gives T its scale.
                values, vectors = np.linalg.eigh(stats.gram / splices)
                whitening = (vectors / np.sqrt(np.maximum(values, 1e-9 * values[-1] + 1e-30))) @ vectors.T
                projection = _transform(stats.correlations, whitening / splices, precisions if passes_left else None)
        loadings = stats.correlations
        loadings *= (splices / (stats.scales + 1)).astype(np.float32)[:, None, None]
        return Extractor(means, loadings, precisions)

    def _scatter(self, means: np.ndarray, part: slice) -> np.ndarray:
        """Return S + τ Σ₀ about `means`, for some of the components."""
        shifts = self.totals.means[part] - means[part]
        shift_scatter = (self.totals.counts[part, None] * shifts)[:, :, None] * shifts[:, None, :]
        return self.totals.scatter[part] + shift_scatter + self._prior_scatter

    def _precisions(self, scatter: np.ndarray, part: slice) -> np.ndarray:
        matrices = (scatter / self._counts[part, None, None]).astype(np.float32)
        _invert_covariances(matrices)
        return matrices


@dataclass
class TotalVariabilityStats:
    """The result of the E-step. The results of several processes add up."""

    weighted_moments: np.ndarray
    """A, as a stack of tiles. One more matrix at the end holds the unweighted sum of E[w wᵀ]."""
    correlations: np.ndarray
    """C, of shape (components, dims, rank)."""
    ivector_sum: np.ndarray
    gain: float = 0.0
    """The log-likelihood of all splices, less that at w = 0."""

    def __add__(self, other: Self) -> TotalVariabilityStats:
        return TotalVariabilityStats(
            self.weighted_moments + other.weighted_moments,
            self.correlations + other.correlations,
            self.ivector_sum + other.ivector_sum,
            self.gain + other.gain,
        )


def accumulate(extractor: Extractor, chunks: Sequence[Chunk], covariance: Covariance = "full") -> TotalVariabilityStats:
    """Do one process's share of the E-step."""
    stats = TotalVariabilityStats(
        zero_stack(len(extractor.means) + 1, extractor.rank),
        np.zeros(extractor.loadings.shape, np.float32),
        np.zeros(extractor.rank),
    )
    for batch, ivectors, gains, second_moments in Inference(extractor).posteriors(chunks, moments=covariance):
        weights = np.vstack([batch.counts.T, np.ones(len(gains), np.float32)])
        add_weighted_sums(weights, second_moments, stats.weighted_moments)
        batch.correlate(ivectors, stats.correlations)
        stats.ivector_sum += ivectors.sum(axis=0, dtype=np.float64)
        stats.gain += gains.sum()
    return stats


@kernel
def _solve_loadings(weighted_moments: np.ndarray, start: int, loadings: np.ndarray) -> None:
    """Turn each C_c into T_c = C_c A_c⁻¹, in place."""
    rank = loadings.shape[2]
    matrix = np.empty((rank, rank), np.float32)
    for index in range(len(loadings)):
        unpack(weighted_moments, start + index, matrix)
        for row in range(rank):
            matrix[row, row] = matrix[row, row] * (1 + 1e-6) + 1e-10  # A component may have few frames, or none.
        lapack.cholesky(matrix)
        lapack.solve_rows(matrix, loadings[index])


@kernel
def _invert_covariances(covariances: np.ndarray) -> np.ndarray:
    """Invert the matrices in place, and return their log-determinants."""
    log_determinants = np.zeros(len(covariances))
    for index, matrix in enumerate(covariances):
        lapack.cholesky(matrix)
        for row in range(len(matrix)):
            log_determinants[index] += 2 * np.log(matrix[row, row])
        lapack.invert(matrix)
        for row in range(len(matrix)):
            for column in range(row):
                matrix[column, row] = matrix[row, column]
    return log_determinants


# The randomised SVD that initialises T


class _Subspace(NamedTuple):
    means: np.ndarray
    weights: np.ndarray
    projection: np.ndarray | None
    """This is None in the first pass, which starts from random coordinates."""
    rank: int
    seed: int


@dataclass
class _SubspaceStats:
    correlations: np.ndarray
    gram: np.ndarray
    scales: np.ndarray

    def __add__(self, other: Self) -> _SubspaceStats:
        return _SubspaceStats(
            self.correlations + other.correlations, self.gram + other.gram, self.scales + other.scales
        )


def _power_iteration(subspace: _Subspace, numbered_chunks: Sequence[tuple[int, Chunk]]) -> _SubspaceStats:
    """Project the splices onto the subspace, and correlate their statistics with those coordinates."""
    means, weights, projection, rank, seed = subspace
    total = _SubspaceStats(np.zeros((*means.shape, rank), np.float32), np.zeros((rank, rank)), np.zeros(len(means)))
    # Each chunk has its own generator, so that the result does not depend on how chunks are shared among processes.
    random_rows = chain.from_iterable(
        np.random.default_rng([seed, number]).standard_normal((len(chunk.spans), rank), np.float32)
        for number, chunk in numbered_chunks
    )
    for batch in batches([chunk for _, chunk in numbered_chunks], means):
        batch.scales[:] *= weights[:, None] / (batch.counts.T + RELEVANCE_FRAMES)
        if projection is None:
            coordinates = np.array(list(islice(random_rows, len(batch.counts))))
        else:
            coordinates = batch.project(projection)
        batch.correlate(coordinates, total.correlations)
        total.gram += coordinates.T.astype(np.float64) @ coordinates
        total.scales += (batch.scales * batch.counts.T).sum(axis=1)
    return total


def _transform(loadings: np.ndarray, right: np.ndarray, precisions: np.ndarray | None) -> np.ndarray:
    """Multiply the loadings by `right` in place, and return them weighted by any precisions."""
    weighted, right = loadings if precisions is None else np.empty_like(loadings), right.astype(np.float32)

    def transform(part: slice) -> None:
        loadings[part] = (loadings[part].reshape(-1, len(right)) @ right).reshape(loadings[part].shape)
        if precisions is not None:
            np.matmul(precisions[part], loadings[part], out=weighted[part])

    for_slices(transform, len(loadings), COMPONENTS_PER_TASK)
    return weighted
