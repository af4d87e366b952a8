"""Utterances to i-vectors."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from ivec.errors import IvecError
from ivec.models.baum_welch import CHUNK_SPLICES, MemoryChunk
from ivec.models.estimators.inputs import check_share, check_whole, if_fitted, seed_of
from ivec.models.estimators.mixtures import DiagonalGMM, FullGMM
from ivec.models.extractor import Extractor, Inference
from ivec.models.sizes import check_memory, check_rank
from ivec.models.total_variability import TotalVariabilityTrainer
from ivec.models.vectors import ClassStats, Normaliser
from ivec.parallel import thread_map


class IVectorExtractor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A total-variability model: a sequence of (frames, dims) arrays in, one i-vector for each out.

    A fitted `ubm` is used as it is. An unfitted one, as `clone` leaves it, is fitted on up to `ubm_frames` of the
    training frames; one in a `FrozenEstimator` stays fitted through `clone`. With `normalise`, i-vectors are centred,
    whitened and scaled to length √rank.

    After `fit`: `ubm_`, `means_`, `loadings_` (T, as (components, dims, rank)), `covariances_`, and `objectives_`.
    """

    def __init__(
        self,
        ubm: DiagonalGMM | FullGMM | FrozenEstimator,
        rank: int = 100,
        *,
        n_iter: int = 3,
        min_posterior: float = 0.025,
        normalise: bool = True,
        ubm_frames: int = 500_000,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.ubm = ubm
        self.rank = rank
        self.n_iter = n_iter
        self.min_posterior = min_posterior
        self.normalise = normalise
        self.ubm_frames = ubm_frames
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    @classmethod
    def of(cls, ubm: DiagonalGMM | FullGMM, model: Extractor) -> Self:
        """A fitted estimator with this UBM and these arrays. Its i-vectors are not normalised."""
        new = cls(ubm, model.rank, normalise=False)
        new.ubm_, new.model_ = ubm, model
        return new

    def fit(self, utterances: Iterable[ArrayLike], y: object = None) -> Self:
        self.fit_transform(utterances)
        return self

    def fit_transform(self, utterances: Iterable[ArrayLike], y: object = None) -> np.ndarray:
        check_whole("rank", self.rank, 1)
        check_whole("n_iter", self.n_iter, 0)
        check_whole("ubm_frames", self.ubm_frames, 1)
        check_share("min_posterior", self.min_posterior, zero=False)
        fitted = if_fitted("ubm", self.ubm, (DiagonalGMM, FullGMM))
        arrays = _utterances(utterances, fitted.means_.shape[1] if fitted else None)
        components, dims = len(fitted.means_) if fitted else self.ubm.n_components, arrays[0].shape[1]
        check_whole("n_components", components, 1)
        check_rank(self.rank, len(arrays), components * dims, "rank")
        check_memory(components, dims, self.rank)
        step = -(-sum(map(len, arrays)) // self.ubm_frames)
        self.ubm_ = fitted or clone(self.ubm).fit(np.concatenate([one[::step] for one in arrays]))
        chunks = self._chunks(arrays)
        em = TotalVariabilityTrainer(chunks, self.ubm_.means_)
        self.model_, self.objectives_ = em.start(self.rank, seed_of(self.random_state)), []
        for _ in range(self.n_iter):
            self.model_, objective = em.iterate(self.model_)
            self.objectives_.append(objective)
        ivectors = Inference(self.model_).ivectors(chunks)
        self.normaliser_ = Normaliser.fit(ClassStats.of(ivectors, np.zeros(len(ivectors), int)))
        return self._finished(ivectors)

    def transform(self, utterances: Iterable[ArrayLike]) -> np.ndarray:
        """(utterances, rank)."""
        chunks = self._checked_chunks(utterances)
        return self._finished(Inference(self.model_).ivectors(chunks))

    def posteriors(self, utterances: Iterable[ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
        """The i-vectors, never normalised, and their posterior covariances as (utterances, rank, rank)."""
        chunks = self._checked_chunks(utterances)
        return Inference(self.model_).distributions(chunks)

    def _finished(self, ivectors: np.ndarray) -> np.ndarray:
        if self.normalise and not hasattr(self, "normaliser_"):
            raise IvecError(
                "normalise = True needs the training i-vectors, which an imported extractor lacks. "
                "Leave it False, and follow the extractor with Whitening and LengthNormalisation."
            )
        return self.normaliser_(ivectors) if self.normalise else ivectors.astype(np.float64)

    def _checked_chunks(self, utterances: Iterable[ArrayLike]) -> list[MemoryChunk]:
        check_is_fitted(self)
        check_share("min_posterior", self.min_posterior, zero=False)
        return self._chunks(_utterances(utterances, self.means_.shape[1]))

    def _chunks(self, arrays: list[np.ndarray]) -> list[MemoryChunk]:
        ubm = self.ubm_.model_

        def chunk(start: int) -> MemoryChunk:
            own = arrays[start : start + CHUNK_SPLICES]
            frames, edges = np.concatenate(own), np.cumsum([0, *map(len, own)])
            return MemoryChunk(np.column_stack([edges[:-1], edges[1:]]), frames, ubm.align(frames, self.min_posterior))

        return list(thread_map(chunk, range(0, len(arrays), CHUNK_SPLICES)))

    @property
    def _n_features_out(self) -> int:
        return self.model_.rank

    @property
    def means_(self) -> np.ndarray:
        return self.model_.means

    @property
    def loadings_(self) -> np.ndarray:
        return self.model_.loadings

    @property
    def covariances_(self) -> np.ndarray:
        return np.linalg.inv(self.model_.precisions.astype(np.float64))


def _utterances(utterances: Iterable[ArrayLike], dims: int | None) -> list[np.ndarray]:
    arrays = []
    for index, utterance in enumerate(utterances):
        shape = np.shape(utterance)
        dims = dims or (shape[-1] if shape else None)
        if len(shape) != 2 or shape[1] != dims or not shape[0]:
            raise IvecError(
                f"Utterance {index} has the shape {shape}. Give a sequence of (frames, {dims}) arrays, none empty."
            )
        arrays.append(check_array(utterance, dtype=np.float32, order="C", input_name=f"utterance {index}"))
    if not arrays:
        raise IvecError("There are no utterances. Give a sequence of (frames, dims) arrays.")
    return arrays
