"""openSMILE's descriptors and functionals. Its licence allows non-commercial use only."""

from dataclasses import dataclass
from functools import cache
from math import ceil
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ivec.errors import IvecError
from ivec.frontends.acoustic.samples import as_int16
from ivec.frontends.base import WHOLE_SESSION, AbsentError, Frontend, SegmentFeatures, SessionReader
from ivec.notes import Note
from ivec.parallel import thread_map

SHORTEST_SECONDS = 0.061
"""openSMILE gives NaN for a segment that does not fill its pitch window."""
BLOCK_SECONDS = 1200
"""Functionals are computed over at most this much speech, since openSMILE holds about 0.6 MB for each second."""

_STATIC_LEVELS = ["is13_lld_nzsmo", "is13_lldA_smo", "is13_lldB_smo"]
_COMPARE_LEVELS = _STATIC_LEVELS + [f"{level}_de" for level in _STATIC_LEVELS]


@cache
def _extractor(name: str) -> Any:
    """Return an extractor. It starts a new openSMILE for each call, so threads can share it."""
    import opensmile

    home = Path(opensmile.__file__).parent
    if not f"{home}{__file__}".isascii():
        raise IvecError(f"openSMILE cannot read its settings in {home}. Install it and ivec under a path in ASCII.")
    if name != "compare":
        return opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, "lld" if name == "egemaps" else "func")
    options = {"descriptors": str(home / "core/config/compare/ComParE_2016_core.lld.conf.inc")}
    return opensmile.Smile(str(Path(__file__).with_name("compare.conf")), ";".join(_COMPARE_LEVELS), options=options)


def _extract(name: str, samples: np.ndarray, rate: int) -> np.ndarray:
    clipped = as_int16(samples) / np.float32(32768)
    first_channel = _extractor(name)(clipped, rate)[0]
    return np.ascontiguousarray(first_channel.T, np.float32)


def _zero_non_finite(frames: np.ndarray, reader: SessionReader) -> np.ndarray:
    if count := np.count_nonzero(~np.isfinite(frames)):
        reader.notes.count(Note.SMILE_NOT_FINITE, int(count))
    return np.nan_to_num(frames, copy=False, posinf=0, neginf=0)


@dataclass(frozen=True, kw_only=True)
class Descriptors(Frontend):
    """The low-level descriptors of ComParE 2016 with their deltas, or those of eGeMAPS v02."""

    set: Literal["compare", "egemaps"] = "compare"

    @property
    def dims(self) -> int:
        return 130 if self.set == "compare" else 25

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        segments, starts = reader.speech.segments, reader.speech.starts
        kept = [index for index, samples in enumerate(segments) if len(samples) >= SHORTEST_SECONDS * self.rate]
        reader.notes.count(Note.SMILE_SHORT_SEGMENTS, len(segments) - len(kept))
        extracted = thread_map(lambda index: _extract(self.set, segments[index], self.rate), kept)
        return [
            SegmentFeatures(starts[index], _zero_non_finite(frames, reader))
            for index, frames in zip(kept, extracted, strict=True)
        ]


@dataclass(frozen=True, kw_only=True)
class Egemaps(Frontend):
    """The functionals of eGeMAPS v02 over all of the participant's speech, as one frame."""

    @property
    def dims(self) -> int:
        return 88

    @property
    def frame_shift(self) -> float:
        return WHOLE_SESSION

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        samples = np.concatenate(reader.speech.segments)
        if len(samples) < SHORTEST_SECONDS * self.rate:
            raise AbsentError(
                f"Session {reader.session.name} has too little speech for eGeMAPS. Leave the session out."
            )
        blocks = np.array_split(samples, ceil(len(samples) / (BLOCK_SECONDS * self.rate)))
        if len(blocks) > 1:
            reader.notes.count(Note.SMILE_IN_PARTS)
        functionals = np.concatenate(list(thread_map(lambda block: _extract("functionals", block, self.rate), blocks)))
        return [
            SegmentFeatures(reader.speech.starts[0], _zero_non_finite(functionals, reader).mean(axis=0, keepdims=True))
        ]
