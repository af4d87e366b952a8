"""The files that users see. Each is taken away as soon as it is out of date, so that none can mislead."""

import io
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import soundfile

from ivec import cache
from ivec.corpus.session import Session
from ivec.experiment.data import hash_recordings
from ivec.experiment.folder import Folder, Made
from ivec.experiment.plan import Plan
from ivec.frontends.base import SessionReader
from ivec.io import atomic
from ivec.parallel import thread_map
from ivec.progress import track
from ivec.report.table import csv_text
from ivec.systems.model import Model, TrainingData
from ivec.systems.model_file import save
from ivec.systems.training import Training

MODEL = "model.h5"
RESULTS = ("metrics.json", "summary.txt", "dev.csv", "test.csv", "cv.csv", "scores", "det.png")
FILES = {
    "augment": ("augment",),
    "train-plda": (MODEL,),
    "score": (*(f"results/{name}" for name in RESULTS), "report.html"),
    "cv": ("cv/metrics.json", "cv/summary.txt", "cv/cv.csv", "cv/report.html"),
}


@dataclass(frozen=True)
class Output:
    folder: Folder
    name: str
    key: str
    write: Callable[[], None]

    @property
    def done(self) -> bool:
        made = self.folder.state.outputs.get(self.name)
        return (
            made is not None and made.key == self.key and all((self.folder.path / name).exists() for name in made.files)
        )

    def discard(self) -> None:
        if self.name in self.folder.state.outputs:
            with self.folder.changing_state() as state:
                del state.outputs[self.name]
        for name in FILES[self.name]:
            atomic.discard(self.folder.path / name)

    def make(self) -> None:
        if not self.done:
            self.discard()
            self.write()
            with self.folder.changing_state() as state:
                files = [name for name in FILES[self.name] if (self.folder.path / name).exists()]
                state.outputs[self.name] = Made(self.key, files)


def copies_output(plan: Plan) -> Output:
    audible = plan.settings.augment.write_copies and plan.features["train"].product.key
    return Output(plan.folder, "augment", cache.digest(plan.copies, audible), lambda: _write_copies(plan))


def _write_copies(plan: Plan) -> None:
    rows = [(one.name, one.speaker, copy.name, copy.seed) for one in plan.sessions for copy in plan.copies[one.name]]
    with atomic.replacing(plan.folder.path / "augment") as folder:
        atomic.write(folder / "copies.csv", csv_text(("session", "speaker", "copy", "seed"), rows))
        if plan.settings.augment.write_copies:
            written = thread_map(lambda session: _write_audio(plan, session, folder), plan.sessions)
            list(track(written, "Copies", len(plan.sessions)))


def _write_audio(plan: Plan, session: Session, folder: Path) -> None:
    original = SessionReader(session, plan.settings.audio)
    for copy in plan.copies[session.name]:
        content, samples = io.BytesIO(), np.concatenate(copy.of(original).speech.segments).clip(-1, 1)
        soundfile.write(content, samples, plan.settings.audio.rate, format="WAV")
        atomic.write(folder / quote(f"{session.name}-{copy.name}.wav", safe=""), content.getvalue())


def model_output(plan: Plan) -> Output:
    sources = [session.speech_source for session in plan.sessions]
    settings = plan.settings.portable().identity()
    key = cache.digest(plan.training.product.key, settings, sources, plan.data.origin.synthetic)
    return Output(plan.folder, "train-plda", key, lambda: save(_model(plan, plan.training), plan.folder.path / MODEL))


def _model(plan: Plan, training: Training) -> Model:
    members = tuple(map(_model, plan.members, getattr(training.trainer, "members", ())))
    bandwidths = [item.bandwidth for item in training.trainer.features.items if item.bandwidth is not None]
    heard = {
        *(plan.recordings or hash_recordings(plan.sessions)).values(),
        *((plan.reused and plan.reused.recordings) or ()),
    }
    data = TrainingData(
        speech_source="turns" if all(one.speech_source == "turns" for one in plan.sessions) else "unattributed",
        bandwidth=statistics.median_low(bandwidths or [0.0]),
        frontend=plan.system.digest,
        synthetic=plan.data.origin.synthetic,
        recordings=sorted(heard.union(*(member.training.recordings for member in members))),
    )
    return Model(plan.system, data, training.trainer.recogniser(), training.decider(), members)
