"""The SVMs and the forest, through the commands."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from recipe.driver import (
    audio,
    copy_of,
    ivec,
    llrs,
    members,
    metrics,
    plan_of,
    refused,
    rows,
    score,
    split_file,
    write_study,
)

from ivec import load
from ivec.config.resolve import resolve_config
from ivec.corpus.demo.corpus import write_demo_corpus
from ivec.corpus.demo.tables import write_demo_tables
from ivec.metrics import auc
from ivec.systems.baselines.summaries.summariser import FACE_SETS
from ivec.systems.baselines.summaries.system import StoredSummaries
from ivec.systems.baselines.summaries.tuning import tune
from ivec.systems.registry import system_class

pytestmark = pytest.mark.slow

KINDS = ["covarep", "formant", "landmarks", "landmarks3d", "gaze", "pose"]
WINDOWS = ["splice.seconds=2", "splice.shift=1"]
SGD = [*WINDOWS, "svm.alphas=1,0.1", "svm.losses=log_loss", "svm.penalties=l2", "svm.runs=2", "svm.folds=2"]
SETTINGS = {
    "window-svm": SGD,
    "face-svm": [*SGD, "summary.selected=100,300"],
    "session-svm": ["frontend.name=covarep+formant", "svm.costs=1", "svm.gammas=1", "svm.degrees=2", "svm.folds=2"],
    "forest": [*WINDOWS, "forest.trees=5,15", "forest.folds=2"],
}
UNREPORTED = "--stop-stage=6"


def run(system, corpus, exp, *options):
    settings = [f"--set={one}" for one in (*SETTINGS[system], "calibration.folds=2", "cv.folds=2", "cv.repeats=1")]
    ivec("run", "--system", system, "--corpus", corpus, "--exp", exp, *settings, *options)
    return exp


def dev_scores(exp):
    plan = plan_of(exp)
    return plan.training.score(plan.features["dev"], plan.data.splits["dev"]).sessions


def dev_auc(corpus, exp):
    labels = {name: int(label) for name, label, *_ in members(corpus, "dev")}
    return auc(*zip(*((labels[row.session], row.llr) for row in dev_scores(exp)), strict=True))


def write(folder, strength, **sizes):
    write_demo_corpus(folder, test=0, **sizes)
    write_demo_tables(folder, KINDS, folder, strength=strength)
    return folder


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return write(tmp_path_factory.mktemp("planted"), 4, train=16, dev=10, seconds=6)


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    return write(tmp_path_factory.mktemp("blank"), 0, train=12, dev=36, seconds=2)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """Four speakers of one class and eight of the other, long enough for sub-sessions."""
    folder = tmp_path_factory.mktemp("few")
    write_demo_corpus(folder, train=12, dev=3, test=0, seconds=12)
    write_demo_tables(folder, ["covarep", "formant"], folder, strength=4)
    assert sum(label == "1" for _, label, *_ in members(folder, "train")) == 4
    return folder


@pytest.fixture(scope="module", params=SETTINGS)
def system(request):
    return request.param


@pytest.fixture(scope="module")
def trained(system, planted, tmp_path_factory):
    return run(system, planted, tmp_path_factory.mktemp(system) / "exp", "--nj=2")


def test_a_planted_signal_is_learned(system, trained):
    found = metrics(trained)["dev"]
    assert found["auc"] >= 0.9
    assert found["cllr"] < 0.8
    assert found["rmse"] < 4.5
    assert "Tuned on 2 folds of the training speakers" in (trained / "report.html").read_text(encoding="utf-8")


def test_no_signal_stays_at_chance(system, blank, tmp_path):
    assert 0.27 < dev_auc(blank, run(system, blank, tmp_path / "exp", UNREPORTED)) < 0.73


def test_score_session_gives_the_recipes_row(planted, trained):
    name, row = next(iter(rows(trained).items()))
    found = json.loads(score("--model", trained / "model.h5", "--json", planted / f"{name}_P").stdout)
    for field in ("llr", "probability", "severity", "splices"):
        assert found[field] == pytest.approx(float(row[field]), rel=1e-5)


def test_neither_threads_nor_dev_labels_change_a_score(system, planted, trained, tmp_path):
    corpus = copy_of(planted, tmp_path)
    flipped = [(name, 1 - int(label), 20 - 20 * int(label), sex) for name, label, _, sex in members(corpus, "dev")]
    write_study(split_file(corpus, "dev"), split_file(corpus, "dev").read_text().split()[0], flipped)
    other = run(system, corpus, tmp_path / "exp", "--nj=1", UNREPORTED)
    assert dev_scores(other) == dev_scores(trained)
    assert {row.session: row.llr for row in dev_scores(other)} == pytest.approx(llrs(trained), rel=1e-5)


@pytest.mark.parametrize("name", ["window-svm", "session-svm", "forest"])
@pytest.mark.long
def test_cross_validation_with_four_speakers_in_a_class(name, few, tmp_path):
    exp = run(name, few, tmp_path / "exp", UNREPORTED, "--set=cv.folds=4")
    ivec("cv", exp)
    assert metrics(exp, "cv")["cv"]["auc"] > 0.8


@pytest.mark.parametrize(
    ("way", "expected"),
    [
        ("both", {(0, 3), (1, 3)}),  # The original and its two halves.
        ("smaller", {(0, 1), (1, 2)}),  # The halves replace the original.
        ("none", {(0, 1), (1, 1)}),
    ],
)
def test_sub_sessions(way, expected, few, tmp_path):
    plan = plan_of(run("session-svm", few, tmp_path / "exp", UNREPORTED, f"--set=svm.sub_sessions={way}"))
    system = plan.system
    examples = StoredSummaries(plan.features["train"], system.summariser).training_examples(
        plan.training_set, system.learner
    )
    vectors_per_session = Counter((session.name, session.label) for session in examples.sessions)
    assert {(label, count) for (_, label), count in vectors_per_session.items()} == expected


def test_tuning_judges_whole_sessions_of_speakers_whom_no_copy_brought_in(few, tmp_path, monkeypatch):
    seen = []

    def watched(learner, counts, folds):
        seen.extend(folds)
        return tune(learner, counts, seen)

    monkeypatch.setattr("ivec.systems.baselines.summaries.system.tune", watched)
    run("session-svm", few, tmp_path / "exp", UNREPORTED)
    everybody = sorted(name for name, *_ in members(few, "train"))
    assert sorted(one.name for _, held_out in seen for one in held_out.sessions) == everybody
    for training, held_out in seen:
        assert {one.name for one in training.sessions} == set(everybody) - {one.name for one in held_out.sessions}


def test_the_kernel_grid_refuses_windows_that_would_take_hours(few, tmp_path, monkeypatch):
    monkeypatch.setattr("ivec.systems.baselines.svms.MOST_KERNEL_WINDOWS", 20)
    options = "--system=session-svm", "--frontend=mfcc", "--set=splice.seconds=1"
    assert "use --system window-svm" in refused("run", "--corpus", few, "--exp", tmp_path / "exp", *options)


def test_the_forest_on_faces_gives_its_own_estimate_and_scores_without_scikit_learn(planted, tmp_path):
    options = "--set=summary.face_set=VideoFeatSet2", "--set=severity.regressor=raw"
    exp = run("forest", planted, tmp_path / "exp", UNREPORTED, *options)
    assert len(load(exp / "model.h5").scorer.standardiser.columns) == 300
    found = dev_scores(exp)
    assert np.allclose([row.severity - 10 for row in found], [row.llr for row in found])
    code = "import sys, ivec; print(ivec.load(sys.argv[1]).score(sys.argv[2]).llr, 'sklearn' in sys.modules)"
    command = [sys.executable, "-c", code, exp / "model.h5", planted / f"{found[0].session}_P"]
    llr, imported = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert (float(llr), imported) == (pytest.approx(found[0].llr), "False")


def dims(chosen):
    settings = resolve_config(chosen, [])
    return system_class(settings.system)(settings).summariser.dims


def test_the_dimensions_of_the_papers_tables():
    found = [dims({"system": "face-svm", "summary.face_set": name}) for name in FACE_SETS]
    assert found == [222, 666, 666, 60, 74, 740, 1406]
    assert [dims({"system": name}) for name in ("face-svm", "window-svm", "forest")] == [1406, 79, 79]
    assert dims({"system": "face-svm", "frontend.name": "pose"}) == 6
    assert dims({"system": "session-svm", "frontend.name": "mfcc", "frontend.deltas": 1}) == 52


def test_values_of_a_whole_session_are_taken_as_they_are():
    names = ["egemaps", "phones", "egemaps+phones", "egemaps+mfcc"]
    assert [dims({"system": "session-svm", "frontend.name": name}) for name in names] == [88, 17, 105, 114]


def test_the_forest_refuses_a_corpus_without_scores(few, tmp_path):
    lines = [(one[0], audio(few, one[0]), one[1], split) for split in ("train", "dev") for one in members(few, split)]
    study = write_study(tmp_path / "study.csv", "session,audio,label,split", lines)
    message = refused("run", "--system=forest", "--frontend=mfcc", "--corpus", study, "--exp", tmp_path / "exp")
    assert "--system forest learns from scores" in message
    assert not list(tmp_path.rglob("features-*"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--system=forest", "--set=summary.face_set=AU", "--frontend=mfcc"], "summary.face_set = none"),
        (["--system=window-svm", "--set=svm.alphas=[]"], "svm.alphas cannot be"),
        (["--system=session-svm", "--set=svm.kernels=sigmoid"], "Choose from: linear, polynomial, rbf"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, expected, few, tmp_path):
    assert expected in refused("run", "--corpus", few, "--exp", tmp_path / "exp", *options)
