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
from ivec.parallel import thread_map

SHORTEST_SECONDS = 0.061
"""What does not fill its pitch window gives NaN."""
BLOCK_SECONDS = 1200
"""For functionals it holds about 0.6 MB for each second."""

_COMPARE_LEVELS = [f"is13_{level}{order}" for order in ("", "_de") for level in ("lld_nzsmo", "lldA_smo", "lldB_smo")]


@cache
def _extractor(name: str) -> Any:
    """It starts a new openSMILE for each call, so threads can share it."""
    import opensmile

    home = Path(opensmile.__file__).parent
    if not f"{home}{__file__}".isascii():
        raise IvecError(f"openSMILE cannot read its settings in {home}. Install it and ivec under a path in ASCII.")
    if name != "compare":
        return opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, "lld" if name == "egemaps" else "func")
    options = {"descriptors": str(home / "core/config/compare/ComParE_2016_core.lld.conf.inc")}
    return opensmile.Smile(str(Path(__file__).with_name("compare.conf")), ";".join(_COMPARE_LEVELS), options=options)


def _extract(name: str, samples: np.ndarray, rate: int) -> np.ndarray:
    return np.ascontiguousarray(_extractor(name)(as_int16(samples) / np.float32(32768), rate)[0].T, np.float32)


def _finite(frames: np.ndarray, take: SessionReader) -> np.ndarray:
    if wrong := np.count_nonzero(~np.isfinite(frames)):
        take.counts["{} value(s) of openSMILE were not finite, and were set to 0"] += int(wrong)
    return np.nan_to_num(frames, copy=False, posinf=0, neginf=0)


@dataclass(frozen=True, kw_only=True)
class Descriptors(Frontend):
    set: Literal["compare", "egemaps"] = "compare"

    @property
    def dims(self) -> int:
        return 130 if self.set == "compare" else 25

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        segments, starts = take.speech.segments, take.speech.starts
        kept = [at for at, samples in enumerate(segments) if len(samples) >= SHORTEST_SECONDS * self.rate]
        take.counts["{} segment(s) too short for openSMILE were left out"] += len(segments) - len(kept)
        extracted = thread_map(lambda at: _extract(self.set, segments[at], self.rate), kept)
        return [SegmentFeatures(starts[at], _finite(frames, take)) for at, frames in zip(kept, extracted, strict=True)]


@dataclass(frozen=True, kw_only=True)
class Egemaps(Frontend):
    @property
    def dims(self) -> int:
        return 88

    @property
    def frame_shift(self) -> float:
        return WHOLE_SESSION

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        samples = np.concatenate(take.speech.segments)
        if len(samples) < SHORTEST_SECONDS * self.rate:
            raise AbsentError(
                f"Session {take.session.name} has too little speech for eGeMAPS. Leave it out with --exclude."
            )
        blocks = np.array_split(samples, ceil(len(samples) / (BLOCK_SECONDS * self.rate)))
        if len(blocks) > 1:
            take.counts["{} session(s) are so long that their eGeMAPS functionals are a mean over parts"] += 1
        functionals = np.concatenate(list(thread_map(lambda block: _extract("functionals", block, self.rate), blocks)))
        return [SegmentFeatures(take.speech.starts[0], _finite(functionals, take).mean(axis=0, keepdims=True))]
