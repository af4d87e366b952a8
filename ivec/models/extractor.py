"""The total-variability model, and the posterior of an i-vector under it.

A frame that the UBM gives to component c is x ~ N(m_c + T_c w, Σ_c), with one w ~ N(0, I) for the whole splice.
With counts N_c and first-order statistics F_c = Σ_t γ_tc (x_t - m_c), the posterior of w has

    precision  L = I + Σ_c N_c T_cᵀ Σ_c⁻¹ T_c,      mean  L⁻¹ b,  where  b = Σ_c T_cᵀ Σ_c⁻¹ F_c,

and the splice's log-likelihood exceeds that at w = 0 by (bᵀ L⁻¹ b - log |L|) / 2. The mean is the i-vector.
In supervectors, the model is M = m + T v, equation 2 of Nasir et al. (2016), who write v for w.

References
----------
N. Dehak, P. Kenny, R. Dehak, P. Dumouchel and P. Ouellet, "Front-end factor analysis for speaker verification",
IEEE Transactions on Audio, Speech, and Language Processing 19, 2011.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ivec.models._kernels import lapack
from ivec.models._kernels.compiler import kernel
from ivec.models._kernels.tiles import add_weighted_sums, pack, stack_shape, unpack, zero_stack
from ivec.models.baum_welch import COMPONENTS_PER_TASK, BaumWelchStats, Chunk, batches
from ivec.models.sizes import BATCH_SPLICES
from ivec.parallel import for_slices, serial_blas

SPLICES_PER_TASK = 16
LOW_MEMORY_COMPONENTS = 256

Covariance = Literal["full", "diagonal"]
"""The form of an i-vector's posterior covariance in E[w wᵀ]. The diagonal one, 1 / diag(L), saves inverting L."""

_terms_lock = threading.Lock()


@dataclass(frozen=True)
class Extractor:
    """The parameters of the total-variability model. `Inference` extracts i-vectors with them.

    Attributes
    ----------
    means : ndarray of shape (components, dims)
        The supervector m.
    loadings : float32 ndarray of shape (components, dims, rank)
        The total-variability matrix T.
    precisions : float32 ndarray of shape (components, dims, dims)
        The inverses of the residual covariances Σ.
    """

    means: np.ndarray
    loadings: np.ndarray
    precisions: np.ndarray

    @property
    def rank(self) -> int:
        return self.loadings.shape[2]


class IVectorPosteriors(NamedTuple):
    """The posterior of w for each splice of one batch."""

    batch: BaumWelchStats
    ivectors: np.ndarray
    gains: np.ndarray
    """Each splice's log-likelihood, less that at w = 0."""
    second_moments: np.ndarray
    """E[w wᵀ] of each splice, as a stack of tiles. It holds L - I if the moments were not asked for."""


@kernel
def _quadratic_terms(
    loadings: np.ndarray, precisions: np.ndarray, start: int, stop: int, weighted: np.ndarray, stack: np.ndarray
) -> None:
    """Write Σ⁻¹T into `weighted` and TᵀΣ⁻¹T into `stack`, for the components from `start` to `stop`."""
    product = np.empty((loadings.shape[2], loadings.shape[2]), np.float32)
    for component in range(start, stop):
        np.dot(precisions[component], loadings[component], weighted[component])
        np.dot(loadings[component].T, weighted[component], product)
        pack(product, stack, component)


@kernel
def _solve(
    stack: np.ndarray, vectors: np.ndarray, gains: np.ndarray, start: int, stop: int, moments: bool, inverts: bool
) -> None:
    """Turn each b into its i-vector and, with `moments`, each L - I into E[w wᵀ]."""
    rank = vectors.shape[1]
    matrix, diagonal = np.empty((rank, rank), np.float32), np.empty(rank, np.float32)
    for splice in range(start, stop):
        unpack(stack, splice, matrix)
        for row in range(rank):
            matrix[row, row] += 1
            diagonal[row] = matrix[row, row]
        lapack.cholesky(matrix)
        vector, linear = vectors[splice], vectors[splice].copy()
        lapack.solve_rows(matrix, vectors[splice : splice + 1])
        gains[splice] = 0
        for row in range(rank):
            gains[splice] += 0.5 * linear[row] * vector[row] - np.log(matrix[row, row])
        if inverts:
            lapack.invert(matrix)
        elif moments:
            matrix.fill(0)
            for row in range(rank):
                matrix[row, row] = 1 / diagonal[row]
        if moments:
            for row in range(rank):
                for column in range(row + 1):
                    matrix[row, column] += vector[row] * vector[column]
            pack(matrix, stack, splice)


