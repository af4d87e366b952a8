"""The estimator that turns raw scores into log-likelihood ratios."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from ivec.errors import IvecError
from ivec.models.calibration import fit_linear_fusion, sigmoid
from ivec.models.estimators.inputs import check_share, checked, labelled


class Calibration(ClassifierMixin, BaseEstimator):
    """Linear calibration of scores into log-likelihood ratios of the second class.

    The input has a column for each system. One column keeps its order, so a higher score must stand for the second
    class. Several columns are fused. Fit it on the scores of speakers that the systems were not trained on.

    Parameters
    ----------
    prior : float, default=0.5
        The share of the second class that probabilities and decisions assume.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    slopes_ : ndarray of shape (systems,)
    offset_ : float
        The log-likelihood ratio is `scores @ slopes_ + offset_`.

    References
    ----------
    J. Platt, "Probabilistic outputs for support vector machines and comparisons to regularized likelihood methods",
    Advances in Large Margin Classifiers, 1999.

    Examples
    --------
    >>> import ivec
    >>> calibration = ivec.Calibration().fit([[10], [20], [40], [50]], [0, 0, 1, 1])
    >>> calibration.predict([[25], [35]])
    array([0, 1])
    """

    def __init__(self, *, prior: float = 0.5) -> None:
        self.prior = prior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, scores: ArrayLike, y: ArrayLike) -> Self:
        """Train on `scores`, which has the shape (trials, systems). `y` holds one of two classes for each trial."""
        check_share("prior", self.prior, allow_zero=False, allow_one=False)
        matrix, self.classes_, labels = labelled(self, scores, y)
        if len(self.classes_) != 2:
            raise IvecError(
                f"Only binary classification is supported. Calibration was given {len(self.classes_)} class(es): "
                "give it trials of two, such as target and non-target."
            )
        model = fit_linear_fusion(matrix, labels)
        self.slopes_, self.offset_ = model.slopes, model.offset
        return self

    def llr(self, scores: ArrayLike) -> np.ndarray:
        """Return the log-likelihood ratio of each trial, which does not depend on `prior`."""
        return checked(self, scores) @ self.slopes_ + self.offset_

    def decision_function(self, scores: ArrayLike) -> np.ndarray:
        """Return the log-odds of the second class under `prior`."""
        check_share("prior", self.prior, allow_zero=False, allow_one=False)
        return self.llr(scores) + np.log(self.prior / (1 - self.prior))

    def predict_proba(self, scores: ArrayLike) -> np.ndarray:
        """Return the probabilities of both classes, as an array of shape (trials, 2)."""
        return sigmoid(self.decision_function(scores)[:, None] * [-1, 1])

    def predict(self, scores: ArrayLike) -> np.ndarray:
        """Return the more probable class of each trial."""
        is_second_class = self.decision_function(scores) > 0
        return self.classes_[is_second_class.astype(int)]
