"""The `ivec diarize` command."""

from collections import Counter
from pathlib import Path

import click

from ivec.cli.console import REFUSALS, Command, explain
from ivec.cli.options import PATH, interviewer_option, threads_option
from ivec.errors import IvecError, listed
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
    from ivec import parallel
    from ivec.audio.source import AudioSource
    from ivec.corpus.session_files import recordings_in
    from ivec.diarization.study import diarize_recordings
    from ivec.diarization.turn_files import TurnFiles
    from ivec.diarization.turns import rttm_text
    from ivec.evaluation.labels import printable

    named, errors = [], []
    for path in inputs:
        try:
            named += recordings_in(path)
        except REFUSALS as error:
            errors.append(explain(error))
    if repeated := [name for name, count in Counter(name for name, _ in named).items() if count > 1]:
        raise IvecError(
            f"Several inputs are named {listed(repeated)}, so their RTTM files would be too. "
            "Rename them, or diarize them into different folders with --out."
        )
    diarizer = None
    if model:
        from ivec.systems.model_file import read_diarizer

        if (diarizer := read_diarizer(model)) is None:
            log.info("%s holds no diarizer, so one is learned from the inputs.", model)
    clips = [AudioSource(str(clip.absolute())) for clip in interviewers]
    with parallel.using(nj):
        outcomes = diarize_recordings([recording for _, recording in named], diarizer, clips, speakers or 0)
    found = {name: roles for (name, _), roles in zip(named, outcomes, strict=True) if not isinstance(roles, IvecError)}
    errors += [str(outcome) for outcome in outcomes if isinstance(outcome, IvecError)]
    for message in errors:
        click.echo(f"Error: {message}", err=True)

    files = TurnFiles(out)
    kept = [name for name in found if files.is_edited(files.path(name))]
    files.write({name: rttm_text(name, roles.diarization, roles.names) for name, roles in found.items()})
    for name, roles in found.items():
        unclear = f" The roles are unclear: {roles.reason}." if roles.reason and roles.diarization.num_voices else ""
        click.echo(printable(f"{name}: {roles.describe()}{unclear}"))
    if kept:
        raise IvecError(
            f"{len(kept)} RTTM file(s) in {out} were edited or are not ivec's, so they stay as they are: "
            f"{listed(kept)}. Delete them, or give another --out."
        )
    if found:
        log.info("The turns are in %s", out)
    if errors:
        raise SystemExit(1)
