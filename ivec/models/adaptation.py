"""MAP adaptation of a GMM (Reynolds, Quatieri and Dunn, 2000).

A Gaussian that takes n of the new frames moves the share n / (n + relevance) of the way to their statistics.
"""

from collections.abc import Collection

import numpy as np

PARTS = ("means", "covariances", "weights")


def adapted(
    prior: tuple[np.ndarray, np.ndarray, np.ndarray],
    data: tuple[np.ndarray, np.ndarray, np.ndarray],
    relevance: float,
    parts: Collection[str],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`prior` and the result are weights, means and covariances; `data` is counts, means and scatter about those.

    Covariances and scatter are both diagonals, or both full matrices.
    """
    (weights, old_means, covariances), (counts, data_means, scatter) = prior, data
    shares, means = counts / (counts + relevance), old_means
    if "weights" in parts:
        weights = shares * counts / counts.sum() + (1 - shares) * weights
        weights = weights / weights.sum()
    if "means" in parts:
        means = old_means + shares[:, None] * (data_means - old_means)
    if "covariances" in parts:
        full = covariances.ndim == 3
        counts = counts[:, None, None] if full else counts[:, None]
        old_shift, data_shift = (
            shift[:, :, None] * shift[:, None, :] if full else shift**2
            for shift in (old_means - means, data_means - means)
        )
        covariances = (scatter + counts * data_shift + relevance * (covariances + old_shift)) / (counts + relevance)
    return weights, means, covariances
