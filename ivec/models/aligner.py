"""Frames to posteriors: under one UBM, a UBM for each class, or Kaldi's with full covariances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivec.models.alignment import FramePosteriors
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm


@dataclass(frozen=True)
class Aligner:
    ubm: Gmm
    min_posterior: float
    class_ubms: int = 1
    """`ubm` is this many UBMs, one after another. Every frame is aligned to each, whatever its own class."""
    full_ubm: FullGmm | None = None

    @cached_property
    def _ubms(self) -> list[Gmm]:
        arrays = self.ubm.weights, self.ubm.means, self.ubm.variances
        return [Gmm(*own) for own in zip(*(np.split(array, self.class_ubms) for array in arrays), strict=True)]

    def __call__(self, frames: np.ndarray, step: int = 1) -> FramePosteriors:
        if self.class_ubms == 1:
            return (self.full_ubm or self.ubm).align(frames, self.min_posterior, step)
        parts, size = [ubm.align(frames, self.min_posterior, step) for ubm in self._ubms], len(self._ubms[0].weights)
        rows = np.concatenate([np.repeat(np.arange(len(frames)), np.diff(part.starts)) for part in parts])
        order = np.argsort(rows, kind="stable")
        return FramePosteriors(
            np.sum([part.starts for part in parts], axis=0),
            np.concatenate([part.components + number * size for number, part in enumerate(parts)])[order],
            np.concatenate([part.posteriors for part in parts])[order],
        )
