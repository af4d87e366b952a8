"""What every front-end is given, and what it gives."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.speech import Speech, read_speech
from ivec.errors import IvecError

Value = TypeVar("Value")

_SPEECH = "speech"
WHOLE_SESSION = 1e6
"""The frame shift of a front-end that describes a session in one frame."""


class SegmentFeatures(NamedTuple):
    """Frames with no gap between them. Deltas never reach across the edge of one."""

    start: float
    """In seconds of the recording."""
    frames: np.ndarray
    """(frames, dims), float32, finite, one frame shift apart."""


@dataclass(frozen=True)
class Stream:
    """The valid frames of a session."""

    frames: np.ndarray
    times: np.ndarray
    """Where each frame starts, in seconds of the recording."""


class AbsentError(IvecError):
    """The session lacks what a front-end reads. A system that can do without gets an empty stream instead."""


@dataclass
class SessionReader:
    """A session, or a copy of one, as its front-ends share it. Nothing is read before it is asked for, or twice."""

    session: Session
    audio: AudioSettings
    altered: Callable[[], Speech] | None = None
    counts: Counter[str] = field(default_factory=Counter)
    """What front-ends left out or mended, for the notes. Each key is a sentence with {} for its count."""
    _read: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def speech(self) -> Speech:
        # Before Python 3.12, cached_property has one lock for all instances, and threads would read in turn.
        return self.once(_SPEECH, self.altered or partial(read_speech, self.session, self.audio))

    def with_session(self, session: Session) -> "SessionReader":
        """For other segments of the same files. The tables that have been read serve again."""
        return SessionReader(
            session, self.audio, _read={key: value for key, value in self._read.items() if key != _SPEECH}
        )

    def once(self, key: Hashable, read: Callable[[], Value]) -> Value:
        if key not in self._read:
            self._read[key] = read()
        return self._read[key]


@dataclass(frozen=True, kw_only=True)
class Frontend(ABC):
    """A built-in front-end is a subclass whose fields, but for `rate`, are its options.

    Every stage builds it anew, so that, and every property, must be quick.
    """

    rate: int

    @property
    @abstractmethod
    def dims(self) -> int: ...

    @property
    def frame_shift(self) -> float:
        return 0.01

    @property
    def digest(self) -> str:
        """Of what it depends on besides its options, such as weights. A model records it, and scoring checks it."""
        return ""

    def stamp(self, session: Session) -> object:
        """Changes when what it reads of the session does, besides the audio and the segments' times."""
        return None

    @abstractmethod
    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        """In order of time."""


@dataclass(frozen=True, kw_only=True)
class SegmentFrontend(Frontend):
    """One that needs nothing but the samples of each segment."""

    @abstractmethod
    def frames(self, samples: np.ndarray) -> np.ndarray: ...

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        return list(map(SegmentFeatures, take.speech.starts, map(self.frames, take.speech.segments)))
