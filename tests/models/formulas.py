"""Plain float64 references for the kernels, and data with planted parameters."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from ivec.models.baum_welch import memory_chunks
from ivec.models.extractor import Extractor
from ivec.models.gmm import Gmm


def random_gmm(rng, size, dims, spread=2.0):
    weights = rng.dirichlet(np.full(size, 20.0))
    return Gmm(weights, rng.normal(0, spread, (size, dims)), rng.uniform(0.5, 1.5, (size, dims)))


def draw(gmm, count, rng):
    components = rng.choice(len(gmm.weights), count, p=gmm.weights)
    return rng.normal(gmm.means[components], np.sqrt(gmm.variances[components])).astype(np.float32)


def log_posteriors(gmm, frames):
    squares = (frames[:, None, :].astype(float) - gmm.means) ** 2 / gmm.variances
    joint = np.log(gmm.weights) - 0.5 * (squares + np.log(2 * np.pi * gmm.variances)).sum(axis=2)
    total = logsumexp(joint, axis=1)
    return joint - total[:, None], total


def dense(alignment, size):
    posteriors = np.zeros((len(alignment.starts) - 1, size))
    posteriors[np.repeat(range(len(posteriors)), np.diff(alignment.starts)), alignment.components] = (
        alignment.posteriors
    )
    return posteriors


def random_extractor(rng, gmm, rank, scale=0.3):
    size, dims = gmm.means.shape
    roots = np.eye(dims) + rng.normal(0, 0.15, (size, dims, dims))
    precisions = np.linalg.inv(roots @ roots.transpose(0, 2, 1)).astype(np.float32)
    return Extractor(gmm.means, rng.normal(0, scale, (size, dims, rank)).astype(np.float32), precisions)


def speak(gmm, extractor, utterances, length, rng):
    """Frames from the model, their spans, and the true i-vectors."""
    ivectors = rng.normal(size=(utterances, extractor.rank))
    components = rng.choice(len(gmm.weights), (utterances, length), p=gmm.weights)
    roots = np.linalg.cholesky(np.linalg.inv(extractor.precisions))
    noise = np.einsum("utde,ute->utd", roots[components], rng.normal(size=(utterances, length, gmm.means.shape[1])))
    frames = extractor.means[components] + np.einsum("utdr,ur->utd", extractor.loadings[components], ivectors) + noise
    spans = np.arange(utterances)[:, None] * length + np.array([0, length])
    return frames.reshape(-1, frames.shape[2]).astype(np.float32), spans, ivectors


def chunks_of(gmm, frames, spans):
    return memory_chunks(frames, gmm.align(frames, 0.025), spans)


def posterior(extractor, frames, posteriors):
    """N, F, the i-vector's mean and covariance, and the gain in log-likelihood."""
    loadings = extractor.loadings.astype(float)
    counts = posteriors.sum(axis=0)
    first_order = posteriors.T @ frames - counts[:, None] * extractor.means
    weighted = extractor.precisions.astype(float) @ loadings
    precision = np.eye(extractor.rank) + np.einsum("c,cdr,cds->rs", counts, loadings, weighted)
    linear = np.einsum("cd,cdr->r", first_order, weighted)
    mean = np.linalg.solve(precision, linear)
    return counts, first_order, mean, np.linalg.inv(precision), (linear @ mean - np.linalg.slogdet(precision)[1]) / 2


def joint_log_likelihood(vectors, mean, between, within):
    """Of vectors that share a class."""
    count = len(vectors)
    covariance = np.kron(np.ones((count, count)), between) + np.kron(np.eye(count), within)
    return multivariate_normal.logpdf(np.ravel(vectors), np.tile(mean, count), covariance)
