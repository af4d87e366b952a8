"""The corpus's COVAREP and formant files, within the participant's segments."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ivec.corpus.tables.columns import VOICE_RATE, VOICED_ONLY, VUV, voice_rows
from ivec.frontends.base import SegmentFeatures, SessionReader
from ivec.frontends.joining import frames_between
from ivec.frontends.tables.base import TableFrontend


@dataclass(frozen=True, kw_only=True)
class _VoiceTable(TableFrontend):
    per_second = VOICE_RATE

    def mend(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """Change the frames in place, and say which of them this kind leaves out."""
        return {}

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        matrix = self.matrix(take)
        rows = voice_rows(matrix, self.kind)
        spans = [frames_between(start, stop, self.frame_shift) for start, stop, _ in take.session.segments]
        spoken = np.zeros(max(span.stop for span in spans), bool)
        for span in spans:
            spoken[span] = True
        numbers = np.flatnonzero(spoken)
        frames = rows[np.minimum(numbers, len(rows) - 1)]
        faults: dict[str, Any] = {
            "past the end of the file": numbers >= len(rows),
            "of scrubbed speech": ~frames.any(axis=1),
        }
        faults |= self.mend(frames)
        kept = self.kept(take, matrix, faults | {"with a missing or infinite value": ~np.isfinite(frames).all(axis=1)})
        return self.runs(numbers[kept], frames[kept])


@dataclass(frozen=True, kw_only=True)
class Covarep(_VoiceTable):
    kind = "covarep"

    voiced_only: bool = False

    def mend(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        unvoiced = frames[:, VUV] == 0
        frames[np.ix_(unvoiced, VOICED_ONLY)] = 0
        return {"that are unvoiced": unvoiced} if self.voiced_only else {}


@dataclass(frozen=True, kw_only=True)
class Formant(_VoiceTable):
    kind = "formant"
