"""The Python API gives what the commands give, in the forms that a notebook expects."""

import logging
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from recipe import driver
from recipe.driver import audio, members, transcript

import ivec
from ivec import IvecError
from ivec.api.rows import Rows
from ivec.api.study_table import StudyTable
from ivec.notebook import NotebookBars
from ivec.report.table import csv_text

SMALL = {
    "num_gauss": np.int64(16),
    "ivector_dim": 8,
    "splice_seconds": 4,
    "splice.shift": 2,
    "set": {"calibration.folds": 2, "cv.folds": 3, "cv.repeats": 1, "augment.enabled": False},
    "diarization_enabled": False,
    "quiet": True,
}
MARKUP = "<b>low</b>"


@pytest.fixture(scope="module")
def table(corpus):
    rows = [
        {
            "session": int(session),
            "audio": audio(corpus, session).relative_to(corpus),
            "transcript": str(transcript(corpus, session).relative_to(corpus)),
            "split": split,
            "mood": MARKUP if label == "1" else "=fine",
            "site": "AB"[number // 2 % 2],
            "weight": None if number == 1 else 60 + number,
        }
        for split in ("train", "dev")
        for number, (session, label, *_) in enumerate(sorted(members(corpus, split), key=lambda row: row[1]))
    ]
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def study(table, corpus):
    """Read only."""
    return ivec.train(table.set_index("session"), corpus.with_name("study"), root=corpus, target="mood", **SMALL)


@pytest.fixture(scope="module")
def interview(corpus):
    session = members(corpus, "dev")[0][0]
    rows = pd.read_csv(transcript(corpus, session), sep="\t")
    samples, rate = soundfile.read(audio(corpus, session), dtype="int16")
    turns = list(rows.itertuples(index=False, name=None))
    return SimpleNamespace(samples=samples, rate=rate, turns=turns, transcript=transcript(corpus, session))


def test_results_join_the_table_and_agree_with_the_metrics(study, table):
    results = pd.DataFrame(study.results("dev")).merge(table, on="session", validate="one_to_one")
    assert len(results) == 6
    assert list(results["label"]) == list(results["mood"])
    assert results["splices"].dtype == np.int64
    positive = results["mood"] == study.settings["corpus.class_names"][1]
    wins = np.subtract.outer(results["probability"][positive].to_numpy(), results["probability"][~positive].to_numpy())
    assert study.metrics["dev"]["auc"] == pytest.approx(np.mean((np.sign(wins) + 1) / 2))
    assert study.metrics["synthetic"]


@pytest.mark.slow
@pytest.mark.long
def test_a_moved_experiment_and_its_fork_need_no_dataframe(study, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    moved = ivec.Experiment(shutil.copytree(study, "moved"))
    assert moved.results() == study.results()
    by_site = moved.cross_validate(group_by="site", quiet=True)
    assert moved.settings["corpus.path"].startswith(str(moved.path))
    assert {row["session"]: row["fold"] for row in by_site.results()} == dict(
        table[table["split"] == "train"][["session", "site"]].values
    )
    assert moved.results("cv") == by_site.results()

    fork = ivec.train(exp="fork", from_=moved, ivector_dim=4, quiet=True)
    comparison = ivec.compare(moved, fork, cv=False)
    assert [row[0] for row in comparison.settings.rows if row[0].startswith(("corpus", "tv"))] == ["tv.rank"]
    assert [row["value"] for row in comparison.rows if row["metric"] == "cllr"] == [
        pytest.approx(experiment.metrics["dev"]["cllr"]) for experiment in (moved, fork)
    ]
    assert "minus moved" in comparison._repr_html_()
    shutil.rmtree(moved)
    assert len(fork.ivectors("dev")) == 6


def test_a_fork_can_have_a_table_of_its_own(study, table, corpus, tmp_path):
    fork = ivec.train(table.drop(index=0), tmp_path / "fork", root=corpus, from_=study, stop_stage=0, quiet=True)
    assert len(driver.plan_of(fork.path).sessions) == 17


@pytest.mark.slow
def test_an_experiment_finds_its_own_front_end_again(study, interview, tmp_path):
    source = "import numpy\n\ndef bands(samples, rate):\n"
    source += "    frames = samples[: len(samples) // 160 * 160].reshape(-1, 160)\n"
    source += "    return numpy.log(abs(numpy.fft.rfft(frames))[:, 1:13] + 1e-4)\n"
    (tmp_path / "own_bands.py").write_text(source)
    ivec.train(exp=tmp_path / "own", from_=study, frontend=f"{tmp_path}/own_bands.py:bands", quiet=True)
    reopened = ivec.Experiment(tmp_path / "own")
    score = reopened.model.score(interview.samples, interview.rate, turns=interview.turns)
    assert any(row["llr"] == pytest.approx(score.llr, rel=5e-3, abs=5e-3) for row in reopened.results())


def test_a_table_of_embeddings_needs_no_audio(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"session": range(100, 160), "label": [False, True] * 30, "split": ["train"] * 40 + ["dev"] * 20}
    )
    vectors = rng.normal(size=(60, 6)) + 4 * frame["label"].to_numpy()[:, None]
    named = zip(map(str, frame["session"]), vectors.astype(np.float32), strict=True)
    ivec.write_archive(tmp_path / "x.ark", tmp_path / "x.scp", named)
    experiment = ivec.train(frame, tmp_path / "exp", embeddings=tmp_path / "x.ark", quiet=True)
    assert [row["decision"] for row in experiment.results()] == list(frame["label"][40:])


def test_a_refused_table_leaves_the_experiment_as_it_was(study, table, corpus, tmp_path):
    experiment = ivec.Experiment(shutil.copytree(study, tmp_path / "exp"))
    broken = table.copy()
    broken.loc[3, "split"] = "tarin"
    with pytest.raises(IvecError, match=r"The table, row 3 \(counted from 0\): the split is 'tarin'"):
        ivec.train(broken, experiment, root=corpus, quiet=True)
    assert experiment.settings == study.settings
    assert experiment.ivectors("dev").keys() == study.ivectors("dev").keys()
    assert "row 3" in ivec.check(broken, root=corpus, target="mood").problems[0]


def test_cells_are_written_as_a_user_means_them(tmp_path):
    frame = pd.DataFrame(
        {
            "Session ID": [7.0, 8.0],
            "audio": ["a.wav", "/data/b.wav"],
            "transcript": [["x.csv", "y.csv"], np.nan],
            "age": pd.array([31, None], dtype="Int64"),
            "date": pd.to_datetime(["2026-03-01", None]),
            "site": pd.Categorical(["a,b", None]),
        }
    )
    written = StudyTable.of(frame, tmp_path)
    assert written.text.splitlines()[1:] == [
        f'7,{tmp_path}/a.wav,{tmp_path}/x.csv;{tmp_path}/y.csv,31,2026-03-01,"a,b"',
        "8,/data/b.wav,,,,",
    ]
    assert written.integer_ids == ("session", "speaker")
    assert StudyTable.of(frame.to_dict("records"), tmp_path) == written


def test_rows_come_back_as_they_were_written():
    rows = [["007", "-a", -1.5e-07, 3, True, None], ["12", "'b", 2.0, None, False, None]]
    read = Rows.from_csv(csv_text("abcdef", rows))
    assert [[(type(cell), cell) for cell in row.values()] for row in read] == [
        [(type(cell), cell) for cell in row] for row in rows
    ]


def test_ivectors_are_those_that_are_exported(study, tmp_path):
    exported = ivec.Archive(study.export(tmp_path / "out", splits=["dev"], quiet=True) / "dev" / "ivector.scp")
    vectors, splices = study.ivectors("dev"), study.ivectors("dev", splices=True)
    for row in study.results("dev"):
        np.testing.assert_allclose(vectors[row["session"]], exported[str(row["session"])], rtol=1e-6)
        assert splices[row["session"]].shape == (row["splices"], 8)


@pytest.mark.slow
def test_a_sweep_takes_values_and_gives_settings_to_train_with(study, tmp_path):
    sweep = ivec.Experiment(shutil.copytree(study, tmp_path / "exp")).sweep(
        {"ivector_dim": np.array([2, 4])}, rank_by="cllr", folds=2, quiet=True
    )
    assert sweep.best == {"tv.rank": min(sweep.rows, key=lambda row: row["cllr"])["tv.rank"]}
    sweep.figure.save(tmp_path / "sweep.png")
    assert (tmp_path / "sweep.png").read_bytes() == (sweep.path / "sweep.png").read_bytes()


def test_evaluating_a_table_gives_the_recipes_scores(study, table, corpus, tmp_path):
    results = study.evaluate(table[table["split"] == "dev"], root=corpus, out=tmp_path / "out", quiet=True)
    assert {row["session"]: row["llr"] for row in results.results()} == pytest.approx(
        {row["session"]: row["llr"] for row in study.results()}, rel=5e-3, abs=5e-3
    )


@pytest.mark.parametrize(
    ("rate", "subtype", "dtype", "channels"),
    [
        (16000, "PCM_16", "int16", 1),
        (16000, "PCM_16", "float64", 2),
        (44100, "FLOAT", "float32", 2),
        (22050, "PCM_24", "int32", 1),
    ],
)
def test_an_array_scores_as_its_file(study, interview, tmp_path, rate, subtype, dtype, channels):
    mono = soxr.resample(interview.samples / 2**15, interview.rate, rate)
    soundfile.write(tmp_path / "samples.wav", np.outer(mono, [0.9, 0.5][:channels]), rate, subtype)
    samples, _ = soundfile.read(tmp_path / "samples.wav", dtype=dtype)
    samples.flags.writeable = False
    expected = study.model.score(tmp_path / "samples.wav", transcript=interview.transcript)
    assert study.model.score(samples, rate=rate, turns=interview.turns) == expected
    assert study.model.score(samples.T, rate=rate, turns=interview.turns) == expected
    assert study.model.score(tmp_path / "samples.wav", turns=interview.turns) == expected
    whole = study.model.score(tmp_path / "samples.wav", all_speech=True)
    assert study.model.score(samples, rate, all_speech=True) == whole


def test_features_are_those_that_the_recipe_stored(study, interview, corpus):
    features = driver.plan_of(study.path).features["dev"]
    (entry,) = features.entries_of([members(corpus, "dev")[0][0]])
    frames = ivec.features(interview.samples, interview.rate, turns=interview.turns)
    np.testing.assert_allclose(frames, features.stream(entry).frames, rtol=2e-3, atol=2e-2)  # The store rounds them.


def test_features_keep_every_frame_and_each_front_ends_defaults(tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.1, 16000).astype(np.float32)
    samples[4000:8000] = 0
    assert ivec.features(samples, 16000).shape == (98, 39)
    assert ivec.features(samples, 8000, "fbank", deltas=0).shape == (198, 23)

    source = "def peaks(samples, rate, gain=1):\n    return gain * samples.reshape(-1, rate // 100).max(1)[:, None]\n"
    (tmp_path / "own_peaks.py").write_text(source)
    exec(source, notebook := {})
    expected = 2 * samples.reshape(100, 160).max(1)[:, None]
    for frontend in (notebook["peaks"], f"{tmp_path}/own_peaks.py:peaks"):
        np.testing.assert_array_equal(ivec.features(samples, 16000, frontend, options={"gain": 2}), expected)


SOUND = np.random.default_rng(0).normal(0, 0.1, 16000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: ivec.train(exp=study, num_gaus=8), "Did you mean num_gauss"),
        (lambda study: ivec.train(exp=study, tv_rank="many"), "tv.rank cannot be"),
        (lambda study: ivec.train(exp=study, stage=9), "from 0 to 7"),
        (lambda study: ivec.train(exp=study, nj=0), "nj is 0"),
        (lambda study: ivec.train(exp=study, frontend=lambda samples, rate: samples), "%%writefile"),
        (lambda study: ivec.train(exp=study.path / "model.h5" / "exp"), "Check the path"),
        (lambda study: ivec.train(3, exp=study), "Give a path, a DataFrame"),
        (lambda study: ivec.train(pd.DataFrame(), exp=study), "empty"),
        (lambda study: ivec.train({"id": [1], "audio": ["a.wav"]}, exp=study), "needs a column session"),
        (lambda study: ivec.Experiment(study.path / "results"), "holds no experiment"),
        (lambda study: ivec.Experiment(None), "must be a path"),
        (lambda study: ivec.compare(study), "two or more"),
        (lambda study: study.results("test"), "evaluate_test"),
        (lambda study: study.ivectors("validation"), "Choose from"),
        (lambda study: study.cross_validate(folds=1), "cv.folds cannot be"),
        (lambda study: study.sweep({"tv.rank": 4}), "as a list"),
        (lambda study: study.model.score(SOUND), "rate=16000"),
        (lambda study: study.model.score(SOUND, 16), "rate of 16 Hz"),
        (lambda study: study.model.score((SOUND, 16000)), "neither a path nor an array"),
        (lambda study: study.model.score(SOUND * np.nan, 16000, all_speech=True), "non-finite"),
        (lambda study: study.model.score(SOUND.astype(int), 16000), "int64"),
        (lambda study: study.model.score(SOUND, 16000, turns=[(0, 1)]), r"turns\[0\]"),
        (lambda study: study.model.score(SOUND, 16000, turns=[]), "empty"),
        (lambda study: study.model.score(SOUND, 16000, turns=[(0, 900, "Participant")]), "in seconds"),
        (lambda study: ivec.features(SOUND[:10], 16000), "shorter than one frame"),
        (lambda study: ivec.features(SOUND, 16000, "mfc"), "Did you mean mfcc"),
        (lambda study: ivec.features(SOUND, 16000, "covarep"), "Give its path"),
        (lambda study: ivec.features(SOUND, 16000, lambda samples, rate: 1 / 0), "ZeroDivisionError"),
        (lambda study: ivec.features(SOUND, 16000, pca=4), "belongs to training"),
    ],
)
def test_bad_input_raises_an_ivec_error(study, call, message):
    with pytest.raises(IvecError, match=message):
        call(study)


