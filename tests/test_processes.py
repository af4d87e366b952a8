import os
import subprocess
import sys

import pytest

from ivec import parallel
from ivec.errors import IvecError
from ivec.parallel.processes import map_recordings, process_map

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")


@pytest.mark.parametrize(("count", "seconds", "forks"), [(500, 2, True), (500, 60, False), (50, 2, False)])
def test_only_many_short_clips_go_to_other_processes_and_they_keep_their_order(count, seconds, forks):
    with parallel.using(2):
        results = list(map_recordings(lambda item: (item, os.getpid()), range(count), count * seconds))
    assert [item for item, _ in results] == list(range(count))
    assert ({process for _, process in results} != {os.getpid()}) == forks


def test_a_refusal_in_another_process_reaches_the_caller():
    def refuse_the_last(item):
        if item == 5:
            raise IvecError("The fifth is silent.")

    with parallel.using(2), pytest.raises(IvecError, match="fifth"):
        list(process_map(refuse_the_last, range(6)))


def test_no_process_outlives_a_killed_run():
    program = (
        "import time; from ivec import parallel; from ivec.parallel.processes import process_map\n"
        "with parallel.using(2): list(process_map(lambda n: n and (print(flush=True), time.sleep(60)), range(3)))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        run.kill()
        rest, _ = run.communicate(timeout=30)  # The pipe ends only when the forked processes do.
    assert rest.strip() == b""
