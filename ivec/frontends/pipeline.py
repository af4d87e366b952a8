"""The way from a session to its frames: the front-ends, joining, deltas, normalisation, and then an optional VAD."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ivec import cache
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.tables.matrices import EmptyTableError
from ivec.errors import IvecError
from ivec.frontends import registry
from ivec.frontends.base import WHOLE_SESSION, AbsentError, Frontend, SessionReader, Stream
from ivec.frontends.joining import frame_times, join
from ivec.frontends.settings import FrontendSettings
from ivec.frontends.specs import Part, parse
from ivec.frontends.user.checked import CheckedFrontend
from ivec.models.scaling import inverse_deviations
from ivec.notes import Note


@dataclass(frozen=True)
class FeaturePipeline:
    """Computes the stream of frames that the [frontend] settings describe.

    Parameters
    ----------
    settings
        The front-ends, their options, and what is done to their frames.
    rate
        The sample rate of the speech.
    optional
        If true, a session that lacks what the front-ends read gets an empty stream, and is not refused.
    expected_digest
        On a worker, the digest that the pipeline had in the process that sent it.
    """

    settings: FrontendSettings
    rate: int
    optional: bool = False
    expected_digest: str | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        """Send only the settings and the digest, since a worker loads the user's code and the weights itself."""
        digest = self.digest if self.expected_digest is None else self.expected_digest
        return FeaturePipeline, (self.settings, self.rate, self.optional, digest)

    def __str__(self) -> str:
        settings = self.settings
        steps = [f"{settings.name} at {self.rate} Hz" if self.needs_audio else settings.name]
        if settings.deltas:
            steps.append(f"deltas to order {settings.deltas}")
        if settings.cmn == "speaker":
            steps.append("speaker mean and variance normalisation")
        elif settings.cmn != "none":
            steps.append(f"{settings.cmn} mean normalisation")
        if settings.energy_vad:
            steps.append("energy VAD")
        return " -> ".join(steps)

    def stream(self, reader: SessionReader) -> Stream:
        """Compute the frames of one session, or of one copy of it."""
        if self.expected_digest not in (None, self.digest):
            raise IvecError(
                f"A worker has another version of the front-end {self.settings.name}: its code or its files differ "
                "from those that this run began with. Give every worker the same files, and run the command again."
            )
        try:
            return self._compute(reader)
        except AbsentError, EmptyTableError:
            if not self.optional:
                raise
            reader.notes.count(Note.NO_STREAM, subject=self.settings.name)
            return Stream(np.zeros((0, self.dims), np.float32), np.zeros(0, np.float32))

    def _compute(self, reader: SessionReader) -> Stream:
        from ivec.frontends.postprocess import join_with_deltas  # numba is slow to import

        settings = self.settings
        parts = [frontend.pieces(reader) for frontend in self.frontends]
        segments = join(parts, [frontend.frame_shift for frontend in self.frontends])
        if not segments:
            raise AbsentError(
                f"Session {reader.session.name} has no valid frame of {settings.name}: it has too little speech, "
                "or its files end before the speech begins. Check its files, or leave the session out."
            )
        frames = join_with_deltas([segment.frames for segment in segments], settings.deltas, settings.delta_window)
        times = frame_times(segments, self.frame_shift).astype(np.float32)
        kept = self._voiced(frames[:, 0], reader.session) if settings.energy_vad else slice(None)
        return Stream(self._normalise(frames)[kept], times[kept])

    def _normalise(self, frames: np.ndarray) -> np.ndarray:
        """The mean is taken across segments, since many turns are a single word, which its own mean would erase."""
        from ivec.frontends.postprocess import subtract_sliding_mean

        if self.settings.cmn == "none":
            return frames
        if self.settings.cmn == "sliding":
            return subtract_sliding_mean(frames, max(round(self.settings.cmn_seconds / self.frame_shift), 2))
        centred = subtract_sliding_mean(frames, len(frames))
        if self.settings.cmn == "speaker":
            deviations = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(frames))
            centred *= inverse_deviations(deviations, frames[0])
        return centred

    def _voiced(self, log_energy: np.ndarray, session: Session) -> np.ndarray:
        from ivec.frontends.postprocess import energy_vad

        voiced = energy_vad(
            log_energy,
            threshold=self.settings.vad_energy_threshold,
            mean_scale=self.settings.vad_energy_mean_scale,
            context=self.settings.vad_frames_context,
            proportion=self.settings.vad_proportion_threshold,
        )
        if not voiced.any():
            raise AbsentError(
                f"Kaldi's energy VAD finds no speech in session {session.name}: the recording is too quiet, or the "
                f"first value of {self.settings.name} is not a log energy. Check the recording and the features."
            )
        return voiced

    @cached_property
    def parts(self) -> list[Part]:
        return parse(self.settings.name)

    @cached_property
    def frontends(self) -> list[Frontend]:
        frontends = []
        for part in self.parts:
            options = self._options_of(part)
            if part.built_in:
                frontends.append(registry.build(part.name, part.argument, options, self.rate))
            else:
                frontends.append(CheckedFrontend(spec=part.name, options=options, rate=self.rate))
        return frontends

    def _options_of(self, part: Part) -> dict[str, Any]:
        options = self.settings.options
        if len(self.parts) == 1:
            return options
        names = [joined.short_name for joined in self.parts]
        for name, value in options.items():
            if name not in names or not isinstance(value, dict):
                raise IvecError(
                    f"frontend.options: '{name}' does not say which part of {self.settings.name} it is for. "
                    f"Nest it under the part's name, as in {{{names[0]} = {{{name} = ...}}}}."
                )
        return options.get(part.short_name, {})

    @property
    def needs_audio(self) -> bool:
        return any(part.traits.needs_audio for part in self.parts)

    @property
    def augmentable(self) -> bool:
        """Whether the frames follow from the samples alone, so that altered samples give a valid copy."""
        return all(part.traits.reads == "audio" for part in self.parts)

    @property
    def warpable(self) -> bool:
        """Whether VTLN applies. The one front-end then has a `warping` method."""
        return len(self.parts) == 1 and self.parts[0].traits.spectral

    @property
    def is_logarithmic(self) -> bool:
        """Whether all values are cepstra or log energies, and so of a moderate size."""
        return all(part.traits.spectral for part in self.parts)

    @property
    def is_plain(self) -> bool:
        """Whether it is signal processing of ivec's own, with no network, outside program or user's code."""
        return all(part.traits.spectral or part.traits.joins_spectral for part in self.parts)

    @property
    def per_utterance(self) -> bool:
        """Whether each frame describes a whole utterance."""
        return all(part.traits.per_utterance for part in self.parts)

    @property
    def tables(self) -> list[str]:
        """The kinds of the corpus's tables that it reads."""
        return [kind for part in self.parts for kind in part.traits.tables]

    @cached_property
    def frame_shift(self) -> float:
        return min(frontend.frame_shift for frontend in self.frontends)

    @cached_property
    def columns(self) -> list[range]:
        """Where each part's static values lie in a frame. Each order of deltas follows in the same layout."""
        columns, start = [], 0
        for frontend in self.frontends:
            columns.append(range(start, start + frontend.dims))
            start += frontend.dims
        return columns

    @property
    def dims(self) -> int:
        return self.columns[-1].stop * (1 + self.settings.deltas)

    @cached_property
    def digest(self) -> str:
        """A digest of the user's code and the pretrained weights, or "" if there are none. A model records it."""
        return combined([frontend.digest for frontend in self.frontends])

    @property
    def identity(self) -> object:
        """A value for cache keys. It changes whenever the frames would, and not when a file is moved or touched.

        PCA and VTLN are left out, because they are applied to the stored frames later.
        """
        name = "+".join(part.without_path() for part in self.parts)
        return msgspec.structs.replace(self.settings, name=name, pca=0, vtln=False), self.rate, self.digest

    def stamps(self, session: Session) -> list[object]:
        """Identify the contents of the tables, words and stored features that it reads of a session."""
        return [frontend.input_digest(session) for frontend in self.frontends]

    def try_on(self, session: Session, audio: AudioSettings) -> None:
        """Raise an error for a mistake in the user's code or features, before the long run begins."""
        for frontend in self.frontends:
            try:
                frontend.try_on(session, audio)
            except AbsentError:
                if not self.optional:
                    raise

    def check(self) -> None:
        """Refuse settings that would erase the features."""
        if self.settings.cmn != "none" and any(frontend.frame_shift == WHOLE_SESSION for frontend in self.frontends):
            raise IvecError(
                f"{self.settings.name} has values that are constant over a session, which frontend.cmn = "
                f"{self.settings.cmn} would erase. Set it to none."
            )


