import msgspec
import numpy as np
import pytest
from report.made_up_scores import held_out, in_folds, made_up, with_scores, with_sessions
from report.test_page import ODD, plots_of
from sklearn.metrics import accuracy_score, f1_score

from ivec.evaluation.evaluate import evaluate
from ivec.models.severity_classes import class_f1
from ivec.report.context import Context
from ivec.report.page import report_files
from ivec.report.tables import summary_text
from ivec.report.timeline import timeline_plot

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def details_of(row):
    details = {f"class_edge/{number}": 5 * number - 0.5 for number in range(1, 5)}
    details["class"] = row.score.severity // 5
    for seed, error in enumerate((1, -2, 6)):
        details[f"seed_severity/{seed}"] = row.session.score + error
        details[f"seed_class/{seed}"] = seed
    details["attention/pose"] = 0.25 * row.session.label
    details[f"attention/{ODD}"] = 1 - details["attention/pose"]
    return details


ROWS = with_scores(made_up(), details=details_of, splices=None, splice_llrs=(), splice_times=())
TRUTH = [row.session.score // 5 for row in ROWS]


def test_class_metrics_and_their_baseline_equal_scikit_learns():
    system = evaluate(held_out(ROWS, with_sessions(made_up(prefix="t"), score=12.0)))["severity_classes"]
    for result, called in ((system, [row.score.severity // 5 for row in ROWS]), (system["majority_class"], [2] * 40)):
        assert result["class_accuracy"] == pytest.approx(accuracy_score(TRUTH, called))
        assert result["class_f1"] == pytest.approx(f1_score(TRUTH, called, average="weighted"))
        assert result["intervals"]["class_f1"][0] < result["class_f1"] < result["intervals"]["class_f1"][1]


def test_the_f_score_of_a_draw_equals_scikit_learns():
    rng = np.random.default_rng(0)
    (truth, called), weights = rng.integers(5, size=(2, 9)), rng.integers(3, size=(20, 9))
    expected = [f1_score(truth, called, average="weighted", sample_weight=row, zero_division=0) for row in weights]
    np.testing.assert_allclose(class_f1(truth, called, weights), expected)


@pytest.mark.parametrize("repeats", [held_out(ROWS), held_out(ROWS, []), [in_folds(ROWS), in_folds(ROWS, 1)]])
def test_seeds_and_attention_are_summarised(repeats):
    result = msgspec.json.decode(msgspec.json.encode(evaluate(repeats)))
    assert result["seeds"]["rmse"] == {"mean": 3, "sd": pytest.approx(7**0.5), "values": [1, 2, 6]}
    assert result["seeds"]["class_accuracy"]["values"] == pytest.approx([TRUTH.count(seed) / 40 for seed in range(3)])
    assert result["attention"]["pose"] == pytest.approx(0.25 * 14 / 40)
    assert all(part in summary_text({"dev": result}, Context()) for part in ("3.00 ± 2.65", "mean attention"))


def test_sessions_without_scores_have_only_the_attention():
    result = evaluate(held_out(with_sessions(ROWS, score=None)))
    assert {"attention", "seeds", "severity_classes"} & result.keys() == {"attention"}
    assert "pose" in summary_text({"dev": result}, Context())


@pytest.mark.parametrize("dims", [0, 1, 2])
def test_the_page_of_a_system_without_splices(dims):
    rows = with_scores(ROWS, embedding=lambda row: row.score.embedding[:dims], probability=None)
    page = report_files({"dev": evaluate(held_out(rows))}, {"dev": rows}, Context())["report.html"]
    assert ("Map of the sessions" in plots_of(page)) == (dims == 2)
    assert "pose  0.09" in plots_of(page)["Attention per stream"]
    assert "class F-score" in page
    assert "splice" not in page


def test_the_plot_of_a_session_without_splices_shows_its_attention():
    svg = timeline_plot([ROWS[0].score, with_scores(ROWS, details={})[1].score], Context(), "svg").decode()
    assert "pose  0.25" in svg
    assert "as a whole" in svg
    assert "splice" not in svg
