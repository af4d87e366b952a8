"""openSMILE's descriptors and functionals. Its licence allows non-commercial use only."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from ivec.frontends.base import WHOLE_SESSION, AbsentError, Frontend, Piece, Take
from ivec.frontends.samples import as_int16
from ivec.parallel import thread_map

SHORTEST_SECONDS = 0.07
"""Its pitch window is 60 ms."""
BLOCK_SECONDS = 1800
"""openSMILE holds all that it summarises, several times over."""

_SETS = {"compare": ("ComParE_2016", "lld;lld_de", 130), "egemaps": ("eGeMAPSv02", "lld", 25)}


@cache
def _extractor(name: str, level: str) -> Any:
    import opensmile

    return opensmile.Smile(opensmile.FeatureSet[name], level)


def _extract(name: str, level: str, samples: np.ndarray, rate: int) -> np.ndarray:
    return _extractor(name, level)(as_int16(samples) / np.float32(32768), rate)[0].T.astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Descriptors(Frontend):
    set: Literal["compare", "egemaps"] = "compare"

    @property
    def dims(self) -> int:
        return _SETS[self.set][2]

    def pieces(self, take: Take) -> list[Piece]:
        name, level, _ = _SETS[self.set]
        kept = [
            one
            for one in zip(take.speech.starts, take.speech.segments, strict=True)
            if len(one[1]) >= SHORTEST_SECONDS * self.rate
        ]
        return list(thread_map(lambda one: Piece(one[0], _extract(name, level, one[1], self.rate)), kept))


@dataclass(frozen=True, kw_only=True)
class Egemaps(Frontend):
    @property
    def dims(self) -> int:
        return 88

    @property
    def frame_shift(self) -> float:
        return WHOLE_SESSION

    def pieces(self, take: Take) -> list[Piece]:
        return [
            Piece(
                take.speech.starts[0], _extract("eGeMAPSv02", "func", np.concatenate(take.speech.segments), self.rate)
            )
        ]
