"""Times one command in this checkout and in another, such as the last release, one after the other.

    python benchmarks/against_checkout.py OTHER -- egs/daic/run.sh --corpus DIR --exp {work}/exp

The command's first word is a script of the checkout, or `ivec`. `{work}` stands for a folder of each side's own, which
is kept under --work, so that a later command can use what an earlier one trained.
"""

import argparse
import shlex
import sys
from pathlib import Path

from processes import run_together

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--work", type=Path, default=Path("bench"))
parser.add_argument("other", type=Path)
parser.add_argument("command", nargs="+")
options = parser.parse_args()
program, *arguments = options.command
seconds = {}
for side, checkout in {"this": Path(__file__).resolve().parents[1], "other": options.other.resolve()}.items():
    work = options.work.resolve() / side
    work.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", "ivec"] if program == "ivec" else [str(checkout / program)]
    script = work / "command.sh"  # One argument of a shell could not hold thousands of paths.
    script.write_text(shlex.join(command + [argument.replace("{work}", str(work)) for argument in arguments]))
    cost = run_together([shlex.join(["bash", str(script)])], work / "log", PYTHONPATH=str(checkout))
    seconds[side] = cost.seconds
    print(f"{side}: {cost.seconds:.1f} s, {cost.peak_bytes / 1e9:.2f} GB", flush=True)
print(f"The other takes {seconds['other'] / seconds['this']:.1f} times as long.")
