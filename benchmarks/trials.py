"""Time `ivec score-trials` beside Kaldi's ivector-plda-scoring, from a file of trials to a file of scores.

    python benchmarks/trials.py --kaldi DIR_OF_KALDI_PROGRAMS

Both are whole processes on one thread, which read the same PLDA, archives and trials. The vectors are synthetic, since
their values do not change the time. The grid tries every enrolment against every test, as NIST's evaluations do. The
sparse list draws its pairs at random from many more vectors, which is the harder case for ivec.
"""

import argparse
import os
import resource
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import run_together

from ivec import write_archive

SPEAKERS, UTTERANCES = 600, 5


def timed(command: list[object], work: Path) -> tuple[float, float]:
    """Return the wall time and the CPU time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    line = f"cd {shlex.quote(str(work))} && {shlex.join(map(str, command))}"
    cost = run_together([line], work / "log", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    return cost.seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def train_plda(kaldi: Path, work: Path, dims: int, rng: np.random.Generator) -> None:
    vectors = np.repeat(rng.normal(size=(SPEAKERS, dims)), UTTERANCES, axis=0)
    names = [f"s{speaker}-{take}" for speaker in range(SPEAKERS) for take in range(UTTERANCES)]
    write_archive(work / "train.ark", work / "train.scp", zip(names, rng.normal(vectors), strict=True))
    groups = np.reshape(names, (SPEAKERS, UTTERANCES))
    (work / "spk2utt").write_text("".join(f"s{speaker} {' '.join(group)}\n" for speaker, group in enumerate(groups)))
    timed([kaldi / "ivector-compute-plda", "--num-em-iters=2", "ark:spk2utt", "ark:train.ark", "plda"], work)


def write_trials(work: Path, vectors: int, trials: int, dims: int, rng: np.random.Generator) -> None:
    """Write `vectors` on each side, and distinct pairs of them in the order of their names."""
    names = {side: [f"{side}-{number:06d}" for number in range(vectors)] for side in ("enrol", "test")}
    for side, keys in names.items():
        values = rng.normal(scale=2**0.5, size=(vectors, dims))
        write_archive(work / f"{side}.ark", work / f"{side}.scp", zip(keys, values, strict=True))
    pairs = np.sort(rng.choice(vectors**2, trials, replace=False)).tolist()
    (work / "trials").write_text(
        "".join(f"{names['enrol'][pair // vectors]} {names['test'][pair % vectors]}\n" for pair in pairs)
    )


def largest_difference(work: Path) -> float:
    ours, theirs = ((work / name).read_bytes().split() for name in ("ivec.scores", "kaldi.scores"))
    if ours[0::3] != theirs[0::3] or ours[1::3] != theirs[1::3]:
        raise SystemExit("The two files of scores list different trials.")
    return float(np.abs(np.array(ours[2::3], float) - np.array(theirs[2::3], float)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kaldi", type=Path, required=True, help="The folder of Kaldi's programs.")
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--dims", type=int, default=200, help="200 is what Kaldi's VoxCeleb recipe keeps after LDA.")
    parser.add_argument(
        "--sparse-vectors", type=int, default=10_000, help="The vectors on each side of the sparse list."
    )
    parser.add_argument("--runs", type=int, default=3, help="ivec's time is the median of so many runs.")
    options = parser.parse_args()
    kaldi, rng = options.kaldi.resolve(), np.random.default_rng(0)
    lists = {"grid": int(np.ceil(options.trials**0.5)), "sparse": options.sparse_vectors}
    ours = [Path(sys.executable).with_name("ivec"), "score-trials", "plda", "enrol.ark", "test.ark", "trials"]
    theirs = [kaldi / "ivector-plda-scoring", "plda", "ark:enrol.ark", "ark:test.ark", "trials"]
    print(
        f"{options.trials:,} trials of {options.dims} dimensions; {os.process_cpu_count()} cores, of which one is used"
    )
    print("| List | Vectors a side | Kaldi (s) | ivec (s) | Ratio | Ratio of CPU times | Largest difference |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        train_plda(kaldi, work, options.dims, rng)
        for kind, vectors in lists.items():
            write_trials(work, vectors, options.trials, options.dims, rng)
            kaldi_wall, kaldi_cpu = timed([*theirs, "kaldi.scores"], work)
            runs = [timed([*ours, "ivec.scores"], work) for _ in range(options.runs)]
            wall, cpu = map(statistics.median, zip(*runs, strict=True))
            print(
                f"| {kind} | {vectors:,} | {kaldi_wall:.2f} | {wall:.2f} | {kaldi_wall / wall:.1f} | "
                f"{kaldi_cpu / cpu:.1f} ({kaldi_cpu:.2f} s, {cpu:.2f} s) | {largest_difference(work):.1e} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
