"""Samples as other libraries want them."""

import numpy as np
import soxr


def at_rate(samples: np.ndarray, rate: int, wanted: int) -> np.ndarray:
    return samples if rate == wanted else soxr.resample(samples, rate, wanted)


def as_int16(samples: np.ndarray) -> np.ndarray:
    """Clipped, since full scale itself would wrap round."""
    return np.clip(samples * 32768, -32768, 32767).astype(np.int16)
