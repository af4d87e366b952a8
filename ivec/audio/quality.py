"""Measures the level, variation, bandwidth and pitch movement of audio, to tell whether a model can score it."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ivec.errors import NotSpeechError

MIN_SPEECH_SECONDS = 1.5
MIN_VARIATION_DB = 5.0
MIN_BANDWIDTH_SHARE = 0.6
"""Telephone audio has just over half of the band of 16 kHz speech."""
MAX_STEADINESS = 0.62
"""Speech stays below this even in a reverberant room, and most music lies far above it."""

_SILENCE_DB = -85
_FRAME_SECONDS = 0.064  # This resolves the harmonics of mains hum, which make shorter frames flutter.
_FEWEST_FRAMES, _MOST_FRAMES = 48, 256
_BAND_HZ = 125
_CLIFF_DB = 20
_SUSTAINED_DB = 1.75
_INAUDIBLE_DB = 70
_EMPTY_BAND_DB = 37
_STEADINESS_MARGIN = 0.2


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
    steadiness
        How far the harmonics stay in place from one frame to the next, as a correlation. A musical note gives nearly 1.
    """

    seconds: float
    level: float
    loud: float
    variation: float
    bandwidth: float
    steadiness: float

    @classmethod
    def of(cls, segments: Sequence[np.ndarray], rate: int) -> Quality:
        """Measure segments of mono samples at `rate`."""
        frames, next_frames = _sampled_frames(segments, rate)
        spectra = _spectra(frames)
        variances, power = np.vecdot(frames, frames) / frames.shape[1], _band_power(spectra, rate)
        middle, peak = _percentiles(variances, 50, 95)
        loud = variances >= middle
        # Rumble makes the whole band vary, and leakage from hum makes the voice's band vary. Only speech does both.
        voice_band = power[:, 250 // _BAND_HZ : 4000 // _BAND_HZ]
        frame_levels = _decibels(np.column_stack([power.sum(axis=1), voice_band.sum(axis=1)]))
        quiet_levels, loud_levels = _percentiles(frame_levels, 10, 90)
        return cls(
            seconds=sum(map(len, segments)) / rate,
            level=float(_decibels(variances.mean())),
            loud=float(_decibels(peak)),
            variation=float((loud_levels - quiet_levels).min()),
            bandwidth=min(_bandwidth(power, rate), 4000.0 if _ends_at_4_khz(power) else math.inf),
            steadiness=_steadiness(spectra[loud], _spectra(next_frames[loud])),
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
            raise NotSpeechError(
                f"{name} has too little speech: {shown:g} s, where at least {limits.seconds:.2g} s are "
                "needed. Give a longer recording, and check its transcript and channel."
            )
        if self.loud < _SILENCE_DB:
            raise NotSpeechError(f"{name} is silent. Check the recording and its channel.")
        if self.variation < limits.variation:
            raise NotSpeechError(
                f"{name} holds a steady hum or noise, not speech. Check the recording and its channel."
            )
        if self.bandwidth < MIN_BANDWIDTH_SHARE * limits.bandwidth:
            raise NotSpeechError(
                f"{name} has a bandwidth of {self.bandwidth:.0f} Hz, far below the model's {limits.bandwidth:.0f} "
                "Hz. Use the original recording, or a model that was trained on narrow-band audio such as this."
            )
        if self.steadiness > limits.steadiness:
            raise NotSpeechError(
                f"{name} holds steady notes, as music or a held vowel does, and the model was trained on speech whose "
                "pitch moves. Check the recording, and cut out any music."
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
    steadiness
        The most that the harmonics may stay in place.
    """

    seconds: float = MIN_SPEECH_SECONDS
    variation: float = MIN_VARIATION_DB
    bandwidth: float = 0.0
    steadiness: float = 1.0

    @classmethod
    def of(cls, training: Sequence[Quality]) -> SpeechLimits:
        """Accept whatever is like a twentieth of the training sessions, so that a few bad ones widen nothing."""
        if not training:
            return cls()
        rare = Quality(*np.percentile(training, 5, axis=0, method="higher").tolist())
        variation = MIN_VARIATION_DB if rare.variation > 2 * MIN_VARIATION_DB else 0.0
        steady = float(np.percentile([quality.steadiness for quality in training], 95, method="lower"))
        steadiness = max(MAX_STEADINESS, steady + _STEADINESS_MARGIN) if variation else 1.0
        return cls(min(MIN_SPEECH_SECONDS, rare.seconds / 2), variation, rare.bandwidth, steadiness)


def is_sustained(segments: Sequence[np.ndarray], rate: int) -> bool:
    """Tell a held vowel or note from running speech, whose spectrum keeps changing its shape."""
    power = _band_power(_spectra(_sampled_frames(segments, rate)[0]), rate)[:, : 4000 // _BAND_HZ]
    loud = power[power.sum(axis=1) >= np.median(power.sum(axis=1))]
    levels = _decibels(loud.reshape(len(loud), -1, 4).sum(axis=2))
    shapes = levels - levels.mean(axis=1, keepdims=True)
    return bool(np.median(np.abs(shapes - np.median(shapes, axis=0))) < _SUSTAINED_DB)


def _sampled_frames(segments: Sequence[np.ndarray], rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to a few hundred frames, spread evenly, and the frames that follow them. Each has no mean."""
    size = round(_FRAME_SECONDS * rate)
    pair = 2 * size
    usable = [segment for segment in segments if len(segment) >= pair]
    if not usable:
        joined = np.concatenate([*segments, np.zeros(0, np.float32)])
        usable = [np.pad(joined, (0, max(pair - len(joined), 0)))]
    edges = np.cumsum([0, *(len(segment) - pair + 1 for segment in usable)])
    step = max(edges[-1] // _MOST_FRAMES, min(size, edges[-1] // _FEWEST_FRAMES), size // 2)
    pairs = np.concatenate(
        [
            sliding_window_view(segment, pair)[-edge % step :: step]
            for segment, edge in zip(usable, edges.tolist(), strict=False)
        ]
    ).reshape(-1, 2, size)
    pairs -= pairs.mean(axis=2, keepdims=True)
    return pairs[:, 0], pairs[:, 1]


def _percentiles(values: np.ndarray, *percents: float) -> list[np.ndarray]:
    """Do as `np.percentile` does along the first axis. Its overhead would be most of the time for a short clip."""
    ordered = np.sort(values, axis=0)
    places = (math.modf(percent / 100 * (len(values) - 1)) for percent in percents)
    return [(1 - part) * ordered[int(at)] + part * ordered[min(int(at) + 1, len(values) - 1)] for part, at in places]


@cache
def _window(size: int) -> np.ndarray:
    return np.blackman(size).astype(np.float32)


def _spectra(frames: np.ndarray) -> np.ndarray:
    """Return the power spectrum of each frame."""
    from scipy.fft import rfft  # It is slow to import, and then several times as fast as NumPy's.

    spectra = rfft(frames * _window(frames.shape[1]))
    return spectra.real**2 + spectra.imag**2


def _band_power(spectra: np.ndarray, rate: int) -> np.ndarray:
    """Return the power in each band of each frame, with the shape (frames, bands)."""
    edges = np.arange(rate // 2 // _BAND_HZ) * round(_BAND_HZ * _FRAME_SECONDS)
    return np.add.reduceat(spectra, edges, axis=1)


def _steadiness(spectra: np.ndarray, next_spectra: np.ndarray) -> float:
    """Correlate the harmonics between 500 and 3,000 Hz of neighbouring frames, and return the median."""
    bins = slice(round(500 * _FRAME_SECONDS), round(3000 * _FRAME_SECONDS))
    levels = _decibels(np.array([spectra[:, bins], next_spectra[:, bins]]))
    # Less the mean over about 250 Hz around each bin, the harmonics remain and the formants go.
    sums = np.cumsum(levels, axis=2)
    harmonics = levels[..., 9:-8] - (sums[..., 17:] - sums[..., :-17]) / 17
    harmonics /= np.sqrt(np.vecdot(harmonics, harmonics))[..., None] + 1e-3
    return float(_percentiles(np.vecdot(*harmonics), 50)[0])


def _ends_at_4_khz(power: np.ndarray) -> bool:
    """Recognise upsampled telephone audio by its lack of fricatives, though leakage or hiss may hide the cliff."""
    if power.shape[1] < 5500 // _BAND_HZ:
        return False
    (within,) = _percentiles(power[:, 2375 // _BAND_HZ : 3375 // _BAND_HZ].sum(axis=1), 95)
    background, peak = _percentiles(power[:, 4500 // _BAND_HZ : 5500 // _BAND_HZ].sum(axis=1), 25, 95)
    # Steady noise can hide speech that is up to 15 dB weaker than itself.
    speech_above = max(peak - 3 * background, 0.03 * peak)
    return bool(_decibels(speech_above) < _decibels(within) - _EMPTY_BAND_DB)


def _decibels(power: np.ndarray | float) -> np.ndarray:
    return 10 * np.log10(power + 1e-20)


def _bandwidth(power: np.ndarray, rate: int) -> float:
    """Find the cliff that a filter leaves in the long-term spectrum. It shows even above rounding noise."""
    spectrum = _decibels(_percentiles(power, 90)[0])  # In a mean, a few clicks would fill the empty band.
    levels = spectrum.tolist()
    loudest_above = np.maximum.accumulate(spectrum[::-1])[::-1].tolist()
    for band in range(1500 // _BAND_HZ, len(levels)):
        loudest, below = loudest_above[band], levels[band - 1000 // _BAND_HZ : band - 250 // _BAND_HZ]
        cliff = loudest < median(below) - _CLIFF_DB and loudest - median(levels[band:]) < _CLIFF_DB / 4
        if cliff or loudest < loudest_above[0] - _INAUDIBLE_DB:
            return float(band * _BAND_HZ)
    return rate / 2
