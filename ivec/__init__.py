"""A fast i-vector / PLDA toolkit.

`train` runs the recipe on a study, and returns an `Experiment` with its model and results. `load` opens a model, which
scores recordings and arrays, and `features` runs a front-end.

`DiagonalGMM`, `IVectorExtractor`, `PLDA` and the other models are scikit-learn estimators. `Archive`, `write_archive`
and `load_kaldi` exchange data and models with Kaldi.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ivec.api.checking import check
    from ivec.api.comparing import Comparison, compare
    from ivec.api.diarizing import diarize
    from ivec.api.evaluating import evaluate
    from ivec.api.experiment import Experiment
    from ivec.api.frames import features
    from ivec.api.results import Figure, Results, Sweep
    from ivec.api.training import train
    from ivec.errors import IvecError
    from ivec.io.kaldi.archives import Archive, write_archive
    from ivec.io.kaldi.estimators import load_kaldi
    from ivec.models.estimators import (
        CORAL,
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
    from ivec.systems.model import Model
    from ivec.systems.model_file import load
    from ivec.systems.scores import SessionScore

__all__ = [
    "CORAL",
    "LDA",
    "PLDA",
    "WCCN",
    "AdaptiveSNorm",
    "Archive",
    "Calibration",
    "Comparison",
    "DiagonalGMM",
    "Experiment",
    "Figure",
    "FullGMM",
    "IVectorExtractor",
    "IvecError",
    "LengthNormalisation",
    "Model",
    "Results",
    "SessionScore",
    "Sweep",
    "Whitening",
    "check",
    "compare",
    "diarize",
    "evaluate",
    "features",
    "load",
    "load_kaldi",
    "negative_eer",
    "train",
    "write_archive",
]

# Every public name that is not listed here is an estimator.
_MODULE_OF = {
    "Archive": "ivec.io.kaldi.archives",
    "check": "ivec.api.checking",
    "compare": "ivec.api.comparing",
    "Comparison": "ivec.api.comparing",
    "diarize": "ivec.api.diarizing",
    "evaluate": "ivec.api.evaluating",
    "Experiment": "ivec.api.experiment",
    "features": "ivec.api.frames",
    "Figure": "ivec.api.results",
    "IvecError": "ivec.errors",
    "load": "ivec.systems.model_file",
    "load_kaldi": "ivec.io.kaldi.estimators",
    "Model": "ivec.systems.model",
    "Results": "ivec.api.results",
    "SessionScore": "ivec.systems.scores",
    "Sweep": "ivec.api.results",
    "train": "ivec.api.training",
    "write_archive": "ivec.io.kaldi.archives",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, since scikit-learn alone would double the time of `score-session`."""
    if name not in __all__:
        raise AttributeError(f"module 'ivec' has no attribute '{name}'")
    return getattr(import_module(_MODULE_OF.get(name, "ivec.models.estimators")), name)


def __dir__() -> list[str]:
    return __all__
