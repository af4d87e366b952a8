import csv
import functools
import io
import json
import tomllib
from itertools import batched

import numpy as np
import pytest
from recipe.driver import SMALL, audio, ivec, members, metrics, plan_of, refused, rows, train, transcript, write_study

from ivec.corpus.demo.corpus import write_demo_corpus
from ivec.experiment.crossval import CrossValidation, experiment_folds
from ivec.systems import ivector

pytestmark = pytest.mark.slow


def spy_on_training(monkeypatch, *names):
    """Return a list that gets the name of each training function when it is called, and the sessions it was given."""
    calls = []

    def spied(function):
        @functools.wraps(function)
        def spy(data, *inputs, **named):
            calls.append((function.__name__, set(getattr(data, "speech", data).names)))
            return function(data, *inputs, **named)

        return spy

    for name in names:
        monkeypatch.setattr(ivector, name, spied(getattr(ivector, name)))
    return calls


def study_lines(corpus, split="train"):
    return [(name, audio(corpus, name), transcript(corpus, name), label) for name, label, *_ in members(corpus, split)]


def test_cross_validation_refits_everything_without_the_held_out_speakers(exp, monkeypatch):
    heard = spy_on_training(monkeypatch, "train_ubm", "train_extractor", "train_normaliser", "train_backend")
    assert "Stage 2: features is up to date" in ivec("cv", exp).stderr
    plan = plan_of(exp)
    per_fold = 1 + 3 * 3  # The UBM, and then T and what follows it, again in each calibration fold.
    for fold, calls in zip(experiment_folds(plan)[0], batched(heard, per_fold, strict=True), strict=True):
        assert set.union(*(names for _, names in calls)) == set(fold.training.speech.names)
    assert metrics(exp, "cv")["cv"] == metrics(exp)["cv"]
    assert metrics(exp)["cv"]["sessions"] == 18
    assert metrics(exp)["cv"]["auc"] > 0.7
    assert CrossValidation.of(plan).is_done(experiment_folds(plan))


def test_a_rank_that_is_too_high_for_the_folds_is_refused_before_any_work(corpus, tmp_path):
    table = write_study(tmp_path / "sessions.csv", "session,audio,transcript,label", study_lines(corpus))
    options = (*SMALL, "--ivector-dim=35", "--set=augment.enabled=false", "--set=cv.folds=2")
    assert "A fold of the cross-validation" in refused("run", "--corpus", table, "--exp", tmp_path / "exp", *options)
    assert not list(tmp_path.glob("exp/store/features-*"))


@pytest.mark.long
def test_seeds_show_a_spread_on_the_same_folds(exp):
    assert "over 2 training seeds" in ivec("cv", exp, "--seeds=2", "--folds=2").stdout
    first, second = metrics(exp, "cv")["seeds"]["cllr"]
    assert first == metrics(exp, "cv")["cv"]["cllr"] != second


@pytest.mark.long
def test_shuffled_labels_cross_validate_at_chance_with_augmentation_on(tmp_path):
    write_demo_corpus(tmp_path / "corpus", train=40, dev=0, test=0, seconds=8, overlap=1)
    lines, aucs, costs = study_lines(tmp_path / "corpus"), [], []
    for seed in range(3):
        labels = np.random.default_rng(seed).permutation([line[3] for line in lines])
        shuffled = [(*line[:3], label) for line, label in zip(lines, labels, strict=True)]
        table = write_study(tmp_path / "sessions.csv", "session,audio,transcript,label", shuffled)
        train(table, tmp_path / "exp", "--ivector-dim=30", "--set=augment.oversample=2")
        aucs.append(metrics(tmp_path / "exp")["cv"]["auc"])
        costs.append(metrics(tmp_path / "exp")["cv"]["cllr"])
    assert 0.35 < np.mean(aucs) < 0.63  # speakers or copies that crossed a fold would give about 1
    assert 0.95 < np.mean(costs) < 1.25


@pytest.mark.long
def test_a_small_study_without_a_split_shrinks_the_model_and_is_cross_validated(corpus, tmp_path):
    names = ["=1+1", "a b", "c/d", 'it\'s "e"', "<b>f</b>", "$(touch g)", "../h", *map(str, range(11))]
    lines = [
        (name, *line[1:], f"site {index % 2}")
        for index, (name, line) in enumerate(zip(names, study_lines(corpus), strict=True))
    ]
    table, exp = (
        write_study(tmp_path / "sessions.csv", "session,audio,transcript,label,<i>site", lines),
        tmp_path / "e x'p",
    )
    ivec("run", "--corpus", table, "--exp", exp, "--set=cv.repeats=1", "--set=augment.write_copies=true")
    settings = tomllib.loads((exp / "config.toml").read_text())
    assert settings["ubm"]["num_gauss"] < 128
    assert settings["tv"]["rank"] < 18
    assert set(rows(exp, "cv")) == {"'=1+1", *names[1:]}
    assert {row["severity"] for row in rows(exp, "cv").values()} == {""}
    assert any("site" in name for name in metrics(exp)["cv"]["controls"])
    assert "<i>site" not in (exp / "report.html").read_text()
    assert (exp / "model.h5").exists()
    assert {path.name for path in tmp_path.iterdir()} == {"sessions.csv", exp.name}


