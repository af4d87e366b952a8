"""The evaluation of one split, from its held-out scores to all that `metrics.json` says about it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ivec.corpus.target import TWO_CLASSES, Target
from ivec.evaluation.bootstrap import SpeakerBootstrap, summarise
from ivec.evaluation.change import visit_results
from ivec.evaluation.checks import Checks
from ivec.evaluation.confounding import compare_with_controls
from ivec.evaluation.details import detail_results
from ivec.evaluation.labels import headline
from ivec.evaluation.measures import RowsByRepeat, bootstrap_of, confusion_matrix, measure_rows, metrics_and_counts
from ivec.evaluation.permutation import beats_chance, permutation_test
from ivec.evaluation.predictions import Predictions, Repeat, float_array, pool_folds
from ivec.evaluation.subgroups import subgroup_results
from ivec.evaluation.verdict import is_sound, verdict
from ivec.systems.scores import SessionScore


def evaluate(
    repeats: Sequence[Repeat], target: Target = TWO_CLASSES, checks: Checks | None = None, *, seed: int = 0
) -> dict[str, Any]:
    """Measure a system's held-out scores, and set them against chance and the controls.

    Parameters
    ----------
    repeats : sequence of sequences of Round
        A dev or test split is `[[Round(training, scored)]]`. A cross-validation has a list of folds for each repeat.
        The folds of a repeat are pooled, and the metrics are averaged over the repeats.
    target : Target
        What was predicted.
    checks : Checks, optional
        What is known about the recordings.
    seed : int
        Seeds the bootstrap and the permutation test.

    Returns
    -------
    dict
        The metrics, intervals, controls and verdict, ready for JSON. What is undefined is None. `docs/results.md`
        describes the keys.
    """
    checks = checks or Checks()
    heard = {row.session.name for row in pool_folds(repeats[0])} & checks.heard_in_training.keys()
    repeats = [checks.applied_to(repeat) for repeat in repeats]
    rows_by_repeat = [pool_folds(repeat) for repeat in repeats]
    bootstrap = bootstrap_of(rows_by_repeat, seed)
    system = [Predictions.of_system(rows) for rows in rows_by_repeat]
    draws = bootstrap.measure(system)
    permutation = permutation_test(system, headline(target)[0], seed)
    above_chance = beats_chance(permutation)
    result = {
        **metrics_and_counts(rows_by_repeat, draws, target),
        "repeats": len(repeats),
        "folds": len(repeats[0]),
        "classes": list(target.class_names),
        "confusion": confusion_matrix(rows_by_repeat[0], target),
        **_by_person(repeats, target, seed),
        **subgroup_results(rows_by_repeat, target, bootstrap, seed),
        **visit_results(rows_by_repeat, seed),
        "rules": _other_decision_rules(rows_by_repeat, bootstrap) if len(target.class_names) == 2 else {},
        **compare_with_controls(
            repeats, draws, bootstrap, target=target, conditions=checks.conditions, above_chance=above_chance, seed=seed
        ),
        "permutation": permutation,
        **detail_results(repeats, bootstrap),
        "left_out": {name: reason for repeat in repeats for fold in repeat for name, reason in fold.refusals.items()},
        "heard_in_training": {name: checks.heard_in_training[name] for name in sorted(heard)},
        "voices_recur": checks.voices_recur_widely and len(repeats[0]) > 1,
        "warnings": list(checks.warnings),
    }
    return result | {"sound": is_sound(result), "verdict": verdict(result)}


def _by_person(repeats: Sequence[Repeat], target: Target, seed: int) -> dict[str, Any]:
    people = [[row for fold in repeat for row in fold.people] for repeat in repeats]
    if not 0 < len(people[0]) < len(pool_folds(repeats[0])):
        return {}
    return {"per_speaker": measure_rows(people, target, seed) | {"confusion": confusion_matrix(people[0], target)}}


def _other_decision_rules(rows_by_repeat: RowsByRepeat, bootstrap: SpeakerBootstrap) -> dict[str, Any]:
    """Measure the two rules of Nasir et al. (2016, section 7.2): the summed llr, and a vote of the splices."""

    def measure(margin_of: Callable[[SessionScore], Any]) -> dict[str, Any]:
        """A session is called positive where its margin is above zero."""
        predictions = []
        for rows in rows_by_repeat:
            margins = float_array(margin_of(row.score) for row in rows)
            predictions.append(Predictions([row.session for row in rows], ranking=margins, decisions=margins > 0))
        return summarise(bootstrap.measure(predictions))

    results = {"summed_llr": measure(lambda score: score.llr)}
    if all(row.score.splice_llrs for rows in rows_by_repeat for row in rows):
        results["majority_vote"] = measure(lambda score: np.mean(np.greater(score.splice_llrs, 0)) - 0.5)
    return results
