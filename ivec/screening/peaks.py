"""Turns a spectrogram into the fingerprint that `fingerprints.py` compares.

At each peak of loudness, 128 bits say how the spectrum's slope changes around it (after Haitsma and Kalker, 2002). A
gain or a fixed filter changes none of them, and a codec few. Models store fingerprints, so the bits must not change.

References
----------
J. Haitsma and T. Kalker, "A highly robust audio fingerprinting system", ISMIR 2002.
"""

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.screening.fingerprints import Fingerprint
from ivec.screening.spectrogram import TELEPHONE_BANDS, Spectrogram

SMOOTHING_FRAMES = 4
PEAK_REACH_FRAMES = 7
STEP_FRAMES, STEPS, SLOPES = 3, 8, 16


def fingerprint_of(spectrogram: Spectrogram) -> Fingerprint:
    bits, rows = _peak_bits(spectrogram.levels, TELEPHONE_BANDS.start, TELEPHONE_BANDS.stop, spectrogram.frame_numbers)
    return Fingerprint(bits, spectrogram.frame_numbers[rows])


@kernel
def _peak_bits(levels: np.ndarray, low: int, high: int, frame_numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = max(len(levels) - SMOOTHING_FRAMES + 1, 0)
    smooth, loudness = np.zeros((count, high - low), np.float32), np.zeros(count, np.float32)
    for row in range(count):
        for band in range(high - low):
            for later in range(SMOOTHING_FRAMES):
                smooth[row, band] += levels[row + later, low + band]
            loudness[row] += smooth[row, band]
    bits, rows, found = np.zeros((count // PEAK_REACH_FRAMES + 1, 2), np.uint64), np.zeros(count, np.int64), 0
    reach, typical = STEPS * STEP_FRAMES // 2, loudness.sum() / max(count, 1)
    for row in range(reach, count - reach):
        is_whole = frame_numbers[row + reach] - frame_numbers[row - reach] == 2 * reach
        if not (is_whole and loudness[row] > typical and loudness[row] > loudness[row - 1]):
            continue
        if loudness[row - PEAK_REACH_FRAMES : row + PEAK_REACH_FRAMES + 1].argmax() != PEAK_REACH_FRAMES:
            continue
        for bit in range(STEPS * SLOPES):
            before, band = row - reach + bit % STEPS * STEP_FRAMES, bit // STEPS * (high - low - 2) // SLOPES
            after = before + STEP_FRAMES
            if smooth[after, band] - smooth[after, band + 2] > smooth[before, band] - smooth[before, band + 2]:
                bits[found, bit // 64] |= np.uint64(1) << np.uint64(bit % 64)
        rows[found] = row
        found += 1
    return bits[:found].copy(), rows[:found].copy()
