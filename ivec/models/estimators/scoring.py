"""The estimators that score vectors against classes and in verification trials."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from ivec import metrics
from ivec.errors import IvecError
from ivec.models import defaults
from ivec.models.domain_adaptation import BETWEEN_SCALE, WITHIN_SCALE, adapt_plda
from ivec.models.estimators.inputs import check_not_negative, check_share, check_whole, checked, if_fitted, labelled
from ivec.models.plda import TwoCovariancePlda, train_plda
from ivec.models.vectors import ClassStats, paired_products
from ivec.models.verification import trial_factors

Enrolments = ArrayLike | Sequence[ArrayLike]

_COHORT_SCORES_PER_BLOCK = 2**22


class _Verifier(BaseEstimator, ABC):
    """The ways to score trials, which PLDA and score normalisation share."""

    @abstractmethod
    def _factors(self, means: np.ndarray, counts: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each enrolment and one for each test vector, whose dot product is that pair's score."""

    def _checked_factors(
        self, enrolments: Any, tests: ArrayLike, counts: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray]:
        tested = checked(self, tests)
        if getattr(enrolments, "ndim", None) == 2:
            means = checked(self, enrolments)
            sizes = np.ones(len(means))
        else:
            groups = [np.atleast_2d(group) for group in enrolments]
            if not groups or any(group.shape[1:] != tested.shape[1:] or not len(group) for group in groups):
                raise IvecError(f"Each enrolment must be one or more vectors of {tested.shape[1]} dimensions.")
            means = checked(self, [group.mean(axis=0, dtype=np.float64) for group in groups])
            sizes = np.array([len(group) for group in groups], float)
        if counts is not None:
            given = np.asarray(counts, float)
            if given.shape != sizes.shape or not np.all(np.isfinite(given) & (given >= 1)) or sizes.max() > 1:
                raise IvecError(
                    "counts must be a number, 1 or more, for each enrolment, and each a single mean vector."
                )
            sizes = given
        return self._factors(means, sizes, tested)

    def verify(self, enrolment: ArrayLike, tests: ArrayLike) -> np.ndarray:
        """Return, for each test vector, the score that it shares a class with all the `enrolment` vectors."""
        return self.score_matrix([enrolment], np.atleast_2d(tests))[0]

    def score_matrix(self, enrolments: Enrolments, tests: ArrayLike, *, counts: ArrayLike | None = None) -> np.ndarray:
        """Score every enrolment against every test vector.

        Parameters
        ----------
        enrolments : array-like of shape (enrolments, dims), or a sequence of arrays
            Each enrolment is one vector, or several vectors of one class.
        tests : array-like of shape (tests, dims)
        counts : array-like of shape (enrolments,), optional
            Where each enrolment is a mean, the number of vectors that it is the mean of.

        Returns
        -------
        ndarray of shape (enrolments, tests)
        """
        enrolled, tested = self._checked_factors(enrolments, tests, counts)
        return enrolled @ tested.T

    def score_trials(
        self, enrolments: Enrolments, tests: ArrayLike, trials: ArrayLike, *, counts: ArrayLike | None = None
    ) -> np.ndarray:
        """Score as `score_matrix` does, but only the `trials`: pairs of an enrolment's index and a test's."""
        enrolled, tested = self._checked_factors(enrolments, tests, counts)
        pairs = np.asarray(trials)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
            raise IvecError("trials must be pairs of whole numbers: an enrolment's index, and a test's.")
        out_of_range = (pairs < 0) | (pairs >= [len(enrolled), len(tested)])
        missing = np.flatnonzero(out_of_range.any(axis=1))
        if len(missing):
            raise IvecError(
                f"Trial {missing[0]} is {pairs[missing[0]].tolist()}, but there are {len(enrolled)} enrolments and "
                f"{len(tested)} tests, counted from 0. Add the missing vector, or remove the trial."
            )
        return paired_products(enrolled, tested, pairs)


