"""The estimators that transform vectors before they are scored."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, validate_data

from ivec.errors import IvecError
from ivec.models import defaults
from ivec.models.domain_adaptation import CORAL_REGULARISATION, coral_matrix, covariance_of
from ivec.models.estimators.inputs import check_not_negative, check_share, check_whole, checked, class_stats
from ivec.models.plda import TwoCovariancePlda, check_directions
from ivec.models.vectors import ClassStats, Normaliser, inverse_root, length_normalise, shrunk


class _Affine(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    components_: np.ndarray
    offset_: np.ndarray

    def _set_map(self, components: np.ndarray, mean: np.ndarray) -> Self:
        self.components_, self.offset_ = components, -components @ mean
        return self

    def transform(self, vectors: ArrayLike) -> np.ndarray:
        """Return `vectors @ components_.T + offset_`."""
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
    """Centres vectors, and makes their covariance the identity.

    Parameters
    ----------
    shrinkage : float, default=1e-4
        This share of the covariance is first moved to a multiple of the identity. Raise it where there are fewer
        vectors than dimensions.

    Attributes
    ----------
    components_ : ndarray of shape (dims, dims)
    offset_ : ndarray of shape (dims,)
        The transform is `vectors @ components_.T + offset_`.

    References
    ----------
    D. Garcia-Romero and C. Y. Espy-Wilson, "Analysis of i-vector length normalization in speaker recognition systems",
    Interspeech 2011.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> vectors = np.random.default_rng(0).normal(5, [1, 3], size=(100, 2))
    >>> ivec.Whitening().fit_transform(vectors).std(axis=0).round(2)
    array([1., 1.])
    """

    def __init__(self, *, shrinkage: float = defaults.WHITENING_SHRINKAGE) -> None:
        self.shrinkage = shrinkage

    def fit(self, vectors: ArrayLike, y: object = None) -> Self:
        """Train on `vectors`, which has the shape (vectors, dims). `y` is ignored."""
        check_share("shrinkage", self.shrinkage)
        matrix = validate_data(self, vectors, dtype=np.float64)
        # The floor lies above rounding, so that a constant or repeated column stays finite.
        normaliser = Normaliser.fit(ClassStats.of(matrix, np.zeros(len(matrix), int)), max(self.shrinkage, 1e-10))
        return self._set_map(normaliser.whitening, normaliser.mean)


class CORAL(_Affine):
    """Correlation alignment: gives the vectors of one domain the mean and the covariance of another, without labels.

    Transform the training vectors with it, train the back end on the result, and score the target domain as it is.

    Parameters
    ----------
    regularisation : float, default=1
        This many times the training vectors' mean variance is added to the diagonal of both covariances. The default
        is the paper's for vectors of unit variance. Lower it if the target has many more vectors than dimensions.

    Attributes
    ----------
    components_ : ndarray of shape (dims, dims)
    offset_ : ndarray of shape (dims,)
        The transform is `vectors @ components_.T + offset_`.

    References
    ----------
    B. Sun, J. Feng and K. Saenko, "Return of frustratingly easy domain adaptation", AAAI 2016.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> rng = np.random.default_rng(0)
    >>> training, unlabelled = rng.normal(size=(500, 2)), rng.normal(5, [1, 3], size=(500, 2))
    >>> aligned = ivec.CORAL(regularisation=0).fit(training, target=unlabelled).transform(training)
    >>> np.allclose(np.cov(aligned.T), np.cov(unlabelled.T))
    True
    """

    def __init__(self, *, regularisation: float = CORAL_REGULARISATION) -> None:
        self.regularisation = regularisation

    def fit(self, vectors: ArrayLike, y: object = None, *, target: ArrayLike | None = None) -> Self:
        """Learn the map from the domain of `vectors` to that of `target`. Without one, the map changes nothing."""
        check_not_negative("regularisation", self.regularisation)
        source = validate_data(self, vectors, dtype=np.float64, ensure_min_samples=2)
        wanted = source if target is None else check_array(target, dtype=np.float64)
        if wanted.shape[1] != source.shape[1]:
            raise IvecError(
                f"The vectors have {source.shape[1]} dimensions, and target {wanted.shape[1]}. Give one kind."
            )
        covariance = covariance_of(source)
        # The floor lies above rounding, so that a constant or repeated column stays finite.
        added = max(self.regularisation, 1e-10) * (covariance.diagonal().mean() or 1)
        self._set_map(coral_matrix(covariance, covariance_of(wanted), added).T, source.mean(axis=0))
        self.offset_ += wanted.mean(axis=0)
        return self


class LDA(_Supervised):
    """Linear discriminant analysis: centres vectors, and keeps the directions that best separate the classes.

    The result has unit variance within a class.

    Parameters
    ----------
    n_components : int, optional
        The number of directions. k classes give at most k - 1, and the default is all of them.
    shrinkage : float, default=0
        This share of the within-class covariance is moved to a multiple of the identity. Even at 0, the covariance is
        regularised where vectors are few.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, dims)
    offset_ : ndarray of shape (n_components,)
        The transform is `vectors @ components_.T + offset_`.
    ratios_ : ndarray of shape (n_components,)
        The between-class variance along each direction.

    References
    ----------
    N. Dehak, P. Kenny, R. Dehak, P. Dumouchel and P. Ouellet, "Front-end factor analysis for speaker verification",
    IEEE Transactions on Audio, Speech, and Language Processing 19, 2011.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> rng, speakers = np.random.default_rng(0), np.repeat(range(20), 5)
    >>> vectors = rng.normal(3 * rng.normal(size=(20, 4))[speakers])
    >>> ivec.LDA(2).fit_transform(vectors, speakers).shape
    (100, 2)
    """

    _imported = False

    def __init__(self, n_components: int | None = None, *, shrinkage: float = 0.0) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage

    def fit(self, vectors: ArrayLike, y: ArrayLike) -> Self:
        """Train on `vectors`, which has the shape (vectors, dims). `y` holds the class of each."""
        classes = class_stats(self, vectors, y)
        size, dims = classes.means.shape
        kept = min(size - 1, dims) if self.n_components is None else self.n_components
        check_whole("n_components", kept, 1)
        check_directions("An LDA n_components", kept, size, dims)
        shares = classes.counts / classes.counts.sum()
        mean = shares @ classes.means
        offsets = classes.means - mean
        axes = TwoCovariancePlda.of(mean, (offsets.T * shares) @ offsets, self._within(classes))
        components, self.ratios_ = axes.transform[:kept], axes.between[:kept]
        # An eigenvector's sign is arbitrary, so its largest element is made positive.
        signs = np.sign(components[np.arange(kept), np.abs(components).argmax(axis=1)])
        self._imported = False
        return self._set_map(components * signs[:, None], mean)

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        """Return a fitted estimator from a matrix such as Kaldi's transform.mat.

        The matrix does not say whether its last column is an offset. So, as in Kaldi's transform-vec, the input
        decides: it is an offset if the vectors have one dimension fewer than the matrix has columns. The attributes
        describe that reading.
        """
        lda = cls(len(matrix))
        lda.components_, lda.offset_, lda.n_features_in_ = matrix[:, :-1], matrix[:, -1], matrix.shape[1] - 1
        lda._imported = True
        return lda

    def transform(self, vectors: ArrayLike) -> np.ndarray:
        """Return the projected vectors, as an array of shape (vectors, n_components)."""
        if self._imported:
            vectors = check_array(vectors, dtype=np.float64)
            matrix = np.column_stack([self.components_, self.offset_])
            dims, columns = np.shape(vectors)[1], matrix.shape[1]
            if dims == columns:
                return vectors @ matrix.T
            if dims != columns - 1:
                raise IvecError(
                    f"The transform has {columns} columns, so it takes vectors of {columns} dimensions, or of "
                    f"{columns - 1} if its last column is an offset. These have {dims}. "
                    "Give it vectors of the kind that it was trained on."
                )
        return super().transform(vectors)


class WCCN(_Supervised):
    """Within-class covariance normalisation: makes that covariance the identity, and does not centre.

    Parameters
    ----------
    shrinkage : float, default=0
        This share of the within-class covariance is moved to a multiple of the identity. Even at 0, the covariance is
        regularised where vectors are few.

    Attributes
    ----------
    components_ : ndarray of shape (dims, dims)
    offset_ : ndarray of shape (dims,)
        It is zero.

    References
    ----------
    A. O. Hatch, S. Kajarekar and A. Stolcke, "Within-class covariance normalization for SVM-based speaker
    recognition", Interspeech 2006.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> rng, speakers = np.random.default_rng(0), np.repeat(range(20), 5)
    >>> vectors = rng.normal(3 * rng.normal(size=(20, 4))[speakers])
    >>> ivec.WCCN().fit_transform(vectors, speakers).shape
    (100, 4)
    """

    def __init__(self, *, shrinkage: float = 0.0) -> None:
        self.shrinkage = shrinkage

    def fit(self, vectors: ArrayLike, y: ArrayLike) -> Self:
        """Train on `vectors`, which has the shape (vectors, dims). `y` holds the class of each."""
        within = self._within(class_stats(self, vectors, y))
        return self._set_map(inverse_root(within), np.zeros(len(within)))


class LengthNormalisation(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Scales each vector to the length √dims, as Kaldi does. It has no parameters, and needs no `fit`.

    References
    ----------
    D. Garcia-Romero and C. Y. Espy-Wilson, "Analysis of i-vector length normalization in speaker recognition systems",
    Interspeech 2011.

    Examples
    --------
    >>> import ivec
    >>> ivec.LengthNormalisation().transform([[5, 0, 0, 0]])
    array([[2., 0., 0., 0.]])
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, vectors: ArrayLike, y: object = None) -> Self:
        """Note the dimension of the vectors. There is nothing to learn."""
        validate_data(self, vectors)
        return self

    def transform(self, vectors: ArrayLike) -> np.ndarray:
        """Return the scaled vectors. A vector of zeros stays as it is."""
        return length_normalise(checked(self, vectors))
