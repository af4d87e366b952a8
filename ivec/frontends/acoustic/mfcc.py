"""MFCCs, log mel energies and Teager-energy cepstra, with Kaldi's options and defaults.

Each 25 ms frame has its mean removed, is pre-emphasised and windowed, and its power spectrum goes through triangular
mel filters (`spectrum.py`). The logarithms of the filters' energies are then multiplied by one matrix (`mel.py`),
which for cepstra is a liftered DCT.

References
----------
S. Davis and P. Mermelstein, "Comparison of parametric representations for monosyllabic word recognition in
continuously spoken sentences", IEEE Transactions on Acoustics, Speech, and Signal Processing, 1980.

D. Povey et al., "The Kaldi speech recognition toolkit", ASRU 2011. The values equal those of its
`compute-mfcc-feats` and `compute-fbank-feats` with `--dither=0`.

M. Nasir et al., "Multimodal and multiresolution depression detection from speech and facial landmark features",
AVEC 2016. Its i-vectors are built on MFCCs, and its section 4.3 has the Teager-energy cepstra.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ivec.errors import IvecError
from ivec.frontends.acoustic.mel import MelBank, cepstral_basis
from ivec.frontends.base import Frontend, SegmentFeatures, SessionReader


@dataclass(frozen=True, kw_only=True)
class MelFrontend(Frontend):
    """The base of front-ends whose frames are a linear function of the log mel energies.

    Parameters
    ----------
    mel_bins
        The number of filters.
    low_hz, high_hz
        The edges of the band. A `high_hz` of zero or less counts from half the sample rate.
    frame_ms
        The length of a frame, in milliseconds.
    snip_edges
        If false, the samples are mirrored at both ends, so that there is a frame for every 10 ms.
    """

    mel_bins: Annotated[int, Meta(ge=3, le=512)] = 23
    low_hz: Annotated[float, Meta(ge=0)] = 20
    high_hz: float = 0
    frame_ms: Annotated[float, Meta(ge=10, le=100)] = 25
    snip_edges: bool = True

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
        """The matrix that maps the log energy and the log mel energies to a frame."""

    @property
    def dims(self) -> int:
        return self._basis.shape[1]

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        return [
            SegmentFeatures(start, self.frames(samples))
            for start, samples in zip(reader.speech.starts, reader.speech.segments, strict=True)
        ]

    def frames(self, samples: np.ndarray) -> np.ndarray:
        """Compute the (frames, dims) features of mono samples in [-1, 1]."""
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
        """Return a matrix such that `frames @ matrix` is near to Kaldi's `--vtln-warp=factor`, up to a constant."""
        basis = self._basis.astype(np.float64)
        return (np.linalg.pinv(basis) @ self._bank.warping(factor) @ basis).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Mfcc(MelFrontend):
    """Mel-frequency cepstral coefficients.

    Parameters
    ----------
    cepstra
        The number of coefficients, the zeroth included.
    energy
        If true, the frame's log energy takes the place of the zeroth coefficient.
    """

    cepstra: Annotated[int, Meta(ge=1)] = 13
    energy: bool = True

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
    """Teager-energy cepstra: MFCCs with a Hamming window, and Teager's operator before the filters."""

    _teager: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class Fbank(MelFrontend):
    """Log mel energies. With `energy`, the frame's log energy comes before them."""

    energy: bool = False

    @property
    def _basis(self) -> np.ndarray:
        identity = np.eye(1 + self.mel_bins, dtype=np.float32)
        return identity if self.energy else identity[:, 1:]


_cached_mfcc = cache(Mfcc)


def mfcc(samples: np.ndarray, rate: int, *, cepstra: int = 13, mel_bins: int = 23) -> np.ndarray:
    """Compute MFCCs as Kaldi's `compute-mfcc-feats --dither=0` does.

    Parameters
    ----------
    samples
        Mono float32 samples in [-1, 1].
    rate
        Their rate, in hertz.
    cepstra
        The number of coefficients. The first is the frame's log energy.
    mel_bins
        The number of mel filters.

    Returns
    -------
    An array of shape (frames, cepstra), with a frame of 25 ms every 10 ms.
    """
    return _cached_mfcc(rate=rate, cepstra=cepstra, mel_bins=mel_bins).frames(samples)