class PLDA(ClassifierMixin, _Verifier):
    """Gaussian probabilistic linear discriminant analysis (G-PLDA), trained by EM, for two classes or many.

    It classifies vectors into the training classes, under equal priors. It also scores verification trials of other
    classes, as log-likelihood ratios.

    Parameters
    ----------
    rank : int, optional
        A limit on the rank of the between-class covariance.
    n_iter : int, default=10
        The number of EM iterations.
    smoothing : float, default=0
        This share of the between-class covariance is moved to a multiple of the identity, which helps on classes
        that training has not seen.
    rescale : bool, default=False
        Whether both sides of a trial are first scaled to the length that the model expects, as by Kaldi's
        ivector-plda-scoring.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    mean_ : ndarray of shape (dims,)
    between_, within_ : ndarray of shape (dims, dims)
        The between-class and within-class covariances.
    objectives_ : list of float
        The log-likelihood per vector before each iteration.

    References
    ----------
    S. Ioffe, "Probabilistic linear discriminant analysis", ECCV 2006.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> rng, speakers = np.random.default_rng(0), np.repeat(range(20), 5)
    >>> vectors = rng.normal(3 * rng.normal(size=(20, 4))[speakers])
    >>> plda = ivec.PLDA().fit(vectors[10:], speakers[10:])
    >>> same, different = plda.verify(vectors[:4], vectors[4:6])
    >>> bool(same > different)
    True
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        n_iter: int = defaults.PLDA_ITERATIONS,
        smoothing: float = 0.0,
        rescale: bool = False,
    ) -> None:
        self.rank = rank
        self.n_iter = n_iter
        self.smoothing = smoothing
        self.rescale = rescale

    def fit(self, vectors: ArrayLike, y: ArrayLike) -> Self:
        """Train on `vectors`, which has the shape (vectors, dims). `y` holds the class of each."""
        if self.rank is not None:
            check_whole("rank", self.rank, 1)
        check_whole("n_iter", self.n_iter, 0)
        check_share("smoothing", self.smoothing)
        matrix, self.classes_, class_indices = labelled(self, vectors, y)
        self.groups_ = ClassStats.of(matrix, class_indices)
        plda, self.objectives_ = train_plda(self.groups_, iterations=self.n_iter, rank=self.rank)
        return self._set_model(plda.smoothed(self.smoothing))

    @classmethod
    def of(cls, model: TwoCovariancePlda, *, rescale: bool = False) -> Self:
        """Return an estimator with the parameters of `model`. It scores trials, but knows no classes."""
        return cls(rescale=rescale)._set_model(model)

    def adapt(
        self,
        vectors: ArrayLike,
        *,
        within_scale: float = WITHIN_SCALE,
        between_scale: float = BETWEEN_SCALE,
        mean_scale: float = 1.0,
    ) -> Self:
        """Return a copy that is adapted to the unlabelled vectors of another domain, as by Kaldi's ivector-adapt-plda.

        The copy has the mean of `vectors`. Where they vary more than the model expects, its covariances grow.

        Parameters
        ----------
        vectors : array-like of shape (vectors, dims)
            They need the same transforms as the training vectors had.
        within_scale, between_scale : float, default=0.3 and 0.7
            The shares of the unexplained variance that go to the within-class and the between-class covariance.
        mean_scale : float, default=1
            How many times the shift of the mean counts as variance.
        """
        scales = {"within_scale": within_scale, "between_scale": between_scale, "mean_scale": mean_scale}
        for name, scale in scales.items():
            check_not_negative(name, scale)
        matrix = checked(self, vectors)
        return copy(self)._set_model(adapt_plda(self.model_, matrix, **scales))

    def _set_model(self, model: TwoCovariancePlda) -> Self:
        self.model_, self.n_features_in_ = model, len(model.mean)
        self.mean_ = model.mean
        self.between_, self.within_ = model.covariances()
        return self

    def _factors(self, means: np.ndarray, counts: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.model_.factors(means, counts, tests, rescale=self.rescale)

    def log_likelihoods(self, vectors: ArrayLike) -> np.ndarray:
        """Return the log-density of each vector under each training class, with the shape (vectors, classes)."""
        matrix = checked(self, vectors)
        if not hasattr(self, "groups_"):
            raise IvecError("An imported PLDA knows no classes. Give their vectors to verify or score_matrix.")
        projected = self.model_.log_likelihoods(matrix, self.groups_.means, self.groups_.counts)
        return projected + np.linalg.slogdet(self.model_.transform)[1]

    def predict_log_proba(self, vectors: ArrayLike) -> np.ndarray:
        """Return the logarithms of `predict_proba`."""
        log_likelihoods = self.log_likelihoods(vectors)
        return log_likelihoods - np.logaddexp.reduce(log_likelihoods, axis=1, keepdims=True)

    def predict_proba(self, vectors: ArrayLike) -> np.ndarray:
        """Return the probability of each training class for each vector, under equal priors."""
        return np.exp(self.predict_log_proba(vectors))

    def decision_function(self, vectors: ArrayLike) -> np.ndarray:
        """Return the log-likelihood ratio of the second of two classes, or `log_likelihoods` for more classes."""
        scores = self.log_likelihoods(vectors)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, vectors: ArrayLike) -> np.ndarray:
        """Return the likeliest training class of each vector."""
        likeliest = self.log_likelihoods(vectors).argmax(axis=1)
        return self.classes_[likeliest]


class AdaptiveSNorm(_Verifier):
    """Adaptive symmetric normalisation (AS-norm) of PLDA scores or of cosines.

    Each side of a trial is scored against a cohort of other speakers. The trial's score is standardised by the mean and
    deviation of that side's highest cohort scores, and the two results are averaged.

    Parameters
    ----------
    plda : PLDA or FrozenEstimator, optional
        A fitted PLDA is used as it is, and an unfitted one is fitted on the cohort. Without one, scores are cosines.
    top : int, default=200
        How many of each side's highest cohort scores are used.

    Attributes
    ----------
    cohort_ : ndarray of shape (vectors, dims)
    plda_ : PLDA or None

    References
    ----------
    P. Matějka et al., "Analysis of score normalization in multilingual speaker recognition", Interspeech 2017.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> rng, speakers = np.random.default_rng(0), np.repeat(range(20), 5)
    >>> vectors = rng.normal(3 * rng.normal(size=(20, 4))[speakers])
    >>> normalised = ivec.AdaptiveSNorm(ivec.PLDA(), top=30).fit(vectors[10:], speakers[10:])
    >>> normalised.score_matrix(vectors[:2], vectors[2:10]).shape
    (2, 8)
    """

    def __init__(self, plda: PLDA | FrozenEstimator | None = None, *, top: int = 200) -> None:
        self.plda = plda
        self.top = top

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.plda is not None and not hasattr(self.plda, "model_")
        return tags

    def fit(self, vectors: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Keep `vectors` as the cohort. Their classes `y` are needed only to train an unfitted `plda`."""
        check_whole("top", self.top, 2)
        self.cohort_ = validate_data(self, vectors, dtype=np.float64, copy=True, ensure_min_samples=2)
        self.plda_: PLDA | None = None
        if self.plda is not None:
            self.plda_ = if_fitted("plda", self.plda, (PLDA,)) or clone(self.plda).fit(self.cohort_, y)
            if self.plda_.n_features_in_ != self.n_features_in_:
                raise IvecError(
                    f"The cohort has {self.n_features_in_} dimensions, and plda {self.plda_.n_features_in_}. "
                    "Give the cohort the same transforms as the PLDA's training vectors."
                )
        return self

    def _raw_factors(self, means: np.ndarray, counts: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.plda_._factors(means, counts, tests) if self.plda_ else trial_factors(None, means, counts, tests)

    def _standardised(self, rows: np.ndarray, cohort: np.ndarray) -> np.ndarray:
        """Return rows whose dot product with [a factor of the other side, 1] is the standardised score."""
        top = min(self.top, len(cohort))
        step = max(_COHORT_SCORES_PER_BLOCK // len(cohort), 1)
        parts = []
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            highest = np.partition(block @ cohort.T, -top, axis=1)[:, -top:]
            deviations = highest.std(axis=1, keepdims=True)
            parts.append(np.column_stack([block, -highest.mean(axis=1)]) / np.where(deviations > 1e-9, deviations, 1))
        return np.concatenate(parts)

    def _factors(self, means: np.ndarray, counts: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Factors fit each other only if one call made them.
        cohort = self.cohort_
        all_enrolled, all_tested = self._raw_factors(
            np.concatenate([means, cohort]),
            np.concatenate([counts, np.ones(len(cohort))]),
            np.concatenate([tests, cohort]),
        )
        enrolled, cohort_enrolled = np.split(all_enrolled, [len(means)])
        tested, cohort_tested = np.split(all_tested, [len(tests)])
        return (
            np.column_stack([self._standardised(enrolled, cohort_tested), enrolled, np.ones(len(enrolled))]) / 2,
            np.column_stack([tested, np.ones(len(tested)), self._standardised(tested, cohort_enrolled)]),
        )


def negative_eer(estimator: Any, inputs: Any, y: ArrayLike) -> float:
    """Return minus the equal error rate, in percent, over all pairs of inputs.

    Pass it as the `scoring` of scikit-learn's cross-validation, where the held-out classes are not seen in training.

    Parameters
    ----------
    estimator : PLDA, AdaptiveSNorm, or a pipeline or search that ends in one
    inputs : array-like or sequence
        What the estimator takes, such as vectors or utterances.
    y : array-like
        The class of each input. A pair is a target trial if both have the same class.

    Examples
    --------
    >>> import numpy as np, ivec
    >>> rng, speakers = np.random.default_rng(0), np.repeat(range(20), 5)
    >>> vectors = rng.normal(3 * rng.normal(size=(20, 4))[speakers])
    >>> plda = ivec.PLDA().fit(vectors[:50], speakers[:50])
    >>> bool(ivec.negative_eer(plda, vectors[50:], speakers[50:]) > -15)
    True
    """
    estimator = getattr(estimator, "best_estimator_", estimator)  # Nested cross-validation passes a search.
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            inputs = estimator[:-1].transform(inputs)
        estimator = estimator[-1]
    if not hasattr(estimator, "score_matrix"):
        raise IvecError(f"{type(estimator).__name__} scores no trials. End the pipeline in PLDA or AdaptiveSNorm.")
    labels = np.asarray(y)
    pairs = np.tri(len(labels), k=-1, dtype=bool)
    same = (labels[:, None] == labels)[pairs]
    if same.all() or not same.any():
        raise IvecError("An EER needs pairs of the same class and pairs of two. Use fewer folds, or add data.")
    return -metrics.eer(same, estimator.score_matrix(inputs, inputs)[pairs])
