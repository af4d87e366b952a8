"""A trained system, ready to score new sessions. `model_file.py` stores it."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import msgspec

from ivec.audio.quality import Quality
from ivec.config.schema import Settings
from ivec.corpus.leakage import hash_recordings
from ivec.corpus.session import Session, SpeechSource
from ivec.corpus.session_files import open_session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.tables.feature_files import attach_beside
from ivec.errors import IvecError
from ivec.frontends.base import SessionReader, Stream
from ivec.frontends.store import speech_seconds
from ivec.parallel import serial_blas
from ivec.progress import log
from ivec.systems.base import Scorer, SessionInput, System
from ivec.systems.calibration import CalibratedTraining, Calibrator
from ivec.systems.scores import SessionScore

FilePath = str | PathLike[str]


class TrainingData(msgspec.Struct, frozen=True):
    """What a model knows of the data that it was trained on."""

    speech_source: SpeechSource
    """This is `turns` only if every training session had speaker turns."""
    bandwidth: float
    """The median bandwidth of the recordings in hertz, or 0 where the system reads no audio."""
    frontend: str
    """The digest of a user's front-end or of pretrained weights. It is empty where there are none."""
    synthetic: bool
    recordings: list[str]
    """The hashes of the recordings, by which an evaluation refuses them."""


class SessionFeatures(NamedTuple):
    seconds: float
    streams: list[Stream]
    members: list["SessionFeatures"]


@dataclass(frozen=True)
class Model:
    """A trained system with its calibration. `ivec.load` opens one.

    Attributes
    ----------
    settings : Settings
        The settings that it was trained with.
    training : TrainingData
        What it knows of its training data.
    members : tuple of Model
        The models that a fusion combines.
    """

    system: System
    training: TrainingData
    scorer: Scorer
    calibrator: Calibrator
    members: tuple["Model", ...] = ()

    @classmethod
    def from_training(cls, trained: CalibratedTraining, *, synthetic: bool) -> "Model":
        system, data = trained.system, trained.data
        members = tuple(cls.from_training(member, synthetic=synthetic) for member in trained.training.members)
        bandwidths = [entry.bandwidth for entry in data.features.entries if entry.bandwidth is not None]
        has_turns = all(session.speech_source == "turns" for session in data.sessions)
        recordings = data.recordings or hash_recordings(data.sessions)
        training = TrainingData(
            speech_source="turns" if has_turns else "unattributed",
            bandwidth=statistics.median_low(bandwidths or [0.0]),
            frontend=system.frontend_digest,
            synthetic=synthetic,
            recordings=sorted({*recordings.values(), *system.pretrained_recordings}),
        )
        return cls(system, training, trained.training.scorer(), trained.calibrator.load(), members)

    @property
    def settings(self) -> Settings:
        return self.system.settings

    def score(
        self,
        recording: FilePath,
        *,
        transcript: FilePath | Sequence[FilePath] | None = None,
        participant: str | None = None,
        all_speech: bool = False,
        prior: float | None = None,
        channel: int | None = None,
    ) -> SessionScore:
        """Score the participant of one interview.

        Parameters
        ----------
        recording : path
            An audio or video file, or a session's folder or archive. Any table that the system reads lies beside it.
        transcript : path or list of paths, optional
            Who speaks when, as one file or as one for each speaker. By default it is looked for beside the recording.
        participant : str, optional
            The speaker who is to be scored, as the transcript names them. By default it is the name used in training.
        all_speech : bool
            Only the participant is heard, so no transcript is read.
        prior : float, optional
            The share of positive sessions that `probability` assumes. By default it is that of the training set.
        channel : int, optional
            The channel to score, counted from 0. By default several channels are treated as they were in training.

        Returns
        -------
        SessionScore
            The same fields as a row of the recipe's results.

        Raises
        ------
        IvecError
            If the input cannot be read, or a score of it would mean nothing.
        """
        if transcript is not None and all_speech:
            raise IvecError("A transcript and all_speech (--all-speech) contradict each other. Give one of them.")
        if prior is not None and not 0 < prior < 1:
            raise IvecError(f"The prior is {prior}. Give a probability between 0 and 1, such as 0.1.")
        self.check_classifies()
        transcripts = [transcript] if isinstance(transcript, str | PathLike) else transcript or []
        notes: list[str] = []
        session = open_session(
            Path(recording),
            transcript=[Path(path) for path in transcripts],
            participant=participant,
            all_speech=all_speech,
            require_turns=self.training.speech_source == "turns",
            audio=self._audio_settings(channel),
            corpus=self.settings.corpus,
            notes=notes,
        )
        if self.system.tables:
            session = attach_beside(session, self.system.tables, Path(recording).absolute())
        try:
            return self.score_features(session, self.compute_features(session, channel, notes), prior)
        finally:
            for note in dict.fromkeys(notes):
                log.info("%s", note)

    def check_classifies(self) -> None:
        if not self.system.classifies:
            job = self.system.other_job
            raise IvecError(f"This model {job} and scores no single session. Use one from egs/daic/run.sh.")

    def _audio_settings(self, channel: int | str | None) -> AudioSettings:
        audio = self.settings.audio
        return audio if channel is None else msgspec.structs.replace(audio, channel=channel)

    def compute_features(self, session: Session, channel: int | str | None, notes: list[str]) -> SessionFeatures:
        """Run the front-ends, unless the audio is such that a score would mean nothing. Repairs go into `notes`."""
        reader, pipelines = SessionReader(session, self._audio_settings(channel)), self.system.pipelines
        if any(pipeline.needs_audio for pipeline in pipelines):
            quality = Quality.of(reader.speech.segments, reader.audio.rate)
            quality.check(str(session.audio), expected_bandwidth=self.training.bandwidth)
        streams = [pipeline.stream(reader) for pipeline in pipelines]
        notes += reader.notes.sentences(session.name)
        members = [member.compute_features(session, channel, notes) for member in self.members]
        return SessionFeatures(speech_seconds(reader, pipelines), streams, members)

    def score_features(self, session: Session, features: SessionFeatures, prior: float | None = None) -> SessionScore:
        pairs = zip(self.members, features.members, strict=True)
        member_scores = [member.score_features(session, member_features) for member, member_features in pairs]
        with serial_blas:
            embedding = self.scorer.embed(SessionInput(features.streams, member_scores))
            return self.calibrator.apply(session, features.seconds, self.scorer.score(embedding), prior)
