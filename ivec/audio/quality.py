"""Whether audio is speech that a model can judge: its level, its variation and its bandwidth."""

from collections.abc import Sequence

import numpy as np

from ivec.errors import IvecError

MIN_SPEECH_SECONDS = 1.5
MIN_BANDWIDTH_SHARE = 0.6
"""Telephone audio has just over half of the band of 16 kHz speech."""

_SILENCE_DB = -85
_MIN_VARIATION_DB = 5
_FRAME_SECONDS = 0.064  # resolves the harmonics of mains hum, which make shorter frames flutter
_FRAMES = 256
_BAND_HZ = 125
_CLIFF_DB = 20
_INAUDIBLE_DB = 70


def bandwidth(segments: Sequence[np.ndarray], rate: int) -> float:
    """The frequency in Hz above which the audio holds nothing, or half the rate."""
    return _bandwidth(_band_power(_frames(segments, rate), rate), rate)


def level(segments: Sequence[np.ndarray], rate: int) -> float:
    """The mean power in dB relative to full scale."""
    return float(_decibels(_frames(segments, rate).var(axis=1).mean()))


def check_speech(name: str, segments: Sequence[np.ndarray], rate: int, *, expected_bandwidth: float) -> None:
    """Refuse audio on which a score would mean nothing."""
    seconds = sum(map(len, segments)) / rate
    if seconds < MIN_SPEECH_SECONDS:
        raise IvecError(
            f"{name} has too little speech: {seconds:.1f} s, where at least {MIN_SPEECH_SECONDS} s are needed. "
            "Give a longer recording, and check its transcript and channel."
        )
    frames = _frames(segments, rate)
    if _decibels(np.percentile(frames.var(axis=1), 95)) < _SILENCE_DB:
        raise IvecError(f"{name} is silent. Check the recording and its channel.")
    power = _band_power(frames, rate)
    # Rumble below the voice's range wanders by itself, while hum leaves only leakage above it: ask both.
    if min(_variation(power), _variation(power[:, 250 // _BAND_HZ : 4000 // _BAND_HZ])) < _MIN_VARIATION_DB:
        raise IvecError(f"{name} holds a steady hum or noise, not speech. Check the recording and its channel.")
    found = _bandwidth(power, rate)
    if found < MIN_BANDWIDTH_SHARE * expected_bandwidth:
        raise IvecError(
            f"{name} has a bandwidth of {found:.0f} Hz, far below the model's {expected_bandwidth:.0f} Hz. "
            "Use the original recording, or for telephone audio train a model with --set audio.rate=8000."
        )


def _frames(segments: Sequence[np.ndarray], rate: int) -> np.ndarray:
    """A few frames, spread evenly over the audio."""
    size = round(_FRAME_SECONDS * rate)
    whole = [segment for segment in segments if len(segment) >= size]
    if not whole:
        joined = np.concatenate([*segments, np.zeros(0, np.float32)])
        whole = [np.pad(joined, (0, max(size - len(joined), 0)))]
    edges = np.cumsum([0, *(len(segment) - size + 1 for segment in whole)])
    starts = np.arange(0, edges[-1], max(edges[-1] // _FRAMES, size // 2))
    owners = np.searchsorted(edges, starts, side="right") - 1
    return np.stack([whole[owner][at : at + size] for owner, at in zip(owners, starts - edges[owners], strict=True)])


def _band_power(frames: np.ndarray, rate: int) -> np.ndarray:
    """(frames, bands)"""
    size = frames.shape[1]
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * np.blackman(size).astype(np.float32))
    edges = np.arange(rate // 2 // _BAND_HZ) * _BAND_HZ * size // rate
    return np.add.reduceat(spectra.real**2 + spectra.imag**2, edges, axis=1)


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-20)


def _variation(power: np.ndarray) -> float:
    quiet, loud = np.percentile(_decibels(power.sum(axis=1)), [10, 90])
    return float(loud - quiet)


def _bandwidth(power: np.ndarray, rate: int) -> float:
    """A filter leaves a cliff in the long-term spectrum, which shows even above a floor of rounding noise."""
    levels = _decibels(np.percentile(power, 90, axis=0))  # not the mean: a few clicks would fill the empty band
    loudest_above = np.maximum.accumulate(levels[::-1])[::-1]
    for band in range(1500 // _BAND_HZ, len(levels)):
        below = levels[band - 1000 // _BAND_HZ : band - 250 // _BAND_HZ]
        flat_above = loudest_above[band] - np.median(levels[band:]) < _CLIFF_DB / 4
        if loudest_above[band] < levels.max() - _INAUDIBLE_DB or (
            flat_above and loudest_above[band] < np.median(below) - _CLIFF_DB
        ):
            return float(band * _BAND_HZ)
    return rate / 2
