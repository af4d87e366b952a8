"""A trained system, ready to score. `model_file.py` stores it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ivec.audio.quality import Quality
from ivec.corpus.session import Session, SpeechSource
from ivec.corpus.session_files import open_session
from ivec.corpus.tables.feature_files import attach_beside
from ivec.errors import IvecError
from ivec.frontends.base import SessionReader, Stream
from ivec.frontends.store import speech_seconds
from ivec.parallel import serial_blas
from ivec.progress import log
from ivec.systems.decision import Calibrator
from ivec.systems.scores import SessionScore
from ivec.systems.settings import Settings
from ivec.systems.shape import System


class TrainingData(msgspec.Struct, frozen=True):
    speech_source: SpeechSource
    """`turns` only if every training session had them."""
    bandwidth: float
    """0 where the system reads no audio."""
    frontend: str
    """The digest of a user's front-end or of pretrained weights; empty where there are none."""
    synthetic: bool
    recordings: list[str]
    """Hashes, by which evaluation refuses the recordings that the model has heard."""


class SessionFeatures(NamedTuple):
    seconds: float
    streams: list[Stream]
    members: list["SessionFeatures"]


@dataclass(frozen=True)
class Model:
    system: System
    training: TrainingData
    recogniser: Any
    """A `Scorer`; a fusion's reads its members' scores in place of streams."""
    decider: Calibrator
    members: tuple["Model", ...] = ()

    @property
    def settings(self) -> Settings:
        return self.system.settings

    def score(
        self,
        recording: str | PathLike[str],
        *,
        transcript: str | PathLike[str] | None = None,
        all_speech: bool = False,
        prior: float | None = None,
        channel: int | None = None,
    ) -> SessionScore:
        """Score an audio file, a session's folder or its archive.

        The transcript, and any table that the system reads, is looked for beside the audio. `all_speech` says that
        only the participant is heard. `prior` is the share of positive sessions that `probability` assumes; by
        default, that of the training set. `channel` picks one of several, from 0; by default they are treated as in
        training.
        """
        if transcript is not None and all_speech:
            raise IvecError("A transcript and all_speech (--all-speech) contradict each other. Give one of them.")
        if prior is not None and not 0 < prior < 1:
            raise IvecError(f"The prior is {prior}. Give a probability between 0 and 1, such as 0.1.")
        notes: list[str] = []
        chosen = {} if channel is None else {"channel": channel}
        session = open_session(
            Path(recording),
            transcript=None if transcript is None else Path(transcript),
            all_speech=all_speech,
            audio=msgspec.structs.replace(self.settings.audio, **chosen),
            corpus=self.settings.corpus,
            notes=notes,
        )
        self.check_source(session, all_speech)
        if self.system.tables:
            session = attach_beside(session, self.system.tables, Path(recording).absolute())
        try:
            return self.decide(session, self.listen(session, chosen, notes), prior)
        finally:
            for note in dict.fromkeys(notes):
                log.info("%s", note)

    def check_source(self, session: Session, all_speech: bool) -> None:
        if not self.settings.classifies:
            job = self.settings.other_job
            raise IvecError(f"This model {job} and scores no single session. Use one from egs/daic/run.sh.")
        if session.speech_source != "turns" and self.training.speech_source == "turns" and not all_speech:
            raise IvecError(
                f"{session.audio} has no transcript with speaker turns, and this model was trained on the "
                "participant's turns. Give one with --transcript, or pass --all-speech if nobody else is heard."
            )

    def listen(self, session: Session, audio: dict[str, Any], notes: list[str]) -> SessionFeatures:
        """The session's streams, unless a score of them would mean nothing. `audio` holds changed settings."""
        take, chains = SessionReader(session, msgspec.structs.replace(self.settings.audio, **audio)), self.system.chains
        if any(chain.needs_audio for chain in chains):
            quality = Quality.of(take.speech.segments, take.audio.rate)
            quality.check(str(session.audio), expected_bandwidth=self.training.bandwidth)
        streams = [chain.stream(take) for chain in chains]
        notes += [
            f"{sentence.replace('{}', str(count))}: {session.name}." for sentence, count in (+take.counts).items()
        ]
        return SessionFeatures(
            speech_seconds(take, chains), streams, [one.listen(session, audio, notes) for one in self.members]
        )

    def decide(self, session: Session, heard: SessionFeatures, prior: float | None = None) -> SessionScore:
        scores = [member.decide(session, own) for member, own in zip(self.members, heard.members, strict=True)]
        with serial_blas:
            return self.decider.decide(session, heard.seconds, self.recogniser.evidence(scores or heard.streams), prior)
