"""The [corpus] and [audio] sections of the settings."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

_Name = Annotated[str, Meta(min_length=1)]
_Seconds = Annotated[float, Meta(ge=0, le=10)]


class CorpusSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    path: str = ""
    exclude: tuple[str, ...] = ()
    allow_pipes: bool = False
    class_names: tuple[_Name, _Name] = ("not depressed", "depressed")
    score_range: tuple[float, float] = (0, 24)
    cutoff: float = 10
    """The lowest score of the second class."""
    keep_labels: bool = False
    """Keep DAIC-WOZ's and E-DAIC's labels as distributed, even where they contradict the score."""
    participant: _Name = "Participant"
    """What transcripts call the person to be scored."""

    def __post_init__(self) -> None:
        low, high = self.score_range
        if not low < self.cutoff <= high:
            raise ValueError(
                f"corpus.cutoff ({self.cutoff:g}) must lie within corpus.score_range ({low:g} to {high:g})"
            )
        if self.class_names[0].casefold() == self.class_names[1].casefold():
            raise ValueError("corpus.class_names must be two different names")


class AudioSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rate: Annotated[int, Meta(ge=8000, le=96000)] = 16000
    channel: Annotated[int, Meta(ge=0)] | Literal["mix"] = "mix"
    """Of recordings with several: one, counted from 0, or their mean."""
    vad_threshold: Annotated[float, Meta(ge=0, lt=1)] = 0.3
    """How far speech lies from the background (0) towards the loudest speech (1), in decibels."""
    vad_max_pause: _Seconds = 0.5
    """Pauses up to this long stay inside a segment."""
    vad_padding: _Seconds = 0.25
    """Kept before and after each segment."""
