"""MFCCs as a plain function, for a user's own front-end to build on."""

from functools import cache

import numpy as np

from ivec.frontends.acoustic.spectral import Mfcc

_frontend = cache(Mfcc)


def mfcc(samples: np.ndarray, rate: int, *, cepstra: int = 13, mel_bins: int = 23) -> np.ndarray:
    """Mono float32 in [-1, 1] to (frames, cepstra), as from Kaldi's `compute-mfcc-feats --dither=0`."""
    return _frontend(rate=rate, cepstra=cepstra, mel_bins=mel_bins).frames(samples)
