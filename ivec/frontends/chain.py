"""From a session's speech to its stream of frames: the front-end, deltas, then mean normalisation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ivec.corpus.speech import Speech
from ivec.errors import IvecError
from ivec.frontends.checked import CheckedFrontend
from ivec.frontends.settings import BUILT_IN, FrontendSettings


@dataclass(frozen=True)
class Stream:
    frames: np.ndarray
    times: np.ndarray
    """Where each frame starts, in seconds of the recording."""


class Frontend(Protocol):
    frame_shift: float
    dims: int
    digest: str
    """Of a user's code; empty for a built-in front-end."""

    def __call__(self, samples: np.ndarray, source: str) -> np.ndarray: ...


@dataclass
class _Mfcc:
    rate: int
    frame_shift: float = 0.01
    dims: int = 13
    digest: str = ""

    def __call__(self, samples: np.ndarray, source: str) -> np.ndarray:
        from ivec.frontends.mfcc import mfcc  # numba is slow to import

        return mfcc(samples, self.rate)


@dataclass(frozen=True)
class Chain:
    settings: FrontendSettings
    rate: int

    @cached_property
    def frontend(self) -> Frontend:
        if self.settings.name not in BUILT_IN:
            return CheckedFrontend(self.settings.name, self.settings.options, self.rate)
        if self.settings.options:
            raise IvecError(
                f"frontend.options are for your own front-end, and {self.settings.name} takes none. Set them to {{}}."
            )
        return _Mfcc(self.rate)

    def __reduce__(self) -> tuple[object, ...]:
        """A worker loads the user's code for itself."""
        return Chain, (self.settings, self.rate)

    @property
    def frame_shift(self) -> float:
        return self.frontend.frame_shift

    @property
    def dims(self) -> int:
        return self.frontend.dims * (1 + self.settings.deltas)

    @property
    def identity(self) -> object:
        """Changes whenever the frames would."""
        return self.settings, self.rate, self.frontend.digest

    def __str__(self) -> str:
        deltas = [f"deltas to order {self.settings.deltas}"] if self.settings.deltas else []
        cmn = [f"{self.settings.cmn} mean normalisation"] if self.settings.cmn != "none" else []
        return " -> ".join([f"{self.settings.name} at {self.rate} Hz", *deltas, *cmn])

    def stream(self, name: str, speech: Speech) -> Stream:
        from ivec.frontends.postprocess import join_with_deltas, subtract_sliding_mean  # numba is slow to import

        segments = [self.frontend(samples, f"session {name}") for samples in speech.segments]
        frames = join_with_deltas(segments, self.settings.deltas)
        if not len(frames):
            raise IvecError(f"Session {name} has too little speech for one frame. Leave it out with --exclude.")
        # The mean runs over the joined segments: many turns are a single word, which its own mean would erase.
        if self.settings.cmn == "sliding":
            frames = subtract_sliding_mean(frames, max(round(self.settings.cmn_seconds / self.frame_shift), 2))
        elif self.settings.cmn == "session":
            frames = subtract_sliding_mean(frames, len(frames))
        times = [
            start + self.frame_shift * np.arange(len(one)) for start, one in zip(speech.starts, segments, strict=True)
        ]
        return Stream(frames, np.concatenate(times, dtype=np.float32))
