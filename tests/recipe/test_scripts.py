import json
import os
import subprocess
import sys

import pytest
from recipe.driver import ROOT, SMALL, audio, ivec, members, metrics, refused, rows

pytestmark = pytest.mark.slow

RECIPE = ROOT / "egs/daic/run.sh"
# Like Kaldi's run.pl, this pastes its arguments into a shell command.
LAUNCHER = """#!/usr/bin/env bash
echo "$*" >> "$0.calls"
while [[ $1 == --* ]]; do shift 2; done
log=$1 && shift
bash -c "$* > $log 2>&1"
"""


def shell(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_the_recipe_runs_from_any_folder_stage_by_stage(corpus, trained, tmp_path):
    (tmp_path / "my corpus").symlink_to(corpus)
    (tmp_path / "ivec.py").write_text("raise SystemExit('the current folder must not shadow the package')")
    shell(RECIPE, "--corpus", "my corpus", "--exp=my exp", *SMALL, "--stop_stage", "3", cwd=tmp_path)
    assert "Stage 4 (train-tv)" in shell(RECIPE, "--exp", "my exp", "--stage", "5", cwd=tmp_path, status=1).stderr
    assert "macro F1" in shell(RECIPE, "--exp", "my exp", "--stage=4", cwd=tmp_path).stdout
    assert rows(tmp_path / "my exp") == rows(trained)
    session = members(corpus, "dev")[0][0]
    scored = shell(
        ROOT / "bin/score-session", "--model", "my exp/model.h5", "--json", f"my corpus/{session}_P", cwd=tmp_path
    )
    assert json.loads(scored.stdout)["llr"] == pytest.approx(float(rows(trained)[session]["llr"]), rel=1e-5)


def test_the_recipe_explains_itself_and_refuses_unknown_options(tmp_path):
    assert "--stop-stage" in shell(RECIPE, "--help", cwd=tmp_path).stdout
    assert "--num-gauss" in shell(RECIPE, "--num-gaus", "8", cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_the_lock_holds_between_the_stages_of_an_edited_recipe(exp, tmp_path):
    edited = tmp_path / "edited.sh"
    edited.write_text(f'. {ROOT}/utils/recipe.sh\nivec prepare "${{options[@]}}"\nivec run --exp {exp}\n')
    assert "Another run" in shell("bash", edited, "--exp", exp, status=1).stderr


@pytest.mark.long
def test_with_no_corpus_a_demo_is_made_and_called_synthetic(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "synthetic" in ivec("run", "--set=augment.enabled=false").stdout
    assert len(rows(tmp_path / "exp/demo")) == 16
    assert metrics(tmp_path / "exp/demo")["dev"]["sound"]  # Its speech has no pauses, in which to hear the room.
    assert "Stage 3: train-ubm is up to date" in ivec("run", "--from=exp/demo", "--exp=fork", "--stop-stage=3").stderr


@pytest.mark.long
def test_a_launcher_gets_one_job_for_each_stage_that_has_work(exp, trained, tmp_path):
    launcher = tmp_path / "run.pl"
    launcher.write_text(LAUNCHER)
    launcher.chmod(0o755)
    names = "--set=corpus.class_names=[\"it's\", '$(touch here) JOB']"
    assert (
        "$(touch here) JOB"
        in ivec("run", "--exp", exp, "--cmd", f"{launcher} --mem 4G", "--nj=2", names, "--stop-stage=7").stdout
    )
    calls = launcher.with_suffix(".pl.calls").read_text().splitlines()
    assert calls == [
        f"--mem 4G --num-threads 2 {exp}/log/{name}.job.log bash {exp}/log/{name}.job.sh"
        for name in ("prepare", "train-plda", "score")
    ]
    assert rows(exp) == rows(trained)
    assert "or fewer" in refused("run", "--exp", exp, "--cmd", launcher, "--stage=3", "--num-gauss=4096")
    assert "without spaces" in refused("run", "--exp", tmp_path / "a b", "--cmd", launcher)


@pytest.mark.long
def test_scoring_starts_without_slow_imports_and_needs_no_writable_cache(corpus, trained):
    program = f"""
import sys, numba.core.caching, ivec
numba.core.caching.CacheImpl._locator_classes = []  # as where no folder is writable
print(ivec.load({str(trained / "model.h5")!r}).score({str(audio(corpus, members(corpus, "dev")[0][0]))!r}).llr)
assert not {{"sklearn", "matplotlib", "audiomentations", "distributed"}} & set(sys.modules)
"""
    found = shell(sys.executable, "-c", program, env=os.environ | {"HOME": os.devnull})
    assert float(found.stdout) == pytest.approx(float(next(iter(rows(trained).values()))["llr"]), rel=1e-5)


def test_a_file_that_is_not_hdf5_ends_the_process_with_status_1(tmp_path):
    (tmp_path / "model.h5").write_text("text")
    done = subprocess.run([ROOT / "bin/score-session", "--model", tmp_path / "model.h5", "a.wav"], capture_output=True)
    assert (done.returncode, b"not an ivec model" in done.stderr) == (1, True)
