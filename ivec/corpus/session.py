"""One interview: where its audio is, when the participant speaks, and what is known about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

SpeechSource = Literal["turns", "unattributed"]


class Segment(NamedTuple):
    start: float
    stop: float
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Session:
    name: str
    speaker: str
    audio: object
    duration: float
    segments: tuple[Segment, ...]
    """The participant's speech, in order. With `needs_vad`, the stretches in which to look for it."""
    speech_source: SpeechSource
    needs_vad: bool = False
    label: int | None = None
    score: float | None = None
    gender: Literal["f", "m"] | None = None
    extras: Mapping[str, str] = field(default_factory=dict)
    """Further columns of the user's table, such as site or age."""
