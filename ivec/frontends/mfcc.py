"""MFCCs equal to those of Kaldi's `compute-mfcc-feats --dither=0`."""

from functools import cache

import numpy as np

from ivec.frontends.spectrum import log_energies

LIFTER = 22


@cache
def _cepstral_basis(mel_bins: int, cepstra: int) -> np.ndarray:
    """The liftered orthonormal DCT-II, with the frame's log energy passed through in place of c0."""
    order = np.arange(1, cepstra)
    basis = np.zeros((1 + mel_bins, cepstra), np.float32)
    basis[0, 0] = 1
    cosines = np.sqrt(2 / mel_bins) * np.cos(np.pi / mel_bins * np.outer(np.arange(mel_bins) + 0.5, order))
    basis[1:, 1:] = cosines * (1 + LIFTER / 2 * np.sin(np.pi * order / LIFTER))
    return basis


def mfcc(samples: np.ndarray, rate: int, *, cepstra: int = 13, mel_bins: int = 23) -> np.ndarray:
    """Mono float32 in [-1, 1] to (frames, cepstra): 25 ms frames every 10 ms."""
    energies = log_energies(samples, rate, mel_bins=mel_bins, low_hz=20, high_hz=rate / 2)
    return energies @ _cepstral_basis(mel_bins, cepstra)
