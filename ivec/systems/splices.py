"""Cutting a stream into splices."""

from dataclasses import dataclass

import numpy as np

from ivec.systems.settings import SpliceSettings


@dataclass(frozen=True)
class Splicer:
    length: int
    """In frames; 0 for the whole stream."""
    shift: int

    @classmethod
    def of(cls, settings: SpliceSettings, frame_shift: float) -> "Splicer":
        length = max(round(settings.seconds / frame_shift), 1) if settings.seconds else 0
        return cls(length, max(round(settings.shift / frame_shift), 1))

    def count(self, frames: int) -> int:
        return 1 + max(frames - self.length, 0) // self.shift if self.length else 1

    def spans(self, frames: int) -> np.ndarray:
        """(splices, 2). The last splice runs to the end, so no speech is lost, and a short stream is one splice."""
        spans = np.arange(self.count(frames))[:, None] * self.shift + np.array([0, self.length])
        spans[-1, 1] = frames
        return spans


def middles(times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return times[spans.sum(axis=1) // 2]
