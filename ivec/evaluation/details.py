"""Results from the scores' `details`: severity classes, the spread over an ensemble's seeds, and attention."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ivec.evaluation.bootstrap import SpeakerBootstrap, summarise
from ivec.evaluation.predictions import Repeat, Round, Scored, float_array, pool_folds, select_rows
from ivec.metrics import Value, mae, rmse
from ivec.models.severity_classes import class_accuracy, class_f1, classes_of
from ivec.systems import details

CLASS_METRICS = {"class_accuracy": class_accuracy, "class_f1": class_f1}


def detail_results(repeats: Sequence[Repeat], bootstrap: SpeakerBootstrap) -> dict[str, Any]:
    """Return the keys `attention`, `severity_classes` and `seeds`, each only if the scores hold what it needs."""
    results: dict[str, Any] = {}
    all_rows = [row for repeat in repeats for row in pool_folds(repeat)]
    if attention := attention_by_stream(all_rows):
        results["attention"] = {stream: float(shares.mean()) for stream, shares in attention.items()}

    repeats = [select_rows(repeat, lambda session: session.score is not None) for repeat in repeats]
    rows_by_repeat = [pool_folds(repeat) for repeat in repeats]
    if not all(rows_by_repeat) or any(details.CLASS not in row.score.details for row in all_rows):
        return results
    first_details = all_rows[0].score.details
    edges = list(details.under(first_details, details.CLASS_EDGE).values())
    predicted_classes = [_detail(rows, details.CLASS) for rows in rows_by_repeat]
    majority_classes = [np.concatenate([_majority_class(fold, edges) for fold in repeat]) for repeat in repeats]
    results["severity_classes"] = {
        **_class_metrics(rows_by_repeat, predicted_classes, edges, bootstrap),
        "edges": edges,
        "majority_class": _class_metrics(rows_by_repeat, majority_classes, edges, bootstrap),
    }
    if seeds := list(details.under(first_details, details.SEED_SEVERITY)):
        results["seeds"] = _metrics_by_seed(rows_by_repeat, seeds, edges)
    return results


def attention_by_stream(rows: Sequence[Scored]) -> dict[str, np.ndarray]:
    """Return each row's share of the attention, by stream. It is empty for a system without attention."""
    if not rows:
        return {}
    streams = details.under(rows[0].score.details, details.ATTENTION)
    return {stream: _detail(rows, details.ATTENTION + stream) for stream in streams}


def _detail(rows: Sequence[Scored], name: str) -> np.ndarray:
    return float_array(row.score.details[name] for row in rows)


def _true_scores(rows: Sequence[Scored]) -> np.ndarray:
    return float_array(row.session.score for row in rows)


def _class_metrics(
    rows_by_repeat: Sequence[Sequence[Scored]],
    predicted_by_repeat: Sequence[np.ndarray],
    edges: Sequence[float],
    bootstrap: SpeakerBootstrap,
) -> dict[str, Any]:
    """Return the accuracy and the F-score of predicted severity classes with intervals, averaged over repeats."""
    values: dict[str, list[np.ndarray]] = {name: [] for name in CLASS_METRICS}
    for rows, predicted in zip(rows_by_repeat, predicted_by_repeat, strict=True):
        truth = classes_of(_true_scores(rows), edges)
        weights = bootstrap.weights([row.session for row in rows])
        for name, metric in CLASS_METRICS.items():
            values[name].append(metric(truth, predicted, weights))
    return summarise({name: np.mean(by_repeat, axis=0) for name, by_repeat in values.items()})


def _majority_class(fold: Round, edges: Sequence[float]) -> np.ndarray:
    """Predict the commonest class in training or, where that is not at hand, among the scored sessions themselves."""
    sessions = [session for session in fold.training if session.score is not None] or fold.held_out
    classes = classes_of(float_array(session.score for session in sessions), edges)
    return np.full(len(fold.scored), np.bincount(classes, minlength=1).argmax())


def _metrics_by_seed(
    rows_by_repeat: Sequence[Sequence[Scored]], seeds: Sequence[str], edges: Sequence[float]
) -> dict[str, Any]:
    """Measure each member of an ensemble alone, and give the mean and the standard deviation over the members."""

    def spread(metric: Callable[..., Value], truths: Sequence[np.ndarray], prefix: str) -> dict[str, Any]:
        values = []
        for seed in seeds:
            predictions = [_detail(rows, prefix + seed) for rows in rows_by_repeat]
            by_repeat = [metric(truth, predicted) for truth, predicted in zip(truths, predictions, strict=True)]
            values.append(float(np.mean(by_repeat)))
        deviation = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return {"mean": float(np.mean(values)), "sd": deviation, "values": values}

    true_scores = [_true_scores(rows) for rows in rows_by_repeat]
    true_classes = [classes_of(scores, edges) for scores in true_scores]
    return {
        "count": len(seeds),
        "rmse": spread(rmse, true_scores, details.SEED_SEVERITY),
        "mae": spread(mae, true_scores, details.SEED_SEVERITY),
        **{name: spread(metric, true_classes, details.SEED_CLASS) for name, metric in CLASS_METRICS.items()},
    }
