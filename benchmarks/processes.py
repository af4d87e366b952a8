"""Wall time and peak memory of whole processes."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

# Some hosts set these for old OpenBLAS builds; they halve the speed of a current one.
SLOW_BLAS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def run_together(commands: list[str], log: Path, **variables: str) -> Cost:
    """Run shell commands side by side. The peak is the sum of each command's largest process."""
    environment = {name: value for name, value in os.environ.items() if name not in SLOW_BLAS} | variables
    started, peak = time.perf_counter(), 0
    with log.open("ab") as output:
        jobs = [
            subprocess.Popen(["bash", "-o", "pipefail", "-c", command], stdout=output, stderr=output, env=environment)
            for command in commands
        ]
        for job in jobs:
            _, status, usage = os.wait4(job.pid, 0)
            job.returncode = os.waitstatus_to_exitcode(status)
            peak += usage.ru_maxrss * 1024
    if any(job.returncode for job in jobs):
        raise SystemExit(f"A benchmark job failed. The end of {log}:\n{log.read_text()[-2000:]}")
    return Cost(time.perf_counter() - started, peak)
