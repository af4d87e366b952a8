"""Gaussian PLDA in its two-covariance form.

A class has a centre y ~ N(μ, B), and its vectors are x ~ N(y, W). In the coordinates u = A (x - μ), where
A W Aᵀ = I and A B Aᵀ = diag(ψ), the dimensions are independent. Given n vectors of a class with mean ū,

    y | ū ~ N(n ψ ū / (n ψ + 1),  ψ / (n ψ + 1)),

and one more vector of that class has the same mean and a variance larger by one. That density is the class's
log-likelihood; less the same with n = 0, it is the verification score. EM re-estimates B and W from the posterior of
each y. The means of k classes span k - 1 directions at most, so two classes give a B of rank one.
"""

from dataclasses import dataclass

import numpy as np

from ivec.errors import IvecError
from ivec.models.vectors import ClassStats, paired_products, shrunk


@dataclass(frozen=True)
class TwoCovariancePlda:
    mean: np.ndarray
    transform: np.ndarray
    """A."""
    between: np.ndarray
    """ψ, largest first."""

    @classmethod
    def of(
        cls, mean: np.ndarray, between: np.ndarray, within: np.ndarray, rank: int | None = None
    ) -> "TwoCovariancePlda":
        whitening = np.linalg.inv(np.linalg.cholesky(within))
        values, axes = np.linalg.eigh(whitening @ between @ whitening.T)
        values = np.maximum(values[::-1], 0)
        values[len(values) if rank is None else rank :] = 0
        return cls(mean, axes[:, ::-1].T @ whitening, values)

    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """B and W."""
        back = np.linalg.inv(self.transform)
        return (back * self.between) @ back.T, back @ back.T

    def project(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) @ self.transform.T

    def _centres(self, projected: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The posterior means and variances of y."""
        variances = self.between / (counts[:, None] * self.between + 1)
        return counts[:, None] * variances * projected, variances

    def _terms(self, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Per class, the coefficients of [u, u², 1] in a vector's log-density."""
        centres, variances = self._centres(self.project(means), counts)
        variances += 1
        constants = -0.5 * (np.log(2 * np.pi * variances) + centres**2 / variances).sum(axis=1)
        return np.column_stack([centres / variances, -0.5 / variances, constants])

    def _powers(self, vectors: np.ndarray) -> np.ndarray:
        projected = self.project(vectors)
        return np.column_stack([projected, projected**2, np.ones(len(vectors))])

    def log_likelihoods(self, vectors: np.ndarray, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """(vectors, classes), for classes known by the mean and number of their vectors, in the coordinates u."""
        return self._powers(vectors) @ self._terms(means, counts).T

    def trial_scores(
        self, means: np.ndarray, counts: np.ndarray, vectors: np.ndarray, trials: np.ndarray
    ) -> np.ndarray:
        """The log-likelihood ratio of each (class, vector) pair in `trials`: the same class against another."""
        return paired_products(*self.factors(means, counts, vectors), trials)

    def factors(self, means: np.ndarray, counts: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row for each class and one for each vector, whose dot product is that pair's log-likelihood ratio."""
        return self._terms(means, counts) - self._terms(self.mean[None], np.zeros(1)), self._powers(vectors)

    def rescaled(self, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Kaldi's last step before scoring: each mean of `counts` vectors goes to its expected distance from μ."""
        squares = np.mean(self.project(means) ** 2 / (self.between + 1 / counts[:, None]), axis=1, keepdims=True)
        return self.mean + (means - self.mean) / np.sqrt(np.where(squares > 0, squares, 1))

    def smoothed(self, share: float) -> "TwoCovariancePlda":
        """Move a share of B towards a multiple of the identity: few classes leave most of its directions unseen."""
        between, within = self.covariances()
        return TwoCovariancePlda.of(self.mean, shrunk(between, share), within)


def check_directions(what: str, wanted: int, classes: int, dims: int) -> None:
    if not 1 <= wanted <= min(classes - 1, dims):
        raise IvecError(
            f"{what} of {wanted} does not fit {classes} classes of {dims} dimensions: "
            f"the limit is {min(classes - 1, dims)}. Lower it, or leave it unset."
        )


def train_plda(
    classes: ClassStats, *, iterations: int = 10, rank: int | None = None
) -> tuple[TwoCovariancePlda, list[float]]:
    """The model, and the objective per vector before each iteration. `rank` limits that of B."""
    size, dims = classes.means.shape
    classes.check_classes("PLDA")
    if rank is not None:
        check_directions("A PLDA rank", rank, size, dims)
    counts, (scatter, imagined) = classes.counts, classes.padded_scatter()
    mean = classes.means.mean(axis=0)
    offsets = classes.means - mean
    plda = TwoCovariancePlda.of(mean, offsets.T @ offsets / size, classes.within(), rank)
    objectives = []
    for _ in range(iterations):
        projected, back = plda.project(classes.means), np.linalg.inv(plda.transform)
        spread = plda.between + 1 / counts[:, None]
        log_likelihood = (counts.sum() + imagined) * np.linalg.slogdet(plda.transform)[1] - 0.5 * (
            np.sum(plda.transform @ scatter * plda.transform)
            + np.sum(np.log(counts[:, None] * spread) + projected**2 / spread)
            + counts.sum() * dims * np.log(2 * np.pi)
        )
        objectives.append(float(log_likelihood / counts.sum()))
        centres, variances = plda._centres(projected, counts)
        residuals = projected - centres
        between = (centres.T @ centres + np.diag(variances.sum(axis=0))) / size
        within = (residuals.T * counts) @ residuals + np.diag(counts @ variances)
        within = (scatter + back @ within @ back.T) / (counts.sum() + imagined)
        plda = TwoCovariancePlda.of(mean, back @ between @ back.T, within, rank)
    return plda, objectives