def test_users_text_stays_text_in_jupyter(study, interview):
    score = study.model.score(interview.samples, interview.rate, turns=interview.turns)
    named = type(score)(**vars(score) | {"session": MARKUP})
    for shown in (study, study.model, study.results(), named):
        assert "&lt;b&gt;low&lt;/b&gt;" in shown._repr_html_()
        assert MARKUP not in shown._repr_html_()


def test_notebook_bars_share_one_output_and_clear_it(monkeypatch):
    drawn = []

    def display(content, **_):
        drawn.append(content["text/html"])
        return SimpleNamespace(update=display)

    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr("ivec.notebook._SECONDS_BETWEEN_REDRAWS", 0)
    bars = NotebookBars()
    with bars("Folds", 2) as advance, bars("Sessions", 5):
        advance()
        assert "Folds: 1 of 2" in drawn[-1] and "Sessions: 0 of 5" in drawn[-1]
    assert drawn[-1] == ""


def test_a_call_talks_unless_quiet_and_leaves_logging_as_it_was(study, capsys):
    logger = logging.getLogger("ivec")
    before = logger.level, logger.propagate, list(logger.handlers)
    ivec.train(exp=study, stop_stage=0, quiet=True)
    assert capsys.readouterr().err == ""
    ivec.train(exp=study, stop_stage=0)
    assert capsys.readouterr().err == "Stage 0: prepare is up to date\n"
    assert (logger.level, logger.propagate, logger.handlers) == before
    assert "Sessions: 18 train" in (study.path / "log" / "prepare.log").read_text()


def test_importing_ivec_and_its_commands_loads_no_slow_library():
    code = "import sys, ivec.cli.main; print(*{'numpy', 'numba', 'pandas', 'rich', 'sklearn'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == ""