def speech_seconds(reader: SessionReader, pipelines: Sequence[FeaturePipeline], streams: Sequence[Stream]) -> float:
    """Return how much of the participant's speech the streams describe, without reading audio that none needs.

    A table, stored features or the energy VAD may leave out some of it. The stream that covers most then counts.
    """
    needs_audio = any(pipeline.needs_audio for pipeline in pipelines)
    spoken = reader.speech.seconds if needs_audio else reader.session.seconds
    edges = np.array([(segment.start, segment.stop) for segment in reader.session.segments])
    covered = []
    for pipeline, stream in zip(pipelines, streams, strict=True):
        if pipeline.settings.energy_vad or any(part.traits.reads == "files" for part in pipeline.parts):
            centres = np.sort(stream.times) + pipeline.frame_shift / 2
            first, last = np.searchsorted(centres, edges.T)
            covered.append(int((last - first).sum()) * pipeline.frame_shift)
        else:
            covered.append(spoken)
    return min(spoken, max(covered, default=spoken))


def is_recorded(digest: str, recorded: str) -> bool:
    """Tell whether a front-end's digest is the one that a model recorded.

    What follows a "+" is the digest of modules outside the front-end's folder, which models of format 1 lack.
    """
    return recorded in (digest, digest.partition("+")[0])


def combined(digests: list[str]) -> str:
    """Combine several digests into one, which is empty if they all are."""
    if len(digests) == 1:
        return digests[0]
    return cache.digest(digests) if any(digests) else ""
