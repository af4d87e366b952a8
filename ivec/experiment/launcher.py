"""Kaldi's `--cmd`: each stage as one job of the user's run.pl, slurm.pl or queue.pl."""

import shlex
import subprocess
import sys
from collections.abc import Sequence

import tomli_w

from ivec.errors import IvecError
from ivec.experiment.folder import Folder
from ivec.experiment.request import NAMES, Request
from ivec.experiment.run import Experiment
from ivec.io import atomic
from ivec.progress import log


def _is_current(folder: Folder, request: Request, stage: int) -> bool:
    experiment = Experiment.open(folder, request) if request.stage is None else None
    if experiment is None or not all(map(experiment.is_done, range(stage + 1))):
        return False
    experiment.check(request)
    experiment.commit()
    return True


def launch(folder: Folder, request: Request, stages: Sequence[int]) -> None:
    # Launchers paste their arguments into a shell command, so all that users typed goes into files instead.
    if shlex.quote(str(folder.logs)) != str(folder.logs) or "JOB" in str(folder.logs):
        raise IvecError(
            f"Kaldi's launchers cannot pass on the path {folder.path}. "
            "With --cmd, give --exp a path without spaces, quotes, other shell characters or the word JOB."
        )
    for stage in stages:
        name = NAMES[stage]
        if _is_current(folder, request, stage):
            log.info("Stage %d: %s is up to date", stage, name)
            continue
        script, changes, output = (folder.logs / f"{name}.job.{suffix}" for suffix in ("sh", "toml", "log"))
        atomic.write(changes, tomli_w.dumps(request.changes))
        options: dict[str, object] = {
            "exp": folder.path,
            "config": changes,
            "stage": request.stage,
            "stop-stage": stage,
        }
        options |= {"nj": request.threads, "device": request.device, "scheduler": request.scheduler}
        command = [sys.executable, "-P", "-m", "ivec", name, "--locked", *["--evaluate-test"] * request.evaluate_test]
        command += [f"--{option}={value}" for option, value in options.items() if value is not None]
        atomic.write(script, f"exec {shlex.join(command)}\n")
        threads = ["--num-threads", str(request.threads)] if request.threads else []
        log.info("Stage %d: %s, through %s", stage, name, request.launcher)
        # The job inherits the lock, so that it still holds if this process is killed alone.
        job = subprocess.run(
            [*shlex.split(request.launcher or ""), *threads, output, "bash", script], close_fds=False, check=False
        )
        if job.returncode:
            lines = output.read_text(errors="replace").splitlines() if output.exists() else []
            cause = next(
                (line.removeprefix("Error: ") + " " for line in reversed(lines) if line.startswith("Error: ")), ""
            )
            raise IvecError(f"The job for stage {stage} ({name}) failed. {cause}See {output}.")
