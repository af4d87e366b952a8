"""Commands that judge a corpus, an experiment or a model."""

import json
from pathlib import Path
from typing import Any

import click

from ivec.cli.console import Command
from ivec.cli.options import (
    PATH,
    changed_settings,
    corpus_options,
    device_option,
    parallel_options,
    threads_option,
    together,
)
from ivec.experiment.request import Request
from ivec.parallel.devices import on_device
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


def _request(exp: Path, options: dict[str, Any]) -> Request:
    from ivec.experiment.folder import Folder

    Folder(exp).require()
    names = {"folds": "cv.folds", "repeats": "cv.repeats", "fold_seed": "cv.seed", "group_by": "cv.group_by"}
    changes = {name: options[option] for option, name in names.items() if options.get(option) is not None}
    return Request(
        exp=exp, changes=changes, threads=options["nj"], device=options["device"], scheduler=options["scheduler"]
    )


@click.command(cls=Command)
@click.argument("corpus", type=PATH, metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@corpus_options
def check(as_json: bool, **options: Any) -> None:
    """Say what a corpus holds, and everything that is wrong with it."""
    from ivec.config.parsing import build_settings
    from ivec.config.schema import Settings
    from ivec.config.target_defaults import with_target_defaults
    from ivec.screening.check import check_corpus

    settings = build_settings(with_target_defaults(changed_settings(options)), Settings)
    findings = check_corpus(settings.corpus, settings.audio, task=settings.task)
    click.echo(json.dumps(findings.as_dict(), indent=1) if as_json else findings.as_text())
    if findings.problems:
        raise SystemExit(1)


@click.command(cls=Command)
@click.argument("exp", type=PATH)
@click.option("--seeds", type=click.IntRange(1, 100), default=1, metavar="N", help="Show the spread over N seeds.")
@_fold_options
def cv(exp: Path, seeds: int, **options: Any) -> None:
    """Cross-validate by speaker on the training set, refitting everything."""
    from ivec.experiment.cv_command import cross_validation

    click.echo(cross_validation(_request(exp, options), seeds))
    log.info("The scores, metrics and report are in %s", exp / "cv")


@click.command(cls=Command)
@click.argument("exp", type=PATH)
@click.argument("grid", nargs=-1, required=True, metavar="KEY=A,B,C...")
@click.option("--nested", is_flag=True, help="Also choose anew within each fold, for the figure to publish.")
@click.option(
    "--rank-by",
    type=click.Choice(
        ["auc", "uar", "macro_f1", "cllr", "rmse", "mae", "ccc", "pearson", "spearman", "r2"], case_sensitive=False
    ),
    help="[auc for two classes, uar for more, and rmse for a regression]",
)
@_fold_options
def sweep(exp: Path, grid: tuple[str, ...], nested: bool, rank_by: str | None, **options: Any) -> None:
    """Rank a grid of settings by cross-validation on the training set."""
    from ivec.experiment.sweep import parse_grid, run_sweep

    click.echo(run_sweep(_request(exp, options), parse_grid(grid), rank_by, nested=nested))
    log.info("The table and plot are in %s", exp / "sweep")


@click.command(cls=Command)
@click.argument("exps", type=PATH, nargs=-1, required=True, metavar="EXP...")
@click.option("--format", "form", type=click.Choice(["text", "csv", "latex"]), default="text", show_default=True)
@click.option("--no-cv", is_flag=True, help="Compare on dev alone, and run no cross-validation.")
@parallel_options
def compare(exps: tuple[Path, ...], form: str, no_cv: bool, **options: Any) -> None:
    """Set experiments beside the first, on dev and on out-of-fold scores."""
    from ivec.experiment.comparison import comparison

    click.echo(getattr(comparison([_request(exp, options) for exp in exps], with_cv=not no_cv), form)())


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
def evaluate(model: Path, out: Path | None, splits: tuple[str, ...], frontend: str | None, **options: Any) -> None:
    """Judge a model on another corpus, with no training."""
    from ivec import parallel
    from ivec.experiment.cross_corpus import default_folder, evaluate_model

    changes = changed_settings(options)
    out = out or default_folder(model, changes["corpus.path"])
    wanted = list(splits or ("train", "dev"))
    if options["evaluate_test"]:
        wanted.append("test")
    with parallel.using(options["nj"]), on_device(options["device"]):
        asked = {name: options[name] for name in ("all_speech", "adapt")}
        click.echo(evaluate_model(model, changes, out, wanted, frontend=frontend, **asked))
    log.info("The results and report are in %s", out)


COMMANDS = (check, cv, sweep, compare, evaluate)
