"""The multitask system, through the commands."""

import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from recipe.driver import (
    assert_scores_as_the_recipe_did,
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
from ivec.errors import IvecError
from ivec.experiment.crossval import experiment_folds
from ivec.systems.baselines.multitask.streams import input_streams
from ivec.systems.baselines.multitask.system import MultitaskSystem

pytestmark = pytest.mark.extra

TINY = ["epochs=3", "units=4", "fusion_units=8,4,8,8", "folds=2", "seeds=2", "forms=fully-shared", "learning_rate=0.03"]
OTHERS = ["calibration.folds=2", "cv.folds=2", "cv.repeats=1", "splice.seconds=2", "splice.shift=1"]
UNREPORTED = "--stop-stage=6"


def arguments(corpus, exp, streams, *options):
    settings = [*(f"multitask.{one}" for one in (*TINY, f"streams={streams}")), *OTHERS]
    return (
        "run",
        "--system=multitask",
        f"--corpus={corpus}",
        f"--exp={exp}",
        *(f"--set={one}" for one in settings),
        *options,
    )


def table(corpus, session, kind="CLNF_pose.txt"):
    return corpus / f"{session}_P" / f"{session}_{kind}"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """The first training session and the last of dev have no pose, and the second has no row of it."""
    folder = tmp_path_factory.mktemp("multitask") / "corpus"
    write_demo_corpus(folder, train=18, dev=6, test=0, seconds=6, overlap=2)
    write_demo_tables(folder, ["pose", "covarep"], folder)
    for session, *_ in (members(folder, "train")[0], members(folder, "dev")[-1]):
        table(folder, session).unlink()
    table(folder, members(folder, "train")[1][0]).write_text("frame, timestamp, confidence, success, Tx\n")
    return folder


@pytest.fixture(scope="module")
def exp(corpus):
    ivec(*arguments(corpus, corpus.with_name("exp"), "pose,covarep"))
    return corpus.with_name("exp")


def test_score_session_gives_the_recipes_row_and_plots_the_attention(corpus, exp, tmp_path):
    assert_scores_as_the_recipe_did(corpus, exp, "--plot", tmp_path / "plot.svg")
    assert "share of the attention" in (tmp_path / "plot.svg").read_text()
    for row in rows(exp).values():
        assert row["splices"] == ""
        assert float(row["severity"]) == pytest.approx(np.clip(float(row["llr"]) + 10, 0, 24))


def test_the_results_hold_seeds_classes_and_attention(exp):
    result = metrics(exp)["dev"]
    assert len(set(result["seeds"]["rmse"]["values"])) == result["seeds"]["count"] == 2
    assert result["rmse"] <= result["seeds"]["rmse"]["mean"] + 1e-6  # an average errs no more than its members
    assert result["severity_classes"]["edges"] == [4.5, 9.5, 14.5, 19.5]
    assert list(result["attention"]) == ["pose", "covarep"]
    assert sum(result["attention"].values()) == pytest.approx(1)
    assert "Attention per stream" in (exp / "report.html").read_text()
    assert "encoder of covarep" in (exp / "results" / "summary.txt").read_text()
    assert not list(exp.rglob("checkpoints"))
    assert "3 session(s) have no pose stream: 9001, 9002, 9024." in metrics(exp)["notes"]


def test_a_session_needs_one_of_the_streams(corpus, exp, tmp_path):
    session, model = members(corpus, "dev")[-1][0], load(exp / "model.h5")
    details = model.score(audio(corpus, session)).details
    assert (details["attention/pose"], details["attention/covarep"]) == (0, 1)
    folder = shutil.copytree(audio(corpus, session).parent, tmp_path / f"{session}_P")
    table(tmp_path, session, "COVAREP.csv").unlink()
    assert "none of the streams" in score("--model", exp / "model.h5", folder, status=1).stderr
    message = refused(*arguments(corpus, tmp_path / "exp", "pose"))
    assert "none of the streams pose: 9001, 9002" in message


def test_dev_labels_and_the_order_of_the_corpus_change_nothing(corpus, exp, tmp_path):
    changed = copy_of(corpus, tmp_path)
    header = split_file(corpus, "dev").read_text().split()[0]
    flipped = [
        [name, 1 - int(label), 3 if int(label) else 20, gender] for name, label, _, gender in members(corpus, "dev")
    ]
    write_study(split_file(changed, "dev"), header, flipped)
    write_study(split_file(changed, "train"), header, members(corpus, "train")[::-1])
    ivec(*arguments(changed, tmp_path / "exp", "pose,covarep", UNREPORTED, "--nj=3"))
    session = members(corpus, "dev")[0][0]
    found = load(tmp_path / "exp" / "model.h5").score(audio(corpus, session))
    assert found.llr == pytest.approx(float(rows(exp)[session]["llr"]), abs=1e-9)
    assert found.calibrated_llr == pytest.approx(float(rows(exp)[session]["calibrated_llr"]), abs=1e-9)


@pytest.mark.long
def test_ivectors_are_a_stream_that_each_calibration_fold_refits(corpus, tmp_path):
    options = "--num-gauss=8", "--ivector-dim=4", "--set=multitask.task=classification"
    ivec(*arguments(corpus, tmp_path, "mfcc,ivectors", *options))
    assert_scores_as_the_recipe_did(corpus, tmp_path)
    assert list(metrics(tmp_path)["dev"]["attention"]) == ["ivectors", "mfcc"]
    names = list({step.key: step.name for step in plan_of(tmp_path).all_steps()}.values())
    assert [names.count(name) for name in ("extractor", "network")] == [3, 3]


@pytest.mark.long
def test_a_fold_of_cross_validation_scores_as_a_run_on_its_speakers_does(corpus, exp, tmp_path):
    copied = shutil.copytree(exp, tmp_path / "exp")
    ivec("cv", copied)
    result = metrics(copied, "cv")["cv"]
    assert (result["sessions"], result["seeds"]["count"], len(result["attention"])) == (18, 2, 2)

    held_out = experiment_folds(plan_of(copied))[0][0].held_out.speech.names
    changed, header = copy_of(corpus, tmp_path), split_file(corpus, "dev").read_text().split()[0]
    for split, is_held_out in (("train", False), ("dev", True)):
        lines = [line for line in members(corpus, "train") if (line[0] in held_out) == is_held_out]
        write_study(split_file(changed, split), header, lines)
    ivec(*arguments(changed, tmp_path / "fold", "pose,covarep"))
    cross_validated = llrs(copied, "cv")
    assert llrs(tmp_path / "fold") == pytest.approx({name: cross_validated[name] for name in held_out}, abs=1e-4)


def settled(**chosen):
    flat = {"system": "multitask"} | {name.replace("__", "."): value for name, value in chosen.items()}
    return resolve_config(flat, [])


def test_a_named_front_end_is_the_stream_and_takes_its_settings():
    settings = settled(frontend__name="fbank", frontend__deltas=1)
    assert list(map(str, MultitaskSystem(settings).pipelines)) == ["fbank at 16000 Hz -> deltas to order 1"]
    assert settings.frontend_specs() == ["fbank"]
    assert settled(frontend__name="mfcc").frontend_specs() == ["mfcc"]


def test_a_system_remembers_which_of_its_defaults_were_not_chosen(corpus, tmp_path):
    def in_force(*options):
        ivec("prepare", "--corpus", corpus, "--exp", tmp_path / "exp", *options)
        return tomllib.loads((tmp_path / "exp" / "config.toml").read_text())

    assert in_force("--system=multitask", "--frontend=fbank")["multitask"]["streams"] == ["fbank"]
    assert in_force("--frontend=mfcc")["multitask"]["streams"] == in_force()["multitask"]["streams"] == ["mfcc"]
    assert in_force("--set=multitask.streams=ivectors")["ubm"]["num_gauss"] < 512
    assert in_force("--system=face-svm", "--frontend=mfcc")["summary"]["statistics"] == ["mean"]
    assert in_force("--system=session-svm", "--frontend=mfcc")["summary"]["statistics"] == ["mean", "deviation"]


def test_the_authors_preprocessing_is_a_setting():
    settings = settled(multitask__step_seconds=0)
    options, streams = settings.multitask, input_streams(settings)
    sizes = {stream.name: (stream.stepper(options).frames, stream.units(options)) for stream in streams}
    faces = {"pose": (9, [18, 15]), "gaze": (9, [24]), "action-units": (9, [24])}
    assert sizes == faces | {"covarep": (4, [37]), "formant": (10, [10]), "words": (1, [200])}
    assert streams[3].pipeline.frontends[0].voiced_only


@pytest.mark.parametrize(
    ("chosen", "scored", "message"),
    [
        ({}, False, "learns from scores"),
        ({"multitask__streams": ["mfcc", "mfcc"]}, True, "twice"),
        ({"multitask__streams": ["pose"], "frontend__name": "fbank"}, True, "No stream reads the front-end fbank"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(exp, chosen, scored, message):
    sessions = [session if scored else replace(session, score=None) for session in plan_of(exp).sessions]
    with pytest.raises(IvecError, match=message):
        MultitaskSystem(settled(**chosen)).check(sessions)


WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from ivec.cli import main, score_session
corpus, exp, model, recording = sys.argv[1:]
run = ["run", "--corpus", corpus, "--exp", exp, "--stop-stage=6"]
for command, arguments in [
    (main.main, [*run, "--system=multitask", "--set=multitask.streams=mfcc"]),
    (main.main, [*run, "--num-gauss=4", "--ivector-dim=2", "--set=augment.enabled=false"]),
    (score_session.main, ["--model", model, recording]),
]:
    try:
        command(arguments)
    except SystemExit as stop:
        print(stop.code)
"""


@pytest.mark.long
def test_the_core_runs_without_pytorch_and_the_network_names_its_extra(corpus, exp, tmp_path):
    paths = corpus, tmp_path / "exp", exp / "model.h5", audio(corpus, members(corpus, "dev")[0][0])
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *paths], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["1", "0", "1"]
    assert done.stderr.index("--system multitask needs the neural extra") < done.stderr.index("Stage 1")
    assert "A multitask model needs the neural extra" in done.stderr
