"""Measurements and preparations that need large arrays. They run in a child, so that no peak of memory is theirs."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import soundfile

import ivec
from ivec import parallel
from ivec.experiment.experiment import Experiment
from ivec.experiment.folder import Folder
from ivec.experiment.plan import Plan
from ivec.models.baum_welch import batches
from ivec.models.gmm import GmmTrainer
from ivec.systems.ivector import IVectorSystem, IVectorTraining
from ivec.systems.ivector_support import shards
from ivec.systems.model_file import save
from ivec.systems.splices import Splicer

PEER_FRAMES = 100_000


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def blas_peak() -> float:
    """Return the float32 operations per second in a large product, on all cores."""
    square = np.ones((4096, 4096), np.float32)
    return 2 * 4096**3 / min(_seconds(lambda: square @ square) for _ in range(4))


def _trained(exp: Path) -> tuple[Plan, IVectorTraining]:
    plan = Experiment.open(Folder(exp)).plan
    return plan, plan.training.training


def operations(exp: Path) -> dict[str, float]:
    """Count the multiplications and additions that each step cannot avoid, with none on a zero."""
    plan, training = _trained(exp)
    train, (aligner, _) = plan.features["train"], training.ubm.load()
    means, rank = aligner.ubm.means, plan.settings.tv.rank
    by_shard = shards.stored_splices(train, training.posteriors, train.entries, training.splicer)
    chunks = [chunk for shard_chunks in by_shard.values() for chunk in shard_chunks]
    filled = sum(np.count_nonzero(batch.counts) for batch in batches(chunks, means))
    (size, dims), splices = means.shape, len(train.entries)
    entries = [entry for features in plan.features.values() for entry in features.entries]
    per_frame = 2 * size * (2 * dims + 1)
    per_pass, derived = filled * rank * (rank + 1 + 2 * dims), size * dims * rank**2
    return {
        "density": filled / splices / size,
        "ubm": 20 * plan.settings.ubm.frames * per_frame,
        "posteriors": per_frame * sum(entry.num_frames for entry in entries),
        "tv": 2 * per_pass + splices * rank**3 + size * rank**3 / 3 + 5 * derived,
        "extract": (per_pass + splices * rank**3 / 3) * len(entries) / splices + derived,
    }


def ubm_beside_scikit_learn(exp: Path) -> tuple[float, float]:
    """Return the seconds per iteration of `GaussianMixture` and of ivec, from the same model on the same frames."""
    from sklearn.mixture import GaussianMixture

    plan, training = _trained(exp)
    aligner, _ = training.ubm.load()
    gmm, frames = aligner.ubm, shards.sample_frames(plan.training_set.speech, PEER_FRAMES)
    start = {"weights_init": gmm.weights, "means_init": gmm.means, "precisions_init": 1 / gmm.variances}

    def peer(iterations: int) -> float:
        model = GaussianMixture(len(gmm.weights), covariance_type="diag", max_iter=iterations, tol=0, **start)
        return _seconds(lambda: model.fit(frames))

    trainer = GmmTrainer(frames, seed=0)
    with parallel.serial_blas:
        ours = min(_seconds(lambda: trainer.iterate(gmm, 0)) for _ in range(3))
    return (peer(3) - peer(1)) / 2, ours


def write_interview(corpus: Path, work: Path, minutes: float = 15) -> float:
    """Join training utterances into an interview, and the participant's into `speech.wav`, whose length is returned."""
    pieces, rows, at = [], ["start_time\tstop_time\tspeaker\tvalue"], 0.0
    for number, line in enumerate(reversed((corpus / "train/wav.scp").read_text().splitlines())):
        if at >= 60 * minutes:
            break
        samples, rate = soundfile.read(line.split(None, 1)[1], dtype="int16")
        pieces.append(samples[: 2 * rate] if number % 2 else samples)
        start, at = at, at + len(pieces[-1]) / rate
        rows.append(f"{start:.3f}\t{at:.3f}\t{'Ellie' if number % 2 else 'Participant'}\twords")
    (work / "interview").mkdir()
    soundfile.write(work / "interview/1_AUDIO.wav", np.concatenate(pieces), rate)
    (work / "interview/1_TRANSCRIPT.csv").write_text("\n".join(rows))
    soundfile.write(work / "speech.wav", np.concatenate(pieces[::2]), rate)
    return sum(map(len, pieces[::2])) / rate


def write_interview_model(source: Path, target: Path) -> None:
    """Give a verification model two arbitrary classes, so that it costs what a depression model of its size would."""
    model = ivec.load(source)
    rank = model.scorer.extractor.rank
    backend = replace(model.scorer.backend, class_counts=np.ones(2), class_means=np.eye(2, rank))
    scorer = replace(model.scorer, splicer=Splicer(1000, 500), backend=backend)
    system = IVectorSystem(msgspec.structs.replace(model.settings, task="depression"))
    save(replace(model, system=system, scorer=scorer), target)
