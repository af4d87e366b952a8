"""Front-ends on the corpus's COVAREP and formant files. They take the rows within the participant's segments."""

from dataclasses import dataclass

import numpy as np

from ivec.corpus.tables.columns import VOICE_RATE, VOICED_ONLY, VUV, voice_rows
from ivec.frontends.base import AbsentError, SegmentFeatures, SessionReader
from ivec.frontends.joining import frames_between
from ivec.frontends.tables.base import TableFrontend
from ivec.notes import Note


@dataclass(frozen=True, kw_only=True)
class _VoiceTable(TableFrontend):
    frame_rate = VOICE_RATE

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        return self._split_at_gaps(*self._frames_of_speech(reader))

    def _frames_of_speech(self, reader: SessionReader) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers and the values of the usable frames."""
        table = self._read_table(reader)
        rows = voice_rows(table, self.kind)
        spans = [frames_between(start, stop, self.frame_shift) for start, stop, _ in reader.session.segments]
        spoken = np.zeros(max(span.stop for span in spans), bool)
        for span in spans:
            spoken[span] = True
        frame_numbers = np.flatnonzero(spoken)
        frames = rows[np.minimum(frame_numbers, len(rows) - 1)]
        scrubbed = np.logical_not(frames.any(axis=1))
        self._repair(frames)
        faults = {
            Note.FRAMES_PAST_END: frame_numbers >= len(rows),
            Note.SCRUBBED_FRAMES: scrubbed,
            Note.MISSING_VALUES: ~np.isfinite(frames).all(axis=1),
        }
        usable = self._usable(reader, table, faults)
        return frame_numbers[usable], frames[usable]

    def _repair(self, frames: np.ndarray) -> None:
        """Replace, in place, the values that mean nothing."""


@dataclass(frozen=True, kw_only=True)
class Covarep(_VoiceTable):
    """COVAREP's 74 descriptors of the voice. With `voiced_only`, unvoiced frames are left out."""

    kind = "covarep"

    voiced_only: bool = False

    def _repair(self, frames: np.ndarray) -> None:
        frames[np.ix_(frames[:, VUV] == 0, VOICED_ONLY)] = 0

    def _frames_of_speech(self, reader: SessionReader) -> tuple[np.ndarray, np.ndarray]:
        frame_numbers, frames = super()._frames_of_speech(reader)
        if not self.voiced_only:
            return frame_numbers, frames
        voiced = frames[:, VUV] != 0
        reader.notes.count(Note.UNVOICED_FRAMES, int(np.count_nonzero(~voiced)), self.kind)
        if not voiced.any():
            raise AbsentError(
                f"Session {reader.session.name} has no voiced COVAREP frame while the participant speaks. Check "
                "that the file belongs to this recording, or leave the session out."
            )
        return frame_numbers[voiced], frames[voiced]


@dataclass(frozen=True, kw_only=True)
class Formant(_VoiceTable):
    """The first five formants."""

    kind = "formant"
