"""The log mel spectrogram of a session's speech, from which all the checks work."""

from typing import NamedTuple

import numpy as np

from ivec.corpus.speech import Speech
from ivec.frontends.acoustic.mel import MelBank
from ivec.frontends.acoustic.spectrum import log_energies

RATE = 16000
BANK = MelBank(RATE, bins=32, low_hz=100, high_hz=7800)
TELEPHONE_BANDS = slice(2, 23)
"""These bands lie between about 250 and 3,400 Hz, and survive any codec and any sample rate."""
FRAMES_PER_SECOND = 100


class Spectrogram(NamedTuple):
    levels: np.ndarray
    """The natural logarithm of the power, of shape (frames, bands)."""
    energy: np.ndarray
    """The same, for each frame as a whole."""
    frame_numbers: np.ndarray
    """Each frame's place in the recording. The numbers jump between segments."""

    @classmethod
    def of(cls, speech: Speech) -> Spectrogram:
        """The speech must have been read at `RATE`."""
        parts = [log_energies(samples, BANK) for samples in speech.segments]
        firsts = [round(start * FRAMES_PER_SECOND) for start in speech.starts]
        numbers = [
            np.arange(first, first + len(part), dtype=np.int32) for first, part in zip(firsts, parts, strict=True)
        ]
        joined = np.concatenate(parts)
        return cls(np.ascontiguousarray(joined[:, 1:]), np.ascontiguousarray(joined[:, 0]), np.concatenate(numbers))
