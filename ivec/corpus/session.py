"""One interview: where its audio is, when the participant speaks, and what is known about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ivec.audio.source import AudioSource
from ivec.io.files import StoredFile

SpeechSource = Literal["turns", "unattributed"]
Gender = Literal["f", "m"]

SPLITS = ("train", "dev", "test")


class Segment(NamedTuple):
    start: float
    stop: float
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Session:
    name: str
    speaker: str
    audio: AudioSource
    duration: float
    segments: tuple[Segment, ...]
    """The participant's speech, in order. With `needs_vad`, the stretches in which to look for it."""
    speech_source: SpeechSource
    needs_vad: bool = False
    label: int | None = None
    score: float | None = None
    gender: Gender | None = None
    extras: Mapping[str, str] = field(default_factory=dict)
    """Further columns of the user's table, such as site or age."""
    tables: Mapping[str, StoredFile] = field(default_factory=dict)
    """By kind, the files of measurements that a system has asked for: see `attachments.py`."""

    @property
    def seconds(self) -> float:
        """Of the speech or, where a VAD has yet to find it, of the stretches that hold it."""
        return sum(segment.stop - segment.start for segment in self.segments)


@dataclass(frozen=True, kw_only=True)
class Corpus:
    kind: str
    """One of daic-woz, e-daic, kaldi and study."""
    splits: dict[str, list[Session]]
    notes: list[str] = field(default_factory=list)
    """Each mend and conversion, in a sentence."""
    synthetic: bool = False
    official: bool = False
    """DAIC-WOZ itself, not only its layout."""
    trials: Path | None = None
    """Makes it a speaker-verification corpus."""
