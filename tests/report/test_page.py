import io
import re
from base64 import b64decode
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from PIL import Image
from report.made_up_scores import bare, held_out, in_folds, made_up, with_scores, with_sessions

from ivec.corpus.target import Target
from ivec.evaluation.change import score_changes
from ivec.evaluation.evaluate import evaluate
from ivec.evaluation.predictions import Round
from ivec.experiment.publishing import RESULT_FILES
from ivec.report.context import SYNTHETIC, Context
from ivec.report.drawing import render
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
def files():
    return report_files({"dev": evaluate(held_out(ROWS))}, {"dev": ROWS}, CONTEXT)


@pytest.fixture(scope="module")
def page(files):
    return files["report.html"]


def pixels_of(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("L"))


def test_each_figure_is_a_png_and_the_svg_of_the_page(files, page):
    kinds = ("roc", "calibration", "confusion", "estimates", "evidence", "map")
    names = [*(f"dev_{kind}" for kind in kinds), "training"]
    assert set(files) == {"report.html", *(f"figures/{name}.{form}" for name in names for form in ("png", "svg"))}
    assert set(files) <= set(RESULT_FILES)
    assert plots_of(page)["ROC"] == files["figures/dev_roc.svg"].decode()
    image = Image.open(io.BytesIO(files["figures/dev_roc.png"]))
    assert image.size == (1140, 990)
    assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_a_png_has_the_pixels_that_matplotlib_would_write():
    drawn = []

    def draw(figure):
        figure.add_axes((0.2, 0.2, 0.6, 0.6), xticks=[], yticks=[]).plot([0, 2, 1], color="red")
        drawn.append(figure)

    ours, theirs = render(draw, Context(), "png", (2, 1)), io.BytesIO()
    drawn[0].savefig(theirs, format="png", dpi=150)
    np.testing.assert_array_equal(Image.open(io.BytesIO(ours)), Image.open(theirs))


def test_no_label_is_cut_off():
    target = Target(class_names=("without any sign of the condition " * 2, "W" * 50), column="a long name " * 5)
    rows = with_scores(with_sessions(ROWS, score=lambda row: 1e5 * row.session.score), embedding=(), probability=0.5)
    context = Context(target=target, curves={"PLDA": [-12345.678, -12345.671]})
    files = report_files({"dev": evaluate(held_out(rows), target)}, {"dev": rows}, context)
    figures = {name: pixels_of(content) for name, content in files.items() if name.endswith(".png")}
    assert len(figures) == 6
    for name, pixels in figures.items():
        assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) == 255, name


def test_a_single_pass_is_tabulated_and_not_drawn_as_a_dot():
    files = report_files({}, {}, Context(curves={"UBM": [-93.25]}))
    assert list(files) == ["report.html"]
    assert "-93.250" in files["report.html"]


def test_sites_and_visits_get_their_own_figures():
    rows = [
        row._replace(
            session=replace(row.session, speaker=f"p{at // 2}", extras={"site": "AB"[at < 20], "visit": str(at % 2)})
        )
        for at, row in enumerate(bare(ROWS))
    ]
    rows = with_scores(rows, severity=lambda row: row.session.score + 1)
    folds = [Round([row.session for row in rest], part) for part, rest in permutations([rows[:20], rows[20:]])]
    files = report_files({"cv": evaluate([folds])}, {"cv": rows}, Context(group_by="site"))
    assert {"figures/cv_folds.png", "figures/cv_change.png"} <= set(files) <= set(RESULT_FILES)
    true, estimated = score_changes(rows, "visit")
    assert true.tolist() == [rows[at + 1].session.score - rows[at].session.score for at in range(0, 40, 2)]
    np.testing.assert_allclose(estimated, true)


def test_the_page_leads_with_the_result_and_holds_every_part(page):
    parts = ["no diagnosis", ">AUC<", "beats chance", ">Controls", ">ROC<", ">Calibration<", ">Confusion matrix"]
    parts += [
        ">True and estimated score<",
        ">Evidence by gender<",
        ">Map of",
        ">Training curves<",
        "2.5 s",
        ">Notes",
        "name = ",
        "2.0.1",
    ]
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
    assert all(name in plots_of(page)["True and estimated score"] for name in ("_calm", r"&lt;i&gt;$\nosuch$"))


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
    assert det_plot([1, 1], [0, 1], CONTEXT)["png"].startswith(b"\x89PNG")


@pytest.mark.parametrize(("format", "opening"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_timeline_formats(format, opening):
    scores = [row.score for row in with_scores(ROWS[:1], session=ODD) + bare(ROWS[:1])]
    assert timeline_plot(scores, CONTEXT, format).startswith(opening)


def test_sweep_plot_takes_any_setting():
    assert sweep_plot([({"frontend": ODD}, evaluate(held_out(ROWS)))], "cllr", CONTEXT)["png"].startswith(b"\x89PNG")
