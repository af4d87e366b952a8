"""Learned transforms of frames: principal components, and linear vocal-tract length normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ivec.models.alignment import align
from ivec.models.gmm import TRAINING_BEAM, Gmm, GmmTrainer
from ivec.models.scaling import inverse_deviations
from ivec.models.sizes import power_of_two_within
from ivec.parallel import for_slices, thread_map

PCA_BLOCK = 256  # frames that stay in the cache
VTLN_GAUSSIANS = 64
VTLN_ROUNDS = 3
VTLN_FRAMES = 1500  # of a session, to choose its warp by


@dataclass(frozen=True)
class Pca:
    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, frames: np.ndarray, dims: int, weights: np.ndarray) -> "Pca":
        """Of the standardised frames, with each dimension's variance set to its weight."""
        mean = frames.mean(axis=0, dtype=np.float64)
        scales = np.sqrt(weights) * inverse_deviations(frames.std(axis=0, dtype=np.float64), mean)
        scaled = (frames - mean.astype(np.float32)) * scales.astype(np.float32)
        axes = np.linalg.eigh((scaled.T @ scaled).astype(np.float64))[1][:, : -dims - 1 : -1]
        axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(dims)])
        return cls(mean.astype(np.float32), (axes * scales[:, None]).astype(np.float32))

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        projected = np.empty((len(frames), self.axes.shape[1]), np.float32)
        for_slices(
            lambda rows: np.matmul(frames[rows] - self.mean, self.axes, out=projected[rows]), len(frames), PCA_BLOCK
        )
        return projected


@dataclass(frozen=True)
class Vtln:
    """A session gets the warp under which a small GMM of already warped speech finds it likeliest.

    As in Kaldi's linear VTLN, each warp is scaled to keep the training data's variances. Otherwise the one
    that shrinks the frames most would always win.
    """

    matrices: np.ndarray
    """(warps, dims, dims), from the right."""
    offsets: np.ndarray
    gmm: Gmm

    def __post_init__(self) -> None:
        size, dims = self.gmm.means.shape
        found = self.matrices.shape[1:], self.offsets.shape[1:], self.gmm.variances.shape, self.gmm.weights.shape
        if found != ((dims, dims), (dims,), (size, dims), (size,)):
            raise ValueError("its arrays do not fit each other")

    @classmethod
    def fit(cls, sessions: Sequence[np.ndarray], warps: np.ndarray, seed: int) -> "Vtln":
        pooled = np.concatenate(sessions)
        mean, covariance = pooled.mean(axis=0, dtype=np.float64), np.cov(pooled, rowvar=False)
        variances = np.einsum("wij,wij->wj", covariance @ warps, warps)
        matrices = warps * np.sqrt(np.diag(covariance) / np.maximum(variances, np.finfo(float).tiny))[:, None]
        size = min(VTLN_GAUSSIANS, power_of_two_within(len(pooled) // 400))
        offsets = mean @ warps - mean @ matrices
        vtln = cls(matrices.astype(np.float32), offsets.astype(np.float32), GmmTrainer(pooled, seed).grow(size))
        for _ in range(VTLN_ROUNDS):
            vtln = replace(vtln, gmm=GmmTrainer(np.concatenate(list(thread_map(vtln, sessions))), seed).grow(size))
        return vtln

    def choose(self, frames: np.ndarray) -> int:
        warped = frames[:: -(-len(frames) // VTLN_FRAMES)] @ self.matrices + self.offsets[:, None]
        scores = align(warped.reshape(-1, frames.shape[1]), self.gmm.scorer, beam=TRAINING_BEAM, floor=1.0)[1]
        return int(scores.reshape(len(warped), -1).sum(axis=1, dtype=np.float64).argmax())

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        warp = self.choose(frames)
        return frames @ self.matrices[warp] + self.offsets[warp]


@dataclass(frozen=True)
class FrameTransform:
    vtln: Vtln | None = None
    pca: Pca | None = None

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        frames = self.vtln(frames) if self.vtln else frames
        return np.ascontiguousarray(self.pca(frames) if self.pca else frames, np.float32)
