"""Checks of the estimators' parameters and data."""

from copy import copy
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ivec.errors import IvecError
from ivec.models.vectors import ClassStats

Estimator = TypeVar("Estimator")


def check_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise IvecError(f"{name} = {value!r} is not allowed. Give a whole number, {least} or more.")


def check_share(name: str, value: object, *, zero: bool = True, one: bool = True) -> None:
    """`zero` and `one` allow the ends themselves."""
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (zero and value == 0) or (one and value == 1)):
        raise IvecError(
            f"{name} = {value!r} is not allowed. "
            f"Give a number that is {'at least' if zero else 'above'} 0 and {'at most' if one else 'below'} 1."
        )


def seed_of(random_state: int | np.random.RandomState | None) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    check_whole("random_state", random_state, 0)
    return random_state


def checked(fitted: BaseEstimator, matrix: ArrayLike, dtype: DTypeLike = np.float64) -> np.ndarray:
    check_is_fitted(fitted)
    return validate_data(fitted, matrix, dtype=dtype, order="C", reset=False)


def labelled(estimator: BaseEstimator, vectors: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Training vectors, the classes, and the number of each vector's class."""
    matrix, labels = validate_data(estimator, vectors, y, dtype=np.float64)
    check_classification_targets(labels)
    return matrix, *np.unique(labels, return_inverse=True)


def classes_of(estimator: BaseEstimator, vectors: ArrayLike, y: ArrayLike) -> ClassStats:
    matrix, _, numbers = labelled(estimator, vectors, y)
    classes = ClassStats.of(matrix, numbers)
    classes.check_classes(type(estimator).__name__)
    return classes


def if_fitted(name: str, given: Any, kinds: tuple[type[Estimator], ...]) -> Estimator | None:
    """An estimator that was given as a parameter, as a copy that fitting the original again does not change."""
    inner = given.estimator if isinstance(given, FrozenEstimator) else given
    if not isinstance(inner, kinds):
        raise IvecError(f"{name} = {given!r} is not allowed. Give a {' or '.join(kind.__name__ for kind in kinds)}.")
    return copy(inner) if hasattr(inner, "model_") else None
