"""Runs a recipe script, and does its stages in this one process, since starting Python takes longer than some of them.

The script's `ivec` function, in `utils/recipe.sh`, sends its arguments through one pipe, and reads the exit status from
another.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ivec.experiment.request import Request
from ivec.io.files import file_stamp
from ivec.systems.stages import Stage

if TYPE_CHECKING:
    from ivec.experiment.experiment import ResolvedExperiment


class EarlierStage:
    """Keeps the experiment of one stage for the next, unless the script has edited its data or settings in between."""

    def __init__(self) -> None:
        self._kept: tuple[Request, Stage, ResolvedExperiment, list[str]] | None = None

    def keep(self, request: Request, stage: Stage, experiment: ResolvedExperiment) -> None:
        self._kept = request, stage, experiment, _editable_files(experiment)

    def experiment_for(self, request: Request, stage: Stage) -> ResolvedExperiment | None:
        if self._kept is None:
            return None
        (earlier_request, earlier_stage, experiment, files), self._kept = self._kept, None
        follows = earlier_request == request and stage == earlier_stage + 1
        return experiment if follows and files == _editable_files(experiment) else None


def _editable_files(experiment: ResolvedExperiment) -> list[str]:
    folder = experiment.folder
    paths = [folder.config, *sorted(folder.data.glob("*/*")), *sorted(folder.diarization.glob("*"))]
    return [file_stamp(str(path)) for path in paths]


def run_script(script: Path, arguments: Sequence[str], request: Request, ivec: click.Command) -> int:
    """Run the script with bash, do each command of `ivec` that it sends, and return its exit status."""
    (commands, script_commands), (script_statuses, statuses) = os.pipe(), os.pipe()
    for descriptor in (script_commands, script_statuses):
        os.set_inheritable(descriptor, True)
    variables = {
        "IVEC_STAGE": str(request.stage or 0),
        "IVEC_STOP_STAGE": str(request.stop_stage),
        "IVEC_PIPES": f"{script_commands} {script_statuses}",
    }
    earlier = EarlierStage()
    with subprocess.Popen(["bash", str(script), *arguments], env=os.environ | variables, close_fds=False) as bash:
        os.close(script_commands)
        os.close(script_statuses)
        with os.fdopen(commands, "rb") as received, os.fdopen(statuses, "wb", buffering=0) as sent:
            # A command is a line with its length in bytes, followed by its arguments, each of which ends in a NUL.
            while length := received.readline().strip():
                command = [os.fsdecode(argument) for argument in received.read(int(length)).split(b"\0")[:-1]]
                try:
                    ivec.main(command, prog_name="ivec", obj=earlier)
                except SystemExit as finished:
                    sys.stdout.flush()
                    if bash.poll() is None:
                        sent.write(f"{finished.code or 0}\n".encode())
    return bash.returncode if bash.returncode >= 0 else 128 - bash.returncode
