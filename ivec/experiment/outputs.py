"""The steps that write what users see of stages 1 and 6: the copies of the training speech, and the model."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np
import soundfile

from ivec.cache import Step, digest, step_folder
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.diarization import SHORTEST_SECONDS
from ivec.experiment.data import diarizes
from ivec.experiment.plan import Plan
from ivec.experiment.publishing import ModelPublication, Publication
from ivec.experiment.results import cv_publication, results_publication
from ivec.frontends.base import SessionReader
from ivec.frontends.copies import Copy
from ivec.frontends.store import Features
from ivec.io import atomic
from ivec.io.digests import content_digest
from ivec.io.files import StoredFile
from ivec.parallel import thread_map
from ivec.progress import log, track
from ivec.report.table import csv_text
from ivec.screening.fingerprints import joined
from ivec.systems import model_file
from ivec.systems.base import System
from ivec.systems.calibration import CalibratedTraining
from ivec.systems.model import Model

if TYPE_CHECKING:
    from ivec.diarization.diarizer import Diarizer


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
    synthetic = plan.data.origin.synthetic
    step = Step(plan.folder.store, "model", write_model, plan.training, plan.system, ModelDiarizer(plan), synthetic)
    results, cv = results_publication(plan), cv_publication(plan)
    return ModelPublication(plan.folder, "train-plda", step, step.key, (model_file.MODEL_FILE,), results=results, cv=cv)


@dataclass(frozen=True)
class ModelDiarizer:
    """The diarizer that goes into the model: that of stage 0 or, if no session needed one there, a new one."""

    plan: Plan

    @property
    def key(self) -> str:
        """A new one follows from the clips, and from training sessions that the model's key covers already."""
        clips = [content_digest(StoredFile(path)) for path in self.plan.settings.diarization.interviewers]
        return self.plan.data.origin.diarizer or digest(clips)

    def load(self) -> Diarizer | None:
        plan = self.plan
        if not (diarizes(plan.system) and plan.system.scores_sessions):
            return None
        if plan.data.origin.diarizer:
            diarizer = plan.data.diarizer(plan.folder)
        elif any(session.duration >= SHORTEST_SECONDS for session in plan.sessions):
            from ivec.experiment.diarizing import DiarizationSteps  # This import is slow.

            steps = DiarizationSteps(plan.folder, plan.settings, plan.sessions)
            diarizer = steps.diarizer.load()
            steps.remove_older_steps()
        else:
            return None
        if plan.settings.diarization.store_profiles:
            return diarizer
        return replace(diarizer, interviewers=(), withholds_interviewers=bool(diarizer.interviewers))


def write_model(trained: CalibratedTraining, _system: System, source: ModelDiarizer, synthetic: bool) -> None:
    """The system is an input because the file also holds those of its settings that training does not read."""
    diarizer = source.load()
    if diarizer and diarizer.interviewers:
        log.info(
            "model.h5 holds %d unnamed profile(s) of the interviewers' voices, and of nobody else. "
            "--set diarization.store_profiles=false leaves them out.",
            len(diarizer.interviewers),
        )
    fingerprints = joined([source.plan.screening.fingerprints, trained.system.pretrained_fingerprints])
    model = replace(Model.from_training(trained, synthetic=synthetic), diarizer=diarizer, fingerprints=fingerprints)
    model_file.save(model, step_folder() / model_file.MODEL_FILE)
