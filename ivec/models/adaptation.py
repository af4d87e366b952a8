"""Maximum a posteriori (MAP) adaptation of a GMM.

A Gaussian that takes n of the new frames moves the share α = n / (n + relevance) of the way to their statistics.

References
----------
D. A. Reynolds, T. F. Quatieri and R. B. Dunn, "Speaker verification using adapted Gaussian mixture models",
Digital Signal Processing 10, 2000. Equations 11, 12 and 13 adapt the weights, the means and the variances.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ivec.models import full_gmm, gmm
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm

PARTS = ("means", "covariances", "weights")


class _Gaussians(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    """These are diagonals or full matrices."""


def adapt_gmm(ubm: Gmm, frames: np.ndarray, relevance: float, parts: Collection[str]) -> Gmm:
    """Adapt the named `parts` of a diagonal GMM to float32 frames."""
    stats = gmm.e_step(ubm, frames)
    offsets = stats.first_order / np.maximum(stats.counts, 1e-10)[:, None]
    scatter = np.maximum(stats.second_order - stats.first_order * offsets, 0)
    prior = _Gaussians(ubm.weights, ubm.means, ubm.variances)
    adapted = _adapt(prior, stats.counts, ubm.packed.centre + offsets, scatter, relevance, parts)
    return replace(ubm, weights=adapted.weights, means=adapted.means, variances=adapted.covariances)


def adapt_full_gmm(ubm: FullGmm, frames: np.ndarray, relevance: float, parts: Collection[str]) -> FullGmm:
    """Adapt the named `parts` of a full-covariance GMM to float32 frames."""
    stats, _ = full_gmm.e_step(ubm, frames)
    prior = _Gaussians(ubm.weights, ubm.means, ubm.covariances())
    return FullGmm.of(*_adapt(prior, stats.counts, stats.means, stats.scatter, relevance, parts))


def _adapt(
    prior: _Gaussians,
    counts: np.ndarray,
    data_means: np.ndarray,
    scatter: np.ndarray,
    relevance: float,
    parts: Collection[str],
) -> _Gaussians:
    """`scatter` is that of the new frames about `data_means`, and has the shape of the prior's covariances."""
    weights, means, covariances = prior
    alpha = counts / (counts + relevance)
    if "weights" in parts:
        weights = alpha * counts / counts.sum() + (1 - alpha) * weights
        weights = weights / weights.sum()
    if "means" in parts:
        means = means + alpha[:, None] * (data_means - means)
    if "covariances" in parts:
        # Both the prior and the data are measured about the new means.
        prior_shift, data_shift = prior.means - means, data_means - means
        if covariances.ndim == 3:
            counts = counts[:, None, None]
            prior_square = prior_shift[:, :, None] * prior_shift[:, None, :]
            data_square = data_shift[:, :, None] * data_shift[:, None, :]
        else:
            counts = counts[:, None]
            prior_square, data_square = prior_shift**2, data_shift**2
        covariances = (scatter + counts * data_square + relevance * (covariances + prior_square)) / (counts + relevance)
    return _Gaussians(weights, means, covariances)
