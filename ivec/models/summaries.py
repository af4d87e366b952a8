"""Statistics that turn each window of frames into one vector (Nasir et al., 2016, sections 4.4 and 5.3).

`spans` holds each window's first frame and the frame after its last.
"""

from functools import lru_cache

import numpy as np

COEFFICIENTS = 3  # The fitted polynomial is of the second order.


def window_means(frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return np.array([frames[start:stop].mean(axis=0, dtype=np.float64) for start, stop in spans])


def window_deviations(frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return np.array([frames[start:stop].std(axis=0, dtype=np.float64) for start, stop in spans])


@lru_cache(maxsize=8)
def _least_squares(length: int) -> np.ndarray:
    """Return the map from a window's values to their coefficients. One or two frames get a lower degree."""
    powers = np.vander(np.linspace(-1, 1, length), min(length, COEFFICIENTS), increasing=True)
    return np.pad(np.linalg.pinv(powers), [(0, COEFFICIENTS - powers.shape[1]), (0, 0)])


def window_parabolas(frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Fit a + bu + cu², as u runs from -1 to 1. Return every dimension's a, then every b, and then every c."""
    return np.array([(_least_squares(int(stop - start)) @ frames[start:stop]).ravel() for start, stop in spans])


def trimmed_mean(values: np.ndarray, share: float) -> float:
    """Return the mean without the lowest and the highest `share` of the values (Nasir et al., section 8)."""
    cut = int(share * len(values))
    return float(np.sort(values)[cut : len(values) - cut].mean())
