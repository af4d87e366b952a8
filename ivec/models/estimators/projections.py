"""Maps from vectors to vectors."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from ivec.errors import IvecError
from ivec.models.estimators.inputs import check_share, check_whole, checked, classes_of
from ivec.models.plda import TwoCovariancePlda, check_directions
from ivec.models.vectors import ClassStats, Normaliser, inverse_root, length_normalise, shrunk


class _Affine(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    components_: np.ndarray
    offset_: np.ndarray

    def _holding(self, components: np.ndarray, mean: np.ndarray) -> Self:
        self.components_, self.offset_ = components, -components @ mean
        return self

    def transform(self, vectors: ArrayLike) -> np.ndarray:
        """`vectors @ components_.T + offset_`."""
        return checked(self, vectors) @ self.components_.T + self.offset_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


class _Supervised(_Affine):
    shrinkage: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _within(self, classes: ClassStats) -> np.ndarray:
        check_share("shrinkage", self.shrinkage)
        return shrunk(classes.within(), self.shrinkage)


class Whitening(_Affine):
    """Centres, and makes the covariance the identity, after moving the share `shrinkage` of it to a round one.

    After `fit`: `components_` and `offset_`.
    """

    def __init__(self, *, shrinkage: float = 1e-4) -> None:
        self.shrinkage = shrinkage

    def fit(self, vectors: ArrayLike, y: object = None) -> Self:
        check_share("shrinkage", self.shrinkage)
        matrix = validate_data(self, vectors, dtype=np.float64)
        # The floor lies above rounding, so that a constant or repeated column stays finite.
        fitted = Normaliser.fit(ClassStats.of(matrix, np.zeros(len(matrix), int)), max(self.shrinkage, 1e-10))
        return self._holding(fitted.whitening, fitted.mean)


class LDA(_Supervised):
    """Centres, and keeps the `n_components` directions that best part the classes, with unit variance within a class.

    k classes give k - 1 directions at most, which is the default. The covariance within a class is regularised where
    vectors are few; `shrinkage` moves a further share of it to a round one.

    After `fit`: `components_`, `offset_`, and `ratios_`, the variance between classes along each direction.
    """

    def __init__(self, n_components: int | None = None, *, shrinkage: float = 0.0) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage

    def fit(self, vectors: ArrayLike, y: ArrayLike) -> Self:
        """`vectors` is (vectors, dims), and `y` the class of each."""
        classes = classes_of(self, vectors, y)
        size, dims = classes.means.shape
        kept = min(size - 1, dims) if self.n_components is None else self.n_components
        check_whole("n_components", kept, 1)
        check_directions("An LDA n_components", kept, size, dims)
        shares = classes.counts / classes.counts.sum()
        mean = shares @ classes.means
        axes = TwoCovariancePlda.of(
            mean, ((classes.means - mean).T * shares) @ (classes.means - mean), self._within(classes)
        )
        components, self.ratios_ = axes.transform[:kept], axes.between[:kept]
        # An eigenvector's sign is arbitrary; this one does not depend on the order of the data.
        signs = np.sign(components[np.arange(kept), np.abs(components).argmax(axis=1)])
        return self._holding(components * signs[:, None], mean)

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        """A fitted estimator from (components, dims + 1), whose last column is the offset."""
        if matrix.shape[1] < 2:
            raise IvecError(f"A transform of shape {matrix.shape} has no column but its offset. Give a whole one.")
        new = cls(len(matrix))
        new.components_, new.offset_, new.n_features_in_ = matrix[:, :-1], matrix[:, -1], matrix.shape[1] - 1
        return new


class WCCN(_Supervised):
    """Within-class covariance normalisation: makes that covariance the identity. It does not centre.

    The covariance is regularised as in `LDA`. After `fit`: `components_`, and `offset_`, which is zero.
    """

    def __init__(self, *, shrinkage: float = 0.0) -> None:
        self.shrinkage = shrinkage

    def fit(self, vectors: ArrayLike, y: ArrayLike) -> Self:
        """`vectors` is (vectors, dims), and `y` the class of each."""
        within = self._within(classes_of(self, vectors, y))
        return self._holding(inverse_root(within), np.zeros(len(within)))


class LengthNormalisation(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Scales each vector to length √dims, as Kaldi does. It learns nothing, and needs no `fit`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, vectors: ArrayLike, y: object = None) -> Self:
        validate_data(self, vectors)
        return self

    def transform(self, vectors: ArrayLike) -> np.ndarray:
        return length_normalise(checked(self, vectors))
