"""A trained system, ready to score new sessions. `model_file.py` stores it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ivec import notebook
from ivec.audio.quality import MIN_SPEECH_SECONDS, MIN_VARIATION_DB, Quality, SpeechLimits
from ivec.audio.source import AudioSource
from ivec.config.schema import Settings
from ivec.corpus.embeddings import lone_embedding
from ivec.corpus.leakage import hash_recordings
from ivec.corpus.session import Session, SpeechSource
from ivec.corpus.session_files import open_session, path_or_array
from ivec.corpus.settings import AudioSettings
from ivec.corpus.tables.feature_files import attach_beside
from ivec.corpus.transcripts.given import GivenTurn, checked_turns
from ivec.diarization import needs_diarizing
from ivec.errors import IvecError, as_path, checked_count, explaining
from ivec.frontends.base import SessionReader, Stream
from ivec.frontends.pipeline import speech_seconds
from ivec.parallel import serial_blas, thread_map
from ivec.progress import log
from ivec.screening.fingerprints import Fingerprints
from ivec.systems.base import Scorer, SessionInput, System
from ivec.systems.calibration import CalibratedTraining
from ivec.systems.calibrator import Calibrator
from ivec.systems.long_sessions import is_scored_in_parts, score_in_parts
from ivec.systems.people import RawRow
from ivec.systems.scores import SessionScore

if TYPE_CHECKING:
    from ivec.diarization.diarizer import Diarizer

FilePath = str | PathLike[str]
Turns = tuple[tuple[float, float, str], ...]
MOST_FILES_TOGETHER, MOST_BYTES_TOGETHER = 32, 2**23


class TrainingData(msgspec.Struct, frozen=True):
    """What a model knows of the data that it was trained on."""

    speech_source: SpeechSource
    """This is `turns` if every training session had a transcript's turns, and `diarized` if any had found ones."""
    bandwidth: float
    """The bandwidth in hertz that nearly all of the recordings reach, or 0 where the system reads no audio."""
    frontend: str
    """The digest of a user's front-end or of pretrained weights. It is empty where there are none."""
    synthetic: bool
    recordings: list[str]
    """The hashes of the recordings, by which an evaluation refuses them."""
    least_seconds: float = MIN_SPEECH_SECONDS
    least_variation: float = MIN_VARIATION_DB
    most_steadiness: float = 1.0

    @property
    def limits(self) -> SpeechLimits:
        return SpeechLimits(self.least_seconds, self.least_variation, self.bandwidth, self.most_steadiness)


class SessionFeatures(NamedTuple):
    seconds: float
    streams: list[Stream]
    members: list[SessionFeatures]


class _Heard(NamedTuple):
    session: Session
    features: SessionFeatures | RawRow
    """A very long session has been scored already, since its features would not fit in memory."""
    turns: Turns
    """The turns that diarization found, if it ran."""


