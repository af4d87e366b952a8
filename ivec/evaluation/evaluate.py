"""The evaluation of one split, from its held-out scores to all that `metrics.json` says about it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ivec.evaluation.bootstrap import Draws, SpeakerBootstrap, advantage, differences, summarise
from ivec.evaluation.controls import folds_within_split, run_controls
from ivec.evaluation.details import detail_results
from ivec.evaluation.labels import GENDERS, METRIC_NAMES
from ivec.evaluation.permutation import beats_chance, permutation_test
from ivec.evaluation.predictions import (
    NEGATIVE_KEY,
    PER_CLASS_METRICS,
    POSITIVE_KEY,
    Predictions,
    Repeat,
    Scored,
    float_array,
    has_truth,
    pool_folds,
    select_rows,
)
from ivec.evaluation.verdict import verdict
from ivec.systems.scores import SessionScore

METRICS = (
    *METRIC_NAMES,
    *(f"{name}_{POSITIVE_KEY}" for name in PER_CLASS_METRICS),
    *(f"{name}_{NEGATIVE_KEY}" for name in PER_CLASS_METRICS),
)
"""The metrics that every split has, in the order of the result files."""

RowsByRepeat = Sequence[Sequence[Scored]]


def evaluate(repeats: Sequence[Repeat], *, seed: int = 0) -> dict[str, Any]:
    """Measure a system's held-out scores, and set them against chance and the controls.

    Parameters
    ----------
    repeats : sequence of sequences of Round
        A dev or test split is `[[Round(training, scored)]]`. A cross-validation has a list of folds for each repeat.
        The folds of a repeat are pooled, and the metrics are averaged over the repeats.
    seed : int
        Seeds the bootstrap and the permutation test.

    Returns
    -------
    dict
        The metrics, intervals, controls and verdict, ready for JSON. What is undefined is None. `docs/results.md`
        describes the keys.
    """
    repeats = [select_rows(repeat, has_truth) for repeat in repeats]
    rows_by_repeat = [pool_folds(repeat) for repeat in repeats]
    bootstrap = _speaker_bootstrap(rows_by_repeat, seed)
    system = [Predictions.of_system(rows) for rows in rows_by_repeat]
    draws = bootstrap.measure(system)
    permutation = permutation_test(system, seed)
    result = {
        **_metrics_and_counts(rows_by_repeat, draws),
        "repeats": len(repeats),
        "folds": len(repeats[0]),
        "by_gender": _by_gender(rows_by_repeat, seed),
        "rules": _other_decision_rules(rows_by_repeat, bootstrap),
        **_compare_with_controls(repeats, draws, bootstrap, seed, above_chance=beats_chance(permutation)),
        "permutation": permutation,
        **detail_results(repeats, bootstrap),
    }
    result["verdict"] = verdict(result)
    return result


def _speaker_bootstrap(rows_by_repeat: RowsByRepeat, seed: int) -> SpeakerBootstrap:
    return SpeakerBootstrap((row.session for rows in rows_by_repeat for row in rows), seed)


def _metrics_and_counts(rows_by_repeat: RowsByRepeat, draws: Draws) -> dict[str, Any]:
    sessions = {row.session.name: row.session for rows in rows_by_repeat for row in rows}.values()
    negative_speakers = {session.speaker for session in sessions if session.label == 0}
    positive_speakers = {session.speaker for session in sessions if session.label == 1}
    undefined = np.array([np.nan])
    estimates = summarise({name: draws.get(name, undefined) for name in METRICS})
    intervals = estimates.pop("intervals")
    return {
        **estimates,
        "sessions": len(sessions),
        "speakers": len({session.speaker for session in sessions}),
        "speakers_by_class": [len(negative_speakers), len(positive_speakers)],
        "intervals": intervals,
    }


def _by_gender(rows_by_repeat: RowsByRepeat, seed: int) -> dict[str, Any]:
    results = {}
    for gender in GENDERS:
        subgroup = [[row for row in rows if row.session.gender == gender] for rows in rows_by_repeat]
        if all(subgroup):
            draws = _speaker_bootstrap(subgroup, seed).measure([Predictions.of_system(rows) for rows in subgroup])
            results[gender] = _metrics_and_counts(subgroup, draws)
    return results


def _other_decision_rules(rows_by_repeat: RowsByRepeat, bootstrap: SpeakerBootstrap) -> dict[str, Any]:
    """Measure the two rules of Nasir et al. (2016, section 7.2): the summed llr, and a vote of the splices."""

    def measure(margin_of: Callable[[SessionScore], float]) -> dict[str, Any]:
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


def _compare_with_controls(
    repeats: Sequence[Repeat], system: Draws, bootstrap: SpeakerBootstrap, seed: int, *, above_chance: bool
) -> dict[str, Any]:
    learned_on = "training"
    first_fold = repeats[0][0]
    lacks_training_set = len(repeats) == 1 and len(repeats[0]) == 1 and not first_fold.training
    if lacks_training_set and (folds := folds_within_split(first_fold.scored, seed)):
        repeats, learned_on = [folds], "scored"
    results = {}
    for control, predictions in run_controls(repeats):
        draws = dict(bootstrap.measure(predictions))
        if control.key == "training_mean":
            # A constant has no concordance. Across folds its CCC would only reflect how they were dealt.
            draws["ccc"] = 0 * draws["ccc"]
        difference = differences(system, draws)
        lead = advantage(difference, control.judged_by)
        beaten = None if lead is None else lead > 0
        if beaten and control.judged_by == "auc" and not above_chance:
            # A useless control can fall below 0.5, above all when folds are pooled. Passing it is no merit.
            beaten = False
        results[control.key] = {
            "name": control.name,
            **summarise(draws),
            "judged_by": control.judged_by,
            "difference": difference,
            "beaten": beaten,
        }
    return {"controls": results, "controls_learned_on": learned_on}
