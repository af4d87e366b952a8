"""`model.h5`: all that scoring needs, in one file."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import msgspec

from ivec import hdf5
from ivec.audio.quality import check_speech
from ivec.corpus.session import Session, SpeechSource
from ivec.corpus.settings import AudioSettings
from ivec.corpus.single import open_session
from ivec.corpus.speech import read_speech
from ivec.errors import IvecError
from ivec.frontends.chain import Chain, Stream
from ivec.frontends.settings import BUILT_IN
from ivec.parallel import serial_blas
from ivec.progress import log
from ivec.scores import SessionScore
from ivec.systems.decision import Decider
from ivec.systems.ivector.recogniser import IVectorRecogniser
from ivec.systems.settings import Settings
from ivec.systems.shape import Recogniser

FORMAT = "ivec-model"
FORMAT_VERSION = 1
RECOGNISERS = {"ivector": IVectorRecogniser}


class TrainingData(msgspec.Struct, frozen=True):
    speech_source: SpeechSource
    """`turns` only if every training session had them."""
    bandwidth: float
    frontend: str
    """The digest of a user's front-end; empty for a built-in one."""
    synthetic: bool
    recordings: list[str]
    """Hashes, by which evaluation refuses the recordings that the model has heard."""


@dataclass(frozen=True)
class Model:
    settings: Settings
    training: TrainingData
    recogniser: Recogniser
    decider: Decider
    chain: Chain

    def save(self, path: Path) -> None:
        with hdf5.writing(path) as file:
            file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
            for name in ("settings", "training", "recogniser", "decider"):
                hdf5.put(file, name, getattr(self, name))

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

        The transcript is looked for beside the audio. `all_speech` says that only the participant is heard.
        `prior` is the share of positive sessions that `probability` assumes; by default, that of the training set.
        `channel` picks one of several, from 0; by default they are treated as in training.
        """
        if transcript is not None and all_speech:
            raise IvecError("A transcript and all_speech (--all-speech) contradict each other. Give one of them.")
        if prior is not None and not 0 < prior < 1:
            raise IvecError(f"The prior is {prior}. Give a probability between 0 and 1, such as 0.1.")
        notes: list[str] = []
        audio = (
            self.settings.audio if channel is None else msgspec.structs.replace(self.settings.audio, channel=channel)
        )
        session = open_session(
            Path(recording),
            transcript=None if transcript is None else Path(transcript),
            all_speech=all_speech,
            audio=audio,
            corpus=self.settings.corpus,
            notes=notes,
        )
        for note in notes:
            log.info("%s", note)
        self.check_source(session, all_speech)
        return self.decide(session, *self.listen(session, audio), prior)

    def check_source(self, session: Session, all_speech: bool) -> None:
        if self.settings.task != "depression":
            raise IvecError("This model verifies speakers and scores no single session. Use one from egs/daic/run.sh.")
        if session.speech_source != "turns" and self.training.speech_source == "turns" and not all_speech:
            raise IvecError(
                f"{session.audio} has no transcript with speaker turns, and this model was trained on the "
                "participant's turns. Give one with --transcript, or pass --all-speech if nobody else is heard."
            )

    def listen(self, session: Session, audio: AudioSettings) -> tuple[float, Stream]:
        """The seconds of speech and its stream, unless a score of it would mean nothing."""
        speech = read_speech(session, audio)
        check_speech(str(session.audio), speech.segments, audio.rate, expected_bandwidth=self.training.bandwidth)
        return speech.seconds, self.chain.stream(session.name, speech)

    def decide(self, session: Session, seconds: float, stream: Stream, prior: float | None = None) -> SessionScore:
        with serial_blas:
            return self.decider.decide(session, seconds, self.recogniser.evidence(stream), prior)


def load(path: str | PathLike[str], *, frontend: str | None = None) -> Model:
    """Open a `model.h5`. This reads arrays and JSON, and never runs code of the file's choosing.

    A model that was trained with your own front-end needs the same one as `frontend`, such as "my.py:features".
    """
    path = Path(path)
    if not path.is_file():
        raise IvecError(f"{path} is not a file. Give the model.h5 that stage 6 wrote into the experiment folder.")
    try:
        with hdf5.reading(path) as file:
            if str(file.attrs.get("format")) != FORMAT:
                raise IvecError(f"{path} is an HDF5 file, but not an ivec model. Give an experiment's model.h5.")
            if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
                raise IvecError(
                    f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade ivec."
                )
            settings = hdf5.get(file, "settings", Settings).portable()
            training = hdf5.get(file, "training", TrainingData)
            recogniser = hdf5.get(file, "recogniser", RECOGNISERS[settings.system])
            decider = hdf5.get(file, "decider", Decider)
    except (IvecError, PermissionError):
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError, OverflowError) as error:
        raise IvecError(
            f"{path} is truncated, damaged or not an ivec model ({error}). Copy it again, or rerun stage 6."
        ) from None
    return Model(settings, training, recogniser, decider, _chain(path, settings, training.frontend, frontend))


def _chain(path: Path, settings: Settings, digest: str, given: str | None) -> Chain:
    """Only what the caller names is imported, never what the file does."""
    name = settings.frontend.name
    if name in BUILT_IN:
        if given not in (None, name):
            raise IvecError(f"{path} was trained with the front-end {name}, not {given}. Leave --frontend out.")
        return Chain(settings.frontend, settings.audio.rate)
    if given is None:
        raise IvecError(f"{path} was trained with the front-end {name}. Give that with --frontend.")
    chain = Chain(msgspec.structs.replace(settings.frontend, name=given), settings.audio.rate)
    if chain.frontend.digest != digest:
        raise IvecError(
            f"{given} is not the front-end {name} that {path} was trained with: its code or its files differ. "
            "Give the version that was used, or train again."
        )
    return chain
