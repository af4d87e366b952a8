"""Gaussian mixtures of frames."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import validate_data

from ivec.errors import IvecError
from ivec.models import full_gmm
from ivec.models.adaptation import PARTS, adapted
from ivec.models.alignment import FramePosteriors, align
from ivec.models.estimators.inputs import check_whole, checked, seed_of
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm, GmmTrainer, accumulate, shards
from ivec.models.sizes import check_full_memory, check_gaussians
from ivec.parallel import thread_map

_EXACT_BEAM = 20.0  # Gaussians further below the best add less than float32 can hold
_DIAGONAL_ITERATIONS = 4


class _Mixture(DensityMixin, BaseEstimator, ABC):
    weights_: np.ndarray
    means_: np.ndarray

    def __init__(
        self, n_components: int = 512, *, n_iter: int = 4, random_state: int | np.random.RandomState | None = 0
    ) -> None:
        self.n_components = n_components
        self.n_iter = n_iter
        self.random_state = random_state

    @abstractmethod
    def _shard_posteriors(self, shard: np.ndarray, floor: float) -> tuple[FramePosteriors, np.ndarray]: ...

    @abstractmethod
    def _adapt(self, frames: np.ndarray, relevance: float, parts: Collection[str]) -> None: ...

    def _training_frames(self, frames: ArrayLike) -> np.ndarray:
        check_whole("n_components", self.n_components, 1)
        check_whole("n_iter", self.n_iter, 0)
        matrix = validate_data(self, frames, dtype=np.float32, order="C")
        if self.n_components > 1:
            check_gaussians(self.n_components, len(matrix), "n_components")
        return matrix

    def _diagonal(self, frames: np.ndarray, iterations: int) -> tuple[Gmm, list[float]]:
        em = GmmTrainer(frames, seed_of(self.random_state))
        gmm, objectives = em.grow(self.n_components), []
        for iteration in range(iterations):
            gmm, objective = em.iterate(gmm, iteration)
            objectives.append(objective)
        return gmm, objectives

    def _posteriors(self, frames: ArrayLike, floor: float) -> Iterator[tuple[FramePosteriors, np.ndarray]]:
        return thread_map(lambda shard: self._shard_posteriors(shard, floor), shards(checked(self, frames, np.float32)))

    def score_samples(self, frames: ArrayLike) -> np.ndarray:
        """The log-likelihood of each frame."""
        return np.concatenate([scores for _, scores in self._posteriors(frames, 1.0)], dtype=np.float64)

    def score(self, frames: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood per frame."""
        return float(self.score_samples(frames).mean())

    def predict_proba(self, frames: ArrayLike) -> np.ndarray:
        """(frames, components): the posteriors."""
        parts = []
        for (starts, components, posteriors), _ in self._posteriors(frames, 0.0):
            dense = np.zeros((len(starts) - 1, len(self.weights_)), np.float32)
            dense[np.repeat(np.arange(len(dense)), np.diff(starts)), components] = posteriors
            parts.append(dense)
        return np.concatenate(parts, dtype=np.float64)

    def predict(self, frames: ArrayLike) -> np.ndarray:
        """The likeliest component of each frame."""
        return np.concatenate([one.components[one.starts[:-1]] for one, _ in self._posteriors(frames, 1.0)], dtype=int)

    def adapt(self, frames: ArrayLike, *, relevance: float = 16.0, parts: str | Collection[str] = "means") -> Self:
        """A new model, MAP-adapted to `frames`. A Gaussian with `relevance` frames moves half way to them.

        `parts` is one or more of "means", "covariances" and "weights".
        """
        parts = [parts] if isinstance(parts, str) else parts
        if not parts or set(parts) - set(PARTS):
            raise IvecError(f"parts = {parts!r} is not allowed. Give one or more of {', '.join(PARTS)}.")
        if not 0 < relevance < np.inf:
            raise IvecError(f"relevance = {relevance!r} is not allowed. Give a number above 0, such as 16.")
        new = copy(self)
        new._adapt(checked(self, frames, np.float32), relevance, parts)
        new.objectives_ = []
        return new


