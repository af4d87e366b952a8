"""Checks of the estimators' parameters and data."""

from copy import copy
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ivec.errors import IvecError
from ivec.models.vectors import ClassStats


def check_whole(name: str, value: object, least: int) -> None:
    """Refuse a parameter that is not a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise IvecError(f"{name} = {value!r} is not allowed. Give a whole number, {least} or more.")


def check_share(name: str, value: object, *, allow_zero: bool = True, allow_one: bool = True) -> None:
    """Refuse a parameter that is not a number between 0 and 1."""
    if isinstance(value, Real) and (0 < float(value) < 1 or (allow_zero and value == 0) or (allow_one and value == 1)):
        return
    lower = "at least" if allow_zero else "above"
    upper = "at most" if allow_one else "below"
    raise IvecError(f"{name} = {value!r} is not allowed. Give a number that is {lower} 0 and {upper} 1.")


def check_not_negative(name: str, value: object) -> None:
    """Refuse a parameter that is not a finite number of at least 0."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise IvecError(f"{name} = {value!r} is not allowed. Give a number, 0 or more.")


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    """Turn any of scikit-learn's forms of `random_state` into a seed."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    check_whole("random_state", random_state, 0)
    return random_state


def checked(fitted: BaseEstimator, matrix: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return the input of a fitted estimator as a finite matrix with the number of columns that it was fitted on."""
    check_is_fitted(fitted)
    return validate_data(fitted, matrix, dtype=dtype, order="C", reset=False)


def labelled(estimator: BaseEstimator, vectors: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the training vectors, the sorted classes, and the index of each vector's class."""
    matrix, labels = validate_data(estimator, vectors, y, dtype=np.float64)
    check_classification_targets(labels)
    return matrix, *np.unique(labels, return_inverse=True)


def class_stats(estimator: BaseEstimator, vectors: ArrayLike, y: ArrayLike) -> ClassStats:
    """Return the statistics of labelled training vectors."""
    matrix, _, class_indices = labelled(estimator, vectors, y)
    classes = ClassStats.of(matrix, class_indices)
    classes.check_classes(type(estimator).__name__)
    return classes


def if_fitted[Estimator](name: str, given: Any, kinds: tuple[type[Estimator], ...]) -> Estimator | None:
    """Return a copy of an estimator that was given as a parameter, or None if it is not fitted.

    Fitting the original again does not change the copy.
    """
    inner = given.estimator if isinstance(given, FrozenEstimator) else given
    if not isinstance(inner, kinds):
        raise IvecError(f"{name} = {given!r} is not allowed. Give a {' or '.join(kind.__name__ for kind in kinds)}.")
    return copy(inner) if hasattr(inner, "model_") else None
