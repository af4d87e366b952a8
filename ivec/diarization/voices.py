"""Gives each block of speech to a voice, with a hidden Markov model (HMM) whose states are the voices.

A block is scored against a voice in two ways, and the scores are added:

- by the UBM, with its means and weights MAP-adapted to the voice (Reynolds et al., 2000);
- by a linear discriminant on the block's i-vector, occupancies, mean cepstra and pitch, as in VBx (Landini et al.,
  2022), but with the covariance within voices estimated from the recording itself.

Both models of a voice leave out the seconds around the block that they score. Otherwise any division of the blocks
would confirm itself, and one person could not be told from two.

References
----------
D. A. Reynolds, T. F. Quatieri and R. B. Dunn, "Speaker verification using adapted Gaussian mixture models",
Digital Signal Processing 10, 2000.
F. Landini, J. Profant, M. Diez and L. Burget, "Bayesian HMM clustering of x-vector sequences (VBx) in speaker
diarization", Computer Speech and Language 71, 2022.
L. Wiskott and T. Sejnowski, "Slow feature analysis", Neural Computation 14, 2002.
"""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ivec.diarization.blocks import BLOCK_FRAMES, Blocks
from ivec.diarization.diarizer import Diarizer
from ivec.models._kernels.compiler import kernel

# Neighbouring frames are far from independent, so both log-likelihoods are scaled down.
UBM_SCALE, DISCRIMINANT_SCALE = 0.1, 0.3
MEAN_RELEVANCE, WEIGHT_RELEVANCE = 60.0, 300.0
RIDGE, RIDGE_PER_DIMENSION = 0.05, 3.0
CHANGE_IN_SPEECH, CHANGE_IN_PAUSE, PAUSE_FRAMES = 0.01, 0.3, 30
FOLDS, BLOCKS_PER_FOLD = 8, 10
ITERATIONS = 5
STARTS, START_BLOCKS = 3, 5
SLOW_LAGS = (1, 2, 3, 4)
FEWEST_BLOCKS = 8
PITCH_OCTAVES, PITCH_WIDTH = np.arange(6.2, 8.9, 0.3, dtype=np.float32), 0.25


class Division(NamedTuple):
    """A division of blocks among voices."""

    posteriors: np.ndarray
    """The probability of each voice in each block, of shape (blocks, voices)."""
    separation: float
    """The smallest d′ between the scores of two voices' blocks. One voice that was cut in two gives about 2."""
    log_likelihood: float
    """That of the blocks under their voices, less that under a single voice."""

    @property
    def labels(self) -> np.ndarray:
        return self.posteriors.argmax(axis=1)


