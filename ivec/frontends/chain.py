"""From a session's speech to its stream of frames: the front-end, deltas, then mean normalisation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ivec.corpus.speech import Speech
from ivec.errors import IvecError
from ivec.frontends.settings import FrontendSettings


@dataclass(frozen=True)
class Stream:
    frames: np.ndarray
    times: np.ndarray
    """Where each frame starts, in seconds of the recording."""


@dataclass(frozen=True)
class Chain:
    settings: FrontendSettings
    rate: int

    def __post_init__(self) -> None:
        if self.settings.name != "mfcc":
            raise IvecError(f"There is no front-end named '{self.settings.name}'. Use mfcc.")

    @property
    def frame_shift(self) -> float:
        return 0.01

    @property
    def dims(self) -> int:
        return 13 * (1 + self.settings.deltas)

    @property
    def identity(self) -> object:
        """Changes whenever the frames would."""
        return self.settings, self.rate

    def __str__(self) -> str:
        deltas = [f"deltas to order {self.settings.deltas}"] if self.settings.deltas else []
        cmn = [f"{self.settings.cmn} mean normalisation"] if self.settings.cmn != "none" else []
        return " -> ".join([f"{self.settings.name} at {self.rate} Hz", *deltas, *cmn])

    def _frontend(self) -> Callable[[np.ndarray, int], np.ndarray]:
        from ivec.frontends.mfcc import mfcc

        return mfcc

    def stream(self, name: str, speech: Speech) -> Stream:
        from ivec.frontends.postprocess import join_with_deltas, subtract_sliding_mean  # numba is slow to import

        frontend = self._frontend()
        segments = [frontend(samples, self.rate) for samples in speech.segments]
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
