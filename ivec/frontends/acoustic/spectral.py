"""Front-ends on the mel spectrum. Their options are Kaldi's."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ivec.errors import IvecError
from ivec.frontends.acoustic.mel import MelBank, cepstral_basis
from ivec.frontends.base import SegmentFrontend


@dataclass(frozen=True, kw_only=True)
class Spectral(SegmentFrontend):
    mel_bins: Annotated[int, Meta(ge=3, le=512)] = 23
    low_hz: Annotated[float, Meta(ge=0)] = 20
    high_hz: float = 0
    """Zero or less counts from half the sample rate."""
    frame_ms: Annotated[float, Meta(ge=10, le=100)] = 25
    snip_edges: bool = True
    """If false, the samples are mirrored at both ends, so that there is a frame for every 10 ms."""

    _teager: ClassVar[bool] = False

    def __post_init__(self) -> None:
        bank = self._bank
        if not bank.low_hz < bank.high_hz <= self.rate / 2:
            raise IvecError(
                f"frontend.options: the band from low_hz to high_hz is {bank.low_hz:g} to {bank.high_hz:g} Hz. "
                f"Make it rise, and end by {self.rate / 2:g} Hz, which is half of audio.rate."
            )
        if not bank.filters().any(axis=1).all():
            raise IvecError(
                f"frontend.options: with mel_bins = {self.mel_bins}, some filters are too narrow to hold a frequency "
                f"of a {self.frame_ms:g} ms frame. Ask for fewer, or widen the band."
            )

    @property
    def _bank(self) -> MelBank:
        high_hz = self.high_hz if self.high_hz > 0 else self.rate / 2 + self.high_hz
        return MelBank(self.rate, self.mel_bins, self.low_hz, high_hz, self.frame_ms)

    @property
    @abstractmethod
    def _basis(self) -> np.ndarray:
        """From the log energy and the log mel energies to a frame."""

    @property
    def dims(self) -> int:
        return self._basis.shape[1]

    def frames(self, samples: np.ndarray) -> np.ndarray:
        from ivec.frontends.acoustic.spectrum import log_energies  # numba is slow to import

        if not self.snip_edges:
            samples = self._mirror_edges(samples)
        return log_energies(samples, self._bank, teager=self._teager) @ self._basis

    def _mirror_edges(self, samples: np.ndarray) -> np.ndarray:
        """Extend the samples so that each frame is centred on its 10 ms, as with Kaldi's `--snip-edges=false`."""
        length, hop = self._bank.frame_length, self._bank.hop_length
        count = (len(samples) + hop // 2) // hop
        if count == 0:
            return samples[:0]
        return np.pad(samples, (length // 2 - hop // 2, length), "symmetric")[: (count - 1) * hop + length]

    def warping(self, factor: float) -> np.ndarray:
        """(dims, dims): `frames @ warping` is near to what Kaldi's `--vtln-warp=factor` gives, but for a constant."""
        basis = self._basis.astype(np.float64)
        return (np.linalg.pinv(basis) @ self._bank.warping(factor) @ basis).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Fbank(Spectral):
    energy: bool = False
    """The frame's log energy comes first."""

    @property
    def _basis(self) -> np.ndarray:
        return np.eye(1 + self.mel_bins, dtype=np.float32)[:, 0 if self.energy else 1 :]


@dataclass(frozen=True, kw_only=True)
class Mfcc(Spectral):
    cepstra: Annotated[int, Meta(ge=1)] = 13
    energy: bool = True
    """The frame's log energy takes the place of c0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cepstra > self.mel_bins:
            raise IvecError(
                f"frontend.options: {self.mel_bins} mel_bins cannot give {self.cepstra} cepstra. "
                "Raise mel_bins, or lower cepstra."
            )

    @property
    def _basis(self) -> np.ndarray:
        return cepstral_basis(self.mel_bins, self.cepstra, self.energy)


@dataclass(frozen=True, kw_only=True)
class Tecc(Mfcc):
    """Section 4.3 of Nasir et al.: a Hamming window, and Teager's operator between the spectrum and the filters."""

    _teager: ClassVar[bool] = True
