"""From held-out scores to everything in `metrics.json`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ivec.evaluation.bootstrap import Draws, SpeakerBootstrap, advantage, differences, summarise
from ivec.evaluation.controls import controls, own_folds
from ivec.evaluation.details import detailed_figures
from ivec.evaluation.labels import GENDERS, METRIC_NAMES
from ivec.evaluation.permutation import beats_chance, permutation_test
from ivec.evaluation.predictions import Predictions, Round, Scored, column, has_truth
from ivec.evaluation.verdict import verdict

METRICS = (
    *METRIC_NAMES,
    *(f"{name}_{key}" for key in ("depressed", "not_depressed") for name in ("f1", "precision", "recall")),
)


def evaluate(repeats: Sequence[Sequence[Round]], *, seed: int = 0) -> dict[str, Any]:
    """Metrics, intervals, controls and a verdict, ready for JSON: what is undefined is None.

    A dev or test split is `[[Round(training, scored)]]`. Cross-validation gives one list of folds per repeat: the
    folds of a repeat are pooled, and the metrics are averaged over repeats.
    """
    repeats = [
        [Round(one.training, [row for row in one.scored if has_truth(row.session)]) for one in repeat]
        for repeat in repeats
    ]
    pooled = [[row for one in repeat for row in one.scored] for repeat in repeats]
    bootstrap = _bootstrap(pooled, seed)
    system = [Predictions.of_system(rows) for rows in pooled]
    draws = bootstrap.measure(system)
    permutation = permutation_test(system, seed)
    result = _figures(pooled, draws) | {
        "repeats": len(repeats),
        "folds": len(repeats[0]),
        "by_gender": _by_gender(pooled, seed),
        "rules": _rules(pooled, bootstrap),
        **_controls(repeats, draws, bootstrap, seed, above_chance=beats_chance(permutation)),
        "permutation": permutation,
        **detailed_figures(repeats, bootstrap),
    }
    return result | {"verdict": verdict(result)}


def _bootstrap(pooled: Sequence[Sequence[Scored]], seed: int) -> SpeakerBootstrap:
    return SpeakerBootstrap((row.session for rows in pooled for row in rows), seed)


def _figures(pooled: Sequence[Sequence[Scored]], draws: Draws) -> dict[str, Any]:
    sessions = {row.session.name: row.session for rows in pooled for row in rows}.values()
    summary = summarise({name: draws.get(name, np.array([np.nan])) for name in METRICS})
    intervals = summary.pop("intervals")
    return summary | {
        "sessions": len(sessions),
        "speakers": len({session.speaker for session in sessions}),
        "speakers_by_class": [len({one.speaker for one in sessions if one.label == label}) for label in (0, 1)],
        "intervals": intervals,
    }


def _by_gender(pooled: Sequence[Sequence[Scored]], seed: int) -> dict[str, Any]:
    results = {}
    for gender in GENDERS:
        own = [[row for row in rows if row.session.gender == gender] for rows in pooled]
        if all(own):
            results[gender] = _figures(own, _bootstrap(own, seed).measure([Predictions.of_system(r) for r in own]))
    return results


def _rules(pooled: Sequence[Sequence[Scored]], bootstrap: SpeakerBootstrap) -> dict[str, Any]:
    """Other ways to a decision. Each is a value per session that is positive above zero."""
    rules = {"summed_llr": [column(row.score.llr for row in rows) for rows in pooled]}
    if all(row.score.splice_llrs for rows in pooled for row in rows):
        rules["majority_vote"] = [
            column(np.mean(np.greater(row.score.splice_llrs, 0)) - 0.5 for row in rows) for rows in pooled
        ]
    results = {}
    for name, margins in rules.items():
        repeats = [
            Predictions([row.session for row in rows], ranking=margin, decisions=margin > 0)
            for rows, margin in zip(pooled, margins, strict=True)
        ]
        results[name] = summarise(bootstrap.measure(repeats))
    return results


def _controls(
    repeats: Sequence[Sequence[Round]], system: Draws, bootstrap: SpeakerBootstrap, seed: int, *, above_chance: bool
) -> dict[str, Any]:
    learned_on = "training"
    untaught = len(repeats) == len(repeats[0]) == 1 and not repeats[0][0].training
    if untaught and (folds := own_folds(repeats[0][0].scored, seed)):
        repeats, learned_on = [folds], "scored"
    results = {}
    for control in controls(repeats):
        draws = dict(bootstrap.measure(control.repeats))
        if control.key == "training_mean":
            # A constant agrees with nothing; across folds its CCC would only reflect how they were dealt.
            draws["ccc"] = 0 * draws["ccc"]
        difference = differences(system, draws)
        lead = advantage(difference, control.judged_by)
        if lead and control.judged_by == "auc" and not above_chance:
            # A useless control can fall below 0.5, above all when folds are pooled. Passing it is no merit.
            lead = 0
        results[control.key] = {
            "name": control.name,
            **summarise(draws),
            "judged_by": control.judged_by,
            "difference": difference,
            "beaten": None if lead is None else lead > 0,
        }
    return {"controls": results, "controls_learned_on": learned_on}
