"""Adapting a back end to another domain, such as a new language or channel, from vectors that have no labels.

References
----------
B. Sun, J. Feng and K. Saenko, "Return of frustratingly easy domain adaptation", AAAI 2016.
J. Alam, G. Bhattacharya and P. Kenny, "Speaker verification in mismatched conditions with frustratingly easy domain
adaptation", Odyssey 2018.
"""

import numpy as np

from ivec.errors import IvecError
from ivec.models.plda import TwoCovariancePlda
from ivec.models.vectors import Normaliser, inverse_root

WITHIN_SCALE, BETWEEN_SCALE = 0.3, 0.7
"""These are the defaults of Kaldi's ivector-adapt-plda."""
CORAL_REGULARISATION = 1.0


def covariance_of(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) < 2:
        raise IvecError(f"Adaptation needs two vectors or more, and was given {len(vectors)}. Hundreds are usual.")
    offsets = vectors - vectors.mean(axis=0)
    return offsets.T @ offsets / len(vectors)


def adapt_plda(
    plda: TwoCovariancePlda,
    vectors: np.ndarray,
    *,
    within_scale: float = WITHIN_SCALE,
    between_scale: float = BETWEEN_SCALE,
    mean_scale: float = 1.0,
) -> TwoCovariancePlda:
    """Move μ to the vectors' mean, and share the variance that the model does not explain between W and B.

    In coordinates where B + W = I, the vectors' covariance has eigenvalues s. Along each eigenvector with s > 1, the
    excess s - 1 is added to W and to B, each with its scale. The shift of the mean counts as variance, `mean_scale`
    times. This is the method of Kaldi's ivector-adapt-plda.
    """
    covariance, mean = covariance_of(vectors), vectors.mean(axis=0)
    covariance += mean_scale * np.outer(mean - plda.mean, mean - plda.mean)
    whitening = plda.transform / np.sqrt(1 + plda.between)[:, None]
    variances, axes = np.linalg.eigh(whitening @ covariance @ whitening.T)
    directions = np.linalg.solve(whitening, axes)
    excess = (directions * np.maximum(variances - 1, 0)) @ directions.T
    between, within = plda.covariances()
    return TwoCovariancePlda.of(mean, between + between_scale * excess, within + within_scale * excess)


def coral_matrix(source: np.ndarray, target: np.ndarray, regularisation: float) -> np.ndarray:
    """Return A, such that centred vectors x of covariance `source` become x A of covariance `target`.

    This is correlation alignment (CORAL): whitening, and then colouring. Both covariances first get `regularisation`
    added to their diagonals.
    """
    source, target = (covariance + regularisation * np.eye(len(source)) for covariance in (source, target))
    return inverse_root(source) @ inverse_root(target) @ target


def coral_normaliser(normaliser: Normaliser, vectors: np.ndarray, regularisation: float) -> Normaliser:
    """Return a normaliser that gives the new domain's `vectors` the mean and covariance of the training vectors.

    CORAL is usually applied to the training vectors, after which the back end is trained again. Its inverse, applied
    to the new domain, does the same with no training. It works after whitening, where the training covariance is I.
    """
    covariance = covariance_of(vectors @ normaliser.whitening)
    alignment = coral_matrix(covariance, np.eye(len(covariance)), regularisation)
    return Normaliser(vectors.mean(axis=0), normaliser.whitening @ alignment)
