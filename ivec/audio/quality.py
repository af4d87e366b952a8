"""Measures the level, variation and bandwidth of audio, to tell whether it is speech that a model can score."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from ivec.errors import IvecError

MIN_SPEECH_SECONDS = 1.5
MIN_VARIATION_DB = 5.0
MIN_BANDWIDTH_SHARE = 0.6
"""Telephone audio has just over half of the band of 16 kHz speech."""

_SILENCE_DB = -85
_FRAME_SECONDS = 0.064  # This resolves the harmonics of mains hum, which make shorter frames flutter.
_FRAMES = 256
_BAND_HZ = 125
_CLIFF_DB = 20
_SUSTAINED_DB = 1.75
_INAUDIBLE_DB = 70


class Quality(NamedTuple):
    """Measurements of a session's speech.

    Attributes
    ----------
    seconds
        The amount of speech.
    level
        The mean power, in dB relative to full scale.
    loud
        The power of the loud frames, in the same unit.
    variation
        The difference in dB between the quiet frames and the loud ones.
    bandwidth
        The frequency in Hz above which the audio holds nothing, or half the rate.
    """

    seconds: float
    level: float
    loud: float
    variation: float
    bandwidth: float

    @classmethod
    def of(cls, segments: Sequence[np.ndarray], rate: int) -> Quality:
        """Measure segments of mono samples at `rate`."""
        frames = _sampled_frames(segments, rate)
        variances, power = frames.var(axis=1), _band_power(frames, rate)
        # Rumble makes the whole band vary, and leakage from hum makes the voice's band vary. Only speech does both.
        voice_band = power[:, 250 // _BAND_HZ : 4000 // _BAND_HZ]
        frame_levels = _decibels(np.array([power.sum(axis=1), voice_band.sum(axis=1)]))
        quiet_levels, loud_levels = np.percentile(frame_levels, [10, 90], axis=1)
        return cls(
            seconds=sum(map(len, segments)) / rate,
            level=float(_decibels(variances.mean())),
            loud=float(_decibels(np.percentile(variances, 95))),
            variation=float((loud_levels - quiet_levels).min()),
            bandwidth=_bandwidth(power, rate),
        )

    def check(self, name: str, limits: SpeechLimits) -> None:
        """Refuse audio on which a score would mean nothing.

        Parameters
        ----------
        name
            What the message calls the audio.
        limits
            What the model accepts.
        """
        if self.seconds < limits.seconds:
            shown = math.floor(round(100 * self.seconds, 6)) / 100  # rounding up could reach the limit
            raise IvecError(
                f"{name} has too little speech: {shown:g} s, where at least {limits.seconds:.2g} s are "
                "needed. Give a longer recording, and check its transcript and channel."
            )
        if self.loud < _SILENCE_DB:
            raise IvecError(f"{name} is silent. Check the recording and its channel.")
        if self.variation < limits.variation:
            raise IvecError(f"{name} holds a steady hum or noise, not speech. Check the recording and its channel.")
        if self.bandwidth < MIN_BANDWIDTH_SHARE * limits.bandwidth:
            raise IvecError(
                f"{name} has a bandwidth of {self.bandwidth:.0f} Hz, far below the model's {limits.bandwidth:.0f} "
                "Hz. Use the original recording, or a model that was trained on narrow-band audio such as this."
            )


class SpeechLimits(NamedTuple):
    """What a model accepts. The defaults suit running speech, and `of` widens them for short clips or steady vowels.

    Attributes
    ----------
    seconds
        The least amount of speech.
    variation
        The least difference in dB between the quiet frames and the loud ones.
    bandwidth
        The bandwidth in Hz of the training speech, or 0 to accept any.
    """

    seconds: float = MIN_SPEECH_SECONDS
    variation: float = MIN_VARIATION_DB
    bandwidth: float = 0.0

    @classmethod
    def of(cls, training: Sequence[Quality]) -> SpeechLimits:
        """Accept whatever is like a twentieth of the training sessions, so that a few bad ones widen nothing."""
        if not training:
            return cls()
        rare = Quality(*np.percentile(training, 5, axis=0, method="higher").tolist())
        variation = MIN_VARIATION_DB if rare.variation > 2 * MIN_VARIATION_DB else 0.0
        return cls(min(MIN_SPEECH_SECONDS, rare.seconds / 2), variation, rare.bandwidth)


def is_sustained(segments: Sequence[np.ndarray], rate: int) -> bool:
    """Tell a held vowel or note from running speech, whose spectrum keeps changing its shape."""
    power = _band_power(_sampled_frames(segments, rate), rate)[:, : 4000 // _BAND_HZ]
    loud = power[power.sum(axis=1) >= np.median(power.sum(axis=1))]
    levels = _decibels(loud.reshape(len(loud), -1, 4).sum(axis=2))
    shapes = levels - levels.mean(axis=1, keepdims=True)
    return bool(np.median(np.abs(shapes - np.median(shapes, axis=0))) < _SUSTAINED_DB)


def _sampled_frames(segments: Sequence[np.ndarray], rate: int) -> np.ndarray:
    """Return a few hundred frames, spread evenly over the audio."""
    size = round(_FRAME_SECONDS * rate)
    usable = [segment for segment in segments if len(segment) >= size]
    if not usable:
        joined = np.concatenate([*segments, np.zeros(0, np.float32)])
        usable = [np.pad(joined, (0, max(size - len(joined), 0)))]
    edges = np.cumsum([0, *(len(segment) - size + 1 for segment in usable)])
    starts = np.arange(0, edges[-1], max(edges[-1] // _FRAMES, size // 2))
    indices = np.searchsorted(edges, starts, side="right") - 1
    offsets = starts - edges[indices]
    return np.stack([usable[index][offset : offset + size] for index, offset in zip(indices, offsets, strict=True)])


def _band_power(frames: np.ndarray, rate: int) -> np.ndarray:
    """Return the power in each band of each frame, with the shape (frames, bands)."""
    size = frames.shape[1]
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * np.blackman(size).astype(np.float32))
    edges = np.arange(rate // 2 // _BAND_HZ) * _BAND_HZ * size // rate
    return np.add.reduceat(spectra.real**2 + spectra.imag**2, edges, axis=1)


def _decibels(power: np.ndarray | float) -> np.ndarray:
    return 10 * np.log10(power + 1e-20)


def _bandwidth(power: np.ndarray, rate: int) -> float:
    """Find the cliff that a filter leaves in the long-term spectrum. It shows even above rounding noise."""
    spectrum = _decibels(np.percentile(power, 90, axis=0))  # In a mean, a few clicks would fill the empty band.
    levels = spectrum.tolist()
    loudest_above = np.maximum.accumulate(spectrum[::-1])[::-1].tolist()
    for band in range(1500 // _BAND_HZ, len(levels)):
        loudest, below = loudest_above[band], levels[band - 1000 // _BAND_HZ : band - 250 // _BAND_HZ]
        cliff = loudest < median(below) - _CLIFF_DB and loudest - median(levels[band:]) < _CLIFF_DB / 4
        if cliff or loudest < loudest_above[0] - _INAUDIBLE_DB:
            return float(band * _BAND_HZ)
    return rate / 2
