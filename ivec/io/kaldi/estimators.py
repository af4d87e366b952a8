"""Kaldi's trained models as fitted estimators."""

from pathlib import Path

import numpy as np
from sklearn.preprocessing import StandardScaler

from ivec.io.kaldi import models
from ivec.io.kaldi.objects import opened
from ivec.models.alignment import FramePosteriors, align
from ivec.models.estimators import LDA, PLDA, DiagonalGMM, FullGMM, IVectorExtractor
from ivec.models.full_gmm import SHORTLIST, FullGmm
from ivec.models.gmm import Gmm, align_shards


class _KaldiGmm(Gmm):
    """Prunes exactly as gmm-global-get-post: against the sum of the best few that are near enough to the best."""

    def align(self, frames: np.ndarray, min_posterior: float, step: int = 1) -> FramePosteriors:
        beam = -np.log(min(min_posterior, 0.5))  # above a half, only the best stays anyway

        def align_shard(shard: np.ndarray) -> FramePosteriors:
            (starts, components, shares), _ = align(shard, self.scorer, beam=beam, floor=0.0)
            sizes, firsts = np.diff(starts), starts[:-1]
            for crowded in np.flatnonzero(sizes > SHORTLIST):
                own = shares[starts[crowded] : starts[crowded + 1]]
                own[np.argsort(own)[:-SHORTLIST]] = 0
            floors = np.minimum(min_posterior * np.add.reduceat(shares, firsts), np.maximum.reduceat(shares, firsts))
            kept = shares >= floors.repeat(sizes)
            shares /= np.add.reduceat(shares * kept, firsts).repeat(sizes)
            return FramePosteriors(np.append(0, kept.cumsum())[starts], components[kept], shares[kept])

        return align_shards(align_shard, frames, step)


def _mixture(model: Gmm | FullGmm) -> DiagonalGMM | FullGMM:
    if isinstance(model, FullGmm):
        return FullGMM.of(model)
    return DiagonalGMM.of(_KaldiGmm(model.weights, model.means, model.variances))


def load_kaldi(path: Path | str) -> DiagonalGMM | FullGMM | IVectorExtractor | PLDA | LDA | StandardScaler:
    """The fitted estimator for a file of Kaldi's, which is told by its content, or the extractor of a folder.

    A vector, such as mean.vec, gives a scaler that subtracts it. A matrix, such as transform.mat, gives an `LDA`.
    """
    path = Path(path)
    match "<IvectorExtractor>" if path.is_dir() else _first_token(path):
        case "<DiagGMM>":
            return _mixture(models.read_diagonal_gmm(path))
        case "<FullGMM>":
            return _mixture(models.read_full_gmm(path))
        case "<IvectorExtractor>":
            ubm, extractor = models.read_ubm_and_extractor(path)
            return IVectorExtractor.of(_mixture(ubm), extractor)
        case "<Plda>":
            return PLDA.of(models.read_plda(path), rescale=True)
    array = models.read_array(path)
    return LDA.of(array) if array.ndim == 2 else StandardScaler(with_std=False).fit(array[None])


def _first_token(path: Path) -> str:
    with opened(path, "a Kaldi model") as reader:
        reader.start(0)
        return reader.word()
