"""Commands that judge a corpus, an experiment or a model."""

import json
from pathlib import Path
from typing import Any

import click

import ivec
from ivec.cli.console import Command
from ivec.cli.options import PATH, corpus_options, device_option, parallel_options, threads_option, together
from ivec.experiment.request import RANKING_METRICS
from ivec.progress import log

_fold_options = together(
    click.option("--folds", type=click.IntRange(2, 1000), metavar="N", help="Sets cv.folds."),
    click.option("--repeats", type=click.IntRange(1, 1000), metavar="N", help="Sets cv.repeats."),
    click.option("--fold-seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Sets cv.seed."),
    click.option(
        "--group-by", metavar="COLUMN", help="Hold out one site, or other group, at a time. Sets cv.group_by."
    ),
    parallel_options,
)


@click.command(cls=Command)
@click.argument("corpus", type=PATH, metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@corpus_options
def check(as_json: bool, **options: Any) -> None:
    """Say what a corpus holds, and everything that is wrong with it."""
    findings = ivec.check(**options)
    click.echo(json.dumps(findings.as_dict(), indent=1) if as_json else findings.as_text())
    if findings.problems:
        raise SystemExit(1)


@click.command(cls=Command)
@click.argument("exp", type=PATH)
@click.option("--seeds", type=click.IntRange(1, 100), default=1, metavar="N", help="Show the spread over N seeds.")
@_fold_options
def cv(exp: Path, **options: Any) -> None:
    """Cross-validate by speaker on the training set, refitting everything."""
    click.echo(ivec.Experiment(exp).cross_validate(**options).summary)
    log.info("The scores, metrics and report are in %s", exp / "cv")


@click.command(cls=Command)
@click.argument("exp", type=PATH)
@click.argument("grid", nargs=-1, required=True, metavar="KEY=A,B,C...")
@click.option("--nested", is_flag=True, help="Also choose anew within each fold, for the figure to publish.")
@click.option(
    "--rank-by",
    type=click.Choice(RANKING_METRICS, case_sensitive=False),
    help="[auc for two classes, uar for more, and rmse for a regression]",
)
@_fold_options
def sweep(exp: Path, grid: tuple[str, ...], **options: Any) -> None:
    """Rank a grid of settings by cross-validation on the training set."""
    click.echo(ivec.Experiment(exp).sweep(grid, **options).summary)
    log.info("The table and plot are in %s", exp / "sweep")


@click.command(cls=Command)
@click.argument("exps", type=PATH, nargs=-1, required=True, metavar="EXP...")
@click.option("--format", "form", type=click.Choice(["text", "csv", "latex"]), default="text", show_default=True)
@click.option("--no-cv", is_flag=True, help="Compare on dev alone, and run no cross-validation.")
@parallel_options
def compare(exps: tuple[Path, ...], form: str, no_cv: bool, **options: Any) -> None:
    """Set experiments beside the first, on dev and on out-of-fold scores."""
    click.echo(getattr(ivec.compare(*exps, cv=not no_cv, **options), form)())


@click.command(cls=Command)
@click.option("--model", type=PATH, required=True, metavar="FILE", help="An experiment's model.h5.")
@click.option("--corpus", type=PATH, required=True, metavar="DIR", help="The corpus to judge it on.")
@click.option("--out", type=PATH, metavar="DIR", help="A new folder for the results. [exp/evaluate-NAME_OF_CORPUS]")
@click.option("--split", "splits", type=click.Choice(["train", "dev", "test"]), multiple=True, help="[train and dev]")
@click.option("--evaluate-test", is_flag=True, help="Score the test split too.")
@click.option("--all-speech", is_flag=True, help="Only the participant is heard in recordings without speaker turns.")
@click.option("--frontend", metavar="SPEC", help="Your own front-end, if the model was trained with it.")
@click.option("--adapt", is_flag=True, help="Adapt the back end to this corpus's audio, without its labels.")
@corpus_options
@threads_option
@device_option
def evaluate(splits: tuple[str, ...], **options: Any) -> None:
    """Judge a model on another corpus, with no training."""
    results = ivec.evaluate(splits=splits or ("train", "dev"), **options)
    click.echo(results.summary)
    log.info("The results and report are in %s", results.path)


COMMANDS = (check, cv, sweep, compare, evaluate)
