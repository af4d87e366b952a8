"""How metrics, splits and figures are written for people."""

from collections.abc import Mapping, Sequence
from typing import Any

METRIC_NAMES = {
    "auc": "AUC",
    "macro_f1": "macro F1",
    "weighted_f1": "weighted F1",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "accuracy": "accuracy",
    "cllr": "Cllr",
    "rmse": "RMSE",
    "mae": "MAE",
    "ccc": "CCC",
}
SEVERITY_NAMES = {"rmse": "RMSE", "mae": "MAE", "class_accuracy": "class accuracy", "class_f1": "class F-score"}
HEADLINE = ("auc", "macro_f1", "cllr", "rmse")
GENDERS = {"f": "female", "m": "male"}
ABSENT = "-"
CLASSES_NOTE = (
    "The classes are bands of the score, and their F-score weights each class by its size. "
    "The constant answer is the training mean, or the majority class."
)
BRACKETS = "Brackets hold 95% intervals over speakers."


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric)


def split_name(split: str) -> str:
    return "cross-validation" if split == "cv" else split


def number(value: float | None, digits: int = 2, sign: str = "") -> str:
    return ABSENT if value is None else f"{value:{sign}z.{digits}f}"


def percent(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}%"


def with_interval(result: Mapping[str, Any], metric: str, digits: int = 2, sign: str = "") -> str:
    """Such as `0.89 [0.76, 0.98]`."""
    text = number(result.get(metric), digits, sign)
    bounds = result.get("intervals", {}).get(metric)
    return f"{text} [{', '.join(number(bound, digits, sign) for bound in bounds)}]" if bounds else text


def p_value_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_prose(names: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]


def printable(text: str) -> str:
    """One line that a terminal shows as it is, whatever a user's table held."""
    return "".join(character if character.isprintable() else " " for character in text)