class DiagonalGMM(_Mixture):
    """A GMM with diagonal covariances, grown by splitting and then refined by `n_iter` iterations of EM.

    After `fit`: `weights_`, `means_`, `variances_`, and `objectives_`, the log-likelihood per frame before each
    iteration.
    """

    _kaldi_pruning = False

    def fit(self, frames: ArrayLike, y: object = None) -> Self:
        """`frames` is (frames, dims)."""
        gmm, self.objectives_ = self._diagonal(self._training_frames(frames), self.n_iter)
        self.weights_, self.means_, self.variances_ = gmm.weights, gmm.means, gmm.variances
        return self

    @classmethod
    def of(cls, model: Gmm) -> Self:
        """A fitted estimator with these arrays."""
        new = cls(len(model.weights))
        new.weights_, new.means_, new.variances_ = model.weights, model.means, model.variances
        new.n_features_in_, new._kaldi_pruning = model.means.shape[1], model.kaldi_pruning
        return new

    @property
    def model_(self) -> Gmm:
        return Gmm(self.weights_, self.means_, self.variances_, self._kaldi_pruning)

    def _shard_posteriors(self, shard: np.ndarray, floor: float) -> tuple[FramePosteriors, np.ndarray]:
        return align(shard, self.model_.scorer, beam=_EXACT_BEAM, floor=floor)

    def _adapt(self, frames: np.ndarray, relevance: float, parts: Collection[str]) -> None:
        gmm = self.model_
        moments = accumulate(gmm, frames).moments
        counts, (sums, squares) = moments[:, 0], np.hsplit(moments[:, 1:], 2)
        shifts = sums / np.maximum(counts, 1e-10)[:, None]
        data = counts, gmm.scorer.centre + shifts, np.maximum(squares - sums * shifts, 0)
        prior = gmm.weights, gmm.means, gmm.variances
        self.weights_, self.means_, self.variances_ = adapted(prior, data, relevance, parts)


class FullGMM(_Mixture):
    """A GMM with full covariances: a `DiagonalGMM`, refined by `n_iter` iterations of EM.

    As in Kaldi, a frame is scored on the 20 Gaussians that the diagonals rank highest.

    After `fit`: `weights_`, `means_`, `covariances_`, `precisions_`, and `objectives_`, the log-likelihood per frame
    before each iteration.
    """

    def fit(self, frames: ArrayLike, y: object = None) -> Self:
        """`frames` is (frames, dims)."""
        matrix = self._training_frames(frames)
        check_full_memory(self.n_components, matrix.shape[1])
        start, _ = self._diagonal(matrix, _DIAGONAL_ITERATIONS)
        model, self.objectives_ = full_gmm.train_full_gmm(start, matrix, self.n_iter)
        return self._holding(model)

    @classmethod
    def of(cls, model: FullGmm) -> Self:
        """A fitted estimator with these arrays."""
        return cls(len(model.weights))._holding(model)

    def _holding(self, model: FullGmm) -> Self:
        self.model_, self.n_features_in_ = model, model.means.shape[1]
        self.weights_, self.means_, self.precisions_ = model.weights, model.means, model.precisions
        return self

    @property
    def covariances_(self) -> np.ndarray:
        return self.model_.covariances()

    def _shard_posteriors(self, shard: np.ndarray, floor: float) -> tuple[FramePosteriors, np.ndarray]:
        return self.model_.posteriors(shard, floor)

    def _adapt(self, frames: np.ndarray, relevance: float, parts: Collection[str]) -> None:
        found, _ = full_gmm.accumulate(self.model_, frames)
        prior, data = (self.weights_, self.means_, self.covariances_), (found.counts, found.means, found.scatter)
        self._holding(FullGmm.of(*adapted(prior, data, relevance, parts)))
