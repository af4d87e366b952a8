"""Kaldi's `--cmd`: each stage as one job of the user's run.pl, slurm.pl or queue.pl."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import tomli_w

from ivec.errors import IvecError
from ivec.experiment.experiment import ResolvedExperiment, data_is_current
from ivec.experiment.folder import Folder
from ivec.experiment.request import Request
from ivec.io import atomic
from ivec.progress import log
from ivec.systems.stages import Stage

# slurm.pl and queue.pl pass on PATH alone. These say where code, libraries and caches are, and hold no secret.
_EXPORTED = (
    *("PYTHONPATH", "LD_LIBRARY_PATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LANG", "LC_ALL", "LC_CTYPE"),
    *("HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE"),
)


def launch(folder: Folder, request: Request, stages: Sequence[Stage]) -> None:
    """Submit a job for each stage that is not up to date. The job checks the settings before it stores them."""
    # Launchers paste their arguments into a shell command, so all that users typed goes into files instead.
    if shlex.quote(str(folder.logs)) != str(folder.logs) or "JOB" in str(folder.logs):
        raise IvecError(
            f"Kaldi's launchers cannot pass on the path {folder.path}. "
            "With --cmd, give --exp a path without spaces, quotes, other shell characters or the word JOB."
        )
    for stage in stages:
        experiment = _if_up_to_date(folder, request, stage)
        if experiment is None:
            log.info("Stage %d: %s, through %s", stage, stage.command, request.launcher)
            _submit(folder, request, stage)
        else:
            log.info("Stage %d: %s is up to date", stage, stage.command)
            if stage == request.stop_stage or (stage == stages[-1] and not request.locked):
                experiment.check(request)
                experiment.commit()


def _if_up_to_date(folder: Folder, request: Request, stage: Stage) -> ResolvedExperiment | None:
    if request.stage is not None or not data_is_current(folder, request.changes):
        return None
    experiment = ResolvedExperiment.open(folder, request.changes, evaluate_test=request.evaluate_test)
    return experiment if all(experiment.is_done(earlier) for earlier in Stage if earlier <= stage) else None


def _submit(folder: Folder, request: Request, stage: Stage) -> None:
    script, output = _write_script(folder, request, stage), folder.logs / f"{stage.command}.job.log"
    folder.job_lock.touch()
    threads = ["--num-threads", str(request.threads)] if request.threads else []
    # A job of run.pl inherits the experiment's lock, so that it still holds if this process is killed alone.
    command = [*shlex.split(request.launcher or ""), *threads, str(output), "bash", str(script)]
    if subprocess.run(command, close_fds=False, check=False).returncode:
        lines = output.read_text(errors="replace").splitlines() if output.exists() else []
        errors = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
        cause = f"{errors[-1]} " if errors else ""
        raise IvecError(f"The job for stage {stage:d} ({stage.command}) failed. {cause}See {output}.")


def _write_script(folder: Folder, request: Request, stage: Stage) -> Path:
    script, changes = (folder.logs / f"{stage.command}.job.{suffix}" for suffix in ("sh", "toml"))
    atomic.write(changes, tomli_w.dumps(request.changes))
    options = {
        "exp": folder.path,
        "config": changes,
        "stage": request.stage,
        "stop-stage": int(stage),
        "nj": request.threads,
        "device": request.device,
        "scheduler": request.scheduler,
    }
    command = [sys.executable, "-P", "-m", "ivec", stage.command, "--locked"]
    command += [f"--{option}={value}" for option, value in options.items() if value is not None]
    if request.evaluate_test:
        command.append("--evaluate-test")
    exports = [f"export {name}={shlex.quote(os.environ[name])}\n" for name in _EXPORTED if name in os.environ]
    atomic.write(script, f"{''.join(exports)}exec {shlex.join(command)}\n")
    return script
