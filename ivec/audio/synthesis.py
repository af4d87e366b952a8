"""A small source-filter voice: a train of glottal pulses and breath, through the resonances of a vowel."""

from dataclasses import dataclass

import numpy as np

RATE = 16000

_SLOT = 4096  # samples in the longest syllable
_NEUTRAL_FORMANTS = np.array([500.0, 1500, 2500, 3500, 4600])
_VOWELS = np.array(  # each formant, relative to the neutral vowel's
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
_FREQUENCIES = np.fft.rfftfreq(_SLOT, 1 / RATE).astype(np.float32)
_CONSONANT = 800  # samples


@dataclass(frozen=True)
class Voice:
    pitch: float
    formants: np.ndarray
    """Of the neutral vowel, in Hz."""
    articulation: float
    """How far vowels move from the neutral one."""
    breath: float
    intonation: float

    @classmethod
    def draw(cls, rng: np.random.Generator, *, female: bool, flatness: float = 0) -> "Voice":
        """A new speaker. As `flatness` rises from 0 to 1 the voice gets slacker, breathier and more monotonous."""
        tract = rng.normal(1.08 if female else 0.96, 0.02)
        return cls(
            pitch=(200 if female else 115) * rng.lognormal(0, 0.1),
            formants=_NEUTRAL_FORMANTS * tract * rng.normal(1, 0.015, len(_NEUTRAL_FORMANTS)),
            articulation=1 - 0.55 * flatness,
            breath=0.02 * 8**flatness,
            intonation=0.14 - 0.1 * flatness,
        )

    def speak(self, seconds: float, rng: np.random.Generator) -> np.ndarray:
        """About that long a run of syllables, peaking at 1."""
        lengths = rng.integers(_SLOT * 5 // 8, _SLOT, max(round(seconds * RATE / (_SLOT * 13 / 16)), 1))
        count = len(lengths)
        time = np.arange(_SLOT, dtype=np.float32)
        pitch = (self.pitch / RATE * rng.lognormal(0, self.intonation, (count, 1))).astype(np.float32)
        glide = rng.normal(0, self.intonation / _SLOT / 2, (count, 1)).astype(np.float32)
        pulses = np.diff(np.floor(pitch * time * (1 + glide * time)), prepend=np.float32(0))
        noise = rng.random((count, _SLOT), np.float32) - np.float32(0.5)
        sound = np.fft.irfft(np.fft.rfft(pulses + np.float32(self.breath) * noise) * self._vowels(count, rng))
        sound /= np.abs(sound).max(axis=1, keepdims=True)
        sound *= np.sin(np.pi * time / lengths[:, None].astype(np.float32))
        hiss = np.diff(noise[:, : _CONSONANT + 1]) * np.hanning(_CONSONANT)
        sound[:, :_CONSONANT] += hiss * rng.uniform(0, 0.25, (count, 1))
        sound *= rng.uniform(0.4, 1, (count, 1)).astype(np.float32)
        joined = np.concatenate([syllable[:length] for syllable, length in zip(sound, lengths, strict=True)])
        return joined / np.abs(joined).max()

    def _vowels(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The gain of `count` vowels at each frequency: two-pole resonators in series."""
        shapes = _VOWELS[rng.integers(len(_VOWELS), size=count)] ** self.articulation
        formants = (self.formants * shapes * rng.normal(1, 0.04, shapes.shape)).astype(np.float32)
        loss = np.ones((count, len(_FREQUENCIES)), np.float32)
        for formant, width in zip(formants.T[:, :, None], _BANDWIDTHS.tolist(), strict=True):
            ratio = _FREQUENCIES / formant
            loss *= (1 - ratio**2) ** 2 + (ratio * (width / formant)) ** 2
        # The floor stands for the resonances above the fifth; the rest is the slope of the source.
        return (1 / np.sqrt(loss) + 0.1) * _FREQUENCIES / (100 + _FREQUENCIES) / (1 + _FREQUENCIES / 1500)
