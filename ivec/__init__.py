"""A fast i-vector / PLDA toolkit.

`DiagonalGMM`, `IVectorExtractor`, `PLDA` and the other models are scikit-learn estimators. `Archive`, `write_archive`
and `load_kaldi` exchange data and models with Kaldi, and `load` opens a model that the recipe trained.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ivec.errors import IvecError
    from ivec.io.kaldi.archives import Archive, write_archive
    from ivec.io.kaldi.estimators import load_kaldi
    from ivec.models.estimators import (
        LDA,
        PLDA,
        WCCN,
        AdaptiveSNorm,
        Calibration,
        DiagonalGMM,
        FullGMM,
        IVectorExtractor,
        LengthNormalisation,
        Whitening,
        negative_eer,
    )
    from ivec.systems.model_file import load

__all__ = [
    "LDA",
    "PLDA",
    "WCCN",
    "AdaptiveSNorm",
    "Archive",
    "Calibration",
    "DiagonalGMM",
    "FullGMM",
    "IVectorExtractor",
    "IvecError",
    "LengthNormalisation",
    "Whitening",
    "load",
    "load_kaldi",
    "negative_eer",
    "write_archive",
]

# Every public name that is not listed here is an estimator.
_MODULE_OF = {
    "Archive": "ivec.io.kaldi.archives",
    "IvecError": "ivec.errors",
    "load": "ivec.systems.model_file",
    "load_kaldi": "ivec.io.kaldi.estimators",
    "write_archive": "ivec.io.kaldi.archives",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, since scikit-learn alone would double the time of `score-session`."""
    if name not in __all__:
        raise AttributeError(f"module 'ivec' has no attribute '{name}'")
    return getattr(import_module(_MODULE_OF.get(name, "ivec.models.estimators")), name)


def __dir__() -> list[str]:
    return __all__
