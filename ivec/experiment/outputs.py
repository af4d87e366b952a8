"""The steps that write what users see of stages 1 and 6: the copies of the training speech, and the model."""

import io
from collections.abc import Mapping, Sequence
from urllib.parse import quote

import numpy as np
import soundfile

from ivec.cache import Step, step_folder
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.experiment.plan import Plan
from ivec.experiment.publishing import ModelPublication, Publication
from ivec.experiment.results import cv_publication, results_publication
from ivec.frontends.base import SessionReader
from ivec.frontends.copies import Copy
from ivec.frontends.store import Features
from ivec.io import atomic
from ivec.parallel import thread_map
from ivec.progress import track
from ivec.report.table import csv_text
from ivec.systems import model_file
from ivec.systems.base import System
from ivec.systems.calibration import CalibratedTraining
from ivec.systems.model import Model


def copies_publication(plan: Plan) -> Publication:
    speakers = {session.name: session.speaker for session in plan.sessions}
    audible = (plan.features["train"], plan.settings.audio) if plan.settings.augment.write_copies else None
    step = Step(plan.folder.store, "copies", write_copies, plan.copies, speakers, audible)
    return Publication(plan.folder, "augment", step, step.key)


def write_copies(
    copies: Mapping[str, list[Copy]], speakers: Mapping[str, str], audible: tuple[Features, AudioSettings] | None
) -> None:
    """Write the list of copies and, for the sessions of `audible`, a WAV file of each."""
    rows = [(name, speaker, copy.name, copy.seed) for name, speaker in speakers.items() for copy in copies[name]]
    atomic.write(step_folder() / "augment" / "copies.csv", csv_text(("session", "speaker", "copy", "seed"), rows))
    if audible:
        features, audio = audible
        written = thread_map(lambda session: _write_audio(session, copies[session.name], audio), features.sessions)
        list(track(written, "Copies", len(features.sessions)))


def _write_audio(session: Session, copies: Sequence[Copy], audio: AudioSettings) -> None:
    original = SessionReader(session, audio)
    for copy in copies:
        content, samples = io.BytesIO(), np.concatenate(copy.of(original).speech.segments).clip(-1, 1)
        soundfile.write(content, samples, audio.rate, format="WAV")
        atomic.write(step_folder() / "augment" / quote(f"{session.name}-{copy.name}.wav", safe=""), content.getvalue())


def model_publication(plan: Plan) -> ModelPublication:
    step = Step(plan.folder.store, "model", write_model, plan.training, plan.system, plan.data.origin.synthetic)
    results, cv = results_publication(plan), cv_publication(plan)
    return ModelPublication(plan.folder, "train-plda", step, step.key, (model_file.MODEL_FILE,), results=results, cv=cv)


def write_model(trained: CalibratedTraining, _system: System, synthetic: bool) -> None:
    """The system is an input because the file also holds those of its settings that training does not read."""
    model_file.save(Model.from_training(trained, synthetic=synthetic), step_folder() / model_file.MODEL_FILE)
