import shutil

import h5py
import numpy as np
import pytest
from recipe.driver import (
    ROOT,
    assert_scores_as_the_recipe_did,
    audio,
    ivec,
    llrs,
    members,
    metrics,
    refused,
    score,
    stages_run,
    transcript,
    write_study,
)

from ivec import load, load_kaldi
from ivec.frontends.base import Stream
from ivec.systems.base import SessionInput

pytestmark = pytest.mark.slow

QUICK = "--set=augment.enabled=false"


@pytest.mark.parametrize(
    ("options", "dims", "first_stage"),
    [
        (["--frontend=tecc"], 39, 2),
        (["--frontend=mfcc+prosody", "--set=frontend.options={mfcc = {cepstra = 10}}"], 39, 2),
        (["--frontend=mfcc+fbank+tecc"], 64, 2),
        (["--set=frontend.cmn=speaker"], 39, 2),
        (["--set=frontend.pca=12"], 12, 3),
        (["--set=frontend.vtln=true"], 39, 3),
        (["--set=ubm.per_class=true"], 39, 3),
    ],
)
@pytest.mark.long
def test_a_variant_learns_and_its_model_scores_alone(corpus, exp, options, dims, first_stage):
    before = llrs(exp)
    assert stages_run(ivec("run", "--exp", exp, *options)) == list(range(first_stage, 8))
    assert llrs(exp) != before
    # Dev has only two positive sessions, both at the cut-off, so its scores say more than its AUC.
    assert metrics(exp)["dev"]["pearson"] > 0.3
    assert load(exp / "model.h5").scorer.ubm.means.shape == (16, dims)
    assert_scores_as_the_recipe_did(corpus, exp)


def test_the_projection_is_learned_without_dev(corpus, exp):
    def axes(*options):
        ivec("run", "--exp", exp, "--set=frontend.pca=12", "--stage=3", "--stop-stage=6", *options)
        return load(exp / "model.h5").scorer.transform.pca.axes

    with_all = axes()
    ivec("run", "--exp", exp, "--stop-stage=2", "--exclude", members(corpus, "dev")[0][0])
    np.testing.assert_array_equal(axes(), with_all)


def test_each_class_ubm_explains_every_frame(exp):
    ivec("run", "--exp", exp, "--set=ubm.per_class=true", "--stop-stage=6")
    aligner = load(exp / "model.h5").scorer.aligner
    starts, components, posteriors = aligner(np.random.default_rng(0).normal(size=(50, 39)).astype(np.float32))
    totals = np.zeros((50, 2))
    np.add.at(totals, (np.repeat(np.arange(50), np.diff(starts)), components // 8), posteriors)
    np.testing.assert_allclose(totals, 1, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--frontend=prosody", "--set=frontend.vtln=true"], "warps mfcc"),
        (["--set=frontend.pca=40"], "39 dimensions"),
        (["--frontend=mfcc+prosody", "--set=frontend.options={cepstra = 10}"], "Nest it"),
        (["--set=frontend.options={cepstrum = 10}"], "cepstra"),
        (["--frontend=mfcc+tec"], "mean tecc"),
        (["--set=ubm.per_class=true", "--num-gauss=15"], "even"),
        (["--device=cuda:99"], "no such device"),
    ],
)
def test_what_cannot_work_is_refused(exp, options, message):
    assert message in refused("run", "--exp", exp, *options)
    assert (exp / "model.h5").exists()


def test_the_front_ends_are_listed():
    assert {"mfcc", "tecc", "covarep", "encoder=MODEL", "file=PATH"} <= set(ivec("frontends").stdout.split())


def unlabelled(corpus, folder, splits):
    names = [name for split in splits for name, *_ in members(corpus, split)]
    lines = [(name, audio(corpus, name), transcript(corpus, name), "") for name in names]
    study = write_study(folder / "sessions.csv", "session,audio,transcript,label", lines)
    options = "--num-gauss=8", "--ivector-dim=5", "--set=splice.seconds=2", "--set=splice.shift=1", QUICK
    assert "--system extractor" in refused("run", "--corpus", study, "--exp", folder / "big", *options)
    ivec("run", "--corpus", study, "--exp", folder / "big", "--system=extractor", "--set=frontend.pca=20", *options)
    return folder / "big" / "model.h5"


@pytest.mark.long
def test_an_extractor_of_unlabelled_speech_is_reused_as_it_is(corpus, tmp_path):
    extractor, exp = unlabelled(corpus, tmp_path, ["test"]), tmp_path / "small"
    assert "only extracts" in score("--model", extractor, audio(corpus, "9001"), status=1).stderr
    options = "--corpus", corpus, "--exp", exp, "--extractor", extractor, "--set=calibration.folds=2", QUICK
    assert "ubm.num_gauss = 8" in refused("run", *options, "--num-gauss=4")
    assert "frontend.name = mfcc" in refused("run", *options, "--frontend=tecc")
    ivec("run", *options)
    ivec("cv", exp, "--folds=2", "--repeats=1")
    reused, source = (load(path).scorer for path in (exp / "model.h5", extractor))
    np.testing.assert_array_equal(reused.extractor.loadings, source.extractor.loadings)
    np.testing.assert_array_equal(reused.transform.pca.axes, source.transform.pca.axes)
    assert "4 recording(s) of test" in refused("run", "--exp", exp, "--evaluate-test")
    shutil.rmtree(extractor.parent)
    assert_scores_as_the_recipe_did(corpus, exp)
    evaluation = "evaluate", "--model", exp / "model.h5", "--corpus", corpus, "--out", tmp_path / "out"
    assert "4 of these recordings" in refused(*evaluation, "--split=test")


def test_an_extractor_that_has_heard_what_is_evaluated_is_refused(corpus, trained, tmp_path):
    options = "--corpus", corpus, "--exp", tmp_path / "small", "--set=calibration.folds=2", QUICK
    assert "6 recording(s) of dev" in refused("run", *options, "--extractor", unlabelled(corpus, tmp_path, ["dev"]))
    assert "biases calibration" in ivec("run", *options, "--extractor", trained).stdout
    assert "18 recording(s) of train" in refused("cv", tmp_path / "small")
    with h5py.File(tmp_path / "small/model.h5") as file:
        assert str(trained) not in file.attrs["settings"]


def test_kaldis_folder_serves_as_the_extractor(corpus, tmp_path):
    folder = ROOT / "tests/fixtures/kaldi"
    kaldi = load_kaldi(folder)
    dims = kaldi.means_.shape[1]
    options = "run", "--corpus", corpus, "--exp", tmp_path, "--extractor", folder, "--set=calibration.folds=2", QUICK
    assert "There is no mfcc.conf" in refused(*options)
    assert f"takes {dims} dimensions" in refused(*options, "--frontend=mfcc", "--set=frontend.delta_window=3")
    said = ivec(*options, f"--set=frontend.options={{cepstra = {dims}}}", "--set=frontend.deltas=0").stdout
    assert "does not say what it was trained on" in said
    assert_scores_as_the_recipe_did(corpus, tmp_path)
    frames, model = np.random.default_rng(0).normal(size=(300, dims)).astype(np.float32), load(tmp_path / "model.h5")
    found = model.scorer.embed(SessionInput([Stream(frames, np.arange(300.0))])).frames
    np.testing.assert_allclose(found, model.scorer.normaliser(kaldi.transform([frames])), atol=1e-3)
