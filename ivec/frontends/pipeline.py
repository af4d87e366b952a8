"""From a session to its stream of frames: the front-ends, their joining, deltas, then normalisation."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ivec import cache
from ivec.corpus.session import Segment, Session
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

TRIAL_SECONDS = 30


@dataclass(frozen=True)
class FeaturePipeline:
    settings: FrontendSettings
    rate: int
    optional: bool = False
    """A session that lacks it has an empty stream."""

    def __reduce__(self) -> tuple[object, ...]:
        """A worker loads the user's code for itself."""
        return FeaturePipeline, (self.settings, self.rate, self.optional)

    @cached_property
    def parts(self) -> list[Part]:
        return parse(self.settings.name)

    def _options(self, part: Part) -> dict[str, Any]:
        options = self.settings.options
        if len(self.parts) == 1:
            return options
        names = [one.name.rpartition(":")[2] for one in self.parts]
        if stray := [name for name, value in options.items() if name not in names or not isinstance(value, dict)]:
            raise IvecError(
                f"frontend.options: '{stray[0]}' does not say which part of {self.settings.name} it is for. "
                f"Nest it under the part's name, as in {{{names[0]} = {{{stray[0]} = ...}}}}."
            )
        return options.get(part.name.rpartition(":")[2], {})

    @cached_property
    def frontends(self) -> list[Frontend]:
        return [
            registry.build(*part, self._options(part), self.rate)
            if part.built_in
            else CheckedFrontend(spec=part.name, options=self._options(part), rate=self.rate)
            for part in self.parts
        ]

    @cached_property
    def _reads(self) -> set[str]:
        return {part.built_in.reads if part.built_in else "audio" for part in self.parts}

    @property
    def needs_audio(self) -> bool:
        return any("audio" in source for source in self._reads)

    @property
    def augmentable(self) -> bool:
        return self._reads == {"audio"}

    @property
    def tables(self) -> list[str]:
        return [kind for part in self.parts if part.built_in for kind in part.built_in.tables]

    @cached_property
    def frame_shift(self) -> float:
        return min(frontend.frame_shift for frontend in self.frontends)

    @cached_property
    def columns(self) -> list[range]:
        """Where each part's static values lie in a frame. Each order of deltas follows in the same layout."""
        return [range(*edges) for edges in pairwise(accumulate((one.dims for one in self.frontends), initial=0))]

    @property
    def dims(self) -> int:
        return self.columns[-1].stop * (1 + self.settings.deltas)

    @cached_property
    def digest(self) -> str:
        return combined([frontend.digest for frontend in self.frontends])

    @property
    def identity(self) -> object:
        """Changes whenever the frames would."""
        return self.settings.unlearned(), self.rate, self.digest

    def stamps(self, session: Session) -> list[object]:
        return [stamp for frontend in self.frontends if (stamp := frontend.stamp(session)) is not None]

    def __str__(self) -> str:
        source = f"{self.settings.name} at {self.rate} Hz" if self.needs_audio else self.settings.name
        deltas = [f"deltas to order {self.settings.deltas}"] if self.settings.deltas else []
        removed = "mean and variance" if self.settings.cmn == "speaker" else "mean"
        cmn = [f"{self.settings.cmn} {removed} normalisation"] if self.settings.cmn != "none" else []
        vad = ["energy VAD"] if self.settings.energy_vad else []
        return " -> ".join([source, *deltas, *cmn, *vad])

    def stream(self, take: SessionReader) -> Stream:
        try:
            return self._stream(take)
        except (AbsentError, EmptyTableError):
            if not self.optional:
                raise
            take.counts[f"{{}} session(s) have no {self.settings.name} stream"] += 1
            return Stream(np.zeros((0, self.dims), np.float32), np.zeros(0, np.float32))

    def _stream(self, take: SessionReader) -> Stream:
        from ivec.frontends.postprocess import join_with_deltas  # numba is slow to import

        pieces = join([one.pieces(take) for one in self.frontends], [one.frame_shift for one in self.frontends])
        if not pieces:
            raise AbsentError(
                f"Session {take.session.name} has no valid frame of {self.settings.name}: it has too little speech, "
                "or its files end before the speech begins. Leave it out with --exclude."
            )
        frames = join_with_deltas([piece.frames for piece in pieces], self.settings.deltas, self.settings.delta_window)
        kept = self._voiced(frames[:, 0], take.session) if self.settings.energy_vad else slice(None)
        return Stream(self._normalised(frames)[kept], frame_times(pieces, self.frame_shift).astype(np.float32)[kept])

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

    def _normalised(self, frames: np.ndarray) -> np.ndarray:
        """The mean runs over the joined segments: many turns are a single word, which its own mean would erase."""
        from ivec.frontends.postprocess import subtract_sliding_mean

        if self.settings.cmn == "none":
            return frames
        window = max(round(self.settings.cmn_seconds / self.frame_shift), 2)
        centred = subtract_sliding_mean(frames, window if self.settings.cmn == "sliding" else len(frames))
        if self.settings.cmn == "speaker":
            deviations = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(frames))
            centred *= inverse_deviations(deviations, frames[0])
        return centred

    def try_on(self, session: Session, audio: AudioSettings) -> None:
        """Show a mistake in the user's code or features on real speech, before the long run."""
        start, stop, _ = max(session.segments, key=lambda segment: segment.stop - segment.start)
        take = SessionReader(replace(session, segments=(Segment(start, min(stop, start + TRIAL_SECONDS)),)), audio)
        for part, frontend in zip(self.parts, self.frontends, strict=True):
            if not part.built_in and frontend.dims and _has_speech(take):
                frontend.pieces(take)
            elif part.name == "file" and not self.optional:
                frontend.pieces(SessionReader(session, audio))

    def check(self) -> None:
        if self.settings.cmn != "none" and any(one.frame_shift == WHOLE_SESSION for one in self.frontends):
            raise IvecError(
                f"{self.settings.name} has values that are constant over a session, which frontend.cmn = "
                f"{self.settings.cmn} would erase. Set it to none."
            )


def _has_speech(take: SessionReader) -> bool:
    try:
        return bool(take.speech.segments)
    except IvecError:  # this stretch may be silent; a fault of the recording is reported when all of it is read
        return False


def is_recorded(digest: str, recorded: str) -> bool:
    """Format 1 has no digest of the modules outside a front-end's folder, which follows the "+"."""
    return recorded in (digest, digest.partition("+")[0])


def combined(digests: list[str]) -> str:
    """One for several; empty where all are."""
    return digests[0] if len(digests) == 1 else cache.digest(digests) if any(digests) else ""
