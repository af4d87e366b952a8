"""Predictions as arrays, whether a system, a decision rule or a control made them, and their metrics."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ivec import metrics
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.models.calibration import log_softmax
from ivec.systems.calibration import Scores
from ivec.systems.people import pooled_sessions
from ivec.systems.scores import SessionScore

LOWER_IS_BETTER = frozenset({"cllr", "rmse", "mae"})
NEGATIVE_KEY, POSITIVE_KEY = "not_depressed", "depressed"
"""The endings of the per-class keys in `metrics.json`, which stay the same whatever a study calls its classes."""
PER_CLASS_METRICS = ("f1", "precision", "recall")
REGRESSION_METRICS = ("rmse", "mae", "ccc", "pearson", "spearman", "r2")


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
    people: Sequence[Scored] = ()
    """The same evidence, pooled over each person's sessions of one class."""
    refusals: Mapping[str, str] = MappingProxyType({})
    """Why the model did not score a session, by the session's name."""
    name: str = ""
    """A fold has a number, or the name of the site or other group that it holds out."""

    @classmethod
    def of(cls, training: Sequence[Session], held_out: Sequence[Session], scores: Scores, name: str = "") -> Round:
        accepted = [session for session in held_out if session.name not in scores.refusals]
        scored = list(map(Scored, accepted, scores.sessions, strict=True))
        people = list(map(Scored, pooled_sessions(accepted), scores.people, strict=True))
        return cls(training, scored, people, scores.refusals, name)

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
    return [
        fold._replace(
            scored=[row for row in fold.scored if condition(row.session)],
            people=[row for row in fold.people if condition(row.session)],
        )
        for fold in repeat
    ]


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
        Any value that is higher for the positive class. The AUC is computed from it. With more than two classes, this
        and `llrs` have a column for each.
    decisions : ndarray, optional
        The class that each session is given, counted from 0.
    llrs : ndarray, optional
        Calibrated log-likelihood ratios.
    severities : ndarray, optional
        Estimates of the true scores.
    bounds : ndarray of shape (sessions, 2), optional
        The intervals around those estimates.
    """

    sessions: Sequence[Session]
    ranking: np.ndarray | None = None
    decisions: np.ndarray | None = None
    llrs: np.ndarray | None = None
    severities: np.ndarray | None = None
    bounds: np.ndarray | None = None

    @classmethod
    def of_system(cls, rows: Sequence[Scored]) -> Predictions:
        """Collect a system's scores. They are ranked by the calibrated llr or, without that, by the raw one."""
        scores = [row.score for row in rows]
        if scores and scores[0].class_llrs:
            raw = np.array([list(score.class_llrs.values()) for score in scores])
            calibrated = [list(score.calibrated_class_llrs.values()) for score in scores]
            llrs = np.array(calibrated) if all(calibrated) else None
            ranking: np.ndarray | None = log_softmax(raw if llrs is None else llrs)
        else:
            llrs = _score_field(rows, "calibrated_llr")
            ranking = _score_field(rows, "llr") if llrs is None else llrs
        low, high = _score_field(rows, "severity_low"), _score_field(rows, "severity_high")
        return cls(
            sessions=[row.session for row in rows],
            ranking=ranking,
            decisions=_score_field(rows, "class_index"),
            llrs=llrs,
            severities=_score_field(rows, "severity"),
            bounds=None if low is None or high is None else np.column_stack([low, high]),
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

    @property
    def num_classes(self) -> int:
        return 0 if self.ranking is None else 2 if self.ranking.ndim == 1 else self.ranking.shape[1]

    def truth_and_output(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the truth and the prediction, as columns: one for the score or for two classes, else one each."""
        if self.ranking is None:
            assert self.severities is not None
            return self.true_scores[:, None], self.severities[:, None]
        labels = self.labels[:, None]
        if self.num_classes == 2:
            return labels, self.ranking[:, None]
        return np.where(np.isnan(labels), np.nan, labels == np.arange(self.num_classes)), self.ranking

    def measure(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Return every metric that these predictions allow, with a value for each row of `weights`."""
        return self._classification_metrics(weights) | self._regression_metrics(weights)

    def _classification_metrics(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        if self.ranking is None:
            return {}
        known = ~np.isnan(self.labels)
        labels, weights = self.labels[known], _columns(weights, known)
        auc = (metrics.auc if self.num_classes == 2 else metrics.mean_auc)(labels, self.ranking[known], weights)
        if self.decisions is None:
            return {"auc": auc}
        decisions = self.decisions[known]
        by_class = [
            metrics.confusion(labels == label, decisions == label, weights) for label in range(self.num_classes)
        ]
        values = {"auc": auc, **metrics.class_metrics(by_class)}
        if self.num_classes == 2:
            values |= {"sensitivity": by_class[1].recall, "specificity": by_class[0].recall}
        for key, counts in zip(class_keys(self.num_classes), by_class, strict=True):
            values |= {f"{name}_{key}": getattr(counts, name) for name in PER_CLASS_METRICS}
        if self.llrs is not None:
            values["cllr"] = metrics.cllr(labels, self.llrs[known], weights)
        return values

    def _regression_metrics(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        known = ~np.isnan(self.true_scores)
        if self.severities is None or not known.any():
            return {}
        truth, estimates, weights = self.true_scores[known], self.severities[known], _columns(weights, known)
        values = {name: getattr(metrics, name)(truth, estimates, weights) for name in REGRESSION_METRICS}
        if self.bounds is not None:
            low, high = self.bounds[known].T
            values["coverage"] = metrics.ratio_or_nan(weights @ ((low <= truth) & (truth <= high)), weights.sum(axis=1))
        return values


def class_keys(num_classes: int) -> list[str]:
    """Return the ending that each class gives to the names of `PER_CLASS_METRICS`."""
    return [NEGATIVE_KEY, POSITIVE_KEY] if num_classes == 2 else [f"class{label}" for label in range(num_classes)]


def _columns(weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return weights if wanted.all() else weights[:, wanted]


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
