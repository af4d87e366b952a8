"""Time and peak memory of `ivec run` on corpora of growing size. Options that this script does not know go to it."""

import argparse
import json
import shlex
import sys
import tempfile
from pathlib import Path

from processes import run_together

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("corpora", nargs="+")
options, passed_on = parser.parse_known_args()
for corpus in options.corpora:
    with tempfile.TemporaryDirectory() as work:
        exp = Path(work, "exp")
        command = [sys.executable, "-m", "ivec", "run", f"--corpus={corpus}", f"--exp={exp}", *passed_on]
        cost = run_together([shlex.join(command)], Path(work, "log"))
        stages = json.loads((exp / "state.json").read_text())["seconds"]
        disk = sum(path.stat().st_size for path in exp.rglob("*"))
    print(f"{corpus}: {cost.seconds:.1f} s, {cost.peak_bytes / 1e9:.2f} GB of memory, {disk / 1e9:.2f} GB of disk")
    print("  " + ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in stages.items()), flush=True)
