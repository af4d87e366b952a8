import json
import subprocess
import sys
from statistics import NormalDist

import numpy as np
import pytest
from report.made_up_scores import bare, held_out, in_folds, made_up, with_scores, with_sessions
from sklearn import metrics as reference

from ivec.corpus.target import TWO_CLASSES
from ivec.errors import IvecError
from ivec.evaluation.bootstrap import SpeakerBootstrap, interval
from ivec.evaluation.evaluate import evaluate
from ivec.evaluation.measures import metric_keys
from ivec.evaluation.permutation import permutation_test
from ivec.evaluation.predictions import Predictions

pytestmark = pytest.mark.filterwarnings("error")


def labels_of(rows):
    return [row.session.label for row in rows]


def reference_auc(rows, field="calibrated_llr"):
    return reference.roc_auc_score(labels_of(rows), [getattr(row.score, field) for row in rows])


def three_sessions_each(rows):
    return [copy for visit in "abc" for copy in with_sessions(rows, name=lambda row, v=visit: row.session.name + v)]


def test_metrics_agree_with_scikit_learn():
    rows = made_up()
    result = evaluate(held_out(rows))
    decisions = [row.score.decision for row in rows]
    report = reference.classification_report(labels_of(rows), decisions, output_dict=True)
    expected = {
        "auc": reference_auc(rows),
        "macro_f1": report["macro avg"]["f1-score"],
        "f1_depressed": report["1"]["f1-score"],
        "precision_not_depressed": report["0"]["precision"],
        "rmse": reference.root_mean_squared_error([r.session.score for r in rows], [r.score.severity for r in rows]),
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert all(
        result["intervals"][name][0] <= result[name] <= result["intervals"][name][1]
        for name in [name for name in metric_keys(TWO_CLASSES) if name != "coverage"]
    )
    women = [row for row in rows if row.session.gender == "f"]
    assert result["by_gender"]["f"]["auc"] == pytest.approx(reference_auc(women))
    assert result["rules"]["summed_llr"]["auc"] == pytest.approx(reference_auc(rows, "llr"))
    votes = [sum(llr > 0 for llr in row.score.splice_llrs) >= 5 for row in rows]
    assert result["rules"]["majority_vote"]["accuracy"] == reference.accuracy_score(labels_of(rows), votes)


def test_repeats_are_averaged():
    repeats = [made_up(separation=1), made_up(separation=2)]
    result = evaluate([in_folds(rows, seed) for seed, rows in enumerate(repeats)])
    assert result["auc"] == pytest.approx(np.mean([reference_auc(rows) for rows in repeats]))
    assert (result["sessions"], result["repeats"], result["folds"]) == (40, 2, 5)


def test_more_of_the_same_speakers_narrows_no_interval():
    rows = made_up(separation=0.7)
    once = evaluate(held_out(rows))
    for again in (evaluate(held_out(three_sessions_each(rows))), evaluate([in_folds(rows, 0), in_folds(rows, 1)])):
        assert again["speakers"] == 40
        assert again["intervals"]["auc"] == pytest.approx(once["intervals"]["auc"])
        assert again["permutation"]["p_value"] == pytest.approx(once["permutation"]["p_value"], abs=0.02)


def test_the_order_of_rows_changes_nothing():
    rows = made_up(separation=0.5)
    forward, backward = evaluate(held_out(rows)), evaluate(held_out(rows[::-1]))
    assert forward["intervals"]["auc"] == backward["intervals"]["auc"]
    assert forward["permutation"] == backward["permutation"]


def test_intervals_cover_the_true_auc():
    sessions = [row.session for row in made_up(60)]
    labels = np.array([session.label for session in sessions])
    bootstrap, rng, truth = SpeakerBootstrap(sessions, 0), np.random.default_rng(0), NormalDist().cdf(0.5**0.5)
    bounds = [
        interval(bootstrap.measure([Predictions(sessions, labels + rng.normal(size=60))])["auc"]) for _ in range(200)
    ]
    assert 0.89 < np.mean([low < truth < high for low, high in bounds]) < 0.99


def test_p_values_are_uniform_without_an_effect_when_speakers_recur():
    sessions, rng = [row.session for row in three_sessions_each(made_up(24))], np.random.default_rng(0)
    p_values = [
        permutation_test([Predictions(sessions, np.tile(rng.normal(size=24), 3))], "auc", seed)["p_value"]
        for seed in range(200)
    ]
    assert np.abs(np.sort(p_values) - np.linspace(0, 1, 200)).max() < 0.12


def test_speakers_seen_in_both_states_can_beat_chance():
    rows = made_up(45)
    ill, well = [row for row in rows if row.session.label], [row for row in rows if not row.session.label]
    paired = [
        row
        for index, visits in enumerate(zip(ill, well, strict=False))
        for row in with_sessions(visits, speaker=f"p{index}")
    ]
    assert evaluate(held_out(paired))["permutation"]["p_value"] < 0.01


@pytest.mark.parametrize(
    ("rows", "undefined", "defined"),
    [
        (bare(made_up()), ["cllr", "rmse", "ccc"], ["auc", "macro_f1"]),
        (with_sessions(made_up(), label=0), ["auc", "macro_f1", "cllr", "sensitivity"], ["specificity", "rmse"]),
        (with_sessions(made_up(), score=None, gender=None), ["rmse", "mae"], ["auc"]),
        (with_sessions(made_up(), label=None), ["auc", "accuracy"], ["rmse"]),
        (
            with_sessions(made_up(), label=None, score=None),
            [name for name in metric_keys(TWO_CLASSES) if name != "coverage"],
            [],
        ),
        (made_up(1), ["auc"], ["accuracy"]),
    ],
)
def test_what_is_undefined_is_none(rows, undefined, defined):
    result = json.loads(json.dumps(evaluate(held_out(rows)), allow_nan=False))
    assert all(result[name] is None and result["intervals"][name] is None for name in undefined)
    assert all(result[name] is not None for name in defined)


def test_unlabelled_rows_are_left_out():
    rows = made_up()
    assert evaluate(held_out(rows[:30] + with_sessions(rows[30:], label=None, score=None))) == evaluate(
        held_out(rows[:30])
    )


def test_a_score_that_is_not_finite_is_refused():
    rows = made_up()
    with pytest.raises(IvecError, match="session s39 is not finite"):
        evaluate(held_out(rows[:-1] + with_scores(rows[-1:], calibrated_llr=np.nan)))


@pytest.mark.slow
def test_metrics_and_tables_import_no_slow_library():
    modules = ", ".join(f"ivec.report.{name}" for name in ("tables", "verification", "comparison", "sweep"))
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"sklearn", "scipy.stats", "matplotlib", "jinja2"} & set(loaded)