@pytest.mark.long
def test_severity_holds_where_folds_have_too_few_scores_for_a_regressor(corpus, tmp_path):
    scores = {name: score for name, _, score, _ in sorted(members(corpus, "train"), key=lambda row: int(row[2]))[::4]}
    lines = [
        (*line, split, scores.get(line[0], "")) for split in ("train", "dev") for line in study_lines(corpus, split)
    ]
    table = write_study(tmp_path / "sessions.csv", "session,audio,transcript,label,split,score", lines)
    train(table, tmp_path / "ridge")
    train(table, tmp_path / "plda", "--set=severity.regressor=plda")
    assert rows(tmp_path / "ridge") == rows(tmp_path / "plda")


def test_a_repeated_recording_stays_in_one_fold(corpus, tmp_path):
    lines = [(f"{name}{twin}", *rest) for name, *rest in study_lines(corpus) for twin in "ab"]
    exp = tmp_path / "exp"
    train(write_study(tmp_path / "sessions.csv", "session,audio,transcript,label", lines), exp, "--stop-stage=0")
    for fold in experiment_folds(plan_of(exp))[0]:
        trained_on, held_out = ({session.audio for session in side.sessions} for side in fold[:2])
        assert not trained_on & held_out


@pytest.mark.long
def test_a_sweep_shares_stages_ranks_on_the_training_set_and_nests(exp, monkeypatch):
    trained_ubms = spy_on_training(monkeypatch, "train_ubm")
    before = (exp / "config.toml").read_text(), rows(exp)
    assert "optimistic" in ivec("sweep", exp, "tv.rank=2,8", "plda.copy_weight=1,4", "--rank-by=cllr").stdout
    assert len(trained_ubms) == 3
    points = metrics(exp, "sweep")["points"]
    assert len({point["cllr"] for point in points}) == 4
    assert [point["cllr"] for point in points] == sorted(point["cllr"] for point in points)
    assert {point["sessions"] for point in points} == {18}
    assert (exp / "sweep/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert before == ((exp / "config.toml").read_text(), rows(exp))
    assert "to publish" in ivec("sweep", exp, "tv.rank=8", "--nested").stdout
    assert metrics(exp, "sweep")["nested"]["auc"] == metrics(exp, "sweep")["points"][0]["auc"]


@pytest.mark.parametrize(
    ("axis", "message"), [("tv.rnak=2,3", "tv.rank"), ("cv.seed=1,2", "cannot be swept"), ("tv.rank=2,900", "or less")]
)
def test_a_bad_grid_is_refused_before_any_fold(exp, axis, message):
    assert message in refused("sweep", exp, axis)
    assert not (exp / "folds").exists()


@pytest.mark.long
def test_a_comparison_pairs_sessions_and_lists_what_differs(corpus, exp, tmp_path):
    other = tmp_path / "plain"
    ivec("run", "--from", exp, "--exp", other, "--set=augment.enabled=false")
    text = ivec("compare", exp, other).stdout
    assert "augment.enabled" in text
    assert "tv.rank" not in text
    table = ivec("compare", exp, other, "--format=csv").stdout
    assert {"dev", "cv"} <= {cell for row in csv.reader(io.StringIO(table)) for cell in row}
    assert r"\begin{tabular}" in ivec("compare", exp, other, "--format=latex", "--no-cv").stdout
    ivec("run", "--exp", other, "--exclude", members(corpus, "dev")[0][0])
    assert "different sessions or labels in dev" in refused("compare", exp, other)


def test_a_model_is_judged_on_another_corpus_but_not_on_what_it_has_heard(corpus, trained, tmp_path):
    header, model = "session,audio,transcript,label", ("--model", trained / "model.h5")
    table = write_study(tmp_path / "other.csv", header, study_lines(corpus, "dev"))
    ivec("evaluate", *model, "--corpus", table, "--out", tmp_path / "out")
    assert metrics(tmp_path / "out")["dev"]["cllr"] == pytest.approx(metrics(trained)["dev"]["cllr"], rel=1e-4)
    assert "synthetic" in (tmp_path / "out/report.html").read_text()
    write_study(table, header, [*study_lines(corpus, "dev"), ("renamed", *study_lines(corpus)[0][1:])])
    assert "renamed" in refused("evaluate", *model, "--corpus", table, "--out", tmp_path / "out")
    assert "not an ivec evaluation" in refused("evaluate", *model, "--corpus", table, "--out", trained)


def test_check_describes_a_corpus_and_fails_on_its_problems(corpus, tmp_path):
    assert json.loads(ivec("check", corpus, "--json").stdout)["problems"] == []
    write_study(tmp_path / "s.csv", "session,audio,label", [("a", "a.wav", 1), ("b", "b.wav", 0)])
    refused("check", tmp_path / "s.csv")
    said = refused("run", "--corpus", tmp_path / "s.csv", "--exp", tmp_path / "exp", *SMALL)
    assert "a.wav" in said
    assert "b.wav" in said
