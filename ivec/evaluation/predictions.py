"""Predictions as arrays, whether a system, a decision rule or a control made them, and their metrics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivec import metrics
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.systems.scores import SessionScore

LOWER_IS_BETTER = frozenset({"cllr", "rmse", "mae"})
NEGATIVE_KEY, POSITIVE_KEY = "not_depressed", "depressed"
"""The endings of the per-class keys in `metrics.json`, which stay the same whatever a study calls its classes."""
PER_CLASS_METRICS = ("f1", "precision", "recall")


class Scored(NamedTuple):
    """A session, which holds the truth, with the score that a system gave it."""

    session: Session
    score: SessionScore


class Round(NamedTuple):
    """The sessions that one model was trained on, and the held-out rows that it scored.

    A dev or test split is one round, and so is each fold of a cross-validation.
    """

    training: Sequence[Session]
    scored: Sequence[Scored]

    @property
    def held_out(self) -> list[Session]:
        return [row.session for row in self.scored]


Repeat = Sequence[Round]
"""The folds of one repeat of a cross-validation, which together score each session once."""


def pool_folds(repeat: Repeat) -> list[Scored]:
    """Return the held-out rows of all the folds."""
    return [row for fold in repeat for row in fold.scored]


def select_rows(repeat: Repeat, condition: Callable[[Session], bool]) -> Repeat:
    """Return the folds with only those held-out rows whose session meets the condition."""
    return [Round(fold.training, [row for row in fold.scored if condition(row.session)]) for fold in repeat]


def float_array(values: Iterable[float | None]) -> np.ndarray:
    """Return the values as floats, with NaN for None."""
    return np.array(list(values), dtype=float)


def has_truth(session: Session) -> bool:
    """Return whether the session has a label or a score to compare a prediction with."""
    return session.label is not None or session.score is not None


@dataclass(frozen=True)
class Predictions:
    """Each array has one value for each session. A kind of prediction that was not made is None.

    Parameters
    ----------
    sessions : sequence of Session
        They hold the true labels and scores.
    ranking : ndarray, optional
        Any value that is higher for the positive class. The AUC is computed from it.
    decisions : ndarray, optional
        1 where the session is called positive.
    llrs : ndarray, optional
        Calibrated log-likelihood ratios.
    severities : ndarray, optional
        Estimates of the true scores.
    """

    sessions: Sequence[Session]
    ranking: np.ndarray | None = None
    decisions: np.ndarray | None = None
    llrs: np.ndarray | None = None
    severities: np.ndarray | None = None

    @classmethod
    def of_system(cls, rows: Sequence[Scored]) -> Predictions:
        """Collect a system's scores. They are ranked by the calibrated llr or, without that, by the raw one."""
        llrs = _score_field(rows, "calibrated_llr")
        return cls(
            sessions=[row.session for row in rows],
            ranking=_score_field(rows, "llr") if llrs is None else llrs,
            decisions=_score_field(rows, "decision"),
            llrs=llrs,
            severities=_score_field(rows, "severity"),
        )

    @classmethod
    def concatenate(cls, folds: Sequence[Predictions]) -> Predictions:
        """Pool the folds. A kind of prediction that any of them lacks is left out."""
        arrays = {}
        for name in ("ranking", "decisions", "llrs", "severities"):
            parts = [getattr(fold, name) for fold in folds]
            if all(part is not None for part in parts):
                arrays[name] = np.concatenate(parts)
        return cls([session for fold in folds for session in fold.sessions], **arrays)

    @property
    def labels(self) -> np.ndarray:
        """The true classes, with NaN where a session has none."""
        return float_array(session.label for session in self.sessions)

    @property
    def true_scores(self) -> np.ndarray:
        """The scores that `severities` estimates, with NaN where a session has none."""
        return float_array(session.score for session in self.sessions)

    def measure(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Return every metric that these predictions allow, with a value for each row of `weights`."""
        return self._classification_metrics(weights) | self._regression_metrics(weights)

    def _classification_metrics(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        known = ~np.isnan(self.labels)
        labels, weights = self.labels[known], weights[:, known]
        values = {}
        if self.ranking is not None:
            values["auc"] = metrics.auc(labels, self.ranking[known], weights)
        if self.decisions is not None:
            counts = metrics.confusion(labels, self.decisions[known], weights)
            for name in ("macro_f1", "weighted_f1", "sensitivity", "specificity", "accuracy"):
                values[name] = getattr(counts, name)
            for key, class_counts in ((POSITIVE_KEY, counts), (NEGATIVE_KEY, counts.negative_class)):
                for name in PER_CLASS_METRICS:
                    values[f"{name}_{key}"] = getattr(class_counts, name)
        if self.llrs is not None:
            values["cllr"] = metrics.cllr(labels, self.llrs[known], weights)
        return values

    def _regression_metrics(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        if self.severities is None:
            return {}
        known = ~np.isnan(self.true_scores)
        truth, estimates, weights = self.true_scores[known], self.severities[known], weights[:, known]
        return {
            "rmse": metrics.rmse(truth, estimates, weights),
            "mae": metrics.mae(truth, estimates, weights),
            "ccc": metrics.ccc(truth, estimates, weights),
        }


def _score_field(rows: Sequence[Scored], name: str) -> np.ndarray | None:
    """Return one field of every row's score, or None if any row lacks it."""
    values = [getattr(row.score, name) for row in rows]
    if None in values:
        return None
    array = float_array(values)
    if not np.isfinite(array).all():
        session = rows[int(np.isfinite(array).argmin())].session.name
        raise IvecError(f"The {name} of session {session} is not finite. Check its features, or exclude it.")
    return array
