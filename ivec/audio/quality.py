"""The level, variation, bandwidth and pitch movement of audio, which tell whether a model can score it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ivec.errors import NotSpeechError

MIN_SPEECH_SECONDS = 1.5
MIN_VARIATION_DB = 5.0
MIN_BANDWIDTH_SHARE = 0.6
"""Telephone audio has just over half of the band of 16 kHz speech."""
MAX_STEADINESS = 0.62
"""Speech stays below this even in a reverberant room, and most music lies far above it."""

_SILENCE_DB = -85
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
        from ivec.audio.measuring import measure  # numba is slow to import.

        return cls(sum(map(len, segments)) / rate, *measure(segments, rate))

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
