"""One vector for each window of frames. `spans` holds each window's first frame and the one after its last."""

from functools import lru_cache

import numpy as np

COEFFICIENTS = 3


def window_means(frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return np.array([frames[start:stop].mean(axis=0, dtype=np.float64) for start, stop in spans])


def window_deviations(frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return np.array([frames[start:stop].std(axis=0, dtype=np.float64) for start, stop in spans])


@lru_cache(maxsize=8)
def _least_squares(length: int) -> np.ndarray:
    """From a window's values to their coefficients. One or two frames get a polynomial of lower degree."""
    powers = np.vander(np.linspace(-1, 1, length), min(length, COEFFICIENTS), increasing=True)
    return np.pad(np.linalg.pinv(powers), [(0, COEFFICIENTS - powers.shape[1]), (0, 0)])


def window_parabolas(frames: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Every dimension's a, then its b, then its c, of the a + bu + cu² that fits best as u runs from -1 to 1."""
    return np.array([(_least_squares(int(stop - start)) @ frames[start:stop]).ravel() for start, stop in spans])


def trimmed_mean(values: np.ndarray, share: float) -> float:
    """Without that share of the values at each end."""
    cut = int(share * len(values))
    return float(np.sort(values)[cut : len(values) - cut].mean())