class Evidence:
    """What the HMM knows of a recording's blocks, or of some of them.

    Parameters
    ----------
    counts : ndarray of shape (blocks, components)
    first_order : ndarray of shape (blocks, components, dims)
        The whitened Baum-Welch statistics. They are centred on these blocks' own means, in place.
    vectors : ndarray of shape (blocks, size)
        The input of the linear discriminant.
    spans : ndarray of shape (blocks, 2)
        The start and stop of each block, in frames.
    """

    def __init__(self, counts: np.ndarray, first_order: np.ndarray, vectors: np.ndarray, spans: np.ndarray) -> None:
        _centre(counts, first_order)
        self.counts, self.first_order, self.spans = counts, first_order, spans
        self.weights = (spans[:, 1] - spans[:, 0]) / BLOCK_FRAMES
        self.vectors = vectors - np.average(vectors, axis=0, weights=self.weights)
        self.folds = np.arange(len(spans)) // BLOCKS_PER_FOLD % FOLDS
        pauses = np.append(0, spans[1:, 0] - spans[:-1, 1])
        self.changes = np.interp(pauses, [0, PAUSE_FRAMES], [CHANGE_IN_SPEECH, CHANGE_IN_PAUSE])

    @classmethod
    def of(cls, diarizer: Diarizer, blocks: Blocks) -> Evidence:
        counts, first_order = diarizer.statistics(blocks.cepstra, blocks.edges)
        _centre(counts, first_order)
        sizes, firsts = blocks.sizes[:, None], blocks.edges[:-1]
        pitches = np.nan_to_num(np.exp(-0.5 * ((blocks.pitch[:, None] - PITCH_OCTAVES) / PITCH_WIDTH) ** 2), copy=False)
        pitches = np.add.reduceat(pitches, firsts)
        parts = [
            # This is the i-vector but for its posterior covariance, a linear map that the discriminant would undo.
            first_order.reshape(len(counts), -1) @ diarizer.loadings.reshape(-1, diarizer.loadings.shape[2]) / sizes,
            np.sqrt(counts / sizes),
            np.add.reduceat(blocks.cepstra, firsts) / sizes,
            pitches / (pitches.sum(axis=1, keepdims=True) + BLOCK_FRAMES / 4),
        ]
        vectors = np.hstack([part / (part.std(axis=0).mean() + 1e-6) for part in parts])
        return cls(counts, first_order, vectors, np.stack([blocks.starts, blocks.stops], axis=1))

    def among(self, chosen: np.ndarray) -> Evidence:
        return Evidence(self.counts[chosen], self.first_order[chosen], self.vectors[chosen], self.spans[chosen])

    @cached_property
    def covariance(self) -> np.ndarray:
        """The covariance of the vectors, with a ridge that is wider where blocks are few."""
        blocks, size = self.vectors.shape
        ridge = RIDGE + RIDGE_PER_DIMENSION * size / blocks
        return (self.vectors.T * self.weights) @ self.vectors / blocks + ridge * np.eye(size)

    def log_likelihoods(self, posteriors: np.ndarray) -> np.ndarray:
        """Estimate the voices from their blocks, and return each block's scaled log-likelihood under each."""
        blocks, voices = posteriors.shape
        in_other_fold = self.folds[:, None] != np.arange(FOLDS)
        shares = (in_other_fold[:, :, None] * posteriors[:, None, :]).reshape(blocks, FOLDS * voices)
        scores = UBM_SCALE * self._adapted_ubm_scores(shares)
        scores += DISCRIMINANT_SCALE * self._discriminant_scores(shares, posteriors)
        return scores.reshape(blocks, FOLDS, voices)[np.arange(blocks), self.folds].astype(np.float64)

    def _adapted_ubm_scores(self, shares: np.ndarray) -> np.ndarray:
        first_order, counts = self.first_order.reshape(len(shares), -1), shares.T @ self.counts
        means = (shares.T @ first_order).reshape(*counts.shape, -1) / (counts + MEAN_RELEVANCE)[:, :, None]
        weights = counts + WEIGHT_RELEVANCE * (self.counts.sum(axis=0) + 1e-3) / self.counts.sum()
        constants = np.log(weights / weights.sum(axis=1, keepdims=True)) - (means**2).sum(axis=2) / 2
        return first_order @ means.reshape(len(means), -1).T + self.counts @ constants.T

    def _discriminant_scores(self, shares: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        voice_sums = (posteriors.T * self.weights) @ self.vectors
        between = (voice_sums.T / (self.weights @ posteriors + 1)) @ voice_sums / len(shares)
        means = (shares.T * self.weights) @ self.vectors / (self.weights @ shares + 1)[:, None]
        directions = np.linalg.solve(self.covariance - between, means.T)
        return self.weights[:, None] * (self.vectors @ directions - (directions * means.T).sum(axis=0) / 2)

    def slow_features(self) -> np.ndarray:
        """Return the projections of the vectors that change least from block to block. Sounds change, voices stay."""
        whitening = np.linalg.inv(np.linalg.cholesky(self.covariance)).T
        white = self.vectors @ whitening
        weighted = white * np.sqrt(self.weights)[:, None]
        lagged = np.sum([weighted[lag:].T @ weighted[:-lag] for lag in SLOW_LAGS], axis=0)
        return np.linalg.eigh(lagged + lagged.T)[1][:, : -STARTS - 1 : -1].T @ white.T


@kernel
def _centre(counts: np.ndarray, first_order: np.ndarray) -> None:
    means = first_order.sum(axis=0) / (counts.sum(axis=0) + np.float32(1e-3)).reshape(-1, 1)
    for block in range(len(counts)):
        for component in range(len(means)):
            for dim in range(means.shape[1]):
                first_order[block, component, dim] -= counts[block, component] * means[component, dim]


@kernel
def forward_backward(log_likelihoods: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Return each block's posterior over the voices. Before block b, the voice is drawn anew with `changes[b]`."""
    blocks, voices = log_likelihoods.shape
    likelihoods, forward = np.empty((blocks, voices)), np.empty((blocks, voices))
    for block in range(blocks):
        best, total = log_likelihoods[block].max(), 0.0
        for voice in range(voices):
            likelihoods[block, voice] = np.exp(max(log_likelihoods[block, voice] - best, -60.0))
            before = forward[block - 1, voice] if block else 1 / voices
            predicted = (1 - changes[block]) * before + changes[block] / voices
            forward[block, voice] = predicted * likelihoods[block, voice]
            total += forward[block, voice]
        for voice in range(voices):
            forward[block, voice] /= total
    posteriors, backward = np.empty((blocks, voices), np.float32), np.ones(voices)
    for block in range(blocks - 1, -1, -1):
        total = drawn = 0.0
        for voice in range(voices):
            total += forward[block, voice] * backward[voice]
            drawn += likelihoods[block, voice] * backward[voice] / voices
        for voice in range(voices):
            posterior = forward[block, voice] * backward[voice] / total
            posteriors[block, voice] = posterior if posterior > 1e-6 else 0  # Tiny floats are slow to multiply.
            backward[voice] *= (1 - changes[block]) * likelihoods[block, voice] / drawn
            backward[voice] += changes[block]
    return posteriors


def refine(evidence: Evidence, labels: np.ndarray, voices: int) -> Division:
    """Alternate between estimating the voices and giving them blocks."""
    posteriors = np.eye(voices, dtype=np.float32)[labels]
    for _ in range(ITERATIONS):
        scores = evidence.log_likelihoods(posteriors)
        posteriors = forward_backward(scores, evidence.changes)
    as_one_voice = evidence.log_likelihoods(np.ones((len(labels), 1), np.float32))
    log_likelihood = float((posteriors * scores).sum() - as_one_voice.sum())
    labels, scores = posteriors.argmax(axis=1), scores / evidence.weights[:, None]
    separations = (
        _d_prime(scores[:, one] - scores[:, other], evidence.weights, labels == one, labels == other)
        for one, other in combinations(range(voices), 2)
    )
    return Division(posteriors, min(separations), log_likelihood)


def _d_prime(scores: np.ndarray, weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    if min(weights[first].sum(), weights[second].sum()) < FEWEST_BLOCKS:
        return 0.0
    means = [np.average(scores[side], weights=weights[side]) for side in (first, second)]
    variances = [np.cov(scores[side], aweights=weights[side]) for side in (first, second)]
    return float((means[0] - means[1]) / np.sqrt(sum(variances) / 2 + 1e-12))


def split_in_two(evidence: Evidence) -> Division:
    """Return the clearest division into two voices, of those that start from each of the slowest features."""
    divisions = []
    for feature in evidence.slow_features():
        smooth = np.convolve(feature, np.ones(START_BLOCKS), "same")
        divisions.append(refine(evidence, (smooth > _two_means_threshold(smooth)).astype(np.int64), 2))
    return max(divisions, key=lambda division: division.separation * max(division.log_likelihood, 1e-3))


def _two_means_threshold(values: np.ndarray) -> float:
    """Return the threshold that leaves the least variance on its two sides (Otsu's method)."""
    ranked, below = np.sort(values), np.arange(1, len(values))
    sums = np.cumsum(ranked - ranked.mean())[:-1]
    return float(ranked[np.argmax(sums**2 / (below * (len(values) - below)))])
