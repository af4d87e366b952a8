"""Defines the [corpus] and [audio] sections of the settings."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ivec.corpus.target import MAX_CLASSES, Target, Task
from ivec.errors import IvecError

_Name = Annotated[str, Meta(min_length=1)]
_Seconds = Annotated[float, Meta(ge=0, le=10)]


class CorpusSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """These settings say where a corpus is, and how to read its labels and transcripts."""

    path: str = ""
    embeddings: tuple[_Name, ...] = ()
    """These files or folders hold a vector for each session, which is read in place of its audio."""
    exclude: tuple[str, ...] = ()
    allow_pipes: bool = False
    target: str = ""
    """The column to predict, in place of `label` and `score`."""
    outcomes: tuple[_Name, ...] = ()
    """These columns are further outcomes of the study, so they are not tried as confounds."""
    class_names: Annotated[tuple[_Name, ...], Meta(max_length=MAX_CLASSES)] = ("not depressed", "depressed")
    score_range: Annotated[tuple[float, ...], Meta(max_length=2)] = (0, 24)
    """The lowest and the highest possible score. If it is empty, a score can be any number."""
    cutoff: float = 10
    """Scores from this one upwards belong to the second class."""
    keep_labels: bool = False
    """Keep DAIC-WOZ's and E-DAIC's labels as distributed, even where they contradict the score."""
    participant: _Name = "Participant"
    """Transcripts give this name to the person who is to be scored."""

    def __post_init__(self) -> None:
        if self.score_range and not self.score_range[0] < self.score_range[-1]:
            raise ValueError("corpus.score_range must be the lowest score and then the highest, or [] for any number")
        if len({name.casefold() for name in self.class_names}) < len(self.class_names):
            raise ValueError("corpus.class_names must be different names")

    def target_of(self, task: Task = "depression") -> Target:
        """Return what this task predicts, or refuse settings that do not suit it."""
        limits = (self.score_range[0], self.score_range[1]) if self.score_range else None
        if task == "regression":
            return Target(score_range=limits, column=self.target)
        if len(self.class_names) < 2:
            raise IvecError(
                f"task = {task} needs two classes or more, and has {''.join(map(repr, self.class_names)) or 'none'}"
                ". Check the labels and corpus.class_names, or predict a number with --set task=regression."
            )
        if task == "classification":
            return Target(class_names=self.class_names, score_range=limits, column=self.target)
        if len(self.class_names) > 2:
            raise IvecError(f"task = {task} has two classes. For more, give --set task=classification.")
        if limits and not limits[0] < self.cutoff <= limits[1]:
            raise IvecError(
                f"corpus.cutoff ({self.cutoff:g}) must lie within corpus.score_range ({limits[0]:g} to {limits[1]:g}). "
                "Correct it, or predict the score alone with --set task=regression."
            )
        return Target(class_names=self.class_names, score_range=limits, cutoff=self.cutoff, column=self.target)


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
