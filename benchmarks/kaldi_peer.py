"""Kaldi's i-vector chain in its fastest form: a diagonal UBM, one job per core, no dither, no compression."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from processes import Cost, run_together

T_ITERATIONS = 5
MFCC = "compute-mfcc-feats --dither=0"
POSTERIORS = "gmm-global-get-post --n=20 --min-post=0.025 final.dubm"
NORMALISE = {"sliding": "apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |", "none": ""}


@dataclass
class Kaldi:
    programs: Path
    work: Path
    corpus: Path
    num_gauss: int
    rank: int
    cmn: str
    seed: int
    jobs: int
    costs: dict[str, list[Cost]] = field(default_factory=lambda: defaultdict(list))

    def run(self, step: str, *commands: str) -> None:
        self.costs[step].append(
            run_together(
                [f"cd {self.work} && {command}" for command in commands],
                self.work / "log",
                PATH=f"{self.programs}:{os.environ['PATH']}",
                OPENBLAS_NUM_THREADS="1",
            )
        )

    def run_jobs(self, step: str, command: str) -> None:
        self.run(step, *(command.replace("JOB", str(job)) for job in range(self.jobs)))

    def for_splits(self, step: str, command: str) -> None:
        self.run_jobs(step, " && ".join(command.replace("SPLIT", split) for split in ("train", "dev")))

    def chain(self) -> None:
        """From WAV files to the i-vectors of train and dev."""
        self.work.mkdir(parents=True)
        for split in ("train", "dev"):
            lines = (self.corpus / split / "wav.scp").read_text().splitlines(keepends=True)
            for job in range(self.jobs):
                (self.work / f"{split}.{job}.scp").write_text("".join(lines[job :: self.jobs]))
        self.for_splits("features", f"{MFCC} scp:SPLIT.JOB.scp ark:SPLIT.JOB.mfcc")
        self.for_splits(
            "features",
            "compute-vad --vad-energy-threshold=5.5 ark:SPLIT.JOB.mfcc ark:SPLIT.JOB.vad && "
            f"add-deltas ark:SPLIT.JOB.mfcc ark:- | {NORMALISE[self.cmn]} "
            "select-voiced-frames ark:- ark:SPLIT.JOB.vad ark:SPLIT.JOB.feats",
        )
        self.run(
            "ubm",  # to C's srand, 0 and 1 are the same seed
            f"gmm-global-init-from-feats --num-threads={self.jobs} --srand={self.seed + 1} --num-frames=500000 "
            f"--num-iters=20 --num-gauss={self.num_gauss} --num-gauss-init={self.num_gauss // 2} "
            "'ark:cat train.*.feats |' final.dubm",
        )
        self.for_splits("posteriors", f"{POSTERIORS} ark:SPLIT.JOB.feats ark:SPLIT.JOB.post")
        self.run(
            "tv_start",
            "gmm-global-to-fgmm final.dubm final.ubm && "
            f"ivector-extractor-init --use-weights=false --ivector-dim={self.rank} final.ubm final.ie",
        )
        for _ in range(T_ITERATIONS):
            self.run_jobs("tv", "ivector-extractor-acc-stats final.ie ark:train.JOB.feats ark:train.JOB.post JOB.acc")
            self.run(
                "tv",
                "ivector-extractor-sum-accs *.acc sum && "
                f"ivector-extractor-est --num-threads={self.jobs} final.ie sum final.ie",
            )
        self.run_jobs(
            "extract",
            "ivector-extract --compute-objf-change=false final.ie 'ark:cat train.JOB.feats dev.JOB.feats |' "
            "'ark:cat train.JOB.post dev.JOB.post |' ark,t:JOB.ivectors",
        )

    def trial_scores(self) -> list[float]:
        """Mean subtraction, length normalisation and PLDA; the scores of dev's trials, in order."""
        training = {line.split()[0] for line in (self.corpus / "train/wav.scp").read_text().splitlines()}
        lines = [line for path in self.work.glob("*.ivectors") for line in path.read_text().splitlines(keepends=True)]
        for split, wanted in (("train", True), ("dev", False)):
            (self.work / f"{split}.ark").write_text("".join(v for v in lines if (v.split()[0] in training) == wanted))
        normalised = (
            "'ark:ivector-subtract-global-mean mean.vec ark:{}.ark ark:- | ivector-normalize-length ark:- ark:- |'"
        )
        train, dev = normalised.format("train"), normalised.format("dev")
        self.run(
            "backend",
            f"ivector-mean ark:train.ark mean.vec && ivector-compute-plda ark:{self.corpus}/train/spk2utt {train} "
            f"plda && ivector-plda-scoring plda {dev} {dev} 'cut -d\\  -f1,2 {self.corpus}/dev/trials |' scores",
        )
        return [float(line.split()[2]) for line in (self.work / "scores").read_text().splitlines()]
