"""The aligner turns frames into posteriors, under one UBM, a UBM for each class, or a full-covariance UBM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ivec.models.alignment import FramePosteriors
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm


@dataclass(frozen=True)
class Aligner:
    """A UBM with the threshold that prunes its posteriors. Call it on frames to align them.

    Attributes
    ----------
    ubm : Gmm
    min_posterior : float
        Smaller posteriors are dropped, and the others are scaled to sum to one.
    class_ubms : int
        `ubm` holds this many UBMs, one after another. Every frame is aligned to each of them, whatever its class.
    full_ubm : FullGmm, optional
        A full-covariance UBM from Kaldi, which aligns the frames in place of `ubm`.
    """

    ubm: Gmm
    min_posterior: float
    class_ubms: int = 1
    full_ubm: FullGmm | None = None

    @cached_property
    def _separate_ubms(self) -> list[Gmm]:
        weights = np.split(self.ubm.weights, self.class_ubms)
        means = np.split(self.ubm.means, self.class_ubms)
        variances = np.split(self.ubm.variances, self.class_ubms)
        return [Gmm(*parameters) for parameters in zip(weights, means, variances, strict=True)]

    def __call__(self, frames: np.ndarray, step: int = 1) -> FramePosteriors:
        """Return the posteriors of the frames. See `Gmm.align` for `step`."""
        if self.full_ubm is not None:
            return self.full_ubm.align(frames, self.min_posterior, step)
        if self.class_ubms == 1:
            return self.ubm.align(frames, self.min_posterior, step)
        alignments = [ubm.align(frames, self.min_posterior, step) for ubm in self._separate_ubms]
        size = len(self.ubm.weights) // self.class_ubms
        components = [alignment.components + index * size for index, alignment in enumerate(alignments)]
        by_frame = np.argsort(np.concatenate([alignment.frame_indices() for alignment in alignments]), kind="stable")
        return FramePosteriors(
            np.sum([alignment.starts for alignment in alignments], axis=0),
            np.concatenate(components)[by_frame],
            np.concatenate([alignment.posteriors for alignment in alignments])[by_frame],
        )
