"""Measures the room and the channel of a recording, in ways that depend as little as possible on the voice."""

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.screening.spectrogram import Spectrogram

QUIET_SHARE = 0.05
BAND_GROUPS = 8
DECAY_FRAMES = 6
LEAST_RANGE = 3.5  # 15 dB, in natural logarithms. With less, a held vowel's quietest frames are still the voice.


def measure_conditions(spectrogram: Spectrogram, bandwidth: float, *, sustained: bool) -> list[float]:
    """Return the measurements that the recording control learns from.

    They are the bandwidth; the level and the spectrum of the background; the steepest fall in level, which
    reverberation slows; how much the highest bands vary, which a filter or hiss changes; and the flicker that a codec
    gives to the background.
    """
    measured, loudness_range = _measure(spectrogram.levels, spectrogram.energy)
    if sustained and loudness_range < LEAST_RANGE:
        measured[:] = 0
    return [float(np.log(bandwidth)), *measured.tolist()]


@kernel
def _measure(levels: np.ndarray, energy: np.ndarray) -> tuple[np.ndarray, float]:
    frames, bands = levels.shape
    ranked = np.sort(energy[:: 1 + frames // 2000])
    quiet = ranked[int(QUIET_SHARE * len(ranked))]
    background, count = np.zeros(BAND_GROUPS), 0
    sums, squares, flicker = np.zeros(BAND_GROUPS), np.zeros(BAND_GROUPS), 0.0
    for row in range(frames):
        count += energy[row] <= quiet
        for band in range(bands):
            group, level = band * BAND_GROUPS // bands, levels[row, band]
            sums[group] += level
            squares[group] += level * level
            if energy[row] <= quiet:
                background[group] += level
        if energy[row] <= quiet:
            flicker += abs(levels[row, bands - 4] - levels[max(row - 1, 0), bands - 4])
    per_group = bands / BAND_GROUPS
    background /= count * per_group
    deviations = np.sqrt(np.maximum(squares / (frames * per_group) - (sums / (frames * per_group)) ** 2, 1e-6))
    falls = np.sort((energy[DECAY_FRAMES:] - energy[:-DECAY_FRAMES])[:: 1 + frames // 2000])
    measured = np.zeros(BAND_GROUPS + 4)
    measured[:BAND_GROUPS] = background - background.mean()
    measured[BAND_GROUPS] = background.mean()
    measured[BAND_GROUPS + 1] = falls[len(falls) // 50] if len(falls) else 0
    measured[BAND_GROUPS + 2] = np.log(deviations[-1] / deviations[BAND_GROUPS // 2])
    measured[BAND_GROUPS + 3] = flicker / count
    return measured, ranked[len(ranked) * 9 // 10] - quiet
