"""Sets a system against each control, and decides whether a confound accounts for its result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ivec import metrics
from ivec.corpus.target import Target
from ivec.evaluation.bootstrap import Draws, SpeakerBootstrap, advantage, differences, summarise
from ivec.evaluation.controls import Conditions, folds_within_split, run_controls
from ivec.evaluation.labels import chance_level, headline
from ivec.evaluation.permutation import beats_chance, permutation_test
from ivec.evaluation.predictions import Predictions, Repeat, pool_folds

NEARLY_AS_GOOD = 0.85
"""A confound that gets this share of the way from chance to the system accounts for the result."""
MUCH_OF_IT = 0.5
"""So does one that gets this far, if the system adds nothing to it."""


def compare_with_controls(
    repeats: Sequence[Repeat],
    system: Draws,
    bootstrap: SpeakerBootstrap,
    *,
    target: Target,
    conditions: Conditions,
    above_chance: bool,
    seed: int,
) -> dict[str, Any]:
    """Return the keys `controls` and `controls_learned_on` of `metrics.json`."""
    learned_on, first_fold, tested = "training", repeats[0][0], headline(target)[0]
    lacks_training_set = len(repeats) == 1 and len(repeats[0]) == 1 and not first_fold.training
    if lacks_training_set and (folds := folds_within_split(first_fold.scored, seed)):
        repeats, learned_on = [folds], "scored"
    of_system = [Predictions.of_system(pool_folds(repeat)) for repeat in repeats]
    results = {}
    for control, predictions, is_learned in run_controls(repeats, target, conditions):
        draws = dict(bootstrap.measure(predictions))
        if control.judged_by not in draws:  # No scored session has a score.
            continue
        if control.key == "training_mean":
            # A constant has no correlation. Across folds, one would only reflect how they were dealt.
            draws |= {"ccc": 0 * draws["rmse"], "pearson": np.nan * draws["rmse"], "spearman": np.nan * draws["rmse"]}
        difference = differences(system, draws)
        lead = advantage(difference, control.judged_by) if is_learned else None
        beaten = None if lead is None else lead > 0
        if beaten:  # Guessing has a better macro F1 than a constant, and a useless control can fall below chance.
            needs_own_test = control.judged_by == "rmse" and not target.is_regression
            beaten = beats_chance(permutation_test(of_system, "pearson", seed)) if needs_own_test else above_chance
        explains = False
        if control.is_confound and is_learned and above_chance:
            chance = chance_level(target)
            share = metrics.ratio_or_nan(draws[tested][0] - chance, system[tested][0] - chance)
            explains = bool(share >= MUCH_OF_IT) and beats_chance(permutation_test(predictions, tested, seed))
            explains = explains and bool(share >= NEARLY_AS_GOOD or not _adds_to(of_system, predictions, bootstrap))
        results[control.key] = {
            "name": control.name,
            **summarise(draws),
            "judged_by": control.judged_by,
            "difference": difference,
            "learned": bool(is_learned),
            "beaten": beaten,
            "explains": explains,
        }
    return {"controls": results, "controls_learned_on": learned_on}


def _adds_to(system: Sequence[Predictions], control: Sequence[Predictions], bootstrap: SpeakerBootstrap) -> bool:
    """Tell whether the system still correlates with the truth once the control is regressed out of both."""
    correlations = []
    for own, other in zip(system, control, strict=True):
        (truths, outputs), (_, confounds) = own.truth_and_output(), other.truth_and_output()
        known = ~np.isnan(truths[:, 0])
        weights = bootstrap.weights(own.sessions)[:, known]
        for truth, output, confound in zip(truths[known].T, outputs[known].T, confounds[known].T, strict=True):
            ranks = np.searchsorted(np.sort(confound), confound) / len(confound)
            basis = np.column_stack([np.ones(len(confound)), confound, ranks, confound > confound.mean()])
            both = np.column_stack([truth, output])
            residuals = both - basis @ np.linalg.lstsq(basis, both)[0]
            correlations.append(np.nan_to_num(metrics.pearson(residuals[:, 0], residuals[:, 1], weights)))
    return bool(np.percentile(np.mean(correlations, axis=0), 5) > 0)
