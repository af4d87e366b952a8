"""Times `ivec run` and `ivec cv` on threads, and on Dask workers of this machine, and counts the bytes that they send.

Both sides have the same cores, so the difference is what a cluster costs. Unknown options go to `ivec run`.
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import psutil
from distributed import LocalCluster
from processes import run_together


def loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def time_commands(title: str, corpus: str, training: list[str], where: list[str]) -> None:
    with tempfile.TemporaryDirectory() as work:
        exp = str(Path(work, "exp"))
        for command in (
            ["run", f"--corpus={corpus}", f"--exp={exp}", *training],
            ["cv", exp, "--folds=4", "--repeats=1"],
        ):
            before = loopback_bytes()
            cost = run_together([shlex.join([sys.executable, "-m", "ivec", *command, *where])], Path(work, "log"))
            sent = loopback_bytes() - before
            print(f"ivec {command[0]} {title}: {cost.seconds:.1f} s, {sent / 1e6:.0f} MB sent", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("corpus")
    parser.add_argument("--workers", type=int, default=2)
    options, passed_on = parser.parse_known_args()
    time_commands("on threads", options.corpus, passed_on, [f"--nj={options.workers}"])
    with LocalCluster(n_workers=options.workers, threads_per_worker=1, dashboard_address=None) as cluster:
        time_commands("on workers", options.corpus, passed_on, [f"--scheduler={cluster.scheduler_address}"])
