import json
import subprocess
import sys
from pathlib import Path

import pytest
from recipe.driver import SMALL

pytestmark = pytest.mark.slow


def harmed_runs(corpus, root, harm, amounts):
    """What each harmed run and the run after it said. Neither may show files that differ from an unbroken run's."""
    command = [sys.executable, Path(__file__).with_name("interrupt.py"), root, harm, json.dumps(amounts)]
    subprocess.run([*command, "run", f"--corpus={corpus}", *SMALL], check=True, capture_output=True)
    outcomes = json.loads((root / "outcomes.json").read_text())
    whole = outcomes["whole"]["visible"]
    assert len(whole) == 2
    for harmed, resumed in outcomes["harmed"]:
        assert harmed["visible"].items() <= whole.items()
        assert (resumed["status"], resumed["visible"] == whole) == (0, True), resumed["output"][:500]
    assert not list(root.rglob("*.partial"))
    return outcomes["harmed"]


@pytest.mark.long
def test_a_killed_run_goes_on_and_ends_as_an_unbroken_one(corpus, tmp_path):
    runs = harmed_runs(corpus, tmp_path, "kill_at", list(range(1, 80, 9)))
    assert sum(harmed["status"] == -9 for harmed, _ in runs) >= 7
    assert any("going on after iteration" in resumed["output"] for _, resumed in runs)


@pytest.mark.long
def test_a_full_disk_is_named_and_the_run_goes_on_later(corpus, tmp_path):
    for harmed, _ in harmed_runs(corpus, tmp_path, "limit_files_to", [10, 60000, 750000]):
        assert harmed["status"] == 1
        assert "Free some space" in harmed["output"]
        assert "Traceback" not in harmed["output"]
