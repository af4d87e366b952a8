import csv

import pytest
from report.made_up_scores import bare, made_up, with_scores, with_sessions

from ivec.errors import IvecError
from ivec.report.comparison import compare
from ivec.report.context import Context

ROWS = made_up()


def against(rows, name="new", **context):
    results = {"base": {"dev": [ROWS], "cv": [ROWS]}, name: {"dev": [rows]}}
    return compare(results, {"tv.rank": {"base": "100", name: "50"}}, Context(**context))


def test_the_same_scores_in_another_order_do_not_differ():
    comparison = against(ROWS[::-1])
    assert comparison.results["dev"]["new"]["difference"]["intervals"]["auc"] == [0, 0]
    assert "new is not clearly different from base" in comparison.text()


def test_a_split_without_labels_is_not_judged():
    splits = {"dev": [ROWS], "test": [with_sessions(ROWS, label=None, score=None)]}
    assert list(compare({"base": splits, "new": splits}, {}, Context()).results) == ["dev"]


def test_pairing_finds_a_gain_that_separate_intervals_hide():
    comparison = against(with_scores(ROWS, severity=lambda row: 0.95 * row.score.severity + 0.05 * row.session.score))
    base, new = comparison.results["dev"].values()
    assert base["intervals"]["rmse"][0] < new["rmse"]
    assert new["difference"]["rmse"] == pytest.approx(-0.05 * base["rmse"])
    assert "new is better than base in RMSE." in comparison.text()


def test_csv_holds_differences_and_settings_for_the_metrics_that_each_has():
    comparison = against(bare(ROWS))
    rows = {(row["experiment"], row["metric"]): row for row in csv.DictReader(comparison.csv().splitlines())}
    base, new = rows["base", "auc"], rows["new", "auc"]
    assert float(new["difference"]) == pytest.approx(float(new["value"]) - float(base["value"]))
    assert (base["tv.rank"], new["tv.rank"]) == ("100", "50")
    assert ("new", "cllr") not in rows


def test_latex_is_escaped_and_every_form_says_synthetic():
    comparison = against(ROWS, name="[a]_5%&\\b", synthetic=True)
    assert r"{[}a{]}\_5\%\&\textbackslash{}b" in comparison.latex()
    assert all("synthetic" in form for form in (comparison.text(), comparison.csv(), comparison.latex()))


def test_a_loss_is_called_worse_for_metrics_of_either_direction():
    text = against(made_up(separation=-2)).text()
    assert "new is worse than base in AUC, macro F1, Cllr and RMSE." in text


def test_experiments_without_a_shared_split_are_refused():
    with pytest.raises(IvecError, match="No labelled split has results in all"):
        against([])