class _Terms(NamedTuple):
    """The products of T and Σ⁻¹ that every splice needs, for some of the components."""

    components: slice
    weighted: np.ndarray
    """Σ⁻¹T."""
    quadratic: np.ndarray
    """TᵀΣ⁻¹T, as a stack of tiles."""


def _derive_terms(extractor: Extractor, block_size: int) -> Iterator[_Terms]:
    """Yield the terms of `block_size` components at a time. Each block overwrites the one before."""
    size, rank = len(extractor.means), extractor.rank
    weighted = np.empty_like(extractor.loadings[:block_size])
    buffer = zero_stack(min(block_size, size), rank).ravel()

    def block(components: slice) -> _Terms:
        loadings, precisions = extractor.loadings[components], extractor.precisions[components]
        shape = stack_shape(len(loadings), rank)
        stack = buffer[: np.prod(shape)].reshape(shape)
        for_slices(
            lambda part: _quadratic_terms(loadings, precisions, part.start, part.stop, weighted, stack),
            len(loadings),
            COMPONENTS_PER_TASK,
        )
        return _Terms(components, weighted[: len(loadings)], stack)

    return (block(slice(start, start + block_size)) for start in range(0, size, block_size))


class Inference:
    """Computes the posteriors of i-vectors under an extractor.

    It keeps the products of T and Σ⁻¹ that every splice needs, which are five times the extractor's size at rank 400.

    Parameters
    ----------
    extractor : Extractor
    low_memory : bool
        Keep those products only from the second batch on. One session is one batch, and would spend longer allocating
        the memory than using it.
    """

    def __init__(self, extractor: Extractor, *, low_memory: bool = False) -> None:
        self.extractor, self._low_memory = extractor, low_memory
        self._cached_terms: list[_Terms] = []

    def _terms(self) -> Iterable[_Terms]:
        with _terms_lock:
            if self._low_memory:
                self._low_memory = False
                return _derive_terms(self.extractor, LOW_MEMORY_COMPONENTS)
            if not self._cached_terms:
                self._cached_terms = list(_derive_terms(self.extractor, len(self.extractor.means)))
            return self._cached_terms

    def _posteriors(self, batch: BaumWelchStats, buffer: np.ndarray, moments: Covariance | None) -> IVectorPosteriors:
        shape = stack_shape(len(batch.counts), self.extractor.rank)
        stack = buffer[: np.prod(shape)].reshape(shape)
        for_slices(lambda tiles: stack[tiles].fill(0), len(stack), 256)
        vectors, gains = np.zeros((len(batch.counts), self.extractor.rank), np.float32), np.empty(len(batch.counts))
        for components, weighted, quadratic in self._terms():
            stats = batch.of_components(components)
            add_weighted_sums(stats.counts, quadratic, stack)  # This sums L - I.
            stats.project(weighted, onto=vectors)  # This sums b.
        for_slices(
            lambda part: _solve(stack, vectors, gains, part.start, part.stop, bool(moments), moments == "full"),
            len(gains),
            SPLICES_PER_TASK,
        )
        return IVectorPosteriors(batch, vectors, gains, stack)

    def posteriors(self, chunks: Sequence[Chunk], *, moments: Covariance | None = None) -> Iterator[IVectorPosteriors]:
        """Yield the posteriors batch by batch. Each overwrites the statistics and moments of the one before."""
        splices = min(BATCH_SPLICES, sum(len(chunk.spans) for chunk in chunks))
        buffer = zero_stack(splices, self.extractor.rank).ravel()
        with serial_blas:
            for batch in batches(chunks, self.extractor.means):
                yield self._posteriors(batch, buffer, moments)

    def distributions(self, chunks: Sequence[Chunk]) -> tuple[np.ndarray, np.ndarray]:
        """Return the i-vectors, and their posterior covariances L⁻¹ of shape (splices, rank, rank)."""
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
        """Return the i-vector L⁻¹ b of each splice, as an array of shape (splices, rank)."""
        return np.concatenate([posteriors.ivectors for posteriors in self.posteriors(chunks)])
