"""Training the total-variability model of `extractor.py` by EM.

With A_c = Σ_u N_uc E[w wᵀ], C_c = Σ_u F_uc E[w]ᵀ and the scatter S_c of n_c frames about m_c, the M-step is

    T_c = C_c A_c⁻¹,        Σ_c = (S_c - T_c C_cᵀ + τ Σ₀) / (n_c + τ).

Σ₀, the pooled covariance, stands for τ imagined frames per component. It keeps Σ_c positive definite where data are
few, and the objective includes those frames. Minimum divergence then moves the i-vectors' mean μ and covariance K
into the model, m ← m + T μ and T ← T chol(K), so that their prior stays N(0, I). No step lowers the objective.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ivec.models._kernels import lapack
from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.tiles import add_weighted_sums, unpack, zero_stack
from ivec.models.baum_welch import COMPONENTS_PER_TASK, Chunk, batches, totals
from ivec.models.em import run_em
from ivec.models.extractor import Extractor, Inference
from ivec.parallel import for_slices, serial_blas, sum_shards

PRIOR_FRAMES = 100.0
POWER_ITERATIONS = 2
START_SPLICES = 16384  # more would not improve the start


@dataclass
class Statistics:
    weighted_moments: np.ndarray
    """A, as a stack of tiles, with the unweighted sum as its last matrix."""
    correlations: np.ndarray
    """C."""
    ivector_sum: np.ndarray
    gain: float = 0.0

    def __add__(self, other: Self) -> "Statistics":
        return Statistics(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


def accumulate(extractor: Extractor, chunks: Sequence[Chunk]) -> Statistics:
    """The E-step."""
    statistics = Statistics(
        zero_stack(len(extractor.means) + 1, extractor.rank),
        np.zeros(extractor.loadings.shape, np.float32),
        np.zeros(extractor.rank),
    )
    for batch, ivectors, gains, second_moments in Inference(extractor).posteriors(chunks, moments=True):
        weights = np.vstack([batch.counts.T, np.ones(len(gains), np.float32)])
        add_weighted_sums(weights, second_moments, statistics.weighted_moments)
        batch.correlate(ivectors, statistics.correlations)
        statistics.ivector_sum += ivectors.sum(axis=0, dtype=np.float64)
        statistics.gain += gains.sum()
    return statistics


@kernel
def _solve_loadings(weighted_moments: np.ndarray, start: int, loadings: np.ndarray) -> None:
    """Turns each C_c into T_c."""
    rank = loadings.shape[2]
    matrix = np.empty((rank, rank), np.float32)
    for index in range(len(loadings)):
        unpack(weighted_moments, start + index, matrix)
        for row in range(rank):
            matrix[row, row] = matrix[row, row] * (1 + 1e-6) + 1e-10  # a component may have few frames, or none
        lapack.cholesky(matrix)
        lapack.solve_rows(matrix, loadings[index])


@kernel
def _invert_covariances(covariances: np.ndarray) -> np.ndarray:
    """In place; returns the log-determinants."""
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


class _Subspace(NamedTuple):
    means: np.ndarray
    projection: np.ndarray | None
    """None before the first pass, which starts from random coordinates."""
    rank: int
    seed: int


@dataclass
class _SubspaceStatistics:
    correlations: np.ndarray
    gram: np.ndarray
    scales: np.ndarray

    def __add__(self, other: Self) -> "_SubspaceStatistics":
        return _SubspaceStatistics(
            self.correlations + other.correlations, self.gram + other.gram, self.scales + other.scales
        )


def _power_iteration(subspace: _Subspace, numbered: Sequence[tuple[int, Chunk]]) -> _SubspaceStatistics:
    means, projection, rank, seed = subspace
    total = _SubspaceStatistics(
        np.zeros((*means.shape, rank), np.float32), np.zeros((rank, rank)), np.zeros(len(means))
    )
    random = (
        row
        for number, chunk in numbered
        for row in np.random.default_rng([seed, number]).standard_normal((len(chunk.spans), rank), np.float32)
    )
    for batch in batches([chunk for _, chunk in numbered], means):
        batch.scales[:] /= np.sqrt(batch.counts.T + 1)
        coordinates = (
            np.array([next(random) for _ in batch.counts]) if projection is None else batch.project(projection)
        )
        batch.correlate(coordinates, total.correlations)
        total.gram += coordinates.T.astype(np.float64) @ coordinates
        total.scales += (batch.scales * batch.counts.T).sum(axis=1)
    return total


class TotalVariabilityTrainer:
    def __init__(self, chunks: Sequence[Chunk], ubm_means: np.ndarray) -> None:
        self.chunks = chunks
        self.totals = totals(chunks, ubm_means)
        pooled = self.totals.scatter.sum(axis=0) / self.totals.counts.sum()
        # The ridge serves dimensions that are constant or repeat another.
        pooled += np.diag(1e-2 * np.diag(pooled) + 1e-6 * (np.diag(pooled).mean() or 1))
        self._prior_scatter = PRIOR_FRAMES * pooled
        self._counts = self.totals.counts + PRIOR_FRAMES

    def _scatter(self, means: np.ndarray, part: slice) -> np.ndarray:
        shifts = self.totals.means[part] - means[part]
        moved = (self.totals.counts[part, None] * shifts)[:, :, None] * shifts[:, None, :]
        return self.totals.scatter[part] + moved + self._prior_scatter

    def _precisions(self, scatter: np.ndarray, part: slice) -> np.ndarray:
        matrices = (scatter / self._counts[part, None, None]).astype(np.float32)
        _invert_covariances(matrices)
        return matrices

    def start(self, rank: int, seed: int) -> Extractor:
        """A randomised SVD of F / √(N + 1), whose leading directions are nearly those of T."""
        means, everything = self.totals.means, slice(None)
        precisions = self._precisions(self._scatter(means, everything), everything)
        numbered = list(enumerate(self.chunks))[:: -(-self.totals.splices // max(START_SPLICES, 4 * rank))]
        splices, projection = sum(len(chunk.spans) for _, chunk in numbered), None
        with serial_blas:
            for _ in range(POWER_ITERATIONS + 1):
                found = sum_shards(_power_iteration, _Subspace(means, projection, rank, seed), numbered)
                # Unit variance for the coordinates; F / √(N + 1) ≈ N / √(N + 1) T w then gives T its scale.
                values, vectors = np.linalg.eigh(found.gram / splices)
                root = (vectors / np.sqrt(np.maximum(values, 1e-9 * values[-1] + 1e-30))) @ vectors.T
                projection = _transform(found.correlations, root / splices, precisions)
        loadings = found.correlations
        loadings *= (splices / (found.scales + 1)).astype(np.float32)[:, None, None]
        return Extractor(means, loadings, precisions)

    def iterate(self, extractor: Extractor) -> tuple[Extractor, float]:
        """The next model, and the given one's objective per frame."""
        statistics = sum_shards(accumulate, extractor, self.chunks)
        components, dims, rank = extractor.loadings.shape
        mean, moment = statistics.ivector_sum / self.totals.splices, np.zeros((rank, rank), np.float32)
        unpack(statistics.weighted_moments, components, moment)
        new = Extractor(extractor.means.copy(), statistics.correlations, np.empty_like(extractor.precisions))
        costs = np.empty(components)

        def update(part: slice) -> None:
            scatter, old = self._scatter(extractor.means, part), extractor.precisions[part]
            log_volumes = dims * np.log(2 * np.pi) - _invert_covariances(old.copy())
            costs[part] = self._counts[part] * log_volumes + (old * scatter).sum(axis=(1, 2))
            loadings = statistics.correlations[part].copy()
            _solve_loadings(statistics.weighted_moments, part.start, loadings)
            explained = loadings @ statistics.correlations[part].transpose(0, 2, 1)
            new.precisions[part] = self._precisions(scatter - explained, part)
            new.means[part] += loadings @ mean.astype(np.float32)
            new.loadings[part] = (loadings.reshape(-1, rank) @ root).reshape(loadings.shape)

        with serial_blas:
            root = np.linalg.cholesky(moment / self.totals.splices - np.outer(mean, mean)).astype(np.float32)
            for_slices(update, components, COMPONENTS_PER_TASK)
        return new, float((statistics.gain - costs.sum() / 2) / self.totals.counts.sum())


def _transform(loadings: np.ndarray, right: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """Multiplies the loadings by `right` in place, and returns them weighted by the precisions."""
    weighted, right = np.empty_like(loadings), right.astype(np.float32)

    def transform(part: slice) -> None:
        loadings[part] = (loadings[part].reshape(-1, len(right)) @ right).reshape(loadings[part].shape)
        np.matmul(precisions[part], loadings[part], out=weighted[part])

    for_slices(transform, len(loadings), COMPONENTS_PER_TASK)
    return weighted


def train_total_variability(
    chunks: Sequence[Chunk],
    ubm_means: np.ndarray,
    rank: int,
    *,
    iterations: int,
    seed: int,
    checkpoint: Path | None = None,
) -> tuple[Extractor, list[float]]:
    """Return the extractor, and the objective per frame before each iteration."""
    em = TotalVariabilityTrainer(chunks, ubm_means)
    return run_em(
        "Total variability",
        Extractor,
        lambda: em.start(rank, seed),
        lambda model, _: em.iterate(model),
        iterations,
        checkpoint,
    )
