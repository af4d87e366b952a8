"""Change within a person from one visit to the next, and test-retest reliability.

A system can tell people apart well and still be blind to how any one of them changes, so change has its own controls.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ivec import metrics
from ivec.corpus.session import Session
from ivec.corpus.visits import Visits, visit_column, visits_by_person
from ivec.errors import IvecError
from ivec.evaluation.bootstrap import SpeakerBootstrap, advantage, differences, summarise
from ivec.evaluation.measures import RowsByRepeat
from ivec.evaluation.predictions import Scored

STABLE_DEVIATIONS = 0.2
"""A score that moves by no more than this many of its standard deviations counts as unchanged."""


def visit_results(rows_by_repeat: RowsByRepeat, seed: int) -> dict[str, Any]:
    """Return the key `visits` of `metrics.json`, if anybody was recorded at several."""
    rows = [row for repeat in rows_by_repeat for row in repeat]
    of_score = all(row.score.severity is not None for row in rows) and any(
        row.session.score is not None for row in rows
    )
    in_all = set.intersection(*({row.session.name for row in repeat} for repeat in rows_by_repeat))
    sessions = [
        session
        for session, _ in rows_by_repeat[0]
        if session.name in in_all and (session.score if of_score else session.label) is not None
    ]
    if not (column := visit_column(sessions)):
        return {}
    try:
        people = visits_by_person(sessions, column)
    except IvecError as error:
        return {"visits": {"column": column, "problem": str(error)}}
    if not people:
        return {}
    bootstrap = SpeakerBootstrap((visits[0][0] for visits in people), seed)
    by_repeat = [_measure(people, repeat, of_score, bootstrap) for repeat in rows_by_repeat]
    draws = {name: np.mean([values[name] for values in by_repeat], axis=0) for name in by_repeat[0]}
    controls = {}
    # If nobody changes, as with a diagnosis, nothing could beat either control.
    rivals = {"no_change": "change_rmse", "own_first_visit": "later_rmse"} if draws["true_change"][0] > 0 else {}
    for key, system in rivals.items():
        difference = differences({"rmse": draws[system]}, {"rmse": draws["true_change"]})
        lead = advantage(difference, "rmse")
        control = summarise({"rmse": draws["true_change"]})
        controls[key] = control | {
            "system": system,
            "difference": difference,
            "beaten": None if lead is None else lead > 0,
        }
    del draws["true_change"]
    counts = {"people": len(people), "later_visits": sum(len(visits) - 1 for visits in people)}
    facts = {"column": column, "of": "score" if of_score else "class"}
    return {"visits": facts | counts | summarise(draws) | {"controls": controls}}


def score_changes(rows: Sequence[Scored], column: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the estimated change of the score at each later visit, from the person's first."""
    by_name = {row.session.name: row for row in rows if row.session.score is not None}
    people = visits_by_person([row.session for row in by_name.values()], column)
    means = [np.array([_visit_mean(visit, by_name, of_score=True) for visit in visits]) for visits in people]
    true, estimated = np.concatenate([visits[1:] - visits[0] for visits in means])[..., 0].T
    return true, estimated


def _visit_mean(visit: Sequence[Session], rows: Mapping[str, Scored], of_score: bool) -> np.ndarray:
    return np.mean([_truth_and_estimate(rows[session.name], of_score) for session in visit], axis=0)


def _truth_and_estimate(row: Scored, of_score: bool) -> list[Any]:
    """A class is 0 or 1 and its estimate is its probability. With more than two, there is such a pair for each."""
    session, score = row
    if of_score:
        return [[session.score], [score.severity]]
    if not score.class_llrs:
        return [[session.label], [score.decision if score.probability is None else score.probability]]
    unit = np.eye(len(score.class_llrs))
    return [unit[session.label], list(score.probabilities.values()) or unit[score.class_index]]


def _measure(
    people: Sequence[Visits], rows: Sequence[Scored], of_score: bool, bootstrap: SpeakerBootstrap
) -> dict[str, np.ndarray]:
    mean_of = partial(_visit_mean, rows={row.session.name: row for row in rows}, of_score=of_score)
    pairs = [(visits[0], later, number == 0) for visits in people for number, later in enumerate(visits[1:])]
    first_truth, first_estimate = np.array([mean_of(first) for first, _, _ in pairs]).transpose(1, 0, 2)
    truth, estimate = np.array([mean_of(later) for _, later, _ in pairs]).transpose(1, 0, 2)
    weights = bootstrap.weights([first[0] for first, _, _ in pairs])
    true_change, change = truth - first_truth, estimate - first_estimate
    is_second = np.array([is_second for *_, is_second in pairs])
    tolerance = STABLE_DEVIATIONS * np.concatenate([first_truth, truth]).std() if of_score else 1e-9
    is_stable = is_second & (np.abs(true_change).max(axis=1) <= tolerance)

    def rmse(errors: np.ndarray) -> np.ndarray:
        return metrics.rmse(np.sqrt(np.mean(errors**2, axis=1)), 0, weights)

    def mean_over_classes(metric: Any, first: np.ndarray, second: np.ndarray, among: np.ndarray) -> np.ndarray:
        return metrics.mean_where_defined(
            [metric(*pair, weights * among) for pair in zip(first.T, second.T, strict=True)]
        )

    return {
        "true_change": rmse(true_change),
        "change_rmse": rmse(change - true_change),
        "change_pearson": mean_over_classes(metrics.pearson, true_change, change, np.ones(len(pairs))),
        "later_rmse": rmse(estimate - truth),
        "icc": mean_over_classes(metrics.icc, first_estimate, estimate, is_second),
        "icc_stable": mean_over_classes(metrics.icc, first_estimate, estimate, is_stable),
        "icc_of_truth": mean_over_classes(metrics.icc, first_truth, truth, is_second),
    }
