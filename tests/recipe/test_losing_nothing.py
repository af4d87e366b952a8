"""A model or result stays until its replacement is whole, and is never passed off as current meanwhile."""

import errno
import json
import os
import shutil
import tomllib

import pytest
from recipe.driver import (
    audio,
    copy_of,
    ivec,
    members,
    refused,
    rows,
    score,
    split_file,
    stages_run,
)

from ivec.experiment.folder import Folder
from ivec.io import atomic

OUTPUTS = ("model.h5", "report.html", "results/dev.csv", "results/metrics.json", "results/summary.txt")


def contents(folder, names=OUTPUTS):
    return {name: (folder / name).read_bytes() for name in names}


def rank_in(config):
    return tomllib.loads(config.read_text())["tv"]["rank"]


@pytest.fixture
def movable(corpus, exp, tmp_path):
    """A copy of the corpus, which `exp` now reads."""
    copied = copy_of(corpus, tmp_path)
    assert stages_run(ivec("run", "--exp", exp, "--corpus", copied)) == [0]
    return copied


def test_a_retraining_moves_what_it_replaces_to_previous(exp):
    before = contents(exp)
    for name in ("augment/mine.txt", "results/mine.txt", "previous/mine.txt"):
        atomic.write(exp / name, "mine")
    assert str(exp / "previous") in ivec("run", "--exp", exp, "--ivector-dim=5", "--set=augment.enabled=false").stderr
    assert contents(exp / "previous") == before
    assert (rank_in(exp / "previous/config.toml"), rank_in(exp / "config.toml")) == (8, 5)
    assert len(list(exp.rglob("mine.txt"))) == 3
    assert not list(exp.rglob("OUT_OF_DATE.txt"))


def test_a_stopped_retraining_keeps_the_model_and_says_that_it_is_out_of_date(corpus, exp):
    before = contents(exp)
    assert "out of date" in ivec("run", "--exp", exp, "--ivector-dim=5", "--stop-stage=4").stderr
    ivec("run", "--exp", exp, "--ivector-dim=6", "--stop-stage=4")
    assert contents(exp) == before
    assert (exp / "results/OUT_OF_DATE.txt").exists()
    assert "out of date" in score("--model", exp / "model.h5", audio(corpus, members(corpus, "dev")[0][0])).stderr
    ivec("run", "--exp", exp, "--stop-stage=6")
    assert contents(exp / "previous") == before
    assert rank_in(exp / "previous/config.toml") == 8
    assert not (exp / "results/dev.csv").exists()  # The old results must not stand beside the new model.


def test_a_full_disk_in_a_retraining_keeps_the_model(exp, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(exp)
    monkeypatch.setattr("ivec.systems.model_file._put_model", full)
    assert "Free some space" in refused("run", "--exp", exp, "--set=plda.iterations=3")
    assert contents(exp) == before


def test_training_the_same_model_again_leaves_previous_alone(exp):
    first = contents(exp)
    ivec("run", "--exp", exp, "--set=plda.iterations=3")
    ivec("run", "--exp", exp, "--stage=6")
    assert contents(exp / "previous") == first


def test_a_mistyped_launcher_changes_nothing(exp):
    before = contents(exp, [*OUTPUTS, "config.toml", "state.json"])
    assert "run.pll" in refused("run", "--exp", exp, "--ivector-dim=5", "--cmd=run.pll")
    assert contents(exp, before) == before


def test_a_moved_or_touched_corpus_retrains_nothing(exp, movable, tmp_path):
    before = contents(exp)
    os.utime(audio(movable, members(movable, "train")[0][0]), (0, 0))
    assert stages_run(ivec("run", "--exp", exp)) == [0]
    assert stages_run(ivec("run", "--exp", exp, "--corpus", movable.rename(tmp_path / "moved"))) == [0]
    assert contents(exp) == before
    assert not (exp / "previous").exists()


def test_edited_data_follow_a_moved_corpus(exp, movable, tmp_path):
    table = exp / "data/dev/wav.scp"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[1:]))
    ivec("run", "--exp", exp)
    edited = rows(exp)
    assert stages_run(ivec("run", "--exp", exp, "--corpus", movable.rename(tmp_path / "moved"))) == [0]
    assert rows(exp) == edited
    assert table.read_text().count(str(tmp_path / "moved")) == len(edited) == 5


@pytest.mark.parametrize("command", [["cv", "--folds=2"], ["sweep", "tv.rank=4", "--folds=2"]])
def test_cross_validation_after_a_change_of_the_corpus_only_adds(exp, movable, command):
    labels = split_file(movable, "train")
    labels.write_text("\n".join(labels.read_text().split()[:-1]))
    before = contents(exp, [*OUTPUTS, "data/train/wav.scp"])
    ivec(command[0], exp, *command[1:])
    assert contents(exp, before) == before
    assert (exp / "OUT_OF_DATE.txt").exists()


def test_files_reach_the_disk_before_they_get_their_names(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, (tmp_path / "a").exists())))
    atomic.write(tmp_path / "a", "text")
    assert synced == [((tmp_path / "a").stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_a_job_that_outlives_its_run_keeps_a_second_run_out(exp):
    folder = Folder(exp)
    folder.job_lock.touch()
    with folder.working(), atomic.replacing(exp / "store/unfinished") as partial:
        partial.write_text("half")
        assert "Another run" in refused("run", "--exp", exp)
        assert partial.exists()


def test_a_file_system_without_locks_is_named_and_used(exp, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr("fcntl.flock", no_locks)
    assert "has no locks" in ivec("run", "--exp", exp).stderr


def as_release_0_2_0_left_it(exp):
    """That release had other keys, and recorded which settings were automatic instead of which were chosen."""
    automatic = {"frontend.pca": 0, "tv.frame_step": 1, "task": "depression", "augment.enabled": True}
    automatic |= {"tv.iterations": 2, "frontend.deltas": 2, "frontend.cmn": "sliding"}
    outputs = {"train-plda": {"key": "3d98684478ab2497a016", "files": ["model.h5"]}}
    (exp / "state.json").write_text(json.dumps({"automatic": automatic, "outputs": outputs, "tested": ""}))
    origin = json.loads((exp / "data/.origin.json").read_text())
    kept = {name: origin[name] for name in ("source", "written", "notes", "synthetic", "official")}
    (exp / "data/.origin.json").write_text(json.dumps(kept))
    shutil.rmtree(exp / "store")


def test_a_folder_of_the_last_release_keeps_its_settings_edits_model_and_results(exp):
    table = exp / "data/dev/wav.scp"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[1:]))
    ivec("run", "--exp", exp)
    as_release_0_2_0_left_it(exp)
    before = contents(exp, ["model.h5", "results/dev.csv", "config.toml", "data/dev/wav.scp"])
    ivec("run", "--exp", exp, "--stop-stage=3")
    assert contents(exp, before) == before
    assert not list(exp.rglob("OUT_OF_DATE.txt"))
    ivec("run", "--exp", exp, "--stage=7")
    assert contents(exp, before) == before


def test_a_retraining_in_a_folder_of_the_last_release_keeps_its_model(exp):
    as_release_0_2_0_left_it(exp)
    before = contents(exp)
    ivec("run", "--exp", exp, "--ivector-dim=5")
    assert contents(exp / "previous") == before
    assert rank_in(exp / "previous/config.toml") == 8
