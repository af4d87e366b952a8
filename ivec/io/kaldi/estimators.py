"""Kaldi's trained models as fitted estimators."""

from pathlib import Path

from sklearn.preprocessing import StandardScaler

from ivec.io.kaldi import models
from ivec.io.kaldi.objects import opened
from ivec.io.kaldi.plda import read_plda
from ivec.models import defaults
from ivec.models.estimators import LDA, PLDA, DiagonalGMM, FullGMM, IVectorExtractor


def load_kaldi(path: Path | str) -> DiagonalGMM | FullGMM | IVectorExtractor | PLDA | LDA | StandardScaler:
    """Read a model that Kaldi trained, binary or text, as a fitted estimator.

    Parameters
    ----------
    path : path
        A model file, whose kind is told by its content, or a folder that holds final.ie.

    Returns
    -------
    estimator
        `DiagonalGMM` for final.dubm, `FullGMM` for final.ubm, `PLDA` for plda, `LDA` for a matrix such as
        transform.mat, and a `StandardScaler` that subtracts a vector such as mean.vec. For final.ie it is an
        `IVectorExtractor`, with the final.ubm beside it or else the final.dubm.

    Examples
    --------
    >>> import ivec
    >>> extractor = ivec.load_kaldi("exp/extractor")
    >>> ivectors = extractor.transform(ivec.Archive("feats.ark").values())
    """
    path = Path(path)
    token = "<IvectorExtractor>" if path.is_dir() else _first_token(path)
    match token:
        case "<DiagGMM>":
            return DiagonalGMM.of(models.read_diagonal_gmm(path))
        case "<FullGMM>":
            return FullGMM.of(models.read_full_gmm(path))
        case "<IvectorExtractor>":
            aligner, extractor = models.read_aligner_and_extractor(path, defaults.MIN_POSTERIOR)
            ubm = FullGMM.of(aligner.full_ubm) if aligner.full_ubm else DiagonalGMM.of(aligner.ubm)
            return IVectorExtractor.of(ubm, extractor)
        case "<Plda>":
            return PLDA.of(read_plda(path), rescale=True)
    array = models.read_array(path)
    return LDA.of(array) if array.ndim == 2 else StandardScaler(with_std=False).fit(array[None])


def _first_token(path: Path) -> str:
    with opened(path, "a Kaldi model") as reader:
        reader.start(0)
        return reader.word()
