"""Measures the room and the channel of a recording, in ways that depend as little as possible on the voice."""

from collections.abc import Callable

import numpy as np

from ivec.models._kernels.compiler import kernel
from ivec.screening.spectrogram import Spectrogram

QUIET_SHARE = 0.05
BAND_GROUPS = 8
DECAY_FRAMES = 6
LEAST_RANGE = 3.5  # 15 dB, in natural logarithms. With less, a held vowel's quietest frames are still the voice.
NEAR_THE_VOICE, MOST_FLOOR_SPREAD = 5.5, 0.7  # 24 and 3 dB.
_BACKGROUND = [*range(BAND_GROUPS + 1), BAND_GROUPS + 3]


def measure_conditions(
    spectrogram: Spectrogram, bandwidth: float, with_pauses: Callable[[], Spectrogram], *, sustained: bool
) -> list[float]:
    """Return the measurements that the recording control learns from.

    They are the bandwidth; the level and the spectrum of the background; the steepest fall in level, which
    reverberation slows; how much the highest bands vary, which a filter or hiss changes; and the flicker that a codec
    gives to the background.

    Speech without pauses never sinks to a steady floor, and its quietest frames would tell of the voice. The background
    is then measured on `with_pauses()`, which gives the recording with all that lies between the turns.
    """
    measured, loudness_range, floor_spread = _measure(spectrogram.levels, spectrogram.energy)
    if sustained and loudness_range < LEAST_RANGE:
        measured[:] = 0
    elif loudness_range < NEAR_THE_VOICE and floor_spread > MOST_FLOOR_SPREAD:
        whole = with_pauses()
        measured[_BACKGROUND] = _measure(whole.levels, whole.energy)[0][_BACKGROUND]
    return [float(np.log(bandwidth)), *measured.tolist()]


@kernel
def _measure(levels: np.ndarray, energy: np.ndarray) -> tuple[np.ndarray, float, float]:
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
    return measured, ranked[len(ranked) * 9 // 10] - quiet, ranked[len(ranked) // 10] - ranked[len(ranked) // 100]
