"""Kaldi and ivec on the same speech in one run: time, memory and equal error rate. See docs/performance.md."""

import argparse
import json
import re
import shlex
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any

import probes
from figures import as_text, draw
from kaldi_peer import T_ITERATIONS, Kaldi
from processes import Cost, run_together

from ivec.metrics import eer
from ivec.parallel import allowed_cores

ROOT = Path(__file__).resolve().parents[1]
IVEC = sys.executable, "-m", "ivec", "run"
EQUAL_WORK = "--set=ubm.iterations=20", "--set=tv.iterations=2", "--set=tv.frame_step=1"
REPEATS = 3


def call(work: Path, *command: object) -> Cost:
    return run_together([shlex.join(map(str, command))], work / "ivec.log")


def warm(corpus: Path) -> None:
    """Both sides find the audio in the page cache."""
    for line in (line for split in ("train", "dev") for line in (corpus / split / "wav.scp").read_text().splitlines()):
        Path(line.split(None, 1)[1]).read_bytes()


def logged_seconds(exp: Path, pattern: str) -> list[float]:
    logs = "".join(path.read_text() for path in sorted((exp / "log").glob("*.log")))
    return [float(seconds) for seconds in re.findall(pattern + r".* ([\d.]+) s$", logs, re.MULTILINE)]


def kaldi_side(options: argparse.Namespace, work: Path, size: tuple[int, int], cmn: str) -> dict[str, Any]:
    targets = [line.split()[2] == "target" for line in (options.corpus / "dev/trials").read_text().splitlines()]
    runs, rates = [], []
    for seed in options.kaldi_seeds:
        kaldi = Kaldi(options.kaldi, work / f"kaldi-{seed}", options.corpus, *size, cmn, seed, allowed_cores())
        warm(options.corpus)
        kaldi.chain()
        runs.append({step: sum(cost.seconds for cost in costs) for step, costs in kaldi.costs.items()})
        rates.append(eer(targets, kaldi.trial_scores()))
    steps = {step: statistics.median(run[step] for run in runs) for step in runs[0]}
    speech = probes.apart(probes.write_interview, options.corpus, work)
    scoring = [kaldi.score_interview(work / "speech.wav", speech).seconds for _ in range(REPEATS)]
    peak = max(cost.peak_bytes for costs in kaldi.costs.values() for cost in costs)
    seconds = steps | {
        "chain": sum(steps.values()),
        "tv": steps["tv"] / T_ITERATIONS,
        "score": statistics.median(scoring),
    }
    return {"seconds": seconds | {"recipe": seconds["chain"]}, "eer": rates, "peak_bytes": peak}


def ivec_side(options: argparse.Namespace, work: Path, size: tuple[int, int], cmn: str) -> dict[str, Any]:
    common = (
        f"--corpus={options.corpus}",
        f"--num-gauss={size[0]}",
        f"--ivector-dim={size[1]}",
        f"--set=frontend.cmn={cmn}",
    )
    chains, rates, stages = [], [], []
    for seed in options.seeds:
        exp = work / f"ivec-{seed}"
        warm(options.corpus)
        chains.append(call(work, *IVEC, *common, f"--exp={exp}", f"--seed={seed}", "--stop-stage=5"))
        stages.append(json.loads((exp / "state.json").read_text())["seconds"])
        call(work, *IVEC, f"--exp={exp}")
        rates.append(json.loads((exp / "results/metrics.json").read_text())["eer"])
    warm(options.corpus)
    recipe = call(work, ROOT / "egs/verification/run.sh", *common, f"--exp={work / 'recipe'}", "--stop-stage=5")
    probes.apart(probes.write_interview_model, exp / "model.h5", work / "model.h5")
    score = ROOT / "bin/score-session", f"--model={work / 'model.h5'}", work / "interview"
    scoring = [call(work, *score).seconds for _ in range(REPEATS)]
    equal = work / "equal"
    call(work, *IVEC, f"--from={exp}", f"--exp={equal}", *EQUAL_WORK, "--stop-stage=5")
    profile = {stage: statistics.median(run[stage] for run in stages) for stage in stages[0]}
    seconds = {
        "chain": statistics.median(chain.seconds for chain in chains),
        "recipe": recipe.seconds,
        "features": profile["features"],
        "ubm": sum(logged_seconds(equal, "UBM: iteration")),
        "posteriors": sum(logged_seconds(equal, "Made alignment")),
        "tv": statistics.mean(logged_seconds(equal, "Total variability: iteration")),
        "extract": sum(logged_seconds(equal, "Made ivectors")),
        "score": statistics.median(scoring),
    }
    return {
        "seconds": seconds,
        "profile": profile,
        "eer": rates,
        "peak_bytes": max(chain.peak_bytes for chain in chains),
        "operations": probes.apart(probes.operations, equal),
        "ubm_beside_scikit_learn": probes.apart(probes.ubm_beside_scikit_learn, equal),
    }


def thinned(corpus: Path, target: Path, step: int) -> Path:
    """The corpus with every nth training utterance."""
    shutil.copytree(corpus / "dev", target / "dev")
    (target / "train").mkdir()
    for name in ("wav.scp", "utt2spk"):
        kept = sorted((corpus / "train" / name).read_text().splitlines(keepends=True))[::step]
        (target / "train" / name).write_text("".join(kept))
    speakers: dict[str, list[str]] = {}
    for utterance, speaker in map(str.split, kept):
        speakers.setdefault(speaker, []).append(utterance)
    (target / "train/spk2utt").write_text("".join(f"{name} {' '.join(keys)}\n" for name, keys in speakers.items()))
    return target


def parse() -> argparse.Namespace:
    def absolute(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kaldi", type=absolute, required=True, help="the folder of Kaldi's programs")
    parser.add_argument(
        "--corpus", type=absolute, required=True, help="train/, dev/ and dev/trials, of 16 kHz WAV files"
    )
    parser.add_argument("--work", type=absolute, required=True, help="a new folder, for results.json and the plot")
    parser.add_argument("--cases", nargs="+", metavar="GAUSSIANS/RANK/CMN")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--kaldi-seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--quick", action="store_true", help="128/50 on a quarter of the training set, with one seed")
    options = parser.parse_args()
    if options.work.exists():
        parser.error(f"{options.work} exists; name a new folder")
    options.work.mkdir(parents=True)
    if options.quick:
        options.corpus, options.seeds, options.kaldi_seeds = (
            thinned(options.corpus, options.work / "corpus", 4),
            [0],
            [0],
        )
    usual = (
        ["128/50/sliding"]
        if options.quick
        else [f"{size}/{cmn}" for size in ("512/100", "2048/400") for cmn in ("sliding", "none")]
    )
    options.cases = options.cases or usual
    return options


def main() -> None:
    options = parse()
    call(options.work, *IVEC, f"--exp={options.work / 'warm'}", "--set=augment.enabled=false")  # compiles the kernels
    results = {"cores": allowed_cores(), "blas_peak": probes.apart(probes.blas_peak), "cases": {}}
    for case in options.cases:
        gaussians, rank, cmn = case.split("/")
        work = options.work / case.replace("/", "-")
        work.mkdir()
        given = options, work, (int(gaussians), int(rank)), cmn
        results["cases"][case] = sides = {}
        for name, side in (("kaldi", kaldi_side), ("ivec", ivec_side)):
            sides[name] = side(*given)
            (options.work / "results.json").write_text(json.dumps(results, indent=1))
        print(as_text(case, sides, results["blas_peak"]), flush=True)
    draw(results["cases"], options.work / "speed.png")


if __name__ == "__main__":
    main()