@dataclass(frozen=True, repr=False)
class Model:
    """A trained system with its calibration. `ivec.load` opens one, and an `Experiment` has its own as `model`.

    Attributes
    ----------
    settings : Settings
        The settings that it was trained with.
    training : TrainingData
        What it knows of its training data.
    members : tuple of Model
        The models that a fusion combines.
    diarizer : Diarizer or None
        What it needs to find the participant in a recording that has no transcript.
    fingerprints : Fingerprints or None
        What it needs to recognise a copy of a recording that it was trained on.
    """

    system: System
    training: TrainingData
    scorer: Scorer
    calibrator: Calibrator
    members: tuple[Model, ...] = ()
    diarizer: Diarizer | None = None
    fingerprints: Fingerprints | None = None

    @classmethod
    def from_training(cls, trained: CalibratedTraining, *, synthetic: bool) -> Model:
        system, data = trained.system, trained.data
        members = tuple(cls.from_training(member, synthetic=synthetic) for member in trained.training.members)
        sources = {session.speech_source for session in data.sessions}
        recordings = {session.name: data.recordings[session.name] for session in data.sessions if data.recordings}
        recordings = recordings or hash_recordings(data.sessions)
        training = TrainingData(
            speech_source="turns" if sources == {"turns"} else "diarized" if "diarized" in sources else "unattributed",
            bandwidth=data.limits.bandwidth,
            frontend=system.frontend_digest,
            synthetic=synthetic,
            recordings=sorted({*recordings.values(), *system.pretrained_recordings}),
            least_seconds=data.limits.seconds,
            least_variation=data.limits.variation,
            most_steadiness=data.limits.steadiness,
        )
        return cls(system, training, trained.training.scorer(), trained.calibrator.load(), members)

    @property
    def settings(self) -> Settings:
        return self.system.settings

    def _description(self) -> dict[str, str]:
        settings, target = self.settings, self.settings.target
        if not self.system.scores_sessions:
            predicted = "nothing of a single session"
        else:
            predicted = target.score_name if target.is_regression else " or ".join(target.class_names)
        specs = [spec for part in self.members or (self,) for spec in part.settings.frontend_specs()]
        return {"system": settings.system, "front-end": ", ".join(specs), "predicts": predicted}

    def __repr__(self) -> str:
        return f"<ivec.Model: {'; '.join(f'{name} {value}' for name, value in self._description().items())}>"

    def _repr_html_(self) -> str:
        return (
            notebook.heading("ivec model")
            + notebook.paragraphs([notebook.SYNTHETIC_MODEL] if self.training.synthetic else [])
            + notebook.table((), self._description().items())
            + notebook.folded("Settings", notebook.table((), self.settings.as_flat().items()))
        )

    @explaining()
    def score(
        self,
        recording: FilePath | ArrayLike,
        rate: int | None = None,
        *,
        turns: Iterable[GivenTurn] | None = None,
        transcript: FilePath | Sequence[FilePath] | None = None,
        participant: str | None = None,
        interviewer: FilePath | Sequence[FilePath] | None = None,
        all_speech: bool = False,
        prior: float | None = None,
        channel: int | None = None,
    ) -> SessionScore:
        """Score the participant of one interview.

        Parameters
        ----------
        recording : path or array
            An audio or video file, or a session's folder or archive. Any table that the system reads lies beside it.
            Or the samples themselves, which give the same score as their file: floats between -1 and 1, or int16, int32
            or uint8, of the shape (samples,), (samples, channels) or (channels, samples).
            A model that was trained on embeddings takes one vector instead, as an array or a file.
        rate : int, optional
            The sample rate of an array, in hertz. It need not be the rate that the model was trained at.
        turns : list of (start, stop, speaker), optional
            Who speaks when, in seconds, in place of a transcript. A fourth element can give the words.
        transcript : path or list of paths, optional
            Who speaks when, as one file or as one for each speaker. By default it is looked for beside the recording.
            Without one, diarization finds the turns.
        participant : str, optional
            The speaker who is to be scored, as the transcript names them. By default it is the name used in training.
            Without a transcript, it is a voice that diarization finds, such as ``"Speaker2"``.
        interviewer : path or list of paths, optional
            A clip of the interviewer alone, where there is no transcript and the model does not know that voice.
        all_speech : bool
            Only the participant is heard, so no transcript is read and nothing is diarized.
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

        Examples
        --------
        >>> model = ivec.load("exp/study/model.h5")
        >>> model.score("interview.m4a").probability
        >>> samples, rate = soundfile.read("interview.wav")
        >>> model.score(samples, rate=rate, turns=[(0.5, 24.2, "Participant"), (24.4, 26.0, "Interviewer")])
        """
        self._check_prior(prior)
        heard = self._read(
            recording,
            rate,
            turns=turns,
            transcript=transcript,
            participant=participant,
            interviewer=interviewer,
            all_speech=all_speech,
            channel=channel,
        )
        return self._score_together([heard], prior)[0]

    def score_many(
        self, recordings: Iterable[FilePath], *, prior: float | None = None, **options: Any
    ) -> Iterator[SessionScore | IvecError]:
        """Score many files on all cores, as `score-session` does. This is much faster than `score` for short ones.

        Parameters
        ----------
        recordings : list of paths
        prior, **options
            As in `score`. They apply to every recording.

        Yields
        ------
        SessionScore or IvecError
            For each recording in turn, its score or the reason why it was refused.
        """
        self._check_prior(prior)
        if isinstance(recordings, str | PathLike):
            raise IvecError("score_many takes a list of recordings. Give a single one to score.")

        def read(recording: Path) -> _Heard | IvecError:
            try:
                return self._read(recording, **options)
            except IvecError as error:
                return error

        def score_all(outcomes: list[_Heard | IvecError]) -> list[SessionScore | IvecError]:
            try:
                with explaining():
                    scores = iter(self._score_together([one for one in outcomes if isinstance(one, _Heard)], prior))
            except IvecError as error:  # One session's fault must not cost the others their scores.
                return [error] if len(outcomes) == 1 else [score_all([one])[0] for one in outcomes]
            return [next(scores) if isinstance(one, _Heard) else one for one in outcomes]

        batches = _small_files_together([as_path(recording, "A recording") for recording in recordings])
        return chain.from_iterable(thread_map(lambda batch: score_all(list(map(read, batch))), batches))

    def _check_prior(self, prior: float | None) -> None:
        self.check_scores_sessions()
        if prior is not None and not (isinstance(prior, Real) and 0 < prior < 1):
            raise IvecError(f"The prior is {prior}. Give a probability between 0 and 1, such as 0.1.")
        if prior is not None and len(self.settings.target.class_names) != 2:
            raise IvecError(
                "A prior is the share of the second of two classes, which this model has not. Leave it out."
            )

    @explaining()
    def _read(
        self,
        recording: FilePath | ArrayLike,
        rate: int | None = None,
        *,
        turns: Iterable[GivenTurn] | None = None,
        transcript: FilePath | Sequence[FilePath] | None = None,
        participant: str | None = None,
        interviewer: FilePath | Sequence[FilePath] | None = None,
        all_speech: bool = False,
        channel: int | None = None,
    ) -> _Heard:
        """Find the participant's speech in a recording, and compute its features."""
        if transcript is not None and all_speech:
            raise IvecError("A transcript and all_speech (--all-speech) contradict each other. Give one of them.")
        clips = paths_of(interviewer, "interviewer")
        if clips and all_speech:
            raise IvecError("--all-speech says that no interviewer is heard. Leave it or --interviewer out.")
        if self.settings.frontend.name == "embedding":
            if clips or any(given is not None for given in (rate, turns, transcript, participant, channel)):
                raise IvecError("This model scores embeddings, and reads no audio. Give it one vector alone.")
            session, vector = lone_embedding(recording)
            return _Heard(session, SessionFeatures(0.0, [Stream(vector[None], np.zeros(1))], []), ())
        if channel is not None and channel != "mix":
            channel = checked_count(channel, "The channel", 0, 2**16)
        notes: list[str] = []
        source = path_or_array(recording, rate)
        session = open_session(
            source,
            turns=() if turns is None else checked_turns(turns),
            transcript=paths_of(transcript, "transcript"),
            participant=None if participant is None else str(participant),
            all_speech=all_speech,
            audio=self._audio_settings(channel),
            corpus=self.settings.corpus,
            notes=notes,
        )
        found: Turns = ()
        if session.speech_source == "unattributed" and not all_speech:
            session, found = self._find_participant(session, clips, channel)
        elif all_speech and self.diarizer and needs_diarizing(session):
            from ivec.diarization.scoring import other_voice_notes

            notes += other_voice_notes(session, self.diarizer, self._audio_settings(channel).channel)
        elif clips:
            notes.append(f"The transcript of {session.name} says who speaks, so the interviewer's clip is not needed.")
        if self.system.tables:
            session = attach_beside(session, self.system.tables, source)
        try:
            if is_scored_in_parts(self.system, session):
                return _Heard(session, score_in_parts(self, session, channel, notes), found)
            return _Heard(session, self.compute_features(session, channel, notes), found)
        finally:
            for note in dict.fromkeys(notes):
                log.info("%s", note)

    def _score_together(self, heard: Sequence[_Heard], prior: float | None) -> list[SessionScore]:
        unscored = [(one.session, one.features) for one in heard if isinstance(one.features, SessionFeatures)]
        computed = iter(self._raw_rows(unscored) if unscored else [])
        rows = [one.features if isinstance(one.features, RawRow) else next(computed) for one in heard]
        pairs = zip(rows, heard, strict=True)
        return [replace(self.calibrator.apply(*row, prior), turns=one.turns) for row, one in pairs]

    def _find_participant(self, session: Session, clips: list[Path], channel: int | None) -> tuple[Session, Turns]:
        """Treat a session that has no speaker turns as the recipe did."""
        settings = self.settings.diarization
        if not self.diarizes(session, enabled=settings.enabled, has_clips=bool(clips)):
            return session, ()
        from ivec.diarization.scoring import diarize_participant  # scipy.ndimage is slow to import.

        sources = [AudioSource(str(clip.absolute())) for clip in clips]
        heard = self._audio_settings(channel).channel
        return diarize_participant(session, self.diarizer, sources, heard, settings.speakers)

    def diarizes(self, session: Session, *, enabled: bool, has_clips: bool) -> bool:
        """Tell whether a session without speaker turns is diarized or taken whole. Refuse it if neither would do."""
        if has_clips or (needs_diarizing(session) and (enabled or bool(session.chosen_voice))):
            return True
        if self.training.speech_source == "turns":
            cause = "it is too short to diarize" if enabled else "the model holds no diarizer"
            raise IvecError(
                f"{session.audio} has no transcript that says who speaks, and {cause}. This model was trained on the "
                "participant's turns. Give such a transcript or a clip of the interviewer, or pass --all-speech if "
                "nobody else is heard."
            )
        return False

    def check_scores_sessions(self) -> None:
        if not self.system.scores_sessions:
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
            quality.check(str(session.audio), self.training.limits)
        streams = [pipeline.stream(reader) for pipeline in pipelines]
        notes += reader.notes.sentences(session.name)
        members = [member.compute_features(session, channel, notes) for member in self.members]
        return SessionFeatures(speech_seconds(reader, pipelines, streams), streams, members)

    def raw_row(self, session: Session, channel: int | str | None) -> RawRow:
        """Read a session, and return its score before calibration."""
        if is_scored_in_parts(self.system, session):
            return score_in_parts(self, session, channel, [])
        return self._raw_rows([(session, self.compute_features(session, channel, []))])[0]

    def _raw_rows(self, sessions: Sequence[tuple[Session, SessionFeatures]]) -> list[RawRow]:
        inputs = []
        for session, features in sessions:
            pairs = zip(self.members, features.members, strict=True)
            member_scores = [member.calibrator.apply(*member._raw_rows([(session, its)])[0]) for member, its in pairs]
            inputs.append(SessionInput(features.streams, member_scores))
        with serial_blas:
            embed_together = getattr(self.scorer, "embed_together", partial(map, self.scorer.embed))
            return [
                RawRow(session, features.seconds, self.scorer.score(embedding))
                for (session, features), embedding in zip(sessions, embed_together(inputs), strict=True)
            ]


def _small_files_together(paths: Sequence[Path]) -> list[list[Path]]:
    """Group neighbouring files into batches that take little memory, and leave enough batches for the threads."""
    batches: list[list[Path]] = []
    most_files, size = min(MOST_FILES_TOGETHER, len(paths) // 8 + 1), 0
    for path in paths:
        own_size = path.stat().st_size if path.is_file() else MOST_BYTES_TOGETHER
        size += own_size
        if not batches or size > MOST_BYTES_TOGETHER or len(batches[-1]) == most_files:
            batches.append([])
            size = own_size
        batches[-1].append(path)
    return batches


def paths_of(given: FilePath | Sequence[FilePath] | None, name: str) -> list[Path]:
    """Return an argument that is one path, several or None."""
    several = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [as_path(path, name) for path in several]
