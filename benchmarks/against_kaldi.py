"""Kaldi and `egs/verification/run.sh` on the same speech in one run, from WAV files to scores.

It prints the time, the peak memory and the equal error rate of each. See docs/performance.md.
"""

import argparse
import json
import shlex
import statistics
from pathlib import Path

from kaldi_peer import Kaldi
from processes import Cost, run_together

from ivec.metrics import eer
from ivec.parallel import allowed_cores

RECIPE = Path(__file__).resolve().parents[1] / "egs/verification/run.sh"


def warm(corpus: Path) -> None:
    """Both sides find the audio in the page cache."""
    for line in (line for split in ("train", "dev") for line in (corpus / split / "wav.scp").read_text().splitlines()):
        Path(line.split(None, 1)[1]).read_bytes()


def run_kaldi(programs: Path, corpus: Path, work: Path, case: tuple[int, int, str], seed: int) -> tuple[Cost, float]:
    kaldi = Kaldi(programs, work / f"kaldi-{seed}", corpus, *case, seed, allowed_cores())
    warm(corpus)
    kaldi.chain()
    targets = [line.split()[2] == "target" for line in (corpus / "dev/trials").read_text().splitlines()]
    rate = eer(targets, kaldi.trial_scores())
    costs = [cost for step in kaldi.costs.values() for cost in step]
    return Cost(sum(cost.seconds for cost in costs), max(cost.peak_bytes for cost in costs)), rate


def run_ivec(corpus: Path, work: Path, case: tuple[int, int, str], seed: int) -> tuple[Cost, float]:
    exp, (gaussians, rank, cmn) = work / f"ivec-{seed}", case
    command = [str(RECIPE), f"--corpus={corpus}", f"--exp={exp}", f"--seed={seed}"]
    command += [f"--num-gauss={gaussians}", f"--ivector-dim={rank}", f"--set=frontend.cmn={cmn}"]
    warm(corpus)
    cost = run_together([shlex.join(command)], work / "ivec.log")
    return cost, json.loads((exp / "results/metrics.json").read_text())["eer"]


def report(name: str, runs: list[tuple[Cost, float]]) -> float:
    """Print one side's runs, and return the median of their times."""
    seconds = statistics.median(cost.seconds for cost, _ in runs)
    peak, rates = max(cost.peak_bytes for cost, _ in runs), ", ".join(f"{rate:.2f}%" for _, rate in runs)
    print(f"  {name}: {seconds:.1f} s, {peak / 1e9:.2f} GB, equal error rate {rates}", flush=True)
    return seconds


def absolute(text: str) -> Path:
    return Path(text).resolve()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kaldi", type=absolute, required=True, help="the folder of Kaldi's programs")
parser.add_argument("--corpus", type=absolute, required=True, help="train/, dev/ and dev/trials, of 16 kHz WAV files")
parser.add_argument("--work", type=absolute, required=True, help="a new folder")
parser.add_argument("--cases", nargs="+", default=["512/100/sliding", "2048/400/sliding"], metavar="GAUSSIANS/RANK/CMN")
parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
parser.add_argument("--kaldi-seeds", type=int, nargs="+", default=[0])
options = parser.parse_args()
if options.work.exists():
    parser.error(f"{options.work} exists; name a new folder")
options.work.mkdir(parents=True)
run_ivec(options.corpus, options.work, (16, 10, "sliding"), 0)  # This compiles the kernels.
for name in options.cases:
    gaussians, rank, cmn = name.split("/")
    case, work = (int(gaussians), int(rank), cmn), options.work / name.replace("/", "-")
    work.mkdir()
    print(name, flush=True)
    ours = report("ivec", [run_ivec(options.corpus, work, case, seed) for seed in options.seeds])
    runs = [run_kaldi(options.kaldi, options.corpus, work, case, seed) for seed in options.kaldi_seeds]
    print(f"  Kaldi takes {report('Kaldi', runs) / ours:.1f} times as long.", flush=True)
