"""How closely models that Kaldi trained give Kaldi's own i-vectors and PLDA scores once they are imported."""

import argparse
import os
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
from processes import run_together

import ivec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("programs", type=Path, help="the folder of Kaldi's programs")
parser.add_argument("models", type=Path, help="with final.ie, mean.vec, plda, and final.ubm or final.dubm")
parser.add_argument("features", type=Path, help="an ark or scp of the features that the models take")
parser.add_argument("--utterances", type=int, default=300)
options = parser.parse_args()
models, archive = options.models.absolute(), ivec.Archive(options.features)
keys = list(archive)[: options.utterances]
utterances = [archive[key] for key in keys]

# The program that each UBM needs, and how Kaldi's recipes call it.
POSTERIORS = {
    "final.ubm": (
        "fgmm-global-gselect-to-post",
        "gmm-gselect --n=20 'fgmm-global-to-gmm final.ubm - |' ark:feats.ark ark:gselect && "
        "{} --min-post=0.025 final.ubm ark:feats.ark ark:gselect ark:post",
    ),
    "final.dubm": ("gmm-global-get-post", "{} --n=20 --min-post=0.025 final.dubm ark:feats.ark ark:post"),
}


def kaldi(work: Path, command: str) -> None:
    path = f"{options.programs.absolute()}:{os.environ['PATH']}"
    run_together([f"cd {shlex.quote(str(work))} && {command}"], work / "log", PATH=path, OPENBLAS_NUM_THREADS="1")


def compare_ivectors(work: Path, ubm: str, command: str) -> tuple[np.ndarray, np.ndarray]:
    ivec.write_archive(work / "feats.ark", work / "feats.scp", zip(keys, utterances, strict=True))
    for name in ("final.ie", ubm):
        (work / name).symlink_to(models / name)
    kaldi(work, f"{command} && ivector-extract --compute-objf-change=false final.ie ark:feats.ark ark:post ark:iv.ark")
    theirs, ours = np.array(list(ivec.Archive(work / "iv.ark").values())), ivec.load_kaldi(work).transform(utterances)
    cosines = (theirs * ours).sum(axis=1) / np.linalg.norm(theirs, axis=1) / np.linalg.norm(ours, axis=1)
    print(f"{ubm}: {len(ours)} i-vectors, lowest cosine {cosines.min():.7f}, mean {cosines.mean():.7f}")
    return theirs, ours


def compare_scores(work: Path, theirs: np.ndarray, ours: np.ndarray, enrolled: int) -> None:
    """Each run of `enrolled` utterances is enrolled by its mean, and tried against every utterance."""
    starts = range(0, len(keys) - enrolled + 1, enrolled)
    (work / "spk2utt").write_text("".join(f"s{at:06d} {' '.join(keys[at : at + enrolled])}\n" for at in starts))
    (work / "trials").write_text("".join(f"s{at:06d} {key}\n" for at in starts for key in keys))
    for name in ("mean.vec", "plda"):
        shutil.copy(models / name, work)
    chain = "'ark:ivector-subtract-global-mean mean.vec ark:{} ark:- | ivector-normalize-length ark:- ark:- |'"
    kaldi(
        work,
        "ivector-mean ark:spk2utt ark:iv.ark ark:spk.ark ark,t:counts && ivector-plda-scoring --num-utts=ark:counts "
        f"plda {chain.format('spk.ark')} {chain.format('iv.ark')} trials scores",
    )
    expected, plda, centre = (
        np.loadtxt(work / "scores", usecols=2),
        *map(ivec.load_kaldi, (work / "plda", work / "mean.vec")),
    )
    errors = []
    for vectors in (theirs, ours):
        means = np.array([vectors[at : at + enrolled].mean(axis=0) for at in starts])
        sides = [ivec.LengthNormalisation().transform(centre.transform(side)) for side in (means, vectors)]
        errors.append(np.abs(plda.score_matrix(*sides, counts=[enrolled] * len(means)).ravel() - expected).max())
    print(
        f"  {len(expected)} trials with {enrolled} enrolled, scores from {expected.min():.0f} to {expected.max():.0f}: "
        f"largest difference {errors[0]:.5f} from Kaldi's i-vectors, {errors[1]:.5f} from ours"
    )


for ubm, (program, command) in POSTERIORS.items():
    if not ((models / ubm).exists() and (options.programs / program).exists()):
        print(f"{ubm}: not measured, since it or {program} is missing")
        continue
    with tempfile.TemporaryDirectory() as folder:
        both = compare_ivectors(Path(folder), ubm, command.format(program))
        for enrolled in (1, 5):
            compare_scores(Path(folder), *both, enrolled)
