"""The models as scikit-learn estimators. They check their input and call the functions that the recipe calls."""

from ivec.models.estimators.calibration import Calibration
from ivec.models.estimators.ivectors import IVectorExtractor
from ivec.models.estimators.mixtures import DiagonalGMM, FullGMM
from ivec.models.estimators.projections import CORAL, LDA, WCCN, LengthNormalisation, Whitening
from ivec.models.estimators.scoring import PLDA, AdaptiveSNorm, negative_eer

__all__ = [
    "CORAL",
    "LDA",
    "PLDA",
    "WCCN",
    "AdaptiveSNorm",
    "Calibration",
    "DiagonalGMM",
    "FullGMM",
    "IVectorExtractor",
    "LengthNormalisation",
    "Whitening",
    "negative_eer",
]
