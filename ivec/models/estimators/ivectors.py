"""The estimator that turns utterances into i-vectors."""

from collections.abc import Iterable
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from ivec.errors import IvecError
from ivec.models import defaults
from ivec.models.baum_welch import CHUNK_SPLICES, MemoryChunk
from ivec.models.estimators.inputs import check_share, check_whole, if_fitted, seed_of
from ivec.models.estimators.mixtures import DiagonalGMM, FullGMM
from ivec.models.extractor import Extractor, Inference
from ivec.models.sizes import check_memory, check_rank
from ivec.models.total_variability import train_total_variability
from ivec.models.vectors import ClassStats, Normaliser
from ivec.parallel import thread_map


class IVectorExtractor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The total-variability model, which turns each utterance of shape (frames, dims) into one i-vector.

    An utterance's supervector of Gaussian means is M = m + T v. Its i-vector is the posterior mean of v.

    Parameters
    ----------
    ubm : DiagonalGMM, FullGMM or FrozenEstimator
        A fitted UBM is used as it is. An unfitted one, as `clone` leaves it, is fitted on the training frames. One
        in a `FrozenEstimator` stays fitted through `clone`.
    rank : int, default=100
        The dimension of the i-vectors. It must be below the number of training utterances.
    n_iter : int, default=3
        The number of EM iterations.
    min_posterior : float, default=0.025
        A frame's smaller posteriors are dropped, and the others are scaled to sum to one.
    normalise : bool, default=True
        Whether i-vectors are centred, whitened and scaled to the length √rank.
    ubm_frames : int, default=500000
        About how many frames, at most, an unfitted UBM is fitted on.
    random_state : int, RandomState or None, default=0
        The seed of the initialisation.

    Attributes
    ----------
    ubm_ : DiagonalGMM or FullGMM
    means_ : ndarray of shape (components, dims)
        The supervector m.
    loadings_ : ndarray of shape (components, dims, rank)
        The total-variability matrix T.
    covariances_ : ndarray of shape (components, dims, dims)
        The residual covariances.
    objectives_ : list of float
        The objective per frame before each iteration.

    References
    ----------
    N. Dehak, P. Kenny, R. Dehak, P. Dumouchel and P. Ouellet, "Front-end factor analysis for speaker verification",
    IEEE Transactions on Audio, Speech, and Language Processing 19, 2011.
    M. Nasir et al., "Multimodal and multiresolution depression detection from speech and facial landmark features",
    AVEC 2016, equation 2.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> rng = np.random.default_rng(0)
    >>> utterances = [rng.normal(rng.normal(size=3), size=(100, 3)) for _ in range(20)]
    >>> extractor = ivec.IVectorExtractor(ivec.DiagonalGMM(4), rank=5).fit(utterances)
    >>> extractor.transform(utterances[:2]).shape
    (2, 5)
    """

    def __init__(
        self,
        ubm: DiagonalGMM | FullGMM | FrozenEstimator,
        rank: int = defaults.RANK,
        *,
        n_iter: int = defaults.TOTAL_VARIABILITY_ITERATIONS,
        min_posterior: float = defaults.MIN_POSTERIOR,
        normalise: bool = True,
        ubm_frames: int = defaults.UBM_FRAMES,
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
        """Return a fitted estimator with this UBM and the parameters of `model`. It does not normalise."""
        extractor = cls(ubm, model.rank, normalise=False)
        extractor.ubm_, extractor.model_ = ubm, model
        return extractor

    def fit(self, utterances: Iterable[ArrayLike], y: object = None) -> Self:
        """Train on a sequence of arrays of shape (frames, dims). `y` is ignored."""
        self.fit_transform(utterances)
        return self

    def fit_transform(self, utterances: Iterable[ArrayLike], y: object = None) -> np.ndarray:
        """Train on the utterances and return their i-vectors, which is faster than `fit` and then `transform`."""
        check_whole("rank", self.rank, 1)
        check_whole("n_iter", self.n_iter, 0)
        check_whole("ubm_frames", self.ubm_frames, 1)
        check_share("min_posterior", self.min_posterior, allow_zero=False)
        fitted_ubm = if_fitted("ubm", self.ubm, (DiagonalGMM, FullGMM))
        arrays = _checked_utterances(utterances, fitted_ubm.means_.shape[1] if fitted_ubm else None)
        components = len(fitted_ubm.means_) if fitted_ubm else self.ubm.n_components
        dims = arrays[0].shape[1]
        check_whole("n_components", components, 1)
        check_rank(self.rank, len(arrays), components * dims, "rank")
        check_memory(components, dims, self.rank)
        self.ubm_ = fitted_ubm or self._fit_ubm(arrays)
        chunks = self._chunks(arrays)
        self.model_, self.objectives_ = train_total_variability(
            chunks, self.ubm_.means_, self.rank, iterations=self.n_iter, seed=seed_of(self.random_state)
        )
        ivectors = Inference(self.model_).ivectors(chunks)
        self.normaliser_ = Normaliser.fit(ClassStats.of(ivectors, np.zeros(len(ivectors), int)))
        return self._normalise_if_asked(ivectors)

    def transform(self, utterances: Iterable[ArrayLike]) -> np.ndarray:
        """Return the i-vector of each utterance, as an array of shape (utterances, rank)."""
        chunks = self._checked_chunks(utterances)
        return self._normalise_if_asked(Inference(self.model_).ivectors(chunks))

    def posteriors(self, utterances: Iterable[ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior distribution of each utterance's i-vector.

        Returns
        -------
        means : ndarray of shape (utterances, rank)
            The i-vectors, which are never normalised here.
        covariances : ndarray of shape (utterances, rank, rank)
        """
        chunks = self._checked_chunks(utterances)
        return Inference(self.model_).distributions(chunks)

    def _fit_ubm(self, arrays: list[np.ndarray]) -> DiagonalGMM | FullGMM:
        step = ceil(sum(map(len, arrays)) / self.ubm_frames)
        return clone(self.ubm).fit(np.concatenate([frames[::step] for frames in arrays]))

    def _normalise_if_asked(self, ivectors: np.ndarray) -> np.ndarray:
        if self.normalise and not hasattr(self, "normaliser_"):
            raise IvecError(
                "normalise = True needs the training i-vectors, which an imported extractor lacks. "
                "Leave it False, and follow the extractor with Whitening and LengthNormalisation."
            )
        return self.normaliser_(ivectors) if self.normalise else ivectors.astype(np.float64)

    def _checked_chunks(self, utterances: Iterable[ArrayLike]) -> list[MemoryChunk]:
        check_is_fitted(self)
        check_share("min_posterior", self.min_posterior, allow_zero=False)
        return self._chunks(_checked_utterances(utterances, self.means_.shape[1]))

    def _chunks(self, arrays: list[np.ndarray]) -> list[MemoryChunk]:
        """Align the utterances. Each takes the place of one splice of the recipe."""
        ubm = self.ubm_.model_

        def chunk(start: int) -> MemoryChunk:
            utterances = arrays[start : start + CHUNK_SPLICES]
            frames, edges = np.concatenate(utterances), np.cumsum([0, *map(len, utterances)])
            spans = np.column_stack([edges[:-1], edges[1:]])
            return MemoryChunk(spans, frames, ubm.align(frames, self.min_posterior))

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


def _checked_utterances(utterances: Iterable[ArrayLike], dims: int | None) -> list[np.ndarray]:
    """Return the utterances as float32 arrays. Without `dims`, the first utterance sets the dimension."""
    arrays = []
    for index, utterance in enumerate(utterances):
        shape = np.shape(utterance)
        if dims is None and shape:
            dims = shape[-1]
        if len(shape) != 2 or shape[1] != dims or not shape[0]:
            raise IvecError(
                f"Utterance {index} has the shape {shape}. Give a sequence of (frames, {dims}) arrays, none empty."
            )
        arrays.append(check_array(utterance, dtype=np.float32, order="C", input_name=f"utterance {index}"))
    if not arrays:
        raise IvecError("There are no utterances. Give a sequence of (frames, dims) arrays.")
    return arrays
