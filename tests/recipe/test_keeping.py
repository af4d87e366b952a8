"""Commands leave alone what they were not asked to change."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from recipe.driver import SMALL, audio, copy_of, ivec, members, metrics, refused, snapshot, stages_run, write_study

from ivec.corpus.demo.corpus import write_demo_corpus

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_a_sweep_keeps_the_settings_and_the_results(exp):
    ivec("run", "--exp", exp, "--evaluate-test")
    before = snapshot(exp / "results"), (exp / "config.toml").read_text()
    ivec("sweep", exp, "tv.rank=8", "--folds=2")
    ivec("sweep", exp, "tv.rank=8")  # the experiment's own point, on its own folds
    assert stages_run(ivec("run", "--exp", exp)) == []
    assert (snapshot(exp / "results"), (exp / "config.toml").read_text()) == before


@pytest.mark.long
def test_test_results_stay_until_the_model_changes(exp):
    ivec("run", "--exp", exp, "--evaluate-test")
    ivec("cv", exp, "--folds=2")
    assert {"dev", "test", "cv"} <= metrics(exp).keys()
    ivec("run", "--exp", exp, "--set=cv.seed=1")
    assert "test" in metrics(exp)
    ivec("run", "--exp", exp, "--ivector-dim=4")
    assert "test" not in metrics(exp)


def test_a_default_folder_is_not_taken_from_another_corpus_or_model(corpus, trained, exp, tmp_path, monkeypatch):
    monkeypatch.chdir(exp / "log")
    ivec("prepare", "--corpus", corpus)
    assert "Name a folder with --exp" in refused("prepare", "--corpus", copy_of(corpus, tmp_path))
    ivec("prepare", "--corpus", corpus)
    evaluate = "evaluate", "--corpus", corpus, "--split=dev", "--model"
    ivec(*evaluate, trained / "model.h5")
    assert "Name a folder with --out" in refused(*evaluate, exp / "model.h5")


@pytest.mark.long
def test_a_redone_stage_redoes_the_folds_of_a_study_without_dev(corpus, tmp_path):
    lines = [(name, audio(corpus, name), label) for name, label, *_ in members(corpus, "train")]
    study = write_study(tmp_path / "study.csv", "session,audio,label", lines)
    ivec("run", "--corpus", study, "--exp", tmp_path / "exp", *SMALL, "--set=augment.enabled=false")
    assert len(snapshot(tmp_path / "exp" / "folds")) == 3
    ivec("run", "--exp", tmp_path / "exp", "--stage=6", "--stop-stage=6")
    assert not snapshot(tmp_path / "exp" / "folds")


def test_features_follow_the_files_that_a_transform_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo_corpus(Path("corpus"), train=8, dev=0, test=0, seconds=6)
    Path("noises").mkdir()
    soundfile.write("noises/hum.wav", 0.1 * np.sin(np.arange(64000)), 16000)
    noisy = "--set=augment.transforms=[{name = 'AddBackgroundNoise', sounds_path = 'noises', p = 0}]"
    ivec("run", "--corpus=corpus", "--exp=exp", "--stop-stage=2", noisy)
    monkeypatch.chdir("noises")
    assert stages_run(ivec("run", "--exp=../exp", "--stop-stage=2")) == []
    soundfile.write("hiss.wav", 0.1 * np.sin(np.arange(64000) ** 2), 16000)
    assert stages_run(ivec("run", "--exp=../exp", "--stop-stage=2")) == [2]


def test_what_the_system_would_ignore_is_refused(trained, exp):
    assert "Add --system fusion" in refused("run", "--exp", exp, f"--members={trained},{exp}")
    assert "no use for svm.alphas" in refused("sweep", exp, "svm.alphas=1,10")
    assert stages_run(ivec("run", "--exp", exp)) == []


def test_a_sweeps_winner_can_be_set_as_it_is_printed(exp):
    assert "augment.noise_snrs=[20.0]" in ivec("sweep", exp, "augment.noise_snrs=[20],[20]", "--folds=2").stdout
    assert stages_run(ivec("run", "--exp", exp, "--set=augment.noise_snrs=[20.0]")) == []
