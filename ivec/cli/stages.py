"""`ivec run`, a command for each stage, and the start of a recipe script."""

import sys
from pathlib import Path
from typing import Any

import click

import ivec
from ivec.api.options import changed_settings, request_from
from ivec.cli.console import Command
from ivec.cli.options import PATH, corpus_options, parallel_options, recipe_options, size_options
from ivec.experiment.request import Request
from ivec.progress import log
from ivec.systems.stages import Stage


def _show_results(experiment: ivec.Experiment) -> None:
    click.echo(experiment.summary)
    log.info("The model and the results are in %s", experiment.path)


@click.command("run", cls=Command)
@recipe_options
def run_command(**options: Any) -> None:
    """Train and evaluate a system: every stage that is missing or out of date."""
    experiment = ivec.train(**options)
    if options["stop_stage"] == Stage.SCORE:
        _show_results(experiment)


def stage_command(stage: Stage) -> click.Command:
    @click.command(stage.command, cls=Command, help=f"Stage {stage:d}: {stage.description}")
    @recipe_options
    def command(**options: Any) -> None:
        from ivec.api.training import run_stages
        from ivec.cli.recipe import EarlierStage

        request, earlier = request_from(options), click.get_current_context().find_object(EarlierStage)
        experiment = run_stages(request, [stage], earlier.experiment_for(request, stage) if earlier else None)
        if earlier and experiment:
            earlier.keep(request, stage, experiment)
        if stage == Stage.SCORE:
            _show_results(ivec.Experiment(request.exp))

    return command


@click.command("reproduce", cls=Command, hidden=True)
@click.argument("rows", type=PATH, metavar="")
@click.option("--corpus", type=PATH, metavar="DIR", help="The corpus. [a synthetic demo]")
@click.option("--exp", type=PATH, default="exp/reproduce", metavar="DIR", help="For all rows. [exp/reproduce]")
@click.option("--table", "tables", type=int, multiple=True, metavar="N", help="3 to 6 of Nasir, 1 of Qureshi. [all]")
@size_options
@corpus_options
@parallel_options
def reproduce_command(rows: Path, exp: Path, tables: tuple[int, ...], **options: Any) -> None:
    """Run the rows of the papers' tables, and print each beside the published figure."""
    from ivec.experiment.reproduce import Reproduction, read_tables

    where = {"threads": options["nj"], "device": options["device"], "scheduler": options["scheduler"]}
    reproduction = Reproduction(Request(exp=exp, changes=changed_settings(options), **where), read_tables(rows))
    click.echo(reproduction.text(tables))
    if reproduction.failed:
        raise SystemExit(1)


@click.command("recipe", cls=Command, hidden=True)
@click.argument("script", type=click.Path(path_type=Path), metavar="")
@recipe_options
def recipe_command(script: Path, **options: Any) -> None:
    """Train and evaluate a system, stage by stage."""
    from ivec.cli.recipe import run_script
    from ivec.experiment.folder import Folder

    request = request_from(options)
    # The script inherits the lock, which therefore holds between its stages too.
    Folder(request.exp).lock(request.changes.get("corpus.path"))
    raise SystemExit(run_script(script, sys.argv[3:], request, click.get_current_context().find_root().command))
