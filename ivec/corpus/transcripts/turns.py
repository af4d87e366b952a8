"""Defines the turn, and what a reader knows about the session whose transcript it reads."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from ivec.corpus.labels import whole_number
from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.text_tables import quoted, simplified

Span = tuple[float, float]


class NotATranscriptError(IvecError):
    """The file is some other document, and not a damaged transcript."""


class Turn(NamedTuple):
    """One speaker talks from `start` to `stop`, which are seconds from the start of the recording."""

    start: float
    stop: float
    speaker: str | None
    """The `speaker_key` of the label. It is empty for an unnamed row, and None if the file names nobody at all."""
    text: str = ""
    label: str = ""
    """The speaker's name as the file spells it."""

    def spoken_by(self, label: str) -> Turn:
        return self._replace(speaker=speaker_key(label), label=label)


def make_turn(start: float, stop: float, label: str | None, text: str = "") -> Turn:
    """Make a turn from a speaker's name as the file spells it, or from None if the file names nobody."""
    speaker = None if label is None else speaker_key(label)
    return Turn(start, stop, speaker, " ".join(text.split()), label or "")


@lru_cache(maxsize=1024)
def speaker_key(label: str) -> str:
    """Return the form in which speakers' names are compared, so that `Speaker 1` and `SPEAKER_1` are one person."""
    return simplified(whole_number(label))


@dataclass
class ReadingContext:
    """Holds the file being read, and the facts about its session that settle what the file leaves open.

    `read_transcript` describes the fields.
    """

    file: StoredFile
    recording_names: Sequence[str]
    participant_names: Sequence[str] = ()
    duration: float = math.inf
    notes: list[str] = field(default_factory=list)

    @cached_property
    def participant_keys(self) -> set[str]:
        return {speaker_key(name) for name in self.participant_names} - {""}

    def find_recording(self, listed_names: Collection[str]) -> str | None:
        """Return the name under which a file that covers several recordings lists this one."""
        paths = {name: PurePosixPath(whole_number(name).replace("\\", "/").casefold()) for name in listed_names}
        for recording_name in self.recording_names:
            wanted = recording_name.casefold()
            exact = [name for name, path in paths.items() if f"/{wanted}".endswith(f"/{path}")]
            matches = exact or [name for name, path in paths.items() if wanted in (path.name, path.stem)]
            if len(matches) == 1:
                return matches[0]
        return None

    def unlisted_recording(self, listed_names: Collection[str], place: str) -> IvecError:
        """Return the error for a file that lists several recordings but not this one. `place` is where it does so."""
        return IvecError(
            f"{self.file} describes {len(listed_names)} recordings ({quoted(listed_names, 3)}), and not exactly one "
            f"is named after this session or its audio file. Write {self.recording_names[0]!r} in {place}."
        )
