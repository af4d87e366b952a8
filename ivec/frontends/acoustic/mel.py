"""Kaldi's mel filters, cepstra and vocal-tract warp, as small matrices."""

from functools import cache
from typing import NamedTuple

import numpy as np

FRAME_SECONDS = 0.025
SHIFT_SECONDS = 0.010
LIFTER = 22


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(hertz) / 700)


class MelBank(NamedTuple):
    """A bank of `bins` mel filters from `low_hz` to `high_hz`, and the frames that it is applied to."""

    rate: int
    bins: int
    low_hz: float
    high_hz: float
    frame_ms: float = 25

    @property
    def frame_length(self) -> int:
        return int(self.rate * self.frame_ms / 1000)

    @property
    def hop_length(self) -> int:
        return int(self.rate * SHIFT_SECONDS)

    @property
    def spectrum_size(self) -> int:
        """The number of FFT bins below Nyquist, for a frame that is padded to a power of two."""
        padded_length = 2 ** (self.frame_length - 1).bit_length()
        return padded_length // 2

    @property
    def _edges(self) -> np.ndarray:
        return np.linspace(_mel(self.low_hz), _mel(self.high_hz), self.bins + 2)

    def filters(self) -> np.ndarray:
        """Return the (bins, spectrum size) weights, which are triangles on the mel scale."""
        edges, size = self._edges[:, None], self.spectrum_size
        mels = _mel(np.arange(size) * self.rate / (2 * size))
        return np.clip(np.minimum(mels - edges[:-2], edges[2:] - mels) / (edges[1] - edges[0]), 0, None)

    def warping(self, factor: float) -> np.ndarray:
        """Return the map from the log energy and log mel energies to those of Kaldi's `--vtln-warp=factor`.

        The log spectrum is interpolated between its bins as a sum of cosines, which does not smooth its ripples.
        """
        # These are the knees of Kaldi's piecewise linear warp, moved inward if the band ends before them.
        knees = np.array([max(100, self.low_hz + 80), min(self.rate / 2 - 500, self.high_hz - 100)])
        knees = knees * [max(1, factor), min(1, factor)]
        edges = self._edges
        centres = 700 * np.expm1(edges[1:-1] / 1127)
        moved = np.interp(centres, [self.low_hz, *knees, self.high_hz], [self.low_hz, *knees / factor, self.high_hz])
        positions = (_mel(moved) - edges[1]) / (edges[1] - edges[0])
        matrix = np.eye(1 + self.bins)
        matrix[1:, 1:] = _cosines(np.arange(self.bins), self.bins) @ _cosines(positions, self.bins).T
        return matrix


def _cosines(positions: np.ndarray, bins: int) -> np.ndarray:
    """Return the basis functions of the orthonormal DCT-II at these positions, as (positions, orders)."""
    cosines = np.sqrt(2 / bins) * np.cos(np.pi / bins * np.outer(positions + 0.5, np.arange(bins)))
    cosines[:, 0] /= np.sqrt(2)
    return cosines


@cache
def cepstral_basis(bins: int, cepstra: int, energy: bool) -> np.ndarray:
    """Return the map from the log energy and log mel energies to liftered cepstra. `energy` puts it in place of c0."""
    basis = np.zeros((1 + bins, cepstra), np.float32)
    lifter = 1 + LIFTER / 2 * np.sin(np.pi * np.arange(cepstra) / LIFTER)
    basis[1:] = _cosines(np.arange(bins), bins)[:, :cepstra] * lifter
    if energy:
        basis[:, 0] = 0
        basis[0, 0] = 1
    return basis
