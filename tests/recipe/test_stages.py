import shutil
import tomllib

import numpy as np
import pytest
import soundfile
from recipe.driver import (
    ROOT,
    SMALL,
    audio,
    copy_of,
    ivec,
    llrs,
    members,
    metrics,
    refused,
    rows,
    snapshot,
    split_file,
    stages_run,
    train,
    transcript,
)
from scipy.stats import mannwhitneyu

from ivec.config.parsing import read_config, setting_names
from ivec.corpus.demo.corpus import write_demo_corpus
from ivec.experiment.folder import Folder
from ivec.systems.scores import FIELDS


def test_a_run_writes_what_the_manual_promises(corpus, trained):
    results = rows(trained)
    assert list(results) == [member[0] for member in members(corpus, "dev")]
    for row in results.values():
        assert tuple(row) == (*FIELDS, "speaker", "label", "score", "synthetic")
        assert row["speech_source"] == "turns"
        assert int(row["decision"]) == (float(row["calibrated_llr"]) > 0)
        assert 0 <= float(row["severity"]) <= 24
    assert metrics(trained)["synthetic"]
    for name in ("report.html", "results/summary.txt"):
        assert "synthetic" in (trained / name).read_text()
    assert not (trained / "results/test.csv").exists()
    assert "objective" in (trained / "log/train-tv.log").read_text()
    assert tomllib.loads((trained / "config.toml").read_text())["ubm"]["num_gauss"] == 16


def test_the_default_chain_separates_the_classes_of_unheard_speakers(tmp_path):
    write_demo_corpus(tmp_path / "corpus", train=20, dev=30, test=0, seconds=10, overlap=1)
    train(tmp_path / "corpus", tmp_path / "exp", "--set=augment.enabled=false")
    labels = [int(label) for _, label, *_ in members(tmp_path / "corpus", "dev")]
    scores = np.array(list(llrs(tmp_path / "exp").values()))
    by_class = [scores[np.equal(labels, label)] for label in (1, 0)]
    assert mannwhitneyu(*by_class, alternative="greater").pvalue < 1e-4  # Chance gets here once in 10,000 runs.


@pytest.mark.long
def test_threads_the_order_of_the_corpus_and_its_place_change_no_score(corpus, trained, tmp_path):
    moved = copy_of(corpus, tmp_path)
    header, *lines = split_file(moved, "train").read_text().split()
    split_file(moved, "train").write_text("\n".join([header, *reversed(lines)]))
    before = snapshot(moved)
    for threads in (1, 5):
        train(moved, tmp_path / str(threads), "--nj", threads)
        assert rows(tmp_path / str(threads)) == rows(trained)
    assert snapshot(moved) == before


def test_a_loud_interviewer_changes_no_score(corpus, trained, tmp_path):
    changed = copy_of(corpus, tmp_path)
    for session, *_ in members(changed, "train") + members(changed, "dev"):
        samples, rate = soundfile.read(audio(changed, session), dtype="int16")
        for start, stop, speaker, _ in (
            line.split("\t") for line in transcript(changed, session).read_text().splitlines()
        ):
            if speaker == "Ellie":
                turn = samples[round(float(start) * rate) : round(float(stop) * rate)]
                turn[:] = np.random.default_rng(0).integers(-30000, 30000, len(turn))
        soundfile.write(audio(changed, session), samples, rate)
    train(changed, tmp_path / "exp")
    assert rows(tmp_path / "exp") == rows(trained)


@pytest.mark.parametrize(
    ("options", "redone"),
    [
        ([], []),
        (["--nj=1"], []),
        (["--set", "plda.iterations=3"], [6, 7]),
        (["--ivector_dim", "6"], [4, 5, 6, 7]),
        (["--num-gauss", "8"], [3, 4, 5, 6, 7]),
        (["--set", "frontend.cmn=session", "--stop-stage=3"], [2, 3]),
        (["--set", "augment.enabled=false"], [1, 2, 3, 4, 5, 6, 7]),
        (["--stage", "5"], [5, 6, 7]),
        (["--evaluate-test"], [7]),
    ],
)
def test_a_change_redoes_exactly_the_stages_that_depend_on_it(exp, options, redone):
    assert stages_run(ivec("run", "--exp", exp, *options)) == redone
    assert stages_run(ivec("run", "--exp", exp, "--stop-stage", redone[-1] if redone else 7)) == []


