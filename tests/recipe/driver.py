"""Running the commands on a tiny synthetic corpus."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from ivec.cli import main, score_session
from ivec.experiment.experiment import ResolvedExperiment
from ivec.experiment.folder import Folder
from ivec.systems.scores import FIELDS

ROOT = Path(__file__).parents[2]
SMALL = ["--num-gauss=16", "--ivector-dim=8", "--set=splice.seconds=4", "--set=splice.shift=2"]
SMALL += ["--set=augment.noise_snrs=20", "--set=calibration.folds=2", "--set=cv.folds=3", "--set=cv.repeats=1"]
SMALL += ["--set=diarization.enabled=false", "--set=augment.reverb_seconds=[]", "--set=augment.mp3_kbps=[]"]


def call(command, arguments, status):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def ivec(*arguments):
    return call(main.main, arguments, 0)


def refused(*arguments):
    return call(main.main, arguments, 1).stderr


def score(*arguments, status=0):
    return call(score_session.main, arguments, status)


def train(corpus, exp, *options):
    return ivec("run", "--corpus", corpus, "--exp", exp, *SMALL, *options)


def stages_run(result):
    return [int(number) for number in re.findall(r"^Stage (\d): \S+$", result.stderr, re.MULTILINE)]


def rows(exp, split="dev"):
    with (exp / "results" / f"{split}.csv").open(newline="", encoding="utf-8") as file:
        return {row["session"]: row for row in csv.DictReader(file)}


def llrs(exp, split="dev"):
    return {name: float(row["llr"]) for name, row in rows(exp, split).items()}


def metrics(exp, folder="results"):
    return json.loads((exp / folder / "metrics.json").read_text())


def copy_of(corpus, folder):
    return shutil.copytree(corpus, folder / "corpus")


def split_file(corpus, split):
    return next(corpus.glob(f"*{split}_split*"))


def members(corpus, split):
    """The session, label, score and gender of each."""
    return [line.split(",") for line in split_file(corpus, split).read_text().split()[1:]]


def audio(corpus, session):
    return corpus / f"{session}_P" / f"{session}_AUDIO.wav"


def transcript(corpus, session):
    return corpus / f"{session}_P" / f"{session}_TRANSCRIPT.csv"


def write_study(path, header, lines):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *lines])
    return path


def snapshot(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def plan_of(exp):
    return ResolvedExperiment.open(Folder(exp)).plan


def assert_scores_as_the_recipe_did(corpus, exp, *options):
    session = members(corpus, "dev")[0][0]
    scored = json.loads(score("--model", exp / "model.h5", "--json", *options, audio(corpus, session)).stdout)
    for field in FIELDS:
        cell = rows(exp)[session][field]
        if isinstance(scored[field], float):
            assert scored[field] == pytest.approx(float(cell), rel=2e-3, abs=2e-3), field
        else:
            assert str(scored[field] if scored[field] is not None else "") == cell, field
