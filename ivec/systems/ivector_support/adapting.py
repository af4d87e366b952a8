"""The steps that adapt a trained back end to the unlabelled vectors of another domain, where the user asks for it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ivec.cache import Step
from ivec.config.schema import AdaptationSettings
from ivec.models.domain_adaptation import adapt_plda, coral_normaliser
from ivec.models.vectors import Normaliser
from ivec.systems.ivector_support import shards

if TYPE_CHECKING:
    from ivec.systems.ivector import Backend


def splice_ivectors(splices: shards.Splices, ivectors: Step[None]) -> np.ndarray:
    """Return the i-vectors of all the splices, before their normalisation."""
    return np.concatenate(list(shards.stored_ivectors(splices, ivectors, splices.entries)))


def adapt_normaliser(
    normaliser: Step[Normaliser], vectors: Step[np.ndarray], settings: AdaptationSettings
) -> Normaliser:
    """Centre on the new domain, as Kaldi's recipes do. CORAL also gives it the covariance of the training vectors."""
    unlabelled = vectors.load().astype(np.float64)
    if settings.method == "coral":
        return coral_normaliser(normaliser.load(), unlabelled, settings.regularisation)
    return replace(normaliser.load(), mean=unlabelled.mean(axis=0))


def adapted_backend(backend: Backend, normalised: np.ndarray, settings: AdaptationSettings) -> Backend:
    """Widen the PLDA's covariances where the new domain's normalised vectors vary more than it expects."""
    if settings.method != "plda" or backend.plda is None:
        return backend
    scales: dict[str, Any] = {"within_scale": settings.within_scale, "between_scale": settings.between_scale}
    return replace(backend, plda=adapt_plda(backend.plda, normalised, **scales))
