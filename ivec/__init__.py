"""A fast i-vector / PLDA toolkit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ivec.errors import IvecError
    from ivec.models.estimators import PLDA, DiagonalGMM, IVectorExtractor
    from ivec.systems.model import load

__all__ = ["PLDA", "DiagonalGMM", "IVectorExtractor", "IvecError", "load"]

_ELSEWHERE = {"IvecError": "ivec.errors", "load": "ivec.systems.model"}


def __getattr__(name: str) -> Any:
    """Imports on first use: scikit-learn alone would double the time of `score-session`."""
    if name not in __all__:
        raise AttributeError(f"module 'ivec' has no attribute '{name}'")
    return getattr(import_module(_ELSEWHERE.get(name, "ivec.models.estimators")), name)


def __dir__() -> list[str]:
    return __all__
