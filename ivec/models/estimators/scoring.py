"""Scores of vectors against classes, and of verification trials."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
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
from ivec.models.estimators.inputs import check_share, check_whole, checked, if_fitted, labelled
from ivec.models.plda import TwoCovariancePlda, train_plda
from ivec.models.vectors import ClassStats, length_normalise, paired_products

Enrolments = ArrayLike | Sequence[ArrayLike]

_COHORT_SCORES_HELD = 2**22


class _Verifier(BaseEstimator, ABC):
    @abstractmethod
    def _factors(self, means: np.ndarray, counts: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row for each enrolled class and one for each test vector, whose dot product is that pair's score."""

    def _checked_factors(
        self, enrolments: Any, tests: ArrayLike, counts: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray]:
        tested = checked(self, tests)
        if getattr(enrolments, "ndim", None) == 2:
            means = checked(self, enrolments)
            sizes = np.ones(len(means))
        else:
            groups = [np.atleast_2d(one) for one in enrolments]
            if not groups or any(one.shape[1:] != tested.shape[1:] or not len(one) for one in groups):
                raise IvecError(f"Each enrolment must be one or more vectors of {tested.shape[1]} dimensions.")
            means = checked(self, [one.mean(axis=0, dtype=np.float64) for one in groups])
            sizes = np.array([len(one) for one in groups], float)
        if counts is not None:
            given = np.asarray(counts, float)
            if given.shape != sizes.shape or not np.all(np.isfinite(given) & (given >= 1)) or sizes.max() > 1:
                raise IvecError(
                    "counts must be a number, 1 or more, for each enrolment, and each a single mean vector."
                )
            sizes = given
        return self._factors(means, sizes, tested)

    def verify(self, enrolment: ArrayLike, tests: ArrayLike) -> np.ndarray:
        """For each test vector, the score that it shares a class with all the `enrolment` vectors."""
        return self.score_matrix([enrolment], np.atleast_2d(tests))[0]

    def score_matrix(self, enrolments: Enrolments, tests: ArrayLike, *, counts: ArrayLike | None = None) -> np.ndarray:
        """(enrolments, tests). An enrolment is a vector or several; `counts` says of how many each is the mean."""
        enrolled, tested = self._checked_factors(enrolments, tests, counts)
        return enrolled @ tested.T

    def score_trials(
        self, enrolments: Enrolments, tests: ArrayLike, trials: ArrayLike, *, counts: ArrayLike | None = None
    ) -> np.ndarray:
        """As `score_matrix`, but only for `trials`, which are pairs of an enrolment's index and a test's."""
        (enrolled, tested), pairs = self._checked_factors(enrolments, tests, counts), np.asarray(trials)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
            raise IvecError("trials must be pairs of whole numbers: an enrolment's index, and a test's.")
        if len(missing := np.flatnonzero(((pairs < 0) | (pairs >= [len(enrolled), len(tested)])).any(axis=1))):
            raise IvecError(
                f"Trial {missing[0]} is {pairs[missing[0]].tolist()}, but there are {len(enrolled)} enrolments and "
                f"{len(tested)} tests, counted from 0. Add the missing vector, or remove the trial."
            )
        return paired_products(enrolled, tested, pairs)


