"""Commands that list the front-ends, and hand results to other tools."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

import ivec
from ivec.cli.console import Command
from ivec.cli.options import PATH, threads_option


@click.command(cls=Command)
def frontends() -> None:
    """List the built-in and installed front-ends."""
    from ivec.frontends.registry import BUILT_IN
    from ivec.frontends.user.plugins import entry_points
    from ivec.report.table import Table

    rows = []
    for name, entry in BUILT_IN.items():
        extra = f"{entry.extra[1]}{'' if find_spec(entry.extra[0]) else ' (not installed)'}" if entry.extra else ""
        rows.append([f"{name}={entry.argument.upper()}" if entry.argument else name, entry.summary, entry.reads, extra])
    rows += [[name, target, "audio", ""] for name, target in entry_points().items() if name not in BUILT_IN]
    click.echo(Table(["--frontend", "gives", "reads", "extra"], rows).text())
    click.echo("\nYour own is file.py:name or package.module:name. Join several as a+b.")


@click.command(cls=Command)
@click.argument("exp", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="A new folder, or that of an earlier export. [EXP/export]")
@click.option("--split", "splits", type=click.Choice(["train", "dev", "test"]), multiple=True, help="[train and dev]")
@threads_option
def export(exp: Path, out: Path | None, splits: tuple[str, ...], nj: int | None) -> None:
    """Write features and i-vectors as ark and scp files, in Kaldi data directories."""
    ivec.Experiment(exp).export(out, splits=splits or ("train", "dev"), nj=nj)


@click.command("score-trials", cls=Command)
@click.argument("model", type=PATH)
@click.argument("enrol", type=PATH)
@click.argument("test", type=PATH)
@click.argument("trials", type=PATH)
@click.argument("scores", type=PATH)
@click.option("--spk2utt", type=PATH, metavar="FILE", help="Enrol each speaker with these utterances of ENROL.")
@click.option("--num-utts", type=PATH, metavar="FILE", help="How many utterances each vector of ENROL is the mean of.")
@click.option("--calibrated", is_flag=True, help="Write calibrated log-likelihood ratios.")
def score_trials(**arguments: Any) -> None:
    """Score verification trials from embeddings, as Kaldi's ivector-plda-scoring does.

    MODEL is a Kaldi PLDA, or the model.h5 of a verification experiment on embeddings. ENROL and TEST hold the vectors,
    in any form that --embeddings takes, and may be the same. SCORES gets a line for each line of TRIALS.
    """
    from ivec.systems.trial_files import score_trial_file

    score_trial_file(**arguments)


COMMANDS = (frontends, export, score_trials)
