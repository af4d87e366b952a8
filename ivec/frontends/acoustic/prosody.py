"""Pitch, voicing and energy."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ivec.errors import IvecError
from ivec.frontends.acoustic.spectral import Mfcc
from ivec.frontends.base import Frontend, SegmentFeatures, SessionReader

LOUD_PERCENTILE = 95
QUIET_DECIBELS = (25, 40)
"""Below the session's loud frames: where voicing starts to be doubted, and where hum must not pass for it."""


@dataclass(frozen=True, kw_only=True)
class Prosody(Frontend):
    low_hz: Annotated[float, Meta(ge=40, le=1000)] = 60
    high_hz: Annotated[float, Meta(ge=40, le=1000)] = 500

    def __post_init__(self) -> None:
        if self.low_hz >= self.high_hz:
            raise IvecError(
                f"frontend.options: prosody seeks pitch from {self.low_hz:g} to {self.high_hz:g} Hz. "
                "Set low_hz below high_hz."
            )

    @property
    def dims(self) -> int:
        return 3

    def measure(self, segments: list[np.ndarray]) -> list[np.ndarray]:
        """For each segment, (frames, 3): log F0, which is NaN where unvoiced, voicing, and log energy."""
        from ivec.frontends.acoustic.pitch import track_pitch  # numba is slow to import

        energy_alone = Mfcc(rate=self.rate, cepstra=1)
        energies = [energy_alone.frames(samples)[:, 0] for samples in segments]
        every_energy = np.concatenate(energies)
        loud = np.percentile(every_energy, LOUD_PERCENTILE) if len(every_energy) else 0
        measured = []
        for samples, energy in zip(segments, energies, strict=True):
            quietness = np.interp((loud - energy) * 10 / np.log(10), QUIET_DECIBELS, (0, 0.5))
            pitch, voicing = track_pitch(samples, self.rate, self.low_hz, self.high_hz, quietness)
            measured.append(np.stack([np.log(pitch), voicing, energy], axis=1, dtype=np.float32))
        return measured

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        """Pitch runs straight through unvoiced frames, so a segment with no voice takes its neighbours'."""
        pieces = list(map(SegmentFeatures, take.speech.starts, self.measure(take.speech.segments)))
        pitch = np.concatenate([piece.frames[:, 0] for piece in pieces])
        voiced, numbers = ~np.isnan(pitch), np.arange(len(pitch))
        if voiced.any():
            pitch = np.interp(numbers, numbers[voiced], pitch[voiced])
        else:
            take.counts["{} session(s) have no voiced frame, so their pitch is the middle of its range"] += 1
            pitch[:] = np.log(self.low_hz * self.high_hz) / 2
        ends = np.cumsum([len(piece.frames) for piece in pieces])
        for piece, own in zip(pieces, np.split(pitch, ends[:-1]), strict=True):
            piece.frames[:, 0] = own
        return pieces