class PLDA(ClassifierMixin, _Verifier):
    """Gaussian PLDA, trained by EM, for two classes or many. Its trial scores are log-likelihood ratios.

    `rank` limits that of the between-class covariance. `smoothing` moves a share of it towards a multiple of the
    identity, which helps on classes not seen in training. With `rescale`, both sides of a trial are first scaled to
    the length that the model expects, as by Kaldi's `ivector-plda-scoring`. Decisions weigh all classes equally.

    After `fit`: `classes_`, `mean_`, `between_`, `within_`, and `objectives_`.
    """

    def __init__(
        self, rank: int | None = None, *, n_iter: int = 10, smoothing: float = 0.0, rescale: bool = False
    ) -> None:
        self.rank = rank
        self.n_iter = n_iter
        self.smoothing = smoothing
        self.rescale = rescale

    def fit(self, vectors: ArrayLike, y: ArrayLike) -> Self:
        """`vectors` is (vectors, dims), and `y` the class of each."""
        check_whole("rank", 1 if self.rank is None else self.rank, 1)
        check_whole("n_iter", self.n_iter, 0)
        check_share("smoothing", self.smoothing)
        matrix, self.classes_, numbers = labelled(self, vectors, y)
        self.groups_ = ClassStats.of(matrix, numbers)
        plda, self.objectives_ = train_plda(self.groups_, iterations=self.n_iter, rank=self.rank)
        return self._holding(plda.smoothed(self.smoothing))

    @classmethod
    def of(cls, model: TwoCovariancePlda, *, rescale: bool = False) -> Self:
        """An estimator with these arrays. It scores trials, but knows no classes."""
        return cls(rescale=rescale)._holding(model)

    def _holding(self, model: TwoCovariancePlda) -> Self:
        self.model_, self.n_features_in_ = model, len(model.mean)
        self.mean_, (self.between_, self.within_) = model.mean, model.covariances()
        return self

    def _factors(self, means: np.ndarray, counts: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.rescale:
            means, tests = self.model_.rescaled(means, counts), self.model_.rescaled(tests, np.ones(len(tests)))
        return self.model_.factors(means, counts, tests)

    def log_likelihoods(self, vectors: ArrayLike) -> np.ndarray:
        """(vectors, classes): the log-density of each vector under each training class."""
        matrix = checked(self, vectors)
        if not hasattr(self, "groups_"):
            raise IvecError("An imported PLDA knows no classes. Give their vectors to verify or score_matrix.")
        projected = self.model_.log_likelihoods(matrix, self.groups_.means, self.groups_.counts)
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


class AdaptiveSNorm(_Verifier):
    """Adaptive symmetric score normalisation of the scores of `plda`, or of cosines where that is None.

    Each side of a trial is scored against the cohort. The trial's score is standardised by the mean and deviation of
    that side's `top` highest scores, and the two results are averaged. `fit` takes the cohort. A fitted `plda` is used
    as it is; an unfitted one is fitted on the cohort and its classes.

    After `fit`: `cohort_` and `plda_`.
    """

    def __init__(self, plda: PLDA | FrozenEstimator | None = None, *, top: int = 200) -> None:
        self.plda = plda
        self.top = top

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.plda is not None and not hasattr(self.plda, "model_")
        return tags

    def fit(self, vectors: ArrayLike, y: ArrayLike | None = None) -> Self:
        """`vectors` is the cohort, as (vectors, dims), of other speakers than those of the trials."""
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
        if self.plda_ is not None:
            return self.plda_._factors(means, counts, tests)
        return length_normalise(means), length_normalise(tests) / tests.shape[1]

    def _standardised(self, rows: np.ndarray, cohort: np.ndarray) -> np.ndarray:
        """Rows whose product with [a factor of the other side, 1] is the standardised score."""
        parts, top, step = [], min(self.top, len(cohort)), max(_COHORT_SCORES_HELD // len(cohort), 1)
        for start in range(0, len(rows), step):
            own = rows[start : start + step]
            highest = np.partition(own @ cohort.T, -top, axis=1)[:, -top:]
            deviations = highest.std(axis=1, keepdims=True)
            parts.append(np.column_stack([own, -highest.mean(axis=1)]) / np.where(deviations > 1e-9, deviations, 1))
        return np.concatenate(parts)

    def _factors(self, means: np.ndarray, counts: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        enrolled, tested = self._raw_factors(means, counts, tests)
        cohort_enrolled, cohort_tested = self._raw_factors(self.cohort_, np.ones(len(self.cohort_)), self.cohort_)
        return (
            np.column_stack([self._standardised(enrolled, cohort_tested), enrolled, np.ones(len(enrolled))]) / 2,
            np.column_stack([tested, np.ones(len(tested)), self._standardised(tested, cohort_enrolled)]),
        )


def negative_eer(estimator: Any, inputs: Any, y: ArrayLike) -> float:
    """A `scoring` for classes not seen in training: minus the equal error rate, in percent, of all pairs of inputs."""
    estimator = getattr(estimator, "best_estimator_", estimator)  # of a search, in nested cross-validation
    while isinstance(estimator, Pipeline):
        inputs, estimator = estimator[:-1].transform(inputs) if len(estimator) > 1 else inputs, estimator[-1]
    if not hasattr(estimator, "score_matrix"):
        raise IvecError(f"{type(estimator).__name__} scores no trials. End the pipeline in PLDA or AdaptiveSNorm.")
    labels = np.asarray(y)
    pairs = np.tri(len(labels), k=-1, dtype=bool)
    same = (labels[:, None] == labels)[pairs]
    if same.all() or not same.any():
        raise IvecError("An EER needs pairs of the same class and pairs of two. Use fewer folds, or add data.")
    return -metrics.eer(same, estimator.score_matrix(inputs, inputs)[pairs])
