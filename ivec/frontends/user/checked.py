"""A user's front-end behind the checks that explain its mistakes."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ivec.errors import IvecError
from ivec.frontends.base import Frontend, SegmentFeatures, SessionReader
from ivec.frontends.user.modules import import_from
from ivec.frontends.user.plugins import Plugin, load_plugin, users_code

LONGEST_WINDOW = 0.5  # seconds: shorter segments may give no frames, and any may lose this much at its edges
_one_at_a_time = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class CheckedFrontend(Frontend):
    spec: str
    options: dict[str, Any]

    @cached_property
    def _plugin(self) -> Plugin:
        with _one_at_a_time:
            return load_plugin(self.spec, self.options)

    @property
    def digest(self) -> str:
        return self._plugin.digest

    @cached_property
    def frame_shift(self) -> float:
        shift = getattr(self._plugin.function, "frame_shift", 0.01)
        if not isinstance(shift, int | float | np.floating) or not 1e-4 <= shift <= 10:
            raise IvecError(f"The frame_shift of {self.spec} is {shift!r}. Give it in seconds, such as 0.01.")
        return shift if isinstance(shift, int | float) else float(str(shift))

    @cached_property
    def dims(self) -> int:
        # Any sound shows the shape; this one is long enough to tell a wrong frame rate from lost edges.
        times = np.arange(round(max(4, 8 * self.frame_shift) * self.rate)) / self.rate
        noise = np.random.default_rng(0).normal(0, 0.003, len(times))
        trial = 0.2 * np.sin(6 * times) ** 2 * (times * 140 % 1 - 0.5) + noise
        return self._frames(trial.astype(np.float32), "a trial sound", 0).shape[1]

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        return [
            SegmentFeatures(start, self._frames(samples, f"session {take.session.name}", self.dims))
            for start, samples in zip(take.speech.starts, take.speech.segments, strict=True)
        ]

    def _frames(self, samples: np.ndarray, source: str, dims: int) -> np.ndarray:
        seconds, function = len(samples) / self.rate, self._plugin.function
        subject = f"The front-end {self.spec}, on {seconds:.2f} s of {source},"
        with _one_at_a_time, users_code(f"{subject} failed"):
            import_from(self._plugin.folder)
            # Copies both ways: the front-end may write to its input, or reuse its output.
            given = function(samples.copy(), self.rate)
            frames = None if _is_several(given) or np.iscomplexobj(given) else np.array(given, np.float32)
        if frames is None:
            what = "a tuple. Return the frames alone" if _is_several(given) else "complex numbers. Take their np.abs"
            raise IvecError(f"{subject} returned {what}.")
        if dims and not frames.size and seconds <= LONGEST_WINDOW + self.frame_shift:
            return np.zeros((0, dims), np.float32)
        if problem := shape_problem(frames, seconds, self.frame_shift, dims):
            raise IvecError(f"{subject} returned the shape {frames.shape}: {problem}")
        return frames


def _is_several(given: object) -> bool:
    return isinstance(given, tuple) and any(np.ndim(one) != 1 for one in given)


def shape_problem(frames: np.ndarray, seconds: float, shift: float, dims: int, where: str = "on it") -> str | None:
    """What is wrong with them as the frames of that many seconds, if anything. `dims` is 0 where any will do."""
    expected = seconds / shift

    def fits(count: int) -> bool:
        return abs(count - expected) <= LONGEST_WINDOW / shift + 0.02 * expected + 1

    if frames.ndim != 2 or not frames.shape[1]:
        return "it must be an array of (frames, dims)."
    if not fits(len(frames)):
        if fits(frames.shape[1]):
            return "that looks like (dims, frames). Transpose it with .T."
        found = f" Set frame_shift = {seconds / len(frames):.2g} {where}, if that is right." if len(frames) else ""
        if frames.shape[1] > len(frames):
            found += " If it is (dims, frames), transpose it first."
        return f"with frames {shift:g} s apart there should be about {expected:.0f}.{found}"
    if dims not in (0, frames.shape[1]):
        return f"others have {dims} dimensions, and all must have as many."
    if not np.isfinite(frames).all():
        frame, dim = np.argwhere(~np.isfinite(frames))[0]
        return f"frame {frame}, dimension {dim} is NaN or infinite. Floor logarithms and divisors."
    return None
