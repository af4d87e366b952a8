"""A small source-filter synthesiser, which passes glottal pulses and breath through the resonances of vowels."""

from dataclasses import dataclass

import numpy as np

RATE = 16000

_SYLLABLE_SAMPLES = 4096  # No syllable is longer.
_NEUTRAL_FORMANTS = np.array([500.0, 1500, 2500, 3500, 4600])
_VOWELS = np.array(  # Each row has a vowel's formants, relative to those of the neutral vowel.
    [
        [0.58, 1.50, 1.18, 1.03, 1],
        [0.85, 1.30, 1.03, 1.00, 1],
        [1.30, 1.14, 0.97, 1.00, 1],
        [1.48, 0.78, 0.99, 0.98, 1],
        [1.05, 0.60, 0.97, 0.97, 1],
        [0.62, 0.62, 0.91, 0.97, 1],
    ]
)
_BANDWIDTHS = np.array([90.0, 120, 170, 250, 350])
_FREQUENCIES = np.fft.rfftfreq(_SYLLABLE_SAMPLES, 1 / RATE).astype(np.float32)
_CONSONANT_SAMPLES = 800


@dataclass(frozen=True)
class Voice:
    """A synthetic speaker.

    Parameters
    ----------
    pitch
        The median fundamental frequency in Hz.
    formants
        The formants of the neutral vowel in Hz.
    articulation
        How far the vowels move from the neutral one. At 0 they are all the same.
    breath
        The amplitude of the noise, relative to the glottal pulses.
    intonation
        The standard deviation of the log pitch from syllable to syllable.
    """

    pitch: float
    formants: np.ndarray
    articulation: float
    breath: float
    intonation: float

    @classmethod
    def draw(cls, rng: np.random.Generator, *, female: bool, flatness: float = 0) -> Voice:
        """Draw a speaker. As `flatness` rises from 0 to 1, the voice gets slacker, breathier and more monotonous."""
        tract = rng.normal(1.08 if female else 0.96, 0.02)
        return cls(
            pitch=(200 if female else 115) * rng.lognormal(0, 0.1),
            formants=_NEUTRAL_FORMANTS * tract * rng.normal(1, 0.015, len(_NEUTRAL_FORMANTS)),
            articulation=1 - 0.55 * flatness,
            breath=0.02 * 8**flatness,
            intonation=0.14 - 0.1 * flatness,
        )

    def speak(self, seconds: float, rng: np.random.Generator) -> np.ndarray:
        """Return a run of syllables that lasts about `seconds` and peaks at 1."""
        shortest = _SYLLABLE_SAMPLES * 5 // 8
        mean_length = (shortest + _SYLLABLE_SAMPLES) / 2
        count = max(round(seconds * RATE / mean_length), 1)
        lengths = rng.integers(shortest, _SYLLABLE_SAMPLES, count)
        time = np.arange(_SYLLABLE_SAMPLES, dtype=np.float32)
        pitch = (self.pitch / RATE * rng.lognormal(0, self.intonation, (count, 1))).astype(np.float32)
        glide = rng.normal(0, self.intonation / _SYLLABLE_SAMPLES / 2, (count, 1)).astype(np.float32)
        pulses = np.diff(np.floor(pitch * time * (1 + glide * time)), prepend=np.float32(0))
        noise = rng.random((count, _SYLLABLE_SAMPLES), np.float32) - np.float32(0.5)
        sound = np.fft.irfft(np.fft.rfft(pulses + np.float32(self.breath) * noise) * self._vowel_gains(count, rng))
        sound /= np.abs(sound).max(axis=1, keepdims=True)
        sound *= np.sin(np.pi * time / lengths[:, None].astype(np.float32))
        hiss = np.diff(noise[:, : _CONSONANT_SAMPLES + 1]) * np.hanning(_CONSONANT_SAMPLES)
        sound[:, :_CONSONANT_SAMPLES] += hiss * rng.uniform(0, 0.25, (count, 1))
        sound *= rng.uniform(0.4, 1, (count, 1)).astype(np.float32)
        joined = np.concatenate([syllable[:length] for syllable, length in zip(sound, lengths, strict=True)])
        return joined / np.abs(joined).max()

    def _vowel_gains(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the gain at each frequency of `count` random vowels, each a series of two-pole resonators."""
        shapes = _VOWELS[rng.integers(len(_VOWELS), size=count)] ** self.articulation
        formants = (self.formants * shapes * rng.normal(1, 0.04, shapes.shape)).astype(np.float32)
        loss = np.ones((count, len(_FREQUENCIES)), np.float32)
        for formant, width in zip(formants.T[:, :, None], _BANDWIDTHS.tolist(), strict=True):
            ratio = _FREQUENCIES / formant
            loss *= (1 - ratio**2) ** 2 + (ratio * (width / formant)) ** 2
        # The floor stands for the resonances above the fifth; the rest is the slope of the source.
        return (1 / np.sqrt(loss) + 0.1) * _FREQUENCIES / (100 + _FREQUENCIES) / (1 + _FREQUENCIES / 1500)
