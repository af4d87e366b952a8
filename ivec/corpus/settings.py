"""Defines the [corpus] and [audio] sections of the settings."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ivec.corpus.target import Target

_Name = Annotated[str, Meta(min_length=1)]
_Seconds = Annotated[float, Meta(ge=0, le=10)]


class CorpusSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """These settings say where a corpus is, and how to read its labels and transcripts."""

    path: str = ""
    exclude: tuple[str, ...] = ()
    allow_pipes: bool = False
    class_names: tuple[_Name, _Name] = ("not depressed", "depressed")
    score_range: tuple[float, float] = (0, 24)
    cutoff: float = 10
    """Scores from this one upwards belong to the second class."""
    keep_labels: bool = False
    """Keep DAIC-WOZ's and E-DAIC's labels as distributed, even where they contradict the score."""
    participant: _Name = "Participant"
    """Transcripts give this name to the person who is to be scored."""

    def __post_init__(self) -> None:
        low, high = self.score_range
        if not low < self.cutoff <= high:
            raise ValueError(
                f"corpus.cutoff ({self.cutoff:g}) must lie within corpus.score_range ({low:g} to {high:g})"
            )
        if self.class_names[0].casefold() == self.class_names[1].casefold():
            raise ValueError("corpus.class_names must be two different names")

    @property
    def target(self) -> Target:
        return Target(class_names=self.class_names, score_range=self.score_range, cutoff=self.cutoff)


class AudioSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """These settings say how recordings are read, and how voice activity detection (VAD) finds speech in them."""

    rate: Annotated[int, Meta(ge=8000, le=96000)] = 16000
    channel: Annotated[int, Meta(ge=0)] | Literal["mix"] = "mix"
    """A recording with several channels is read as this channel, counted from 0, or as their mean."""
    vad_threshold: Annotated[float, Meta(ge=0, lt=1)] = 0.3
    """The VAD's threshold lies this far, in decibels, from the background (0) to the loudest speech (1)."""
    vad_max_pause: _Seconds = 0.5
    """Pauses up to this long stay inside a segment."""
    vad_padding: _Seconds = 0.25
    """This much audio is kept before and after each segment."""
