"""Converts samples to the rate and the type that another library needs."""

import numpy as np
import soxr


def resample(samples: np.ndarray, rate: int, wanted: int) -> np.ndarray:
    return samples if rate == wanted else soxr.resample(samples, rate, wanted)


def as_int16(samples: np.ndarray) -> np.ndarray:
    """Convert to 16-bit integers. The samples are clipped, since full scale itself would wrap round."""
    return np.clip(samples * 32768, -32768, 32767).astype(np.int16)
