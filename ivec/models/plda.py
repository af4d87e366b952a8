"""Gaussian PLDA in its two-covariance form, the classifier of Nasir et al. (2016), section 6.3.

A class has a centre y ~ N(μ, B), and its vectors are x ~ N(y, W). In the coordinates u = A (x - μ), where
A W Aᵀ = I and A B Aᵀ = diag(ψ), the dimensions are independent. Given n vectors of a class with mean ū,

    y | ū ~ N(n ψ ū / (n ψ + 1),  ψ / (n ψ + 1)),

and one more vector of that class has the same mean and a variance larger by one. That density is the class's
log-likelihood; less the same with n = 0, it is the verification score. EM re-estimates B and W from the posterior of
each y. The means of k classes span k - 1 directions at most, so two classes give a B of rank one.

References
----------
S. Ioffe, "Probabilistic linear discriminant analysis", ECCV 2006.
A. Sizov, K. A. Lee and T. Kinnunen, "Unifying probabilistic linear discriminant analysis variants in biometric
authentication", S+SSPR 2014.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ivec.errors import IvecError
from ivec.models import defaults
from ivec.models.vectors import ClassStats, shrunk


@dataclass(frozen=True)
class TwoCovariancePlda:
    """The parameters of a PLDA model, in the coordinates where both covariances are diagonal.

    Attributes
    ----------
    mean : ndarray of shape (dims,)
        The mean μ.
    transform : ndarray of shape (dims, dims)
        The matrix A.
    between : ndarray of shape (dims,)
        The between-class variances ψ, largest first.
    """

    mean: np.ndarray
    transform: np.ndarray
    between: np.ndarray

    @classmethod
    def of(
        cls, mean: np.ndarray, between: np.ndarray, within: np.ndarray, rank: int | None = None
    ) -> TwoCovariancePlda:
        """Diagonalise B and W together. With `rank`, only that many directions of B are kept."""
        whitening = np.linalg.inv(np.linalg.cholesky(within))
        values, axes = np.linalg.eigh(whitening @ between @ whitening.T)
        values = np.maximum(values[::-1], 0)
        if rank is not None:
            values[rank:] = 0
        return cls(mean, axes[:, ::-1].T @ whitening, values)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Return B and W."""
        inverse = np.linalg.inv(self.transform)
        return (inverse * self.between) @ inverse.T, inverse @ inverse.T

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """Return u = A (x - μ) for each vector x."""
        return (vectors - self.mean) @ self.transform.T

    def centre_posteriors(self, projected: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean and variances of y for each class, from its ū and n."""
        variances = self.between / (counts[:, None] * self.between + 1)
        return counts[:, None] * variances * projected, variances

    def _terms(self, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return, for each class, the coefficients of [u, u², 1] in a vector's log-density."""
        centres, variances = self.centre_posteriors(self.project(means), counts)
        variances += 1
        constants = -0.5 * (np.log(2 * np.pi * variances) + centres**2 / variances).sum(axis=1)
        return np.column_stack([centres / variances, -0.5 / variances, constants])

    def _powers(self, vectors: np.ndarray) -> np.ndarray:
        projected = self.project(vectors)
        return np.column_stack([projected, projected**2, np.ones(len(vectors))])

    def log_likelihoods(self, vectors: np.ndarray, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the log-density of each vector's u under each class, as an array of shape (vectors, classes).

        A class is given by the mean and the number of its vectors.
        """
        return self._powers(vectors) @ self._terms(means, counts).T

    def factors(
        self, means: np.ndarray, counts: np.ndarray, vectors: np.ndarray, *, rescale: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each class and one for each vector, whose dot product is their log-likelihood ratio.

        That ratio is of the same class against another. With `rescale`, each mean and each vector is first moved to its
        expected distance from μ, as Kaldi does before it scores.
        """
        enrolled, tested = self.project(means), self.project(vectors)
        sizes, size_of_class = np.unique(counts, return_inverse=True)
        if rescale:
            _rescale(enrolled, (1 / (self.between + 1 / sizes[:, None]))[size_of_class])
            _rescale(tested, 1 / (self.between + 1))
        # The terms in u² depend only on the size of a class, so they are added up once for each size.
        dims = len(self.mean)
        shared = self._terms(np.tile(self.mean, (len(sizes), 1)), sizes) - self._terms(self.mean[None], np.zeros(1))
        gains, variances = self.centre_posteriors(np.ones(dims), sizes)
        centres = enrolled * gains[size_of_class]
        slopes = centres / (variances + 1)[size_of_class]
        constants = shared[size_of_class, -1] - 0.5 * np.vecdot(slopes, centres)
        return (
            np.column_stack([slopes, size_of_class[:, None] == np.arange(len(sizes)), constants]),
            np.column_stack([tested, tested**2 @ shared[:, dims:-1].T, np.ones(len(vectors))]),
        )

    def smoothed(self, share: float) -> TwoCovariancePlda:
        """Move a share of B towards a multiple of the identity, since few classes leave most directions unseen."""
        between, within = self.covariances()
        return TwoCovariancePlda.of(self.mean, shrunk(between, share), within)


def _rescale(projected: np.ndarray, precisions: np.ndarray) -> None:
    """Scale each row in place, so that its squares, weighted by `precisions`, have a mean of 1."""
    squares = np.vecdot(projected**2, precisions)[:, None] / projected.shape[1]
    projected /= np.sqrt(np.where(squares > 0, squares, 1))


def as_llrs(log_likelihoods: np.ndarray) -> np.ndarray:
    """Return the second class's log-likelihood less the first's. With more classes, return each less their mean."""
    if log_likelihoods.shape[-1] == 2:
        return log_likelihoods[..., 1] - log_likelihoods[..., 0]
    return log_likelihoods - log_likelihoods.mean(axis=-1, keepdims=True)


def check_directions(what: str, wanted: int, classes: int, dims: int) -> None:
    """Refuse more between-class directions than the classes span. `what` begins the message."""
    if not 1 <= wanted <= min(classes - 1, dims):
        raise IvecError(
            f"{what} of {wanted} does not fit {classes} classes of {dims} dimensions: "
            f"the limit is {min(classes - 1, dims)}. Lower it, or leave it unset."
        )


def train_plda(
    classes: ClassStats, *, iterations: int = defaults.PLDA_ITERATIONS, rank: int | None = None
) -> tuple[TwoCovariancePlda, list[float]]:
    """Start from the sample covariances between and within the classes, and refine them by EM.

    Parameters
    ----------
    classes : ClassStats
        The statistics of the training vectors.
    iterations : int
    rank : int, optional
        A limit on the rank of B.

    Returns
    -------
    plda : TwoCovariancePlda
    objectives : list of float
        The log-likelihood per vector before each iteration, with the prior on W.
    """
    size, dims = classes.means.shape
    classes.check_classes("PLDA")
    if rank is not None:
        check_directions("A PLDA rank", rank, size, dims)
    mean = classes.means.mean(axis=0)
    offsets = classes.means - mean
    plda = TwoCovariancePlda.of(mean, offsets.T @ offsets / size, classes.within(), rank)
    objectives = []
    for _ in range(iterations):
        objectives.append(_objective(plda, classes))
        plda = m_step(plda, e_step(plda, classes), classes, rank)
    return plda, objectives


class PldaStats(NamedTuple):
    """The result of the E-step: expected scatter matrices, in the coordinates u."""

    centre_scatter: np.ndarray
    """The sum of E[y yᵀ] over the classes."""
    residual_scatter: np.ndarray
    """The sum of n E[(ū - y)(ū - y)ᵀ] over the classes."""


def e_step(plda: TwoCovariancePlda, classes: ClassStats) -> PldaStats:
    """Take expectations under the posterior of each class's centre y."""
    projected = plda.project(classes.means)
    centres, variances = plda.centre_posteriors(projected, classes.counts)
    residuals = projected - centres
    return PldaStats(
        centre_scatter=centres.T @ centres + np.diag(variances.sum(axis=0)),
        residual_scatter=(residuals.T * classes.counts) @ residuals + np.diag(classes.counts @ variances),
    )


def m_step(plda: TwoCovariancePlda, stats: PldaStats, classes: ClassStats, rank: int | None) -> TwoCovariancePlda:
    """Estimate B and W in the original coordinates, and diagonalise them again."""
    inverse = np.linalg.inv(plda.transform)
    scatter, prior_count = classes.smoothed_scatter()
    between = inverse @ (stats.centre_scatter / len(classes.counts)) @ inverse.T
    within = (scatter + inverse @ stats.residual_scatter @ inverse.T) / (classes.counts.sum() + prior_count)
    return TwoCovariancePlda.of(plda.mean, between, within, rank)


def _objective(plda: TwoCovariancePlda, classes: ClassStats) -> float:
    scatter, prior_count = classes.smoothed_scatter()
    counts, total_count = classes.counts[:, None], classes.counts.sum()
    mean_variances = plda.between + 1 / counts
    within_term = np.sum(plda.transform @ scatter * plda.transform)
    between_term = np.sum(np.log(counts * mean_variances) + plda.project(classes.means) ** 2 / mean_variances)
    constant = total_count * len(plda.mean) * np.log(2 * np.pi)
    log_jacobian = (total_count + prior_count) * np.linalg.slogdet(plda.transform)[1]
    return float((log_jacobian - 0.5 * (within_term + between_term + constant)) / total_count)
