"""Times each task through the command line, and through Python in a process that has already loaded ivec."""

import argparse
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from processes import run_together

import ivec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", help="a study's table, with a dev split")
parser.add_argument("other", help="the table of other speakers, for `evaluate`")
parser.add_argument("recording", help="an interview without a transcript")
options = parser.parse_args()
study, other, recording = options.study, options.other, options.recording
programs = Path(sys.executable).parent

with tempfile.TemporaryDirectory() as work:
    typed, called = f"{work}/typed", f"{work}/called"
    tasks: dict[str, Callable[[], object]] = {
        "ivec check {study}": lambda: ivec.check(study, quiet=True),
        "ivec run --corpus {study} --exp {exp}": lambda: ivec.train(study, called, quiet=True),
        "ivec run --exp {exp}": lambda: ivec.train(exp=called, quiet=True),
        "ivec cv {exp} --folds 3 --repeats 1": lambda: ivec.Experiment(called).cross_validate(
            folds=3, repeats=1, quiet=True
        ),
        "ivec evaluate --model {exp}/model.h5 --corpus {other} --out {exp}-other --split train": lambda: (
            ivec.Experiment(called).evaluate(other, out=f"{called}-other", splits=["train"], quiet=True)
        ),
        "ivec export {exp}": lambda: ivec.Experiment(called).export(quiet=True),
        "ivec diarize --model {exp}/model.h5 --out {exp}-turns {recording}": lambda: ivec.diarize(
            recording, model=f"{called}/model.h5", quiet=True
        ),
        "score-session --model {exp}/model.h5 --all-speech {recording}": lambda: ivec.load(f"{called}/model.h5").score(
            recording, all_speech=True
        ),
    }
    paths = {"study": study, "other": other, "recording": recording, "exp": typed}
    for command, call in tasks.items():
        program, *arguments = (word.format(**paths) for word in command.split())
        cost = run_together([shlex.join([str(programs / program), *arguments])], Path(work, "log"))
        started = time.perf_counter()
        call()
        print(f"{command}: {cost.seconds:.1f} s typed, {time.perf_counter() - started:.2f} s in Python", flush=True)