def test_dev_labels_and_audio_leave_the_model_as_it_was(corpus, trained, tmp_path):
    changed, exp = copy_of(corpus, tmp_path), tmp_path / "exp"
    train(changed, exp)
    header = split_file(changed, "dev").read_text().split()[0]
    flipped = [
        f"{name},{1 - int(label)},{20 - 20 * int(label)},{sex}" for name, label, _, sex in members(changed, "dev")
    ]
    split_file(changed, "dev").write_text("\n".join([header, *flipped]))
    assert stages_run(ivec("run", "--exp", exp)) == [0, 7]
    assert metrics(exp)["dev"]["auc"] == pytest.approx(1 - metrics(trained)["dev"]["auc"])
    session = members(changed, "dev")[0][0]
    samples, rate = soundfile.read(audio(changed, session))
    soundfile.write(audio(changed, session), np.convolve(samples, [0.5, 0.5], "same"), rate)
    assert stages_run(ivec("run", "--exp", exp)) == [0, 2, 5, 7]
    assert [name for name, llr in llrs(exp).items() if llr != llrs(trained)[name]] == [session]
    train(changed, tmp_path / "afresh")
    assert (tmp_path / "afresh/model.h5").read_bytes() == (trained / "model.h5").read_bytes()


def test_settings_that_are_changed_back_need_no_training(exp, trained):
    ivec("run", "--exp", exp, "--ivector-dim=5", "--stop-stage=4")
    assert "Stage 5 (extract)" in refused("run", "--exp", exp, "--stage=6")
    assert stages_run(ivec("run", "--exp", exp, "--ivector-dim=8")) == []
    assert rows(exp) == rows(trained)
    assert not list(exp.rglob("OUT_OF_DATE.txt"))


def test_test_is_scored_only_when_asked_and_stays_while_it_holds(exp):
    ivec("run", "--exp", exp, "--stage=7", "--evaluate-test")
    ivec("run", "--exp", exp)
    assert len(rows(exp, "test")) == metrics(exp)["test"]["sessions"] == 4
    ivec("run", "--exp", exp, "--ivector-dim=5")
    assert not (exp / "results/test.csv").exists()
    assert "test" not in metrics(exp)


def test_a_fork_reuses_stages_and_leaves_its_source_alone(trained, tmp_path):
    before = snapshot(trained)
    assert stages_run(ivec("run", "--from", trained, "--exp", tmp_path / "a", "--ivector-dim=5")) == [1, 4, 5, 6, 7]
    ivec("run", "--from", trained, "--exp", tmp_path / "a", "--stage=2")
    assert snapshot(trained) == before
    assert "already holds an experiment" in refused("run", "--from", tmp_path / "a", "--exp", trained)


def test_the_written_settings_reproduce_the_run(trained, tmp_path):
    ivec("run", "--config", trained / "config.toml", "--exp", tmp_path / "exp")
    assert rows(tmp_path / "exp") == rows(trained)


def test_the_manual_names_every_setting():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in setting_names() if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_settings_are_read_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "c.toml").write_bytes('[corpus]\r\nclass_names = ["sain", "déprimé"]\r\n'.encode(encoding))
    assert read_config(tmp_path / "c.toml") == {"corpus.class_names": ("sain", "déprimé")}


def test_an_edited_config_is_honoured(exp):
    (exp / "config.toml").write_text((exp / "config.toml").read_text().replace("rank = 8", "rank = 5"))
    assert stages_run(ivec("run", "--exp", exp)) == [4, 5, 6, 7]


