"""Whether audio is speech that a model can judge: its level, its variation and its bandwidth."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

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


class Quality(NamedTuple):
    seconds: float
    level: float
    """The mean power in dB relative to full scale."""
    loud: float
    """The power of the loud frames, in the same unit."""
    variation: float
    """In dB, between the quiet frames and the loud ones."""
    bandwidth: float
    """The frequency in Hz above which the audio holds nothing, or half the rate."""

    @classmethod
    def of(cls, segments: Sequence[np.ndarray], rate: int) -> "Quality":
        frames = _frames(segments, rate)
        variances, power = frames.var(axis=1), _band_power(frames, rate)
        # Rumble below the voice's range wanders by itself, while hum leaves only leakage above it: ask both.
        totals = _decibels(np.array([power.sum(axis=1), power[:, 250 // _BAND_HZ : 4000 // _BAND_HZ].sum(axis=1)]))
        return cls(
            seconds=sum(map(len, segments)) / rate,
            level=float(_decibels(variances.mean())),
            loud=float(_decibels(np.percentile(variances, 95))),
            variation=float(np.ptp(np.percentile(totals, [10, 90], axis=1), axis=0).min()),
            bandwidth=_bandwidth(power, rate),
        )

    def check(self, name: str, *, expected_bandwidth: float) -> None:
        """Refuse audio on which a score would mean nothing."""
        if self.seconds < MIN_SPEECH_SECONDS:
            raise IvecError(
                f"{name} has too little speech: {self.seconds:.1f} s, where at least {MIN_SPEECH_SECONDS} s are "
                "needed. Give a longer recording, and check its transcript and channel."
            )
        if self.loud < _SILENCE_DB:
            raise IvecError(f"{name} is silent. Check the recording and its channel.")
        if self.variation < _MIN_VARIATION_DB:
            raise IvecError(f"{name} holds a steady hum or noise, not speech. Check the recording and its channel.")
        if self.bandwidth < MIN_BANDWIDTH_SHARE * expected_bandwidth:
            raise IvecError(
                f"{name} has a bandwidth of {self.bandwidth:.0f} Hz, far below the model's {expected_bandwidth:.0f} "
                "Hz. Use the original recording, or for telephone audio train a model with --set audio.rate=8000."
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


def _bandwidth(power: np.ndarray, rate: int) -> float:
    """A filter leaves a cliff in the long-term spectrum, which shows even above a floor of rounding noise."""
    levels = _decibels(np.percentile(power, 90, axis=0))  # not the mean: a few clicks would fill the empty band
    loudest_above, levels = np.maximum.accumulate(levels[::-1])[::-1].tolist(), levels.tolist()
    for band in range(1500 // _BAND_HZ, len(levels)):
        loudest, below = loudest_above[band], levels[band - 1000 // _BAND_HZ : band - 250 // _BAND_HZ]
        cliff = loudest < median(below) - _CLIFF_DB and loudest - median(levels[band:]) < _CLIFF_DB / 4
        if cliff or loudest < loudest_above[0] - _INAUDIBLE_DB:
            return float(band * _BAND_HZ)
    return rate / 2
