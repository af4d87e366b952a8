"""The `ivec diarize` command."""

from pathlib import Path

import click

from ivec.cli.console import Command
from ivec.cli.options import PATH, interviewer_option, threads_option
from ivec.progress import log


@click.command(cls=Command)
@click.option("--model", type=PATH, metavar="FILE", help="Use this model.h5's diarizer. [learn one from the inputs]")
@click.option("--out", type=PATH, default="diarization", metavar="DIR", help="Where NAME.rttm goes. [diarization]")
@click.option("--speakers", type=click.IntRange(1, 8), metavar="N", help="How many people speak. [decided for each]")
@interviewer_option
@threads_option
@click.argument("inputs", type=PATH, nargs=-1, required=True, metavar="INPUT...")
def diarize(
    model: Path | None,
    out: Path,
    speakers: int | None,
    interviewers: tuple[Path, ...],
    nj: int | None,
    inputs: tuple[Path, ...],
) -> None:
    """Find who speaks when. Each INPUT is a recording, a folder of recordings, or a session's archive."""
    from ivec.api.diarizing import description, diarize_inputs, write_rttms

    found, errors = diarize_inputs(inputs, model, interviewers, speakers, nj)
    for message in errors:
        click.echo(f"Error: {message}", err=True)
    for name, roles in found.items():
        click.echo(description(name, roles))
    write_rttms(found, out)
    if found:
        log.info("The turns are in %s", out)
    if errors:
        raise SystemExit(1)
