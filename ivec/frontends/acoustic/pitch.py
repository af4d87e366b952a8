"""A pitch tracker: peaks of the normalised cross-correlation, then the cheapest path through them.

The path's costs have the form of Praat's (Boersma, 1993). Frames are those of the spectral front-ends.
"""

import numpy as np
import soxr

from ivec.frontends.acoustic.mel import FRAME_SECONDS, SHIFT_SECONDS
from ivec.frontends.acoustic.spectrum import frame_count
from ivec.models._kernels.compiler import kernel

RATE = 8000
WINDOW = 256
CANDIDATES = 8
"""Each frame has this many candidates for its pitch, of which the first stands for "unvoiced"."""
VOICING_THRESHOLD = 0.55
OCTAVE_COST = 0.04  # This favours short periods, since a signal also repeats at every multiple of its period.
JUMP_COST = 0.5
SWITCH_COST = 0.25
RUMBLE_POLE = 0.96  # This removes what lies below about 50 Hz.

_LOW_PASS = (np.sinc(np.arange(-16, 17) * 2 * 1000 / RATE) * np.hamming(33)).astype(np.float32)


@kernel
def _band(samples: np.ndarray, taps: np.ndarray, margin: int) -> np.ndarray:
    """Filter the samples to their lowest harmonics, and add `margin` zeros on each side."""
    steady = np.zeros(len(samples) + 2 * margin + len(taps), np.float32)
    level, first = samples[:WINDOW].mean(), margin + len(taps) // 2
    for index in range(len(samples)):
        level = RUMBLE_POLE * level + (1 - RUMBLE_POLE) * samples[index]
        steady[first + index] = samples[index] - level
    band = np.zeros(len(samples) + 2 * margin, np.float32)
    for tap in range(len(taps)):
        shifted = steady[tap:]
        for index in range(len(band)):
            band[index] += taps[tap] * shifted[index]
    return band


@kernel
def _correlate(stretch: np.ndarray, shortest: int, energies: np.ndarray, correlations: np.ndarray) -> None:
    """Compute, at each lag, the normalised correlation of two windows about the middle of the stretch."""
    for index in range(len(stretch)):
        energies[index + 1] = energies[index] + stretch[index] * stretch[index]
    for lag in range(shortest, len(correlations)):
        start = (len(stretch) - WINDOW - lag) // 2
        early, late = stretch[start:], stretch[start + lag :]
        product = np.float32(0)
        for index in range(WINDOW):
            product += early[index] * late[index]
        scale = (energies[start + WINDOW] - energies[start]) * (energies[start + lag + WINDOW] - energies[start + lag])
        correlations[lag] = product / np.sqrt(scale + 1e-20)


@kernel
def _peaks(band: np.ndarray, centres: np.ndarray, shortest: int, longest: int) -> tuple[np.ndarray, ...]:
    """Return the base 2 logarithm of each candidate's period, its merit, and each frame's highest correlation."""
    octaves, merits = np.zeros((len(centres), CANDIDATES)), np.full((len(centres), CANDIDATES), -1e3)
    highest = np.zeros(len(centres))
    reach = (WINDOW + longest) // 2 + 2
    energies, correlations = np.zeros(2 * reach + 1), np.zeros(longest + 2)
    for frame in range(len(centres)):
        _correlate(band[centres[frame] - reach : centres[frame] + reach], shortest - 1, energies, correlations)
        for lag in range(shortest, longest + 1):
            before, here, after = correlations[lag - 1], correlations[lag], correlations[lag + 1]
            if here > 0 and before < here >= after:
                offset = 0.5 * (before - after) / (before - 2 * here + after)
                height, octave = min(here + 0.25 * (after - before) * offset, 1.0), np.log2(lag + offset)
                highest[frame] = max(highest[frame], height)
                merit = height - OCTAVE_COST * (octave - np.log2(shortest))
                weakest = 1 + merits[frame, 1:].argmin()
                if merit > merits[frame, weakest]:
                    octaves[frame, weakest], merits[frame, weakest] = octave, merit
    return octaves, merits, highest


@kernel
def _best_path(octaves: np.ndarray, merits: np.ndarray) -> np.ndarray:
    """Choose each frame's candidate by Viterbi's algorithm, which accumulates into `merits`."""
    sources = np.zeros(merits.shape, np.int8)
    for frame in range(1, len(merits)):
        for now in range(CANDIDATES):
            best = -np.inf
            for before in range(CANDIDATES):
                if now > 0 and before > 0:
                    cost = JUMP_COST * abs(octaves[frame, now] - octaves[frame - 1, before])
                else:
                    cost = 0.0 if now == before else SWITCH_COST
                total = merits[frame - 1, before] - cost
                if total > best:
                    best, sources[frame, now] = total, before
            merits[frame, now] += best
    path = np.full(len(merits), merits[-1].argmax())
    for frame in range(len(merits) - 1, 0, -1):
        path[frame - 1] = sources[frame, path[frame]]
    return path


def track_pitch(
    samples: np.ndarray, rate: int, low_hz: float, high_hz: float, quietness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's F0 in Hz, which is NaN where it is unvoiced, and its periodicity from 0 to 1.

    A frame whose `quietness` is above 0 needs that much more correlation to be voiced.
    """
    frames = np.arange(frame_count(len(samples), rate))
    if not len(frames):
        return np.zeros(0), np.zeros(0)
    shortest, longest = int(RATE / high_hz), int(RATE / low_hz) + 1
    margin = WINDOW + longest
    band = _band(soxr.resample(np.ascontiguousarray(samples, np.float32), rate, RATE, "LQ"), _LOW_PASS, margin)
    centres = (frames * int(rate * SHIFT_SECONDS) + int(rate * FRAME_SECONDS) // 2) * RATE // rate
    octaves, merits, periodicity = _peaks(band, centres + margin, shortest, longest)
    merits[:, 0] = VOICING_THRESHOLD + quietness
    path = _best_path(octaves, merits)
    return np.where(path > 0, RATE / 2 ** octaves[frames, path], np.nan), periodicity
