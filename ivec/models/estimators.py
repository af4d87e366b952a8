"""The models as scikit-learn estimators."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin, TransformerMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ivec.errors import IvecError
from ivec.models.alignment import align
from ivec.models.baum_welch import CHUNK_SPLICES, MemoryChunk
from ivec.models.extractor import Inference
from ivec.models.gmm import Gmm, GmmTrainer
from ivec.models.plda import train_plda
from ivec.models.sizes import check_gaussians, check_memory, check_rank
from ivec.models.total_variability import TotalVariabilityTrainer
from ivec.models.vectors import Groups, Normaliser
from ivec.parallel import thread_map

_EXACT_BEAM = 20.0  # Gaussians further below the best add less than float32 can hold


class DiagonalGMM(DensityMixin, BaseEstimator):
    """A GMM with diagonal covariances, grown by splitting and then refined by `n_iter` iterations of EM.

    After `fit`: `weights_`, `means_`, `variances_`, and `objectives_`, the log-likelihood per frame before each
    iteration.
    """

    def __init__(self, n_components: int = 512, *, n_iter: int = 4, random_state: int = 0) -> None:
        self.n_components = n_components
        self.n_iter = n_iter
        self.random_state = random_state

    def fit(self, frames: ArrayLike, y: object = None) -> Self:
        """`frames` is (frames, dims)."""
        checked = validate_data(self, frames, dtype=np.float32)
        check_gaussians(self.n_components, len(checked), "n_components")
        em = GmmTrainer(checked, self.random_state)
        gmm, self.objectives_ = em.grow(self.n_components), []
        for iteration in range(self.n_iter):
            gmm, objective = em.iterate(gmm, iteration)
            self.objectives_.append(objective)
        self.weights_, self.means_, self.variances_ = gmm.weights, gmm.means, gmm.variances
        return self

    @property
    def model_(self) -> Gmm:
        return Gmm(self.weights_, self.means_, self.variances_)

    def _checked(self, frames: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, frames, dtype=np.float32, reset=False)

    def score_samples(self, frames: ArrayLike) -> np.ndarray:
        """The log-likelihood of each frame."""
        return align(self._checked(frames), self.model_.scorer, beam=_EXACT_BEAM, floor=1.0)[1].astype(np.float64)

    def score(self, frames: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood per frame."""
        return float(self.score_samples(frames).mean())

    def predict_proba(self, frames: ArrayLike) -> np.ndarray:
        """(frames, components): the posteriors."""
        (starts, components, posteriors), _ = align(
            self._checked(frames), self.model_.scorer, beam=_EXACT_BEAM, floor=0.0
        )
        dense = np.zeros((len(starts) - 1, len(self.weights_)))
        dense[np.repeat(np.arange(len(dense)), np.diff(starts)), components] = posteriors
        return dense

    def predict(self, frames: ArrayLike) -> np.ndarray:
        """The likeliest component of each frame."""
        (starts, components, _), _ = align(self._checked(frames), self.model_.scorer, beam=1.0, floor=1.0)
        return components[starts[:-1]].astype(int)


