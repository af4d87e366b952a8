"""Kaldi's trained models as fitted estimators."""

from pathlib import Path

from sklearn.preprocessing import StandardScaler

from ivec.io.kaldi import models
from ivec.io.kaldi.objects import opened
from ivec.models.estimators import LDA, PLDA, DiagonalGMM, FullGMM, IVectorExtractor
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm


def _mixture(model: Gmm | FullGmm) -> DiagonalGMM | FullGMM:
    if isinstance(model, FullGmm):
        return FullGMM.of(model)
    return DiagonalGMM.of(model)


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
            aligner, extractor = models.read_aligner_and_extractor(path, 0.025)
            return IVectorExtractor.of(_mixture(aligner.full_ubm or aligner.ubm), extractor)
        case "<Plda>":
            return PLDA.of(models.read_plda(path), rescale=True)
    array = models.read_array(path)
    return LDA.of(array) if array.ndim == 2 else StandardScaler(with_std=False).fit(array[None])


def _first_token(path: Path) -> str:
    with opened(path, "a Kaldi model") as reader:
        reader.start(0)
        return reader.word()
