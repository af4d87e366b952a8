"""A user's front-end behind the checks that explain its mistakes."""

import threading
from typing import Any

import numpy as np

from ivec.errors import IvecError
from ivec.frontends.plugins import load_plugin, users_code
from ivec.frontends.settings import BUILT_IN

LONGEST_WINDOW = 0.5  # seconds: shorter segments may give no frames, and any may lose this much at its edges
_one_at_a_time = threading.Lock()


class CheckedFrontend:
    def __init__(self, spec: str, options: dict[str, Any], rate: int) -> None:
        self._spec, self._rate = spec, rate
        with _one_at_a_time:
            self._function, self.digest = load_plugin(spec, options, BUILT_IN)
        self.frame_shift = getattr(self._function, "frame_shift", 0.01)
        if not isinstance(self.frame_shift, int | float) or not 1e-4 <= self.frame_shift <= 10:
            raise IvecError(f"The frame_shift of {spec} is {self.frame_shift!r}. Give it in seconds, such as 0.01.")
        # Any sound shows the shape; this one is long enough to tell a wrong frame rate from lost edges.
        times = np.arange(round(max(4, 8 * self.frame_shift) * rate)) / rate
        trial = 0.2 * np.sin(6 * times) ** 2 * (times * 140 % 1 - 0.5) + np.random.default_rng(0).normal(
            0, 0.003, len(times)
        )
        self.dims = 0
        self.dims = self(trial.astype(np.float32), "a trial sound").shape[1]

    def __call__(self, samples: np.ndarray, source: str) -> np.ndarray:
        seconds = len(samples) / self._rate
        subject = f"The front-end {self._spec}, on {seconds:.2f} s of {source},"
        with _one_at_a_time, users_code(f"{subject} failed"):
            # Copies both ways: the front-end may write to its input, or reuse its output.
            frames = np.array(self._function(samples.copy(), self._rate), np.float32)
        if self.dims and not frames.size and seconds <= LONGEST_WINDOW + self.frame_shift:
            return np.zeros((0, self.dims), np.float32)
        if problem := self._problem(frames, seconds):
            raise IvecError(f"{subject} returned the shape {frames.shape}: {problem}")
        return frames

    def _problem(self, frames: np.ndarray, seconds: float) -> str | None:
        expected = seconds / self.frame_shift

        def fits(count: int) -> bool:
            return abs(count - expected) <= LONGEST_WINDOW / self.frame_shift + 0.02 * expected + 1

        if frames.ndim != 2 or not frames.shape[1]:
            return "it must return an array of (frames, dims)."
        if not fits(len(frames)):
            if fits(frames.shape[1]):
                return "that looks like (dims, frames). Transpose it with .T."
            found = f" Set frame_shift = {seconds / len(frames):.2g} on it, if that is right." if len(frames) else ""
            return f"with frames {self.frame_shift:g} s apart there should be about {expected:.0f}.{found}"
        if self.dims not in (0, frames.shape[1]):
            return f"it gave {self.dims} dimensions before, and must always give as many."
        if len(bad := np.argwhere(~np.isfinite(frames))):
            return f"frame {bad[0, 0]}, dimension {bad[0, 1]} is NaN or infinite. Floor logarithms and divisors."
        return None
