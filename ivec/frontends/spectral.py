"""Front-ends on the mel spectrum."""

from dataclasses import dataclass

import numpy as np

from ivec.frontends.base import SegmentFrontend


@dataclass(frozen=True, kw_only=True)
class Mfcc(SegmentFrontend):
    @property
    def dims(self) -> int:
        return 13

    def frames(self, samples: np.ndarray) -> np.ndarray:
        from ivec.frontends.mfcc import mfcc  # numba is slow to import

        return mfcc(samples, self.rate)
