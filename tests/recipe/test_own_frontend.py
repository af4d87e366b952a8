import json
import re
import shlex
import sys

import h5py
import pytest
from recipe.driver import (
    ROOT,
    SMALL,
    assert_scores_as_the_recipe_did,
    audio,
    ivec,
    llrs,
    members,
    plan_of,
    refused,
    score,
    stages_run,
)

pytestmark = pytest.mark.slow

MANUAL = (ROOT / "docs/frontends.md").read_text()
BANDS = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
CLASS = """
import threading
from pathlib import Path

class Pooled:
    files = ["gain.txt"]

    def __init__(self, step):
        self.step, self.frame_shift, self.busy = step, 0.01 * step, threading.Lock()

    def __call__(self, samples, rate):
        import bands
        assert self.busy.acquire(blocking=False)
        samples *= float(Path(__file__).with_name("gain.txt").read_text())
        frames = bands.features(samples, rate)[:: self.step]
        self.busy.release()
        return frames
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "bands.py").write_text(BANDS)
    yield
    for name in ("bands", "mine"):
        sys.modules.pop(name, None)


def test_the_manuals_commands_work(corpus):
    training, comparing = (shlex.split(line)[1:] for line in MANUAL.splitlines() if " exp/bands" in line)
    ivec("run", "--exp", "exp/mfcc", "--corpus", corpus, *SMALL)
    trained, compared = ivec(*training), ivec(*comparing, "--no-cv")
    assert "bands.py:features at 16000 Hz -> sliding mean normalisation" in trained.stderr
    assert "frontend.deltas" in compared.stdout


@pytest.mark.long
def test_edits_redo_the_features_and_a_model_needs_the_same_front_end(corpus, exp, tmp_path):
    (tmp_path / "mine.py").write_text(CLASS)
    (tmp_path / "gain.txt").write_text("0.5")
    ivec("run", "--exp", exp, "--frontend=mine.py:Pooled", "--set=frontend.options={step = 2}", "--nj=4")
    assert stages_run(ivec("run", "--exp", exp)) == []
    session, model = members(corpus, "dev")[0][0], (tmp_path / "model.h5")
    model.write_bytes((exp / "model.h5").read_bytes())
    assert str(tmp_path).encode() not in model.read_bytes()
    sys.modules.pop("mine")
    command = "--model", model, "--json", audio(corpus, session)
    assert "--frontend" in score(*command, status=1).stderr
    assert "mine" not in sys.modules
    found = json.loads(score(*command, "--frontend=mine.py:Pooled").stdout)
    assert found["llr"] == pytest.approx(llrs(exp)[session], rel=1e-4)
    for name, text in (("bands.py", BANDS.replace("100, 5", "100, 9")), ("gain.txt", "0.6")):
        before = llrs(exp)
        (tmp_path / name).write_text(text)
        assert stages_run(ivec("run", "--exp", exp)) == [2, 3, 4, 5, 6, 7]
        assert llrs(exp) != before
    assert "differ" in score(*command, "--frontend=mine.py:Pooled", status=1).stderr


@pytest.mark.long
def test_a_module_and_an_entry_point_are_found(exp, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "bands-1.dist-info").mkdir()
    (tmp_path / "bands-1.dist-info/METADATA").write_text("Name: bands\n")
    (tmp_path / "bands-1.dist-info/entry_points.txt").write_text("[ivec.frontends]\nbanded = bands:features\n")
    found = []
    for spec in ("bands:features", "banded"):
        ivec("run", "--exp", exp, "--frontend", spec)
        found.append(llrs(exp))
    assert found[0] == found[1]


def test_a_format_1_model_of_an_entry_point_whose_name_is_now_built_in_still_scores(corpus, exp):
    ivec("run", "--exp", exp, "--frontend=bands.py:features")
    with h5py.File(exp / "model.h5", "r+") as file:
        file.attrs.update(format_version=1, settings=file.attrs["settings"].replace("bands.py:features", "fbank"))
    recording = audio(corpus, members(corpus, "dev")[0][0])
    assert "Give that with --frontend" in score("--model", exp / "model.h5", recording, status=1).stderr
    assert_scores_as_the_recipe_did(corpus, exp, "--frontend=bands.py:features")


def test_an_experiment_from_before_the_pca_keeps_its_wide_front_end(exp, tmp_path):
    (tmp_path / "mine.py").write_text("import bands\ndef wide(*sound): return bands.features(*sound).repeat(7, 1)")
    ivec("run", "--exp", exp, "--frontend=mine.py:wide", "--set=frontend.pca=0", "--num-gauss=2", "--stop-stage=3")
    config = exp / "config.toml"
    config.write_text(re.sub(r"(?m)^(pca|vtln) = .*\n", "", config.read_text()))
    (exp / "state.json").write_text("{}")  # That release stored no choices.
    ivec("run", "--from", exp, "--exp", tmp_path / "fork", "--stop-stage=0")
    ivec("run", "--exp", exp, "--stop-stage=0")
    assert plan_of(exp).settings.frontend.pca == plan_of(tmp_path / "fork").settings.frontend.pca == 0


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("frames.T", "Transpose"),
        ("frames[:, 0]", "(frames, dims)"),
        ("frames[::2]", "frame_shift = 0.02"),
        ("frames * float('nan')", "NaN"),
        ("None", "(frames, dims)"),
        ("frames[:, : 5 + (len(samples) == 4 * rate)]", "of session"),
        ("frames if len(samples) == 4 * rate else {}['absent']", 'mine.py", line 4'),
        ("frames +", "SyntaxError"),
    ],
)
def test_mistakes_are_explained(exp, tmp_path, result, message):
    code = (
        f"import bands\ndef features(samples, rate):\n    frames = bands.features(samples, rate)\n    return {result}\n"
    )
    (tmp_path / "mine.py").write_text(code)
    assert message in refused("run", "--exp", exp, "--frontend=mine.py:features")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("bands.py:feature", "mean features"),
        ("gone.py:f", "does not exist"),
        ("gone:f", "not installed"),
        ("json.py:f", "Rename"),
    ],
)
def test_a_front_end_that_cannot_be_found_is_refused(exp, tmp_path, spec, message):
    (tmp_path / "json.py").write_text("")
    assert message in refused("run", "--exp", exp, "--frontend", spec)
