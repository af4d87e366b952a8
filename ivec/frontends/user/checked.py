"""Runs the user's own function as a front-end, and checks what it returns so that mistakes are explained."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import AudioSettings
from ivec.errors import IvecError
from ivec.frontends.base import Frontend, SegmentFeatures, SessionReader
from ivec.frontends.user.modules import prepare_imports
from ivec.frontends.user.plugins import Plugin, load_plugin, reporting_user_errors

LONGEST_WINDOW = 0.5
"""A segment shorter than this many seconds may give no frames, and any segment may lose this much at its edges."""
TRIAL_SECONDS = 30

_user_code_lock = threading.RLock()  # The user's code need not be safe for threads.


@dataclass(frozen=True, kw_only=True)
class CheckedFrontend(Frontend):
    """A front-end made of the user's function `(samples, rate) -> frames`.

    Parameters
    ----------
    spec
        `file.py:name`, `package.module:name`, or the name of an entry point.
    options
        Keyword arguments for the function, or for the constructor if `name` is a class.
    """

    spec: str
    options: dict[str, Any]

    @cached_property
    def _plugin(self) -> Plugin:
        with _user_code_lock:
            return load_plugin(self.spec, self.options)

    @property
    def digest(self) -> str:
        return self._plugin.digest

    @cached_property
    def frame_shift(self) -> float:
        shift = getattr(self._plugin.function, "frame_shift", 0.01)
        if not isinstance(shift, int | float | np.floating) or not 1e-4 <= shift <= 10:
            raise IvecError(f"The frame_shift of {self.spec} is {shift!r}. Give it in seconds, such as 0.01.")
        # Going through text turns a float32 0.01 into 0.01, and not into 0.009999999776.
        return shift if isinstance(shift, int | float) else float(str(shift))

    @cached_property
    def dims(self) -> int:
        # Any sound shows the shape. This one is long enough to tell a wrong frame rate from lost edges.
        times = np.arange(round(max(4, 8 * self.frame_shift) * self.rate)) / self.rate
        sawtooth = times * 140 % 1 - 0.5
        noise = np.random.default_rng(0).normal(0, 0.003, len(times))
        sound = 0.2 * np.sin(6 * times) ** 2 * sawtooth + noise
        return self._call(sound.astype(np.float32), "a trial sound", dims=None).shape[1]

    def try_on(self, session: Session, audio: AudioSettings) -> None:
        dims = self.dims
        longest = max(session.segments, key=lambda segment: segment.stop - segment.start)
        stretch = Segment(longest.start, min(longest.stop, longest.start + TRIAL_SECONDS))
        try:
            speech = SessionReader(replace(session, segments=(stretch,)), audio).speech
        except IvecError:
            return  # This stretch may be silent. A fault of the recording is reported when all of it is read.
        for samples in speech.segments:
            self._call(samples, f"session {session.name}", dims)

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        return [
            SegmentFeatures(start, self._call(samples, f"session {reader.session.name}", self.dims))
            for start, samples in zip(reader.speech.starts, reader.speech.segments, strict=True)
        ]

    def _call(self, samples: np.ndarray, source: str, dims: int | None) -> np.ndarray:
        seconds, plugin = len(samples) / self.rate, self._plugin
        subject = f"The front-end {self.spec}, on {seconds:.2f} s of {source},"
        problem = None
        with _user_code_lock, reporting_user_errors(f"{subject} failed"):
            prepare_imports(plugin.folder, plugin.files)  # The function may import a module when it is called.
            # Both arrays are copied, since the function may write to its input or reuse its output.
            result = plugin.function(samples.copy(), self.rate)
            if isinstance(result, tuple) and any(np.ndim(element) != 1 for element in result):
                problem = "a tuple. Return the frames alone"
            elif np.iscomplexobj(result):
                problem = "complex numbers. Take their np.abs"
            else:
                frames = np.array(result, np.float32)
        if problem:
            raise IvecError(f"{subject} returned {problem}.")
        if dims and not frames.size and seconds <= LONGEST_WINDOW + self.frame_shift:
            return np.zeros((0, dims), np.float32)
        if problem := shape_problem(frames, seconds, self.frame_shift, dims, "on it"):
            raise IvecError(f"{subject} returned the shape {frames.shape}: {problem}")
        return frames


def shape_problem(frames: np.ndarray, seconds: float, shift: float, dims: int | None, where: str) -> str | None:
    """Say what is wrong with an array as the frames of so many seconds, or return None.

    Parameters
    ----------
    frames, seconds, shift
        The array, the time that it should cover, and the time between its frames.
    dims
        The dimension that it must have, or None if any will do.
    where
        Where the user can set `frame_shift`, in words.
    """
    expected = seconds / shift

    def fits(count: int) -> bool:
        return abs(count - expected) <= LONGEST_WINDOW / shift + 0.02 * expected + 1

    if frames.ndim != 2 or not frames.shape[1]:
        return "it must be an array of (frames, dims)."
    rows, columns = frames.shape
    if not fits(rows):
        if fits(columns):
            return "that looks like (dims, frames). Transpose it with .T."
        problem = f"with frames {shift:g} s apart there should be about {expected:.0f}."
        if rows:
            problem += f" Set frame_shift = {seconds / rows:.2g} {where}, if that is right."
        if columns > rows:
            problem += " If it is (dims, frames), transpose it first."
        return problem
    if dims not in (None, columns):
        return f"others have {dims} dimensions, and all must have as many."
    if not np.isfinite(frames).all():
        frame, dim = np.argwhere(~np.isfinite(frames))[0]
        return f"frame {frame}, dimension {dim} is NaN or infinite. Floor logarithms and divisors."
    return None
