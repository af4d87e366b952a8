"""The reader of Kaldi's PLDA. Unlike those of `models.py`, it does not wait for numba to be imported."""

from pathlib import Path

import numpy as np

from ivec.io.kaldi.model_parts import opened_model, shaped_array
from ivec.models.plda import TwoCovariancePlda


def read_plda(path: Path) -> TwoCovariancePlda:
    """Read a PLDA. For the scores of ivector-plda-scoring, ask its `factors` to `rescale`."""
    with opened_model(path, "Plda", "a Kaldi PLDA") as reader:
        mean = shaped_array(reader, None)
        transform, between = shaped_array(reader, len(mean), len(mean)), shaped_array(reader, len(mean))
        if between.min() < 0 or not np.linalg.slogdet(transform)[0]:
            raise np.linalg.LinAlgError
        return TwoCovariancePlda(mean, transform, between)
