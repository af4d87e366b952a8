"""Figures from the scores' `details`: severity classes, the spread over seeds, and the attention per stream."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ivec.evaluation.bootstrap import SpeakerBootstrap, summarise
from ivec.evaluation.predictions import Round, Scored, column
from ivec.metrics import mae, rmse
from ivec.models.severity_classes import class_accuracy, class_f1, classes_of
from ivec.systems import details

CLASS_METRICS = {"class_accuracy": class_accuracy, "class_f1": class_f1}


def detailed_figures(repeats: Sequence[Sequence[Round]], bootstrap: SpeakerBootstrap) -> dict[str, Any]:
    """Further keys of `metrics.json`, each only where the scores hold what it needs."""
    rows = [row for repeat in repeats for one in repeat for row in one.scored]
    result: dict[str, Any] = {}
    if shares := attention_of(rows):
        result["attention"] = {name: float(values.mean()) for name, values in shares.items()}
    rated = [
        [Round(one.training, [row for row in one.scored if row.session.score is not None]) for one in repeat]
        for repeat in repeats
    ]
    pooled = [[row for one in repeat for row in one.scored] for repeat in rated]
    if all(pooled) and all(details.CLASS in row.score.details for row in rows):
        edges = list(details.under(rows[0].score.details, details.CLASS_EDGE).values())
        truths = [classes_of(column(row.session.score for row in own), edges) for own in pooled]

        def measured(called: Sequence[np.ndarray]) -> dict[str, Any]:
            draws = [bootstrap.weights([row.session for row in own]) for own in pooled]
            return summarise(
                {
                    name: np.mean(list(map(metric, truths, called, draws)), axis=0)
                    for name, metric in CLASS_METRICS.items()
                }
            )

        result["severity_classes"] = measured([_detail(own, details.CLASS) for own in pooled]) | {
            "edges": edges,
            "majority_class": measured([np.concatenate([_majority(one, edges) for one in own]) for own in rated]),
        }
        if seeds := list(details.under(rows[0].score.details, details.SEED_SEVERITY)):
            result["seeds"] = _over_seeds(seeds, pooled, truths)
    return result


def attention_of(rows: Sequence[Scored]) -> dict[str, np.ndarray]:
    """By stream, each row's share."""
    names = details.under(rows[0].score.details, details.ATTENTION) if rows else {}
    return {name: _detail(rows, details.ATTENTION + name) for name in names}


def _detail(rows: Sequence[Scored], name: str) -> np.ndarray:
    return column(row.score.details[name] for row in rows)


def _majority(fold: Round, edges: Sequence[float]) -> np.ndarray:
    """The commonest class in training or, where that is not at hand, among the scored sessions themselves."""
    sessions = [one for one in fold.training if one.score is not None] or [row.session for row in fold.scored]
    counts = Counter(classes_of(column(one.score for one in sessions), edges).tolist())
    return np.full(len(fold.scored), max(sorted(counts), key=counts.__getitem__, default=0))


def _over_seeds(
    seeds: Sequence[str], pooled: Sequence[Sequence[Scored]], truths: Sequence[np.ndarray]
) -> dict[str, Any]:
    ratings = [column(row.session.score for row in rows) for rows in pooled]
    sources: dict[str, Any] = {
        "rmse": (rmse, ratings, details.SEED_SEVERITY),
        "mae": (mae, ratings, details.SEED_SEVERITY),
    } | {name: (metric, truths, details.SEED_CLASS) for name, metric in CLASS_METRICS.items()}
    result: dict[str, Any] = {"count": len(seeds)}
    for name, (metric, truth, prefix) in sources.items():
        values = [
            float(np.mean(list(map(metric, truth, (_detail(rows, prefix + seed) for rows in pooled)))))
            for seed in seeds
        ]
        spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
        result[name] = {"mean": float(np.mean(values)), "sd": spread, "values": values}
    return result
