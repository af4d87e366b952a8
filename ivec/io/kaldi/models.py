"""Readers of Kaldi's trained models, binary or text, into the classes of `ivec.models`."""

from pathlib import Path

import numpy as np

from ivec.errors import IvecError
from ivec.io.kaldi.model_parts import finite, opened_model, shaped_array
from ivec.io.kaldi.objects import KaldiReader, Malformed, opened
from ivec.models.aligner import Aligner
from ivec.models.extractor import Extractor
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm
from ivec.models.sizes import MAX_GAUSSIANS

_MIN_WEIGHT = 1e-30  # Kaldi allows a weight of zero, which has no logarithm.


def _precisions(reader: KaldiReader, count: int, dims: int) -> np.ndarray:
    precisions = finite(np.array([reader.symmetric(dims) for _ in range(count)]))
    np.linalg.cholesky(precisions)  # This raises unless every matrix is positive definite.
    return precisions


def _weights(reader: KaldiReader) -> np.ndarray:
    if (token := reader.word()) == "<GCONSTS>":  # These are optional, and follow from the rest.
        reader.skip_array()
        token = reader.word()
    if token != "<WEIGHTS>":
        raise Malformed("it has no <WEIGHTS>")
    weights = shaped_array(reader, None)
    if weights.min() < 0 or not weights.any():
        raise Malformed("its weights are not positive")
    if len(weights) > MAX_GAUSSIANS:
        raise Malformed(f"it has {len(weights)} Gaussians, and the limit is {MAX_GAUSSIANS}")
    return np.maximum(weights / weights.sum(), _MIN_WEIGHT)


def read_diagonal_gmm(path: Path) -> Gmm:
    """Read a file such as final.dubm. The GMM prunes its posteriors as Kaldi's gmm-global-get-post does."""
    with opened_model(path, "DiagGMM", "a Kaldi diagonal GMM, such as final.dubm") as reader:
        weights = _weights(reader)
        reader.expect("<MEANS_INVVARS>")
        scaled_means = shaped_array(reader, len(weights), None)
        reader.expect("<INV_VARS>")
        precisions = shaped_array(reader, *scaled_means.shape)
        if precisions.min() <= 0:
            raise Malformed("a variance is not positive")
        return Gmm(weights, finite(scaled_means / precisions), finite(1 / precisions), kaldi_pruning=True)


def read_full_gmm(path: Path) -> FullGmm:
    """Read a file such as final.ubm."""
    with opened_model(path, "FullGMM", "a Kaldi full-covariance GMM, such as final.ubm") as reader:
        weights = _weights(reader)
        reader.expect("<MEANS_INVCOVARS>")
        scaled_means = shaped_array(reader, len(weights), None)
        reader.expect("<INV_COVARS>")
        precisions = _precisions(reader, *scaled_means.shape)
        return FullGmm(weights, finite(np.linalg.solve(precisions, scaled_means[:, :, None])[:, :, 0]), precisions)


def read_extractor(path: Path) -> Extractor:
    """Read a file such as final.ie.

    Kaldi stores no means. Its prior is centred on (offset, 0, ..., 0), which it subtracts from its i-vectors. That is
    our model, with means of the offset times the first column of T.
    """
    with opened_model(path, "IvectorExtractor", "a Kaldi i-vector extractor, such as final.ie") as reader:
        reader.expect("<w>")
        if reader.array().size:
            raise IvecError(
                f"{path} uses weight regression, by which the mixture weights depend on the i-vector, and that cannot "
                "be converted. Train it with --use-weights false, the default of Kaldi's sid recipes."
            )
        reader.expect("<w_vec>")
        components = len(shaped_array(reader, None))
        reader.expect("<M>")
        if reader.count() != components:
            raise Malformed("its matrices are not as many as its weights")
        first = shaped_array(reader, None, None)
        if components * first.size > reader.size:
            raise Malformed("it ends too soon")
        loadings = np.empty((components, *first.shape), np.float32)
        first_columns = np.empty((components, len(first)))
        for component in range(components):
            matrix = shaped_array(reader, *first.shape) if component else first
            loadings[component], first_columns[component] = matrix, matrix[:, 0]
        reader.expect("<SigmaInv>")
        precisions = _precisions(reader, components, len(first)).astype(np.float32)
        reader.expect("<IvectorOffset>")
        return Extractor(finite(first_columns * reader.number()), loadings, precisions)


def read_array(path: Path) -> np.ndarray:
    """Read a file of one vector or matrix, such as mean.vec or transform.mat."""
    with opened(Path(path), "a Kaldi GMM, extractor, PLDA, vector or matrix") as reader:
        reader.start(0)
        if not (array := reader.array()).size:
            raise Malformed("it is empty")
        return finite(array)


def read_ubm_and_extractor(path: Path) -> tuple[Gmm | FullGmm, Extractor]:
    """Read an extractor, or the final.ie of a folder, and the UBM beside it.

    The UBM is final.ubm, as in Kaldi's sid recipes, or else final.dubm.
    """
    path = Path(path) / "final.ie" if Path(path).is_dir() else Path(path)
    extractor = read_extractor(path)
    full, diagonal = path.with_name("final.ubm"), path.with_name("final.dubm")
    if not (full.exists() or diagonal.exists()):
        raise IvecError(f"{path} has no UBM beside it. Put there the final.ubm or final.dubm that it was trained with.")
    ubm = read_full_gmm(full) if full.exists() else read_diagonal_gmm(diagonal)
    if ubm.means.shape != extractor.means.shape:
        raise IvecError(
            f"{path} has (Gaussians, dimensions) of {extractor.means.shape}, and the UBM beside it {ubm.means.shape}. "
            "Put there the UBM that it was trained with."
        )
    return ubm, extractor


def read_aligner_and_extractor(folder: Path, min_posterior: float) -> tuple[Aligner, Extractor]:
    """Read the UBM and the extractor of a Kaldi folder. The aligner prunes posteriors as Kaldi's programs do."""
    ubm, extractor = read_ubm_and_extractor(folder)
    if isinstance(ubm, Gmm):
        return Aligner(ubm, min_posterior), extractor
    return Aligner(ubm.diagonal, min_posterior, full_ubm=ubm), extractor
