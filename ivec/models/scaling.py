"""Dividing by deviations where some dimensions may be constant."""

import numpy as np

LEAST_DEVIATION = 1e-6  # relative to a dimension's size: what varies less is float32's rounding


def inverse_deviations(deviations: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """0 for a constant dimension. `sizes` holds a typical value of each."""
    return 1 / np.where(deviations > LEAST_DEVIATION * np.abs(sizes) + 1e-30, deviations, np.inf)
