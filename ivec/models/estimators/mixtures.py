"""The estimators of Gaussian mixture models."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import validate_data

from ivec.errors import IvecError
from ivec.models import defaults
from ivec.models.adaptation import PARTS, adapt_full_gmm, adapt_gmm
from ivec.models.alignment import FramePosteriors, shards
from ivec.models.estimators.inputs import check_whole, checked, seed_of
from ivec.models.full_gmm import FullGmm, train_full_gmm
from ivec.models.gmm import Gmm, train_gmm
from ivec.models.sizes import check_full_memory, check_gaussians
from ivec.parallel import thread_map

_EXACT_BEAM = 20.0  # Gaussians that are further below the best add less than float32 can hold.


class _Mixture(DensityMixin, BaseEstimator, ABC):
    weights_: np.ndarray
    means_: np.ndarray
    objectives_: list[float]

    def __init__(
        self,
        n_components: int = defaults.NUM_GAUSS,
        *,
        n_iter: int = defaults.GMM_ITERATIONS,
        random_state: int | np.random.RandomState | None = 0,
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

    def _posteriors(self, frames: ArrayLike, floor: float) -> Iterator[tuple[FramePosteriors, np.ndarray]]:
        matrix = checked(self, frames, np.float32)
        return thread_map(lambda shard: self._shard_posteriors(shard, floor), shards(matrix))

    def score_samples(self, frames: ArrayLike) -> np.ndarray:
        """Return the log-likelihood of each row of `frames`, which has the shape (frames, dims)."""
        return np.concatenate([scores for _, scores in self._posteriors(frames, 1.0)], dtype=np.float64)

    def score(self, frames: ArrayLike, y: object = None) -> float:
        """Return the mean log-likelihood per frame. `y` is ignored."""
        return float(self.score_samples(frames).mean())

    def predict_proba(self, frames: ArrayLike) -> np.ndarray:
        """Return the posteriors of the Gaussians, as an array of shape (frames, n_components)."""
        parts = []
        for alignment, _ in self._posteriors(frames, 0.0):
            dense = np.zeros((len(alignment.starts) - 1, len(self.weights_)), np.float32)
            dense[alignment.frame_indices(), alignment.components] = alignment.posteriors
            parts.append(dense)
        return np.concatenate(parts, dtype=np.float64)

    def predict(self, frames: ArrayLike) -> np.ndarray:
        """Return the index of the likeliest Gaussian for each frame."""
        likeliest = [alignment.components[alignment.starts[:-1]] for alignment, _ in self._posteriors(frames, 1.0)]
        return np.concatenate(likeliest, dtype=int)

    def adapt(self, frames: ArrayLike, *, relevance: float = 16.0, parts: str | Collection[str] = "means") -> Self:
        """Return a new model that is MAP-adapted to the frames. This one does not change.

        Parameters
        ----------
        frames : array-like of shape (frames, dims)
        relevance : float, default=16
            A Gaussian that takes this many frames moves half way to them.
        parts : str or collection of str, default="means"
            One or more of "means", "covariances" and "weights".

        References
        ----------
        D. A. Reynolds, T. F. Quatieri and R. B. Dunn, "Speaker verification using adapted Gaussian mixture models",
        Digital Signal Processing 10, 2000. See equations 11 to 13.
        """
        parts = [parts] if isinstance(parts, str) else parts
        if not parts or set(parts) - set(PARTS):
            raise IvecError(f"parts = {parts!r} is not allowed. Give one or more of {', '.join(PARTS)}.")
        if not 0 < relevance < np.inf:
            raise IvecError(f"relevance = {relevance!r} is not allowed. Give a number above 0, such as 16.")
        adapted = copy(self)
        adapted._adapt(checked(self, frames, np.float32), relevance, parts)
        adapted.objectives_ = []
        return adapted


class DiagonalGMM(_Mixture):
    """A Gaussian mixture model with diagonal covariances, such as a universal background model (UBM).

    EM starts from the better of two models. One is grown by splitting Gaussians, as the recipe's UBM is. The other
    comes from k-means, which suits clusters that lie far apart.

    Parameters
    ----------
    n_components : int, default=512
        The number of Gaussians. Each needs at least 20 training frames.
    n_iter : int, default=4
        The number of EM iterations on all frames, after the initialisation.
    random_state : int, RandomState or None, default=0
        The seed of the initialisation.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, dims)
    variances_ : ndarray of shape (n_components, dims)
    objectives_ : list of float
        The log-likelihood per frame before each iteration.

    References
    ----------
    D. A. Reynolds, T. F. Quatieri and R. B. Dunn, "Speaker verification using adapted Gaussian mixture models",
    Digital Signal Processing 10, 2000.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> frames = np.random.default_rng(0).normal(size=(1000, 3))
    >>> ubm = ivec.DiagonalGMM(n_components=4).fit(frames)
    >>> ubm.predict_proba(frames).shape
    (1000, 4)
    """

    _kaldi_pruning = False

    def fit(self, frames: ArrayLike, y: object = None) -> Self:
        """Train on `frames`, which has the shape (frames, dims). `y` is ignored."""
        matrix = self._training_frames(frames)
        gmm, self.objectives_ = train_gmm(
            matrix, self.n_components, iterations=self.n_iter, seed=seed_of(self.random_state), try_kmeans=True
        )
        return self._set_model(gmm)

    @classmethod
    def of(cls, model: Gmm) -> Self:
        """Return a fitted estimator with the parameters of `model`."""
        return cls(len(model.weights))._set_model(model)

    def _set_model(self, model: Gmm) -> Self:
        self.weights_, self.means_, self.variances_ = model.weights, model.means, model.variances
        self.n_features_in_, self._kaldi_pruning = model.means.shape[1], model.kaldi_pruning
        return self

    @property
    def model_(self) -> Gmm:
        """The fitted parameters, as the recipe holds them."""
        return Gmm(self.weights_, self.means_, self.variances_, self._kaldi_pruning)

    def _shard_posteriors(self, shard: np.ndarray, floor: float) -> tuple[FramePosteriors, np.ndarray]:
        return self.model_.posteriors(shard, beam=_EXACT_BEAM, floor=floor)

    def _adapt(self, frames: np.ndarray, relevance: float, parts: Collection[str]) -> None:
        self._set_model(adapt_gmm(self.model_, frames, relevance, parts))


class FullGMM(_Mixture):
    """A Gaussian mixture model with full covariances, which starts from a `DiagonalGMM`.

    As in Kaldi, a frame is scored on the 20 Gaussians that the diagonals of the covariances rank highest.

    Parameters
    ----------
    n_components : int, default=512
        The number of Gaussians. Each needs at least 20 training frames.
    n_iter : int, default=4
        The number of EM iterations with full covariances.
    random_state : int, RandomState or None, default=0
        The seed of the initialisation.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, dims)
    covariances_, precisions_ : ndarray of shape (n_components, dims, dims)
    objectives_ : list of float
        The log-likelihood per frame before each iteration.

    References
    ----------
    D. A. Reynolds, T. F. Quatieri and R. B. Dunn, "Speaker verification using adapted Gaussian mixture models",
    Digital Signal Processing 10, 2000.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> frames = np.random.default_rng(0).normal(size=(1000, 3))
    >>> ubm = ivec.FullGMM(n_components=4).fit(frames)
    >>> ubm.predict_proba(frames).shape
    (1000, 4)
    """

    def fit(self, frames: ArrayLike, y: object = None) -> Self:
        """Train on `frames`, which has the shape (frames, dims). `y` is ignored."""
        matrix = self._training_frames(frames)
        check_full_memory(self.n_components, matrix.shape[1])
        start, _ = train_gmm(matrix, self.n_components, seed=seed_of(self.random_state), try_kmeans=True)
        model, self.objectives_ = train_full_gmm(start, matrix, self.n_iter)
        return self._set_model(model)

    @classmethod
    def of(cls, model: FullGmm) -> Self:
        """Return a fitted estimator with the parameters of `model`."""
        return cls(len(model.weights))._set_model(model)

    def _set_model(self, model: FullGmm) -> Self:
        self.model_, self.n_features_in_ = model, model.means.shape[1]
        self.weights_, self.means_, self.precisions_ = model.weights, model.means, model.precisions
        return self

    @property
    def covariances_(self) -> np.ndarray:
        return self.model_.covariances()

    def _shard_posteriors(self, shard: np.ndarray, floor: float) -> tuple[FramePosteriors, np.ndarray]:
        return self.model_.posteriors(shard, floor)

    def _adapt(self, frames: np.ndarray, relevance: float, parts: Collection[str]) -> None:
        self._set_model(adapt_full_gmm(self.model_, frames, relevance, parts))
