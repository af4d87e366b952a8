"""The support vector machines of Nasir et al. (2016), section 6.2.

scikit-learn fits them. They are kept as plain arrays, so that scoring needs neither scikit-learn nor a pickle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from ivec.models.calibration import LinearModel
from ivec.parallel import thread_map

SGD_UPDATES = 40_000
MAX_EPOCHS = 50
_REGRESSION_LOSSES = {"log_loss": "squared_error", "hinge": "epsilon_insensitive"}
_KERNELS = {"linear": "linear", "polynomial": "poly", "rbf": "rbf"}


def sgd_epochs(rows: int) -> int:
    """Return the number of passes over the rows that gives about SGD_UPDATES updates."""
    return min(ceil(SGD_UPDATES / rows), MAX_EPOCHS)


def fit_sgd(
    vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray, seeds: list[int], **options: float | str
) -> LinearModel:
    """Fit a linear SVM for each seed, and return their mean. `options` are those of `SGDClassifier`.

    Targets that are floats ask for a regression, with the loss that corresponds to the classifier's.
    """
    from sklearn import config_context  # This import is slow.
    from sklearn.linear_model import SGDClassifier, SGDRegressor

    kind = SGDClassifier
    if targets.dtype.kind == "f":
        # A step that grew with the number of dimensions would make the squared error diverge.
        regression = {"loss": _REGRESSION_LOSSES[str(options["loss"])], "eta0": 0.1 / vectors.shape[1]}
        kind, options = SGDRegressor, options | regression

    def fit_one(seed: int) -> np.ndarray:
        svm = kind(max_iter=sgd_epochs(len(vectors)), tol=None, random_state=seed, **options)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm.fit(vectors, targets, sample_weight=weights)
        return np.append(svm.coef_, svm.intercept_)

    mean = np.array(list(thread_map(fit_one, seeds)), np.float64).mean(axis=0)
    return LinearModel(mean[:-1], float(mean[-1]))


@dataclass(frozen=True)
class KernelSvm:
    """An SVM whose kernel is x·y, (γ x·y + 1)^degree or exp(-γ |x - y|²). Call it for the margins of vectors."""

    kernel: str
    gamma: float
    degree: int
    support: np.ndarray
    margin: LinearModel
    """The margin as a function of the kernel's value at each support vector."""

    def __post_init__(self) -> None:
        if self.kernel not in _KERNELS or self.support.ndim != 2 or self.margin.slopes.shape != self.support.shape[:1]:
            raise ValueError("its support vectors do not fit their kernel and weights")

    @classmethod
    def fit(
        cls,
        vectors: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        *,
        kernel: str,
        cost: float,
        gamma: float = 1.0,
        degree: int = 3,
    ) -> KernelSvm:
        """Fit the SVM. `gamma` and a linear kernel's `cost` are per dimension, so that one grid suits any features.

        Targets that are floats ask for a support vector regression.
        """
        from sklearn.svm import SVC, SVR  # This import is slow.

        dims = vectors.shape[1]
        gamma = gamma / dims
        if kernel == "linear":
            cost = cost / dims
        options = {"C": cost, "kernel": _KERNELS[kernel], "gamma": gamma, "degree": degree, "coef0": 1}
        svm = SVR(**options) if targets.dtype.kind == "f" else SVC(random_state=0, **options)
        svm.fit(vectors, targets, weights)
        margin = LinearModel(svm.dual_coef_[0], float(svm.intercept_[0]))
        return cls(kernel, gamma, degree, svm.support_vectors_, margin)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        values = vectors @ self.support.T
        if self.kernel == "polynomial":
            values = (self.gamma * values + 1) ** self.degree
        elif self.kernel == "rbf":
            squares = np.square(vectors, dtype=np.float64).sum(axis=1)[:, None] + np.square(self.support).sum(axis=1)
            values = np.exp(self.gamma * (2 * values - squares))
        return self.margin(values)


def margins_of(svms: Sequence[LinearModel | KernelSvm], vectors: np.ndarray) -> np.ndarray:
    """Return the margins of one SVM, or a column for each of several."""
    return svms[0](vectors) if len(svms) == 1 else np.column_stack([svm(vectors) for svm in svms])
