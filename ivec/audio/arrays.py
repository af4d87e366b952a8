"""A recording that is held in memory. It is read like a file of the same samples, and so gives the same results."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from ivec.audio.source import AudioInfo
from ivec.errors import IvecError

MAX_CHANNELS = 64

_INTEGER_FORMATS = {"int16": (0, 2**15), "int32": (0, 2**31), "uint8": (128, 2**7)}
"""The value of silence and of full scale in each type that WAV files use."""


class AudioArray:
    """Samples and their rate, with the methods of a decoder. The caller's array is never written to."""

    first_channel = 0

    def __init__(self, samples: ArrayLike, rate: float | None) -> None:
        self._samples = _with_channels_last(_as_array(samples))
        length, channels = self._samples.shape
        kind = self._samples.dtype
        self.info = AudioInfo(_whole_rate(rate), channels, length, kind.name == "int16", floating=kind.kind == "f")

    def read(self, start: int, stop: int) -> np.ndarray:
        block = self._samples[start:stop].astype(np.float32, order="C")
        if not self.info.floating:
            silence, full_scale = _INTEGER_FORMATS[self._samples.dtype.name]
            block -= silence
            block /= full_scale
        return block


def _as_array(samples: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(samples)
    except (ValueError, TypeError, RuntimeError) as error:
        raise IvecError(f"The recording is neither a path nor an array of samples alone ({error}).") from None
    if array.dtype.kind != "f" and array.dtype.name not in _INTEGER_FORMATS:
        raise IvecError(
            f"The recording is a {type(samples).__name__} of {array.dtype} values. Give a path, or an array of "
            "samples: floats between -1 and 1, or int16, int32 or uint8 as in a WAV file."
        )
    return array


def _with_channels_last(array: np.ndarray) -> np.ndarray:
    """soundfile gives (samples, channels), while librosa and torchaudio give (channels, samples)."""
    if not array.size:
        raise IvecError("The array holds no samples. Give the whole recording.")
    if array.ndim == 1:
        return array[:, None]
    if array.ndim != 2 or min(array.shape) > MAX_CHANNELS:
        raise IvecError(f"The samples have the shape {array.shape}. Give (samples,) or (samples, channels).")
    return array if array.shape[0] >= array.shape[1] else array.T


def _whole_rate(rate: float | None) -> int:
    if rate is None:
        raise IvecError("An array does not say what its sample rate is. Give that too, as in rate=16000.")
    if not isinstance(rate, Real) or not float(rate).is_integer():
        raise IvecError(f"The rate is {rate!r}. Give a whole number of samples per second, such as 16000.")
    return int(rate)
