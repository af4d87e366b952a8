"""Strata, visits and the recording control, on made-up scores."""

import numpy as np
import pytest
from report.made_up_scores import held_out, in_folds, made_up, with_scores, with_sessions

from ivec.evaluation.checks import Checks
from ivec.evaluation.evaluate import evaluate


def test_a_result_that_the_site_explains_vanishes_within_sites():
    rng = np.random.default_rng(0)
    rows = with_sessions(made_up(300), extras=lambda row: {"site": "AB"[row.session.label ^ (rng.random() < 0.15)]})
    rows = with_scores(rows, calibrated_llr=lambda row: rng.normal(4 * (row.session.extras["site"] == "B")))
    result = evaluate([in_folds(rows)])
    pairs = [
        one.score.calibrated_llr > other.score.calibrated_llr
        for one in rows
        for other in rows
        if one.session.label > other.session.label and one.session.extras == other.session.extras
    ]
    assert result["within_strata"]["site"]["auc"] == pytest.approx(np.mean(pairs))
    assert result["auc"] > 0.8 > 0.6 > result["within_strata"]["site"]["auc"]
    assert "could be explained by site alone" in " ".join(result["verdict"])


def test_a_quantity_is_cut_into_bands_and_names_make_no_subgroups():
    rows = with_sessions(made_up(60), extras=lambda row: {"age": row.session.name[1:], "initials": row.session.name})
    by_column = evaluate(held_out(rows))["by_column"]
    assert {column: list(groups) for column, groups in by_column.items()} == {
        "age": ["0 to 19", "20 to 39", "40 to 59"]
    }


@pytest.mark.parametrize("follows_change", [True, False])
def test_a_system_that_only_knows_people_does_not_follow_their_change(follows_change):
    rng, rows = np.random.default_rng(0), []
    for person in made_up(40):
        usual, bias = rng.normal(10, 6), rng.normal(0, 3)
        for visit in (1, 2):
            truth = usual + rng.normal(0, 2)
            row = with_sessions(
                [person], name=f"{person.session.name}-{visit}", score=truth, extras={"Visit": str(visit)}
            )
            rows += with_scores(row, severity=(truth if follows_change else usual) + bias + rng.normal(0, 0.5))
    visits = evaluate(held_out(rows))["visits"]
    changes = np.diff(np.reshape([row.session.score for row in rows], (40, 2)))
    assert visits["controls"]["no_change"]["rmse"] == pytest.approx(np.sqrt(np.mean(changes**2)))
    assert visits["controls"]["no_change"]["beaten"] == follows_change
    assert not visits["controls"]["own_first_visit"]["beaten"]
    assert visits["icc"] > (0.8 if follows_change else 0.98)


def with_conditions(rows, hiss, seed):
    rng = np.random.default_rng(seed)
    conditions = {row.session.name: [hiss * row.session.label + rng.normal(), *rng.normal(size=12)] for row in rows}
    return evaluate([in_folds(rows)], checks=Checks(conditions=conditions))


@pytest.mark.parametrize("seed", range(8))
def test_the_recording_control_fires_on_hiss_and_not_on_an_honest_study(seed):
    rows = made_up(80, seed=seed)
    planted, honest = with_conditions(rows, 6, seed), with_conditions(rows, 0, seed)
    assert not planted["sound"] and planted["verdict"][0].startswith("The recording conditions")
    assert honest["sound"] and honest["controls"]["recording"]["beaten"]


def test_pure_noise_beats_nothing():
    results = [evaluate(held_out(made_up(120, separation=0, seed=seed))) for seed in range(20)]
    lucky = [result for result in results if any(control["beaten"] for control in result["controls"].values())]
    assert len(lucky) <= 2 and sum(result["sound"] for result in results) <= 2


def test_voices_that_training_has_heard_are_left_out_of_the_metrics():
    rows = made_up(30)
    few, many = (Checks(heard_in_training={f"s{n}": "t1" for n in range(count)}) for count in (2, 12))
    result = evaluate(held_out(rows), checks=few)
    assert result["auc"] == evaluate(held_out(rows[2:]))["auc"] and result["sound"]
    assert "s0 (like t1)" in " ".join(result["verdict"])
    assert not evaluate(held_out(rows), checks=many)["sound"]
