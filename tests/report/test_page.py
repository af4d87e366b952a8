import re
from base64 import b64decode

import pytest
from report.made_up_scores import bare, held_out, in_folds, made_up, with_scores, with_sessions

from ivec.corpus.target import Target
from ivec.evaluation.evaluate import evaluate
from ivec.report.context import SYNTHETIC, Context
from ivec.report.page import report_files, verification_files
from ivec.report.sweep import sweep_plot
from ivec.report.timeline import timeline_plot
from ivec.report.verification import det_plot, evaluate_trials

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

ODD = r"<i>$\nosuch$ 中</i>"
ROWS = made_up()
CONTEXT = Context(
    title=ODD,
    target=Target(class_names=("_calm", ODD)),
    synthetic=True,
    notes=[ODD],
    curves={"UBM": [-3.0, -2.0]},
    stage_seconds={"features": 2.5},
    settings_toml=f"name = '{ODD}'",
    versions={"numpy": "2.0.1"},
)


def plots_of(page):
    images = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)" alt="Plot: ([^"]+)"', page)
    return {title: b64decode(data).decode() for data, title in images}


@pytest.fixture(scope="module")
def page():
    return report_files({"dev": evaluate(held_out(ROWS))}, {"dev": ROWS}, CONTEXT)["report.html"]


def test_the_page_leads_with_the_result_and_holds_every_part(page):
    parts = ["no diagnosis", ">AUC<", "beats chance", ">Controls", ">ROC<", ">Calibration<", ">Confusion matrix"]
    parts += [">Severity<", ">Evidence by gender<", ">Map of", ">UBM<", "2.5 s", ">Notes", "name = ", "2.0.1"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert "Nasir" not in page


def test_the_confusion_matrix_has_true_classes_in_rows(page):
    cells = [(label, decision) for label in (0, 1) for decision in (0, 1)]
    expected = [sum((row.session.label, row.score.decision) == cell for row in ROWS) for cell in cells]
    assert list(map(int, re.findall(r"<b>(\d+)</b>\d+%", page))) == expected


def test_the_page_is_offline_and_private(page):
    assert all(target.startswith(("#", "data:image/")) for target in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "private" not in page + "".join(plots_of(page).values())


def test_users_text_is_shown_as_typed(page):
    assert "<i>" not in page
    assert all(name in plots_of(page)["Severity"] for name in ("_calm", r"&lt;i&gt;$\nosuch$"))


def test_every_plot_says_synthetic(page):
    assert SYNTHETIC in page
    assert ["synthetic speech" in svg for svg in plots_of(page).values()] == [True] * 6


def test_a_bare_system_gets_the_plots_that_it_can_have():
    rows = bare(with_sessions(ROWS, gender=None))
    page = report_files({"dev": evaluate(held_out(rows))}, {"dev": rows}, Context(official=True))["report.html"]
    assert list(plots_of(page)) == ["ROC", "Evidence"]
    assert "labels of 2016" in page
    assert "synthetic" not in page


def test_an_unlabelled_split_has_no_metrics():
    page = report_files({}, {"test": with_sessions(ROWS, label=None, score=None)}, Context())["report.html"]
    assert "40 sessions scored" in page
    assert list(plots_of(page)) == ["Evidence by gender", "Map of the sessions"]


def test_vectors_of_different_folds_are_not_mapped_together():
    rows = with_scores(ROWS, probability=None, severity=None)
    page = report_files({"cv": evaluate([in_folds(rows)])}, {"cv": rows}, Context(), training=rows)["report.html"]
    assert [title for title in plots_of(page) if "Map" in title] == ["Map of the training sessions"]


def test_verification_page_and_plot():
    targets, scores = [1, 1, 0, 0], [3, 1, 2, 0]
    page = verification_files({"dev": evaluate_trials(targets, scores)}, targets, scores, Context())["report.html"]
    assert "Equal error rate 50.00%" in plots_of(page)["DET curve"]
    assert det_plot([1, 1], [0, 1], CONTEXT).startswith(b"\x89PNG")


@pytest.mark.parametrize(("format", "opening"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_timeline_formats(format, opening):
    scores = [row.score for row in with_scores(ROWS[:1], session=ODD) + bare(ROWS[:1])]
    assert timeline_plot(scores, CONTEXT, format).startswith(opening)


def test_sweep_plot_takes_any_setting():
    assert sweep_plot([({"frontend": ODD}, evaluate(held_out(ROWS)))], "cllr", CONTEXT).startswith(b"\x89PNG")