def test_an_edited_data_directory_is_honoured_and_never_overwritten(exp, trained):
    table, (dropped, *kept) = exp / "data/dev/wav.scp", rows(trained)
    table.write_text("".join(table.read_text().splitlines(keepends=True)[1:]))
    for options in ([], ["--stage=0"]):
        ivec("run", "--exp", exp, *options)
        assert list(rows(exp)) == kept
    assert "has been edited" in refused("run", "--exp", exp, "--exclude", kept[0])
    assert dropped not in table.read_text()
    shutil.rmtree(exp / "data")
    ivec("run", "--exp", exp, "--exclude", kept[0])
    assert list(rows(exp)) == [dropped, *kept[1:]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "tv.iteratons=3"], "Did you mean tv.iterations"),
        (["--set", "ivector_dim=3"], "Did you mean tv.rank"),
        (["--set", "frontend.cmn=global"], "sliding, session, speaker, none"),
        (["--set", "tv.iterations"], "gives no value"),
        (["--set", "tv.iterations=-1"], "tv.iterations cannot be -1"),
        (["--set", "plda.rank=2"], "no more than 1 direction"),
        (["--set", "corpus.cutoff=99"], "corpus.score_range"),
        (["--set", "augment.transforms=[{name='Gian'}]"], "Gain"),
        (["--num-gauss", "2048"], "Use 1024 or fewer"),
        (["--ivector-dim", "600"], "or less"),
        (["--frontend", "mfc"], "mfcc"),
        (["--system", "svm"], "ivector"),
        (["--corpus", "nowhere"], "nowhere"),
        (["--config", "nowhere.toml"], "nowhere.toml"),
        (["--exclude", "nobody"], "nobody"),
        (["--stage", "5", "--num-gauss", "8"], "Stage 3 (train-ubm)"),
        (["--stage", "5", "--stop-stage", "2"], "comes before"),
        (["--set", "task=verification"], "dev/trials"),
        (["--cmd", ""], "--cmd is empty"),
    ],
)
def test_a_refusal_names_the_remedy_and_loses_nothing(exp, options, message):
    def kept():
        return {path: facts for path, facts in snapshot(exp).items() if path.parent.name != "log"}

    before = kept()
    assert message in refused("run", "--exp", exp, *options)
    assert kept() == before


def test_too_little_memory_is_refused_before_any_work(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("ivec.models.sizes.memory_bytes", lambda: 10**6)
    assert "GB of memory" in refused("run", "--corpus", corpus, "--exp", tmp_path / "exp", *SMALL)
    assert not list(tmp_path.glob("exp/store/features*"))


def test_a_second_run_is_refused_while_the_first_lives(exp):
    with Folder(exp).locked(None):
        assert "Another run" in refused("run", "--exp", exp)


def test_other_folders_are_never_written_to(corpus, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "not an ivec experiment" in refused("run", "--corpus", corpus, "--exp", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]
    assert "never written to" in refused("run", "--corpus", corpus, "--exp", corpus / "exp")


def test_a_recording_in_two_splits_is_refused(corpus, tmp_path):
    leaky = copy_of(corpus, tmp_path)
    heard, other = members(leaky, "train")[0][0], members(leaky, "test")[0][0]
    for file in (audio, transcript):
        shutil.copyfile(file(leaky, heard), file(leaky, other))
    assert f"{heard} (train) and {other} (test)" in refused("run", "--corpus", leaky, "--exp", tmp_path / "exp")


def test_copies_can_be_written_to_listen_to(corpus, exp):
    assert stages_run(ivec("run", "--exp", exp, "--set=augment.write_copies=true", "--stop-stage=5")) == [1]
    session = members(corpus, "train")[0][0]
    clean, noisy = (soundfile.read(exp / f"augment/{session}-{name}.wav")[0] for name in ("original", "2-noise20dB"))
    assert 10 * np.log10(np.mean(clean**2) / np.mean((noisy - clean) ** 2)) == pytest.approx(20, abs=0.2)


def test_the_papers_rule_decides_without_calibration(exp, trained):
    ivec("run", "--exp", exp, "--set=calibration.enabled=false", "--set=severity.regressor=plda")
    assert llrs(exp) == llrs(trained)
    for row in rows(exp).values():
        assert (row["calibrated_llr"], row["probability"], row["decision"]) == ("", "", str(int(float(row["llr"]) > 0)))
    by_mean_llr = sorted(rows(exp).values(), key=lambda row: float(row["llr"]) / int(row["splices"]))
    assert (np.diff([float(row["severity"]) for row in by_mean_llr]) >= 0).all()
