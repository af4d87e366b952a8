"""A session is one interview: its audio, the times at which the participant speaks, and what is known about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ivec.audio.source import AudioSource
from ivec.io.files import StoredFile

SpeechSource = Literal["turns", "diarized", "unattributed", "embedding"]
Gender = Literal["f", "m"]

SPLITS = ("train", "dev", "test")
NOMINAL_SECONDS = 1.0
"""A session that is given as an embedding has this length, since a data directory needs one."""


class Segment(NamedTuple):
    """One stretch of the participant's speech. Times are in seconds from the start of the recording."""

    start: float
    stop: float
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Session:
    """One interview.

    Attributes
    ----------
    name : str
        No other session of the corpus has this name.
    speaker : str
        The participant, who may have several sessions.
    audio : AudioSource
        Where the recording is.
    duration : float
        The recording's length in seconds.
    segments : tuple of Segment
        The participant's speech, in order. With `needs_vad`, the stretches in which to look for it.
    speech_source : {"turns", "diarized", "unattributed"}
        Whether a transcript says who speaks when, or diarization found it. An unattributed session is taken whole.
    chosen_voice : str
        For an unattributed session, the user's choice among the voices that diarization finds, such as `Speaker2`.
    needs_vad : bool
        Whether voice activity detection has yet to find the speech within the segments.
    label : int or None
        The class, as an index into the target's class names.
    score : float or None
        The questionnaire's score.
    gender : {"f", "m"} or None
        The participant's gender, where the corpus gives it.
    extras : mapping of str to str
        Further columns of the user's table, such as site or age.
    tables : mapping of str to StoredFile
        The tables of measurements that a system has asked for, by kind. `tables/feature_files.py` finds them.
    """

    name: str
    speaker: str
    audio: AudioSource
    duration: float
    segments: tuple[Segment, ...]
    speech_source: SpeechSource
    chosen_voice: str = ""
    needs_vad: bool = False
    label: int | None = None
    score: float | None = None
    gender: Gender | None = None
    extras: Mapping[str, str] = field(default_factory=dict)
    tables: Mapping[str, StoredFile] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        """Return the total length of the segments. With `needs_vad`, this is more than that of the speech."""
        return sum(segment.stop - segment.start for segment in self.segments)


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """Holds a corpus's sessions by split, and what was learned while reading it."""

    kind: str
    """This is one of daic-woz, e-daic, kaldi and study."""
    splits: dict[str, list[Session]]
    notes: list[str] = field(default_factory=list)
    """Each repair and conversion is described in a sentence."""
    synthetic: bool = False
    official: bool = False
    """This is true of DAIC-WOZ itself, and false of a corpus that only has its layout."""
    trials: Path | None = None
    """A corpus with a list of trials is one for speaker verification."""
