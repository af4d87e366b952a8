"""Raw scores to log-likelihood ratios."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags

from ivec.errors import IvecError
from ivec.models.calibration import fit_calibration, sigmoid
from ivec.models.estimators.inputs import check_share, checked, labelled


class Calibration(ClassifierMixin, BaseEstimator):
    """Linear calibration of (trials, systems) scores into log-likelihood ratios of the second class.

    One column keeps its order: higher must mean the second class. Several are fused. Fit it on scores of speakers that
    the scorer was not trained on. `prior` is the share of the second class that probabilities and decisions assume.

    After `fit`: `classes_`, `slopes_` and `offset_`.
    """

    def __init__(self, *, prior: float = 0.5) -> None:
        self.prior = prior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, scores: ArrayLike, y: ArrayLike) -> Self:
        check_share("prior", self.prior, zero=False, one=False)
        matrix, self.classes_, numbers = labelled(self, scores, y)
        if len(self.classes_) != 2:
            raise IvecError(
                f"Only binary classification is supported. Calibration was given {len(self.classes_)} class(es): "
                "give it trials of two, such as target and non-target."
            )
        fusion = np.ones(1)
        if matrix.shape[1] > 1:
            scaler = StandardScaler().fit(matrix)
            fusion = LogisticRegression().fit(scaler.transform(matrix), numbers).coef_[0] / scaler.scale_
        line = fit_calibration((matrix @ fusion)[:, None], numbers, np.ones(len(numbers)))
        self.slopes_, self.offset_ = fusion * line.slopes, line.offset
        return self

    def llr(self, scores: ArrayLike) -> np.ndarray:
        """The log-likelihood ratio of each row, which does not depend on `prior`."""
        return checked(self, scores) @ self.slopes_ + self.offset_

    def decision_function(self, scores: ArrayLike) -> np.ndarray:
        """The log-odds of the second class."""
        check_share("prior", self.prior, zero=False, one=False)
        return self.llr(scores) + np.log(self.prior / (1 - self.prior))

    def predict_proba(self, scores: ArrayLike) -> np.ndarray:
        return sigmoid(self.decision_function(scores)[:, None] * [-1, 1])

    def predict(self, scores: ArrayLike) -> np.ndarray:
        second = self.decision_function(scores) > 0
        return self.classes_[second.astype(int)]
