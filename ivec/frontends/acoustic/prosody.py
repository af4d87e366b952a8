"""The front-end `prosody`, whose frames hold pitch, voicing and energy."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ivec.errors import IvecError
from ivec.frontends.acoustic.mfcc import Mfcc
from ivec.frontends.base import Frontend, SegmentFeatures, SessionReader
from ivec.notes import Note

LOUD_PERCENTILE = 95
QUIET_DECIBELS = (25, 40)
"""Over this range below the session's loud frames, the threshold for voicing rises, so that hum does not pass it."""


@dataclass(frozen=True, kw_only=True)
class Prosody(Frontend):
    """Log F0, voicing and log energy. The pitch is sought from `low_hz` to `high_hz`."""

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
        """Return each segment's (frames, 3) log F0, voicing and log energy. Log F0 is NaN where it is unvoiced."""
        from ivec.frontends.acoustic.pitch import track_pitch  # numba is slow to import

        energy_alone = Mfcc(rate=self.rate, cepstra=1)
        energies = [energy_alone.frames(samples)[:, 0] for samples in segments]
        all_energies = np.concatenate(energies)
        loud = np.percentile(all_energies, LOUD_PERCENTILE) if len(all_energies) else 0
        measured = []
        for samples, energy in zip(segments, energies, strict=True):
            quietness = np.interp((loud - energy) * 10 / np.log(10), QUIET_DECIBELS, (0, 0.5))
            pitch, voicing = track_pitch(samples, self.rate, self.low_hz, self.high_hz, quietness)
            measured.append(np.stack([np.log(pitch), voicing, energy], axis=1, dtype=np.float32))
        return measured

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        """Pitch is interpolated through unvoiced frames, so a segment with no voice takes its neighbours'."""
        features = list(map(SegmentFeatures, reader.speech.starts, self.measure(reader.speech.segments), strict=True))
        pitch = np.concatenate([segment.frames[:, 0] for segment in features])
        voiced, numbers = ~np.isnan(pitch), np.arange(len(pitch))
        if voiced.any():
            pitch = np.interp(numbers, numbers[voiced], pitch[voiced])
        else:
            reader.notes.count(Note.NO_VOICED_FRAME)
            pitch[:] = np.log(self.low_hz * self.high_hz) / 2
        ends = np.cumsum([len(segment.frames) for segment in features])
        for segment, segment_pitch in zip(features, np.split(pitch, ends[:-1]), strict=True):
            segment.frames[:, 0] = segment_pitch
        return features
