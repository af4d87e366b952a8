"""Scaling by standard deviations, where some dimensions may be constant."""

import numpy as np

MIN_RELATIVE_DEVIATION = 1e-6  # Any smaller variation is the rounding of float32.


def inverse_deviations(deviations: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return 1 / deviation, or 0 for a constant dimension. `sizes` holds a typical value of each dimension."""
    return 1 / np.where(deviations > MIN_RELATIVE_DEVIATION * np.abs(sizes) + 1e-30, deviations, np.inf)
