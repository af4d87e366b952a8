"""Learned transforms of frames: principal components, and linear vocal-tract length normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from ivec.models.gmm import TRAINING_BEAM, Gmm, train_gmm
from ivec.models.scaling import inverse_deviations
from ivec.models.sizes import power_of_two_within
from ivec.parallel import for_slices, thread_map

PCA_BLOCK = 256  # This many frames stay in the cache.
VTLN_GAUSSIANS = 64
VTLN_FRAMES_PER_GAUSSIAN = 400
VTLN_ROUNDS = 3
VTLN_FRAMES = 1500  # At most this many of a session's frames choose its warp.


@dataclass(frozen=True)
class Pca:
    """A projection of frames onto their principal components. `axes` has the shape (frame dims, kept dims)."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, frames: np.ndarray, dims: int, weights: np.ndarray) -> Pca:
        """Find the `dims` principal axes, after scaling each dimension to the variance given in `weights`."""
        mean = frames.mean(axis=0, dtype=np.float64)
        scales = np.sqrt(weights) * inverse_deviations(frames.std(axis=0, dtype=np.float64), mean)
        scaled = (frames - mean.astype(np.float32)) * scales.astype(np.float32)
        _, eigenvectors = np.linalg.eigh((scaled.T @ scaled).astype(np.float64))
        axes = eigenvectors[:, ::-1][:, :dims]
        # An eigenvector's sign is arbitrary, so its largest element is made positive.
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
    """Linear vocal-tract length normalisation (VTLN).

    A session gets the warp under which a small GMM of already warped speech finds it likeliest. As in Kaldi's linear
    VTLN, each warp is scaled to keep the training data's variances. Otherwise the warp that shrinks the frames most
    would always win.

    Attributes
    ----------
    matrices : ndarray of shape (warps, dims, dims)
    offsets : ndarray of shape (warps, dims)
        A warp maps frames to `frames @ matrix + offset`.
    gmm : Gmm
    """

    matrices: np.ndarray
    offsets: np.ndarray
    gmm: Gmm

    def __post_init__(self) -> None:
        size, dims = self.gmm.means.shape
        shapes = self.matrices.shape[1:], self.offsets.shape[1:], self.gmm.variances.shape, self.gmm.weights.shape
        if shapes != ((dims, dims), (dims,), (size, dims), (size,)):
            raise ValueError("its arrays do not fit each other")

    @classmethod
    def fit(cls, sessions: Sequence[np.ndarray], warps: np.ndarray, seed: int) -> Vtln:
        """Scale the matrices in `warps`, and then alternate between training the GMM and warping the sessions."""
        pooled = np.concatenate(sessions)
        mean, covariance = pooled.mean(axis=0, dtype=np.float64), np.cov(pooled, rowvar=False)
        variances = np.einsum("wij,wij->wj", covariance @ warps, warps)
        matrices = warps * np.sqrt(np.diag(covariance) / np.maximum(variances, np.finfo(float).tiny))[:, None]
        size = min(VTLN_GAUSSIANS, power_of_two_within(len(pooled) // VTLN_FRAMES_PER_GAUSSIAN))
        offsets = mean @ warps - mean @ matrices
        gmm, _ = train_gmm(pooled, size, iterations=0, seed=seed)
        vtln = cls(matrices.astype(np.float32), offsets.astype(np.float32), gmm)
        for _ in range(VTLN_ROUNDS):
            warped = np.concatenate(list(thread_map(vtln, sessions)))
            gmm, _ = train_gmm(warped, size, iterations=0, seed=seed)
            vtln = replace(vtln, gmm=gmm)
        return vtln

    def choose(self, frames: np.ndarray) -> int:
        """Return the index of the likeliest warp for one session's frames."""
        sample = frames[:: ceil(len(frames) / VTLN_FRAMES)]
        warped = sample @ self.matrices + self.offsets[:, None]
        _, log_likelihoods = self.gmm.posteriors(warped.reshape(-1, frames.shape[1]), beam=TRAINING_BEAM, floor=1.0)
        return int(log_likelihoods.reshape(len(warped), -1).sum(axis=1, dtype=np.float64).argmax())

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        warp = self.choose(frames)
        return frames @ self.matrices[warp] + self.offsets[warp]


@dataclass(frozen=True)
class FrameTransform:
    """What is applied to a session's frames before the UBM: first VTLN and then PCA, each if it is present."""

    vtln: Vtln | None = None
    pca: Pca | None = None

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        frames = self.vtln(frames) if self.vtln else frames
        return np.ascontiguousarray(self.pca(frames) if self.pca else frames, np.float32)
