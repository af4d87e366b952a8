"""Answers about sessions as arrays, whether a system, a rule or a control gave them, and their metrics."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivec import metrics
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.systems.scores import SessionScore

LOWER_IS_BETTER = frozenset({"cllr", "rmse", "mae"})


class Scored(NamedTuple):
    session: Session
    score: SessionScore


class Round(NamedTuple):
    """One trained model's held-out rows, and the sessions that it was trained on."""

    training: Sequence[Session]
    scored: Sequence[Scored]


def column(values: Iterable[float | None]) -> np.ndarray:
    """Floats, with NaN for None."""
    return np.array(list(values), dtype=float)


def has_truth(session: Session) -> bool:
    return session.label is not None or session.score is not None


@dataclass(frozen=True)
class Predictions:
    """One value per session in each array. A kind of answer that is not given is None."""

    sessions: Sequence[Session]
    ranking: np.ndarray | None = None
    decisions: np.ndarray | None = None
    llrs: np.ndarray | None = None
    severities: np.ndarray | None = None

    @classmethod
    def of_system(cls, rows: Sequence[Scored]) -> "Predictions":
        def complete(name: str) -> np.ndarray | None:
            values = [getattr(row.score, name) for row in rows]
            if None in values:
                return None
            array = column(values)
            if not np.isfinite(array).all():
                session = rows[int(np.isfinite(array).argmin())].session.name
                raise IvecError(f"The {name} of session {session} is not finite. Check its features, or exclude it.")
            return array

        llrs = complete("calibrated_llr")
        ranking = complete("llr") if llrs is None else llrs
        return cls([row.session for row in rows], ranking, complete("decision"), llrs, complete("severity"))

    @property
    def labels(self) -> np.ndarray:
        return column(session.label for session in self.sessions)

    @property
    def ratings(self) -> np.ndarray:
        """The true scores, which `severities` estimates."""
        return column(session.score for session in self.sessions)

    def measure(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric that these kinds of answer have, for each row of `weights` (draws, sessions)."""
        return self._class_metrics(weights) | self._severity_metrics(weights)

    def _class_metrics(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        known = ~np.isnan(self.labels)
        labels, weights = self.labels[known], weights[:, known]
        values = {}
        if self.ranking is not None:
            values["auc"] = metrics.auc(labels, self.ranking[known], weights)
        if self.decisions is not None:
            counts = metrics.confusion(labels, self.decisions[known], weights)
            for name in ("macro_f1", "weighted_f1", "sensitivity", "specificity", "accuracy"):
                values[name] = getattr(counts, name)
            for key, of_class in (("depressed", counts), ("not_depressed", counts.negative_class)):
                values |= {f"{name}_{key}": getattr(of_class, name) for name in ("f1", "precision", "recall")}
        if self.llrs is not None:
            values["cllr"] = metrics.cllr(labels, self.llrs[known], weights)
        return values

    def _severity_metrics(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        if self.severities is None:
            return {}
        known = ~np.isnan(self.ratings)
        arguments = self.ratings[known], self.severities[known], weights[:, known]
        return {metric.__name__: metric(*arguments) for metric in (metrics.rmse, metrics.mae, metrics.ccc)}
