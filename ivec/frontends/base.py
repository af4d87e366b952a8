"""The interface of a front-end: it is given a `SessionReader`, and returns the features of each segment."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ivec.audio.quality import MIN_SPEECH_SECONDS
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.speech import Speech, read_speech
from ivec.errors import IvecError
from ivec.notes import SessionNotes

WHOLE_SESSION = 1e6
"""This is the frame shift of a front-end that describes a session in one frame."""
MIN_COVERAGE = 0.1
"""A table or a file of features must cover this share of a session."""

_SPEECH = "speech"


class SegmentFeatures(NamedTuple):
    """A run of frames with no gap. Deltas never reach across its edges."""

    start: float
    """The time of the first frame, in seconds of the recording."""
    frames: np.ndarray
    """The frames are finite float32 of shape (frames, dims), and lie one frame shift apart."""


@dataclass(frozen=True)
class Stream:
    """All of a session's frames from one pipeline, and the time in the recording at which each starts."""

    frames: np.ndarray
    times: np.ndarray


class AbsentError(IvecError):
    """The session lacks what a front-end reads. A system that can do without it gets an empty stream instead."""


@dataclass
class SessionReader:
    """Reads a session's speech and tables for all its front-ends, on demand and only once.

    Parameters
    ----------
    session, audio
        The session, and how its recording is read.
    altered
        For an augmented copy, a function that returns the speech in place of the recording's.
    notes
        What the front-ends left out or repaired.
    """

    session: Session
    audio: AudioSettings
    altered: Callable[[], Speech] | None = None
    notes: SessionNotes = field(default_factory=SessionNotes)
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def speech(self) -> Speech:
        # Before Python 3.12, cached_property has one lock for all instances, and threads would read in turn.
        return self.cached(_SPEECH, self.altered or partial(read_speech, self.session, self.audio))

    def with_session(self, session: Session) -> SessionReader:
        """Return a reader of other segments of the same files, which reuses the tables that have been read."""
        tables = {key: value for key, value in self._cache.items() if key != _SPEECH}
        return SessionReader(session, self.audio, _cache=tables)

    def cached[Value](self, key: Hashable, read: Callable[[], Value]) -> Value:
        """Return `read()`, which is called only the first time that this key is asked for."""
        if key not in self._cache:
            self._cache[key] = read()
        return self._cache[key]


@dataclass(frozen=True, kw_only=True)
class Frontend(ABC):
    """The base class of front-ends. A subclass's fields, other than the sample rate, are its options.

    Every command builds its front-ends anew, so the constructor and the properties must be quick. What the recipe
    must know before it builds one is declared in `registry.Traits`.
    """

    rate: int

    @property
    @abstractmethod
    def dims(self) -> int:
        """The number of values in a frame."""

    @property
    def frame_shift(self) -> float:
        """The time between frames, in seconds."""
        return 0.01

    @property
    def digest(self) -> str:
        """A digest of the code or weights that it uses. A model records this, and scoring checks it."""
        return ""

    def input_digest(self, session: Session) -> object:
        """Identify the contents of what it reads of a session, other than the audio and the segments' times."""
        return None

    def try_on(self, session: Session, audio: AudioSettings) -> None:  # noqa: B027 - most have nothing to try
        """Raise an error for a mistake in the user's code or features, before the long run begins."""

    @abstractmethod
    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        """Compute the features of a session, in order of time."""


def is_sliver(covered_seconds: float, seconds: float) -> bool:
    """Tell whether features cover too little of a session to stand for it."""
    return covered_seconds < max(MIN_COVERAGE * seconds, min(MIN_SPEECH_SECONDS, seconds / 2))
