"""Aligns frames to a large UBM quickly, by scoring only the Gaussians that are likely in each region of the space.

A small GMM divides the frames into regions. Each region has a shortlist of the UBM's Gaussians, which are those that
took most of its posteriors in a sample of frames.

References
----------
R. Auckenthaler and J. Mason, "Gaussian selection applied to text-independent speaker verification", Odyssey 2001.
"""

from dataclasses import dataclass

import numpy as np

from ivec.models.alignment import FramePosteriors
from ivec.models.gmm import Gmm, train_gmm

REGIONS = 64
SAMPLED_FRAMES = 1500 * REGIONS


@dataclass(frozen=True)
class ShortlistedGmm:
    """A UBM's shortlists, of shape (regions, length), and for each a GMM of its Gaussians alone."""

    regions: Gmm
    shortlists: np.ndarray
    parts: list[Gmm]

    @classmethod
    def fit(cls, ubm: Gmm, frames: np.ndarray, length: int) -> ShortlistedGmm:
        """Choose `length` Gaussians for each region, from a sample of the training frames."""
        regions, _ = train_gmm(frames, REGIONS, iterations=0, seed=0)
        alignment = ubm.align(frames, 0.01)
        cells = _region_of(regions, frames)[alignment.frame_indices()] * len(ubm.weights) + alignment.components
        shares = np.bincount(cells, alignment.posteriors, REGIONS * len(ubm.weights)).reshape(REGIONS, -1)
        shortlists = np.argsort(-shares, axis=1, kind="stable")[:, :length].astype(np.uint16)
        parts = [Gmm(ubm.weights[chosen], ubm.means[chosen], ubm.variances[chosen]) for chosen in shortlists]
        return cls(regions, shortlists, parts)

    def align(self, frames: np.ndarray, min_posterior: float, step: int = 1) -> FramePosteriors:
        """Do as `Gmm.align` does, with each frame's shortlist in place of all Gaussians."""
        sampled = frames[::step].astype(np.float32)
        region_of_frame = _region_of(self.regions, sampled)
        rows, components, posteriors = [], [], []
        for region in np.unique(region_of_frame):
            members = np.flatnonzero(region_of_frame == region)
            alignment = self.parts[region].align(sampled[members], min_posterior)
            rows.append(members[alignment.frame_indices()] * step)
            components.append(self.shortlists[region][alignment.components])
            posteriors.append(alignment.posteriors * np.float32(step))
        row_of_entry = np.concatenate(rows)
        by_frame = np.argsort(row_of_entry, kind="stable")
        starts = np.append(0, np.bincount(row_of_entry, minlength=len(frames)).cumsum())
        return FramePosteriors(starts, np.concatenate(components)[by_frame], np.concatenate(posteriors)[by_frame])


def _region_of(regions: Gmm, frames: np.ndarray) -> np.ndarray:
    alignment = regions.align(frames, 1.0)  # Only the best Gaussian stays, or those that tie for it.
    return alignment.components[alignment.starts[:-1]].astype(np.intp)
