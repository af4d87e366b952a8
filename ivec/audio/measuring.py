"""Measures the level, variation, bandwidth and pitch movement of audio, from a sample of its frames.

`quality.py` says what each measurement means. A corpus can hold many thousands of short clips, so the arithmetic is in
kernels, which run on all cores.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.fft import rfft  # It is several times as fast as NumPy's.

from ivec.models._kernels.compiler import kernel

_FRAME_SECONDS = 0.064  # This resolves the harmonics of mains hum, which make shorter frames flutter.
_FEWEST_FRAMES, _MOST_FRAMES = 48, 256
_BAND_HZ = 125
_BINS_PER_BAND = round(_BAND_HZ * _FRAME_SECONDS)
_CLIFF_DB = 20
_SUSTAINED_DB = 1.75
_INAUDIBLE_DB = 70
_EMPTY_BAND_DB = 37
_LOWEST_HARMONIC_BIN, _HIGHEST_HARMONIC_BIN = round(500 * _FRAME_SECONDS), round(3000 * _FRAME_SECONDS)
_FORMANT_REACH_BINS = 8


def measure(segments: Sequence[np.ndarray], rate: int) -> tuple[float, float, float, float, float]:
    """Return the level, the loud level, the variation, the bandwidth and the steadiness of mono samples."""
    spectra, variances, loud = _sampled_spectra(segments, rate)
    return _measure(spectra, variances, loud, rate)


def is_sustained(segments: Sequence[np.ndarray], rate: int) -> bool:
    """Tell a held vowel or note from running speech, whose spectrum keeps changing its shape."""
    spectra, variances, _ = _sampled_spectra(segments, rate)
    power = _band_power(spectra[: len(variances)], rate)[:, : 4000 // _BAND_HZ]
    loud = power[power.sum(axis=1) >= np.median(power.sum(axis=1))]
    levels = 10 * np.log10(loud.reshape(len(loud), -1, 4).sum(axis=2) + 1e-20)
    shapes = levels - levels.mean(axis=1, keepdims=True)
    return bool(np.median(np.abs(shapes - np.median(shapes, axis=0))) < _SUSTAINED_DB)


def _sampled_spectra(segments: Sequence[np.ndarray], rate: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample up to a few hundred frames evenly. Return their spectra, their variances, and which are the louder half.

    The spectra go on with those of the frames that follow the loud ones.
    """
    size = round(_FRAME_SECONDS * rate)
    usable = [segment for segment in segments if len(segment) >= 2 * size]
    if not usable:
        joined = np.concatenate([*segments, np.zeros(0, np.float32)])
        usable = [np.pad(joined, (0, max(2 * size - len(joined), 0)))]
    positions = sum(len(segment) - 2 * size + 1 for segment in usable)
    step = max(positions // _MOST_FRAMES, min(size, positions // _FEWEST_FRAMES), size // 2)
    pairs, first, filled = np.empty((-(-positions // step), 2, size), np.float32), 0, 0
    for segment in usable:
        count = _cut_pairs(np.ascontiguousarray(segment, np.float32), first, step, pairs[filled:])
        first, filled = first + count * step - (len(segment) - 2 * size + 1), filled + count
    frames, variances, loud = _windowed(pairs, _window(size))
    return rfft(frames), variances, loud


@cache
def _window(size: int) -> np.ndarray:
    return np.blackman(size).astype(np.float32)


@kernel
def _cut_pairs(samples: np.ndarray, first: int, step: int, pairs: np.ndarray) -> int:
    """Fill `pairs` with two neighbouring frames at every step, each less its mean. Return their number."""
    size, count = pairs.shape[2], 0
    for start in range(first, len(samples) - 2 * size + 1, step):
        for half in range(2):
            source, frame, total = samples[start + half * size :], pairs[count, half], np.float32(0)
            for index in range(size):
                total += source[index]
            for index in range(size):
                frame[index] = source[index] - total / np.float32(size)
        count += 1
    return count


@kernel
def _windowed(pairs: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count, size = len(pairs), len(window)
    variances = np.empty(count, np.float32)
    for row in range(count):
        frame, total = pairs[row, 0], np.float32(0)
        for index in range(size):
            total += frame[index] * frame[index]
        variances[row] = total / size
    middle, loud, loud_count = _percentile(variances, 50), np.empty(count, np.int64), 0
    for row in range(count):
        loud[loud_count] = row
        loud_count += variances[row] >= middle
    frames = np.empty((count + loud_count, size), np.float32)
    for row in range(len(frames)):
        source, frame = pairs[row, 0] if row < count else pairs[loud[row - count], 1], frames[row]
        for index in range(size):
            frame[index] = source[index] * window[index]
    return frames, variances, loud[:loud_count]


@kernel
def _measure(
    spectra: np.ndarray, variances: np.ndarray, loud: np.ndarray, rate: int
) -> tuple[float, float, float, float, float]:
    power = _band_power(spectra[: len(variances)], rate)
    # Rumble makes the whole band vary, and leakage from hum makes the voice's band vary. Only speech does both.
    variation = min(_variation(_power_between(power, 0, rate)), _variation(_power_between(power, 250, 4000)))
    bandwidth = min(_bandwidth(power, rate), 4000.0 if _ends_at_4_khz(power) else np.inf)
    correlations = np.empty(len(loud), np.float32)
    for place, row in enumerate(loud):
        correlations[place] = _harmonic_correlation(spectra[row], spectra[len(variances) + place])
    level, peak = _decibels(variances.mean()), _decibels(_percentile(variances, 95))
    return level, peak, variation, bandwidth, _percentile(correlations, 50)


@kernel
def _percentile(values: np.ndarray, percent: int) -> float:
    """Do as `np.percentile` does, which takes many seconds to compile. There are too few values to need a sort."""
    place = percent / 100 * (len(values) - 1)
    below, above, rank = np.float32(np.inf), np.float32(np.inf), int(place)
    for value in values:
        up_to = 0
        for index in range(len(values)):
            up_to += values[index] <= value
        below = min(below, value) if up_to > rank else below
        above = min(above, value) if up_to > min(rank + 1, len(values) - 1) else above
    return float(below + (place - rank) * (above - below))


@kernel
def _decibels(power: float) -> float:
    return 10 * np.log10(power + 1e-20)


@kernel
def _band_power(spectra: np.ndarray, rate: int) -> np.ndarray:
    """Return the power in each band of each frame, with the shape (frames, bands). The last band takes what is left."""
    power = np.zeros((len(spectra), rate // 2 // _BAND_HZ), np.float32)
    for row, spectrum in enumerate(spectra):
        for band in range(power.shape[1]):
            stop = (band + 1) * _BINS_PER_BAND if band + 1 < power.shape[1] else len(spectrum)
            total = np.float32(0)
            for value in spectrum[band * _BINS_PER_BAND : stop]:
                total += value.real * value.real + value.imag * value.imag
            power[row, band] = total
    return power


@kernel
def _power_between(power: np.ndarray, low_hz: int, high_hz: int) -> np.ndarray:
    """Return each frame's power in this range of frequencies."""
    totals = np.zeros(len(power), np.float32)
    for row in range(len(power)):
        for band in range(low_hz // _BAND_HZ, min(high_hz // _BAND_HZ, power.shape[1])):
            totals[row] += power[row, band]
    return totals


@kernel
def _variation(frame_power: np.ndarray) -> float:
    levels = np.empty_like(frame_power)
    for row in range(len(levels)):
        levels[row] = _decibels(frame_power[row])
    return _percentile(levels, 90) - _percentile(levels, 10)


@kernel
def _harmonics(spectrum: np.ndarray) -> np.ndarray:
    """Return the levels from 500 to 3,000 Hz, less their mean over about 250 Hz, which removes the formants."""
    bins, width = spectrum[_LOWEST_HARMONIC_BIN:_HIGHEST_HARMONIC_BIN], 2 * _FORMANT_REACH_BINS + 1
    sums = np.zeros(len(bins) + 1)
    for index, value in enumerate(bins):
        power = value.real * value.real + value.imag * value.imag + np.float32(1e-20)
        sums[index + 1] = sums[index] + np.log(power) * (10 / np.log(10))
    harmonics = np.empty(len(bins) - width)
    for index in range(len(harmonics)):
        first, middle = index + 1, index + 1 + _FORMANT_REACH_BINS
        harmonics[index] = sums[middle + 1] - sums[middle] - (sums[first + width] - sums[first]) / width
    return harmonics


@kernel
def _harmonic_correlation(spectrum: np.ndarray, next_spectrum: np.ndarray) -> float:
    first, second = _harmonics(spectrum), _harmonics(next_spectrum)
    product = first_power = second_power = 0.0
    for index in range(len(first)):
        product += first[index] * second[index]
        first_power += first[index] * first[index]
        second_power += second[index] * second[index]
    return product / (np.sqrt(first_power) + 1e-3) / (np.sqrt(second_power) + 1e-3)


@kernel
def _ends_at_4_khz(power: np.ndarray) -> bool:
    """Recognise upsampled telephone audio by its lack of fricatives, though leakage or hiss may hide the cliff."""
    if power.shape[1] < 5500 // _BAND_HZ:
        return False
    within, above = _percentile(_power_between(power, 2375, 3375), 95), _power_between(power, 4500, 5500)
    background, peak = _percentile(above, 25), _percentile(above, 95)
    # Steady noise can hide speech that is up to 15 dB weaker than itself.
    speech_above = max(peak - 3 * background, 0.03 * peak)
    return _decibels(speech_above) < _decibels(within) - _EMPTY_BAND_DB


@kernel
def _bandwidth(power: np.ndarray, rate: int) -> float:
    """Find the cliff that a filter leaves in the long-term spectrum. It shows even above rounding noise."""
    levels = np.empty(power.shape[1], np.float32)
    for band in range(len(levels)):
        # In a mean, a few clicks would fill the empty band.
        levels[band] = _decibels(_percentile(_power_between(power, band * _BAND_HZ, (band + 1) * _BAND_HZ), 90))
    inaudible = levels.max() - _INAUDIBLE_DB
    for band in range(1500 // _BAND_HZ, len(levels)):
        loudest, below = levels[band:].max(), levels[band - 1000 // _BAND_HZ : band - 250 // _BAND_HZ]
        is_drop = loudest < _percentile(below, 50) - _CLIFF_DB
        if (is_drop and loudest - _percentile(levels[band:], 50) < _CLIFF_DB / 4) or loudest < inaudible:
            return float(band * _BAND_HZ)
    return rate / 2
