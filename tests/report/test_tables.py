import csv
import io

import pytest
from report.made_up_scores import bare, held_out, made_up, with_scores

from ivec.corpus.target import Target
from ivec.evaluation.evaluate import evaluate
from ivec.report import rows as report_rows
from ivec.report.context import SYNTHETIC, Context
from ivec.report.sweep import sweep_csv, sweep_text
from ivec.report.tables import summary_text
from ivec.report.verification import evaluate_trials
from ivec.systems.scores import FIELDS


def read(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def results_csv(scores, synthetic=False):
    return report_rows.results_csv([score.row() for score in scores], Context(synthetic=synthetic))


@pytest.fixture(scope="module")
def result():
    return evaluate(held_out(made_up()))


def test_results_keep_every_digit_and_leave_absent_fields_empty():
    scores = [row.score for row in bare(made_up(3))]
    rows = read(results_csv(scores))
    assert tuple(rows[0]) == FIELDS
    assert [float(row["llr"]) for row in rows] == [score.llr for score in scores]
    assert rows[0]["severity"] == ""


def test_results_of_synthetic_speech_say_so_in_a_last_column():
    scores = [row.score for row in made_up(3)]
    real, synthetic = read(results_csv(scores)), read(results_csv(scores, synthetic=True))
    assert tuple(synthetic[0]) == (*FIELDS, "synthetic")
    assert synthetic == [row | {"synthetic": "True"} for row in real]


@pytest.mark.parametrize(
    ("name", "cell"), [("=1+1", "'=1+1"), ("-3", "'-3"), (" @a", "' @a"), ('a,"b"', 'a,"b"'), ("007", "007")]
)
def test_names_stay_text_in_a_spreadsheet(name, cell):
    [row] = read(results_csv([with_scores(made_up(1), session=name, llr=-2.5)[0].score]))
    assert (row["session"], row["llr"]) == (cell, "-2.5")


def test_summary_holds_figures_controls_verdict_and_notes(result):
    context = Context(target=Target(class_names=("calm", "[red]tense")), notes=["301: moved\x1b[2J"])
    text = summary_text({"dev": result}, context)
    low, high = result["intervals"]["auc"]
    for part in (f"{result['auc']:.2f} [{low:.2f}, {high:.2f}]", "gender alone", result["verdict"][0], "[red]tense"):
        assert part in text
    assert "301: moved [2J" in text
    assert "synthetic" not in text
    assert "Nasir" not in text


def test_summary_marks_synthetic_speech_and_qualifies_the_papers(result):
    assert SYNTHETIC in summary_text({"dev": result}, Context(synthetic=True))
    assert "labels of 2016" in summary_text({"dev": result}, Context(official=True))


def test_the_released_keys_do_not_name_a_studys_classes(result):
    context = Context(target=Target(class_names=("calm", "tense")))
    assert "depressed" not in summary_text({"dev": result}, context)


def test_summary_leaves_out_metrics_that_the_system_lacks():
    assert "Cllr" not in summary_text({"dev": evaluate(held_out(bare(made_up())))}, Context())


def test_summary_of_trials():
    trials = evaluate_trials([True, True, False, False], [3, 1, 2, 0])
    expected = {"eer": 50, "min_dcf": 0.5, "min_cllr": 0.5, "cllr": None, "trials": 4, "targets": 2, "nontargets": 2}
    assert trials.items() >= expected.items()
    assert "50.00%" in summary_text({"dev": trials}, Context())
    assert evaluate_trials([True], [1])["eer"] is None


def test_sweep_marks_the_winner_and_names_the_figure_to_publish(result):
    weaker = evaluate(held_out(made_up(separation=1)))
    points = [({"tv.rank": 100}, result), ({"tv.rank": 50}, weaker)]
    plain = sweep_text(points, "auc", None, Context())
    assert ["optimistic" in line for line in plain.splitlines()[2:4]] == [True, False]
    assert "--nested" in plain
    assert f"to publish: AUC {weaker['auc']:.3f}" in sweep_text(points, "auc", weaker, Context())
    best, _ = read(sweep_csv(points, Context(synthetic=True)))
    assert (best["tv.rank"], best["optimistic"], best["synthetic"]) == ("100", "True", "True")
    assert [float(best["auc_low"]), float(best["auc_high"])] == result["intervals"]["auc"]
