"""The total-variability model, and the posterior of an i-vector under it.

A frame that the UBM gives to component c is x ~ N(m_c + T_c w, Σ_c), with one w ~ N(0, I) for the whole splice.
With counts N_c and first-order statistics F_c = Σ_t γ_tc (x_t - m_c), the posterior of w has

    precision  L = I + Σ_c N_c T_cᵀ Σ_c⁻¹ T_c,      mean  L⁻¹ b,  where  b = Σ_c T_cᵀ Σ_c⁻¹ F_c,

and the splice's log-likelihood exceeds that at w = 0 by (bᵀ L⁻¹ b - log |L|) / 2. The mean is the i-vector.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivec.models._kernels import lapack
from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.tiles import add_weighted_sums, pack, stack_shape, unpack, zero_stack
from ivec.models.baum_welch import COMPONENTS_PER_TASK, BaumWelchStats, Chunk, batches
from ivec.models.sizes import BATCH_SPLICES
from ivec.parallel import for_slices, serial_blas

SPLICES_PER_TASK = 16
FRUGAL_COMPONENTS = 256

_deriving = threading.Lock()


@dataclass(frozen=True)
class Extractor:
    means: np.ndarray
    """(components, dims): m."""
    loadings: np.ndarray
    """(components, dims, rank), float32: T."""
    precisions: np.ndarray
    """(components, dims, dims), float32: the inverses of the residual covariances Σ."""

    @property
    def rank(self) -> int:
        return self.loadings.shape[2]


class Posteriors(NamedTuple):
    batch: BaumWelchStats
    ivectors: np.ndarray
    gains: np.ndarray
    """Each splice's log-likelihood, less that at w = 0."""
    second_moments: np.ndarray
    """E[w wᵀ] of each splice, as a stack of tiles, where they were asked for; otherwise L - I."""


@kernel
def _quadratic_terms(
    loadings: np.ndarray, precisions: np.ndarray, start: int, stop: int, weighted: np.ndarray, stack: np.ndarray
) -> None:
    product = np.empty((loadings.shape[2], loadings.shape[2]), np.float32)
    for component in range(start, stop):
        np.dot(precisions[component], loadings[component], weighted[component])
        np.dot(loadings[component].T, weighted[component], product)
        pack(product, stack, component)


@kernel
def _solve(stack: np.ndarray, vectors: np.ndarray, gains: np.ndarray, start: int, stop: int, moments: bool) -> None:
    """Turns each b into its i-vector and, with `moments`, each L - I into E[w wᵀ]."""
    rank = vectors.shape[1]
    matrix = np.empty((rank, rank), np.float32)
    for splice in range(start, stop):
        unpack(stack, splice, matrix)
        for row in range(rank):
            matrix[row, row] += 1
        lapack.cholesky(matrix)
        vector, linear = vectors[splice], vectors[splice].copy()
        lapack.solve_rows(matrix, vectors[splice : splice + 1])
        gains[splice] = 0
        for row in range(rank):
            gains[splice] += 0.5 * linear[row] * vector[row] - np.log(matrix[row, row])
        if moments:
            lapack.invert(matrix)
            for row in range(rank):
                for column in range(row + 1):
                    matrix[row, column] += vector[row] * vector[column]
            pack(matrix, stack, splice)


class _Terms(NamedTuple):
    """What follows from an extractor for some of its components."""

    components: slice
    weighted: np.ndarray
    """Σ⁻¹T."""
    quadratic: np.ndarray
    """TᵀΣ⁻¹T, as a stack of tiles."""


def _derive(extractor: Extractor, most: int) -> Iterator[_Terms]:
    """In blocks of that many components. Each overwrites the one before."""
    size, rank = len(extractor.means), extractor.rank
    weighted, room = np.empty_like(extractor.loadings[:most]), zero_stack(min(most, size), rank).ravel()

    def block(components: slice) -> _Terms:
        loadings, precisions = extractor.loadings[components], extractor.precisions[components]
        shape = stack_shape(len(loadings), rank)
        stack = room[: np.prod(shape)].reshape(shape)
        for_slices(
            lambda part: _quadratic_terms(loadings, precisions, part.start, part.stop, weighted, stack),
            len(loadings),
            COMPONENTS_PER_TASK,
        )
        return _Terms(components, weighted[: len(loadings)], stack)

    return (block(slice(start, start + most)) for start in range(0, size, most))


class Inference:
    """An extractor with its derived terms, which are five times its size at rank 400.

    With `low_memory`, they are kept only from the second batch on. One session is one batch, and would spend longer
    getting the memory than using it.
    """

    def __init__(self, extractor: Extractor, *, low_memory: bool = False) -> None:
        self.extractor, self._frugal = extractor, low_memory
        self._kept: list[_Terms] = []

    def _terms(self) -> Iterable[_Terms]:
        with _deriving:
            if self._frugal:
                self._frugal = False
                return _derive(self.extractor, FRUGAL_COMPONENTS)
            self._kept = self._kept or list(_derive(self.extractor, len(self.extractor.means)))
            return self._kept

    def _posteriors(self, batch: BaumWelchStats, room: np.ndarray, moments: bool) -> Posteriors:
        shape = stack_shape(len(batch.counts), self.extractor.rank)
        stack = room[: np.prod(shape)].reshape(shape)
        for_slices(lambda tiles: stack[tiles].fill(0), len(stack), 256)
        vectors, gains = np.zeros((len(batch.counts), self.extractor.rank), np.float32), np.empty(len(batch.counts))
        for components, weighted, quadratic in self._terms():
            own = BaumWelchStats(batch.counts[:, components], batch.first_order[components], batch.scales[components])
            add_weighted_sums(own.counts, quadratic, stack)
            own.project(weighted, onto=vectors)
        for_slices(
            lambda part: _solve(stack, vectors, gains, part.start, part.stop, moments), len(gains), SPLICES_PER_TASK
        )
        return Posteriors(batch, vectors, gains, stack)

    def posteriors(self, chunks: Sequence[Chunk], *, moments: bool = False) -> Iterator[Posteriors]:
        """Batch by batch; each overwrites the statistics and moments of the one before."""
        splices = min(BATCH_SPLICES, sum(len(chunk.spans) for chunk in chunks))
        room = zero_stack(splices, self.extractor.rank).ravel()
        with serial_blas:
            for batch in batches(chunks, self.extractor.means):
                yield self._posteriors(batch, room, moments)

    def distributions(self, chunks: Sequence[Chunk]) -> tuple[np.ndarray, np.ndarray]:
        """The i-vectors, and their posterior covariances L⁻¹ as (splices, rank, rank)."""
        splices, rank = sum(len(chunk.spans) for chunk in chunks), self.extractor.rank
        means, covariances = np.empty((splices, rank)), np.empty((splices, rank, rank))
        lower, done = np.zeros((rank, rank), np.float32), 0
        for _, ivectors, _, stack in self.posteriors(chunks):
            for index, ivector in enumerate(ivectors):
                unpack(stack, index, lower)
                means[done], covariances[done] = ivector, np.linalg.inv(np.eye(rank) + lower + np.tril(lower, -1).T)
                done += 1
        return means, covariances

    def ivectors(self, chunks: Sequence[Chunk]) -> np.ndarray:
        return np.concatenate([posteriors.ivectors for posteriors in self.posteriors(chunks)])