class IVectorExtractor(TransformerMixin, BaseEstimator):
    """A total-variability model: a sequence of (frames, dims) arrays in, one i-vector for each out.

    A fitted `ubm` is used as it is. An unfitted one, as `clone` leaves it, is fitted on up to `ubm_frames` of the
    training frames. With `normalise`, i-vectors are centred, whitened and scaled to length √rank.

    After `fit`: `ubm_`, `means_`, `loadings_` (T, as (components, dims, rank)), `covariances_`, and `objectives_`.
    """

    def __init__(
        self,
        ubm: DiagonalGMM,
        rank: int = 100,
        *,
        n_iter: int = 3,
        min_posterior: float = 0.025,
        normalise: bool = True,
        ubm_frames: int = 500_000,
        random_state: int = 0,
    ) -> None:
        self.ubm = ubm
        self.rank = rank
        self.n_iter = n_iter
        self.min_posterior = min_posterior
        self.normalise = normalise
        self.ubm_frames = ubm_frames
        self.random_state = random_state

    def fit(self, utterances: Sequence[ArrayLike], y: object = None) -> Self:
        self.fit_transform(utterances)
        return self

    def fit_transform(self, utterances: Sequence[ArrayLike], y: object = None) -> np.ndarray:
        fitted = hasattr(self.ubm, "means_")
        arrays = _utterances(utterances, self.ubm.means_.shape[1] if fitted else None)
        components, dims = self.ubm.n_components, arrays[0].shape[1]
        check_rank(self.rank, len(arrays), components * dims, "rank")
        check_memory(components, dims, self.rank)
        step = -(-sum(map(len, arrays)) // self.ubm_frames)
        self.ubm_ = self.ubm if fitted else clone(self.ubm).fit(np.concatenate([one[::step] for one in arrays]))
        chunks = self._chunks(arrays)
        em = TotalVariabilityTrainer(chunks, self.ubm_.means_)
        self.model_, self.objectives_ = em.start(self.rank, self.random_state), []
        for _ in range(self.n_iter):
            self.model_, objective = em.iterate(self.model_)
            self.objectives_.append(objective)
        ivectors = Inference(self.model_).ivectors(chunks)
        self.normaliser_ = Normaliser.fit(Groups.of(ivectors, np.zeros(len(ivectors), int)))
        return self._finished(ivectors)

    def transform(self, utterances: Sequence[ArrayLike]) -> np.ndarray:
        """(utterances, rank)."""
        check_is_fitted(self)
        chunks = self._chunks(_utterances(utterances, self.means_.shape[1]))
        return self._finished(Inference(self.model_).ivectors(chunks))

    def _finished(self, ivectors: np.ndarray) -> np.ndarray:
        return self.normaliser_(ivectors) if self.normalise else ivectors.astype(np.float64)

    def _chunks(self, arrays: list[np.ndarray]) -> list[MemoryChunk]:
        ubm = self.ubm_.model_

        def chunk(start: int) -> MemoryChunk:
            own = arrays[start : start + CHUNK_SPLICES]
            frames, edges = np.concatenate(own), np.cumsum([0, *map(len, own)])
            return MemoryChunk(np.column_stack([edges[:-1], edges[1:]]), frames, ubm.align(frames, self.min_posterior))

        return list(thread_map(chunk, range(0, len(arrays), CHUNK_SPLICES)))

    @property
    def means_(self) -> np.ndarray:
        return self.model_.means

    @property
    def loadings_(self) -> np.ndarray:
        return self.model_.loadings

    @property
    def covariances_(self) -> np.ndarray:
        return np.linalg.inv(self.model_.precisions.astype(np.float64))


def _utterances(utterances: Sequence[ArrayLike], dims: int | None) -> list[np.ndarray]:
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


class PLDA(ClassifierMixin, BaseEstimator):
    """Gaussian PLDA, trained by EM, for two classes or many.

    `rank` limits that of the between-class covariance. `smoothing` moves a share of it towards a multiple of the
    identity, which helps on classes not seen in training. Decisions weigh all classes equally.

    After `fit`: `classes_`, `mean_`, `between_`, `within_`, and `objectives_`.
    """

    def __init__(self, rank: int | None = None, *, n_iter: int = 10, smoothing: float = 0.0) -> None:
        self.rank = rank
        self.n_iter = n_iter
        self.smoothing = smoothing

    def fit(self, vectors: ArrayLike, y: ArrayLike) -> Self:
        """`vectors` is (vectors, dims), and `y` the class of each."""
        checked, labels = validate_data(self, vectors, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        self.groups_ = Groups.of(checked, numbers)
        plda, self.objectives_ = train_plda(self.groups_, iterations=self.n_iter, rank=self.rank)
        self.model_ = plda.smoothed(self.smoothing)
        self.mean_, (self.between_, self.within_) = self.model_.mean, self.model_.covariances()
        return self

    def _checked(self, vectors: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, vectors, dtype=np.float64, reset=False)

    def log_likelihoods(self, vectors: ArrayLike) -> np.ndarray:
        """(vectors, classes): the log-density of each vector under each training class."""
        projected = self.model_.log_likelihoods(self._checked(vectors), self.groups_.means, self.groups_.counts)
        return projected + np.linalg.slogdet(self.model_.transform)[1]

    def predict_log_proba(self, vectors: ArrayLike) -> np.ndarray:
        log_likelihoods = self.log_likelihoods(vectors)
        return log_likelihoods - np.logaddexp.reduce(log_likelihoods, axis=1, keepdims=True)

    def predict_proba(self, vectors: ArrayLike) -> np.ndarray:
        return np.exp(self.predict_log_proba(vectors))

    def decision_function(self, vectors: ArrayLike) -> np.ndarray:
        """For two classes, the log-likelihood ratio of the second; for more, `log_likelihoods`."""
        scores = self.log_likelihoods(vectors)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, vectors: ArrayLike) -> np.ndarray:
        likeliest = self.log_likelihoods(vectors).argmax(axis=1)
        return self.classes_[likeliest]

    def verify(self, enrolment: ArrayLike, tests: ArrayLike) -> np.ndarray:
        """For each test vector, the log-likelihood ratio that it shares a class with all the `enrolment` vectors."""
        enrolled, tested = self._checked(np.atleast_2d(enrolment)), self._checked(np.atleast_2d(tests))
        trials = np.column_stack([np.zeros(len(tested), int), np.arange(len(tested))])
        return self.model_.trial_scores(enrolled.mean(axis=0)[None], np.array([len(enrolled)]), tested, trials)
