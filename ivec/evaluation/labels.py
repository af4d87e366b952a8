"""How the names of metrics and splits, and their numbers, are written for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any

from ivec.corpus.target import Target

METRIC_NAMES = {
    "auc": "AUC",
    "uar": "UAR",
    "macro_f1": "macro F1",
    "weighted_f1": "weighted F1",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "accuracy": "accuracy",
    "cllr": "Cllr",
    "rmse": "RMSE",
    "mae": "MAE",
    "ccc": "CCC",
    "pearson": "Pearson's r",
    "spearman": "Spearman's ρ",
    "r2": "R²",
    "coverage": "coverage of the 90% interval",
}
SEVERITY_NAMES = {"rmse": "RMSE", "mae": "MAE", "class_accuracy": "class accuracy", "class_f1": "class F-score"}
GENDERS = {"f": "female", "m": "male"}
ABSENT = "-"
"""What a cell shows in place of a value that is undefined."""
CLASSES_NOTE = (
    "The classes are bands of the score, and their F-score weights each class by its size. "
    "The constant answer is the training mean, or the majority class."
)
INTERVALS_NOTE = "Brackets hold 95% intervals over speakers."


def headline(target: Target) -> tuple[str, ...]:
    """Return the metrics that a short table shows. The first is the one that is tested against chance."""
    if target.is_regression:
        return "pearson", "r2", "rmse", "mae"
    return ("uar", "auc", "macro_f1", "cllr", "rmse") if target.is_multiclass else ("auc", "macro_f1", "cllr", "rmse")


def chance_level(target: Target) -> float:
    """Return what guessing gives on the first metric of `headline`."""
    return 0 if target.is_regression else 1 / len(target.class_names)


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric)


def split_name(split: str) -> str:
    return "cross-validation" if split == "cv" else split


def number(value: float | None, digits: int = 2, sign: str = "") -> str:
    """Format a number, never as -0.00. With `sign="+"`, a positive one shows its sign too."""
    return ABSENT if value is None else f"{value:{sign}z.{digits}f}"


def percent(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}%"


def interval_of(result: Mapping[str, Any], metric: str) -> Sequence[float | None]:
    """Return the bounds of a metric's interval, which are both None where it has none."""
    return result.get("intervals", {}).get(metric) or (None, None)


def with_interval(result: Mapping[str, Any], metric: str, digits: int = 2, sign: str = "") -> str:
    """Format a metric and its interval, as in `0.89 [0.76, 0.98]`."""
    text = number(result.get(metric), digits, sign)
    low, high = interval_of(result, metric)
    return text if low is None else f"{text} [{number(low, digits, sign)}, {number(high, digits, sign)}]"


def p_value_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in `1 trial` and `1,200 trials`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_prose(names: Sequence[str], conjunction: str) -> str:
    """Join one or more names, as in `a, b and c`."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]


def printable(text: str) -> str:
    """Replace line breaks and control characters by spaces, since a user's table can hold any."""
    return "".join(character if character.isprintable() else " " for character in text)
