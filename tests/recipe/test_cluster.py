import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
from recipe.driver import ivec, llrs, metrics, refused, train

from ivec.parallel.cluster import connect

pytestmark = [pytest.mark.extra, pytest.mark.slow]

# A worker with this preload dies in its second E-step of T, after it has done the work and before it reports.
MORTAL = """
import os, signal
from ivec.models import total_variability

def dask_setup(worker):
    whole, calls = total_variability.accumulate, []

    def accumulate(*arguments, **named):
        calls.append(whole(*arguments, **named))
        if len(calls) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return calls[-1]

    total_variability.accumulate = accumulate
"""


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and three worker processes on loopback: its address, and the worker that will die."""
    from distributed import Client

    card, preload = tmp_path / "scheduler.json", tmp_path / "mortal.py"
    preload.write_text(MORTAL)
    with ExitStack() as stack:

        def start(program, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", f"--scheduler-file={card}", *options]
            local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            process = stack.enter_context(subprocess.Popen([*command, *local], cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port=0")
        workers = [
            start("worker", "--no-nanny", "--nthreads=1", *extra) for extra in ([f"--preload={preload}"], [], [])
        ]
        with Client(scheduler_file=str(card), timeout=60) as client:
            client.wait_for_workers(3, timeout=60)
        yield json.loads(card.read_text())["address"], workers[0]


@pytest.mark.long
def test_a_cluster_gives_the_local_scores_even_when_a_worker_dies(cluster, corpus, trained, exp, tmp_path):
    address, mortal = cluster
    train(corpus, tmp_path / "spread", "--scheduler", address)
    assert mortal.poll() == -9
    assert llrs(tmp_path / "spread") == pytest.approx(llrs(trained), rel=1e-3, abs=1e-3)
    ivec("sweep", tmp_path / "spread", "tv.rank=8", "--scheduler", address)
    ivec("cv", exp)
    assert metrics(tmp_path / "spread", "sweep")["points"][0]["cllr"] == pytest.approx(
        metrics(exp)["cv"]["cllr"], rel=1e-4
    )
    (tmp_path / "halves.py").write_text(
        "from ivec.frontends.acoustic.mfcc import mfcc\nhalf = lambda *given: mfcc(*given)[:, :6]"
    )
    ivec("run", "--exp", exp, f"--frontend={tmp_path}/halves.py:half", "--scheduler", address, "--stop-stage=2")
    assert "Made features" in (exp / "log/features.log").read_text()
    with connect(address) as connected, pytest.raises(TypeError):
        connected.sum(divmod, 1, [[], [], []])  # a failure on the workers comes back


def test_a_scheduler_that_is_not_there_is_refused(exp):
    assert "No Dask scheduler" in refused("run", "--exp", exp, "--scheduler", "nonsense://127.0.0.1")
