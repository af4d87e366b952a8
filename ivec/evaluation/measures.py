"""The metrics of some held-out rows with their counts and intervals, in the form that `metrics.json` has them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ivec.corpus.target import Target
from ivec.evaluation.bootstrap import Draws, SpeakerBootstrap, summarise
from ivec.evaluation.labels import METRIC_NAMES
from ivec.evaluation.predictions import PER_CLASS_METRICS, Predictions, Scored, class_keys

RowsByRepeat = Sequence[Sequence[Scored]]


def metric_keys(target: Target) -> list[str]:
    """Return the metrics that every split of a study has, in the order of the result files."""
    keys = reversed(class_keys(2)) if len(target.class_names) == 2 else class_keys(len(target.class_names))
    return [*METRIC_NAMES, *(f"{name}_{key}" for key in keys for name in PER_CLASS_METRICS)]


def bootstrap_of(rows_by_repeat: RowsByRepeat, seed: int) -> SpeakerBootstrap:
    return SpeakerBootstrap((row.session for rows in rows_by_repeat for row in rows), seed)


def measure_rows(rows_by_repeat: RowsByRepeat, target: Target, seed: int) -> dict[str, Any]:
    """Measure a part of a split, such as one subgroup."""
    draws = bootstrap_of(rows_by_repeat, seed).measure([Predictions.of_system(rows) for rows in rows_by_repeat])
    return metrics_and_counts(rows_by_repeat, draws, target)


def metrics_and_counts(rows_by_repeat: RowsByRepeat, draws: Draws, target: Target) -> dict[str, Any]:
    sessions = {row.session.name: row.session for rows in rows_by_repeat for row in rows}.values()
    undefined = np.array([np.nan])
    estimates = summarise({name: draws.get(name, undefined) for name in metric_keys(target)})
    intervals = estimates.pop("intervals")
    labels = range(len(target.class_names))
    return {
        **estimates,
        "sessions": len(sessions),
        "speakers": len({session.speaker for session in sessions}),
        "speakers_by_class": [len({part.speaker for part in sessions if part.label == label}) for label in labels],
        "intervals": intervals,
    }


def confusion_matrix(rows: Sequence[Scored], target: Target) -> list[list[int]]:
    """Return the counts of the labelled sessions, with a row for each true class and a column for each decision."""
    counts = np.zeros((len(target.class_names),) * 2, int)
    for session, score in rows:
        if session.label is not None:
            counts[session.label, score.class_index] += 1
    return counts.tolist()
