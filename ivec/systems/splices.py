"""Cutting a stream of frames into overlapping splices (Nasir et al., sections 4.4 and 6.3)."""

from dataclasses import dataclass

import numpy as np

from ivec.config.schema import SpliceSettings
from ivec.frontends.base import Stream
from ivec.models.vectors import length_normalise


@dataclass(frozen=True)
class Splicer:
    length: int
    """The length of a splice in frames. 0 makes the whole stream one splice."""
    shift: int

    @classmethod
    def of(cls, settings: SpliceSettings, frame_shift: float) -> Splicer:
        length = max(round(settings.seconds / frame_shift), 1) if settings.seconds else 0
        return cls(length, max(round(settings.shift / frame_shift), 1))

    @property
    def is_valid(self) -> bool:
        return self.length >= 0 and self.shift >= 1

    def count(self, frames: int) -> int:
        return 1 + max(frames - self.length, 0) // self.shift if self.length else 1

    def spans(self, frames: int) -> np.ndarray:
        """Return each splice's first frame and the frame after its last, as an array of (splices, 2).

        The last splice runs to the end, so that no speech is lost. A short stream is one splice.
        """
        spans = np.arange(self.count(frames))[:, None] * self.shift + np.array([0, self.length])
        spans[-1, 1] = frames
        return spans

    def middles(self, times: np.ndarray) -> np.ndarray:
        """Return the time of each splice's middle frame, given the time of every frame."""
        return times[self.spans(len(times)).sum(axis=1) // 2]


@dataclass(frozen=True)
class SpliceVectors(Stream):
    """A session's length-normalised vectors, such as the i-vector of each splice, and the times of their middles."""

    whitened: np.ndarray
    """The same vectors before their length was normalised."""

    @classmethod
    def of(cls, whitened: np.ndarray, times: np.ndarray) -> SpliceVectors:
        return cls(length_normalise(whitened), times, whitened)
