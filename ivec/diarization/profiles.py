"""A profile says what a voice sounds like, so that it can be recognised in another recording.

The distance between two profiles adds up three measures that a microphone's frequency response does not move:

- the distance between the voices' means under the UBM, after each voice's overall mean is removed;
- the arithmetic-harmonic sphericity of their cepstral covariances, log(tr(A B⁻¹) tr(B A⁻¹) / dims²);
- the difference in median pitch.

The first two are corrected for the error that comes from hearing only so many frames.

References
----------
F. Bimbot and L. Mathan, "Text-free speaker recognition using an arithmetic-harmonic sphericity measure",
Eurospeech 1993.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ivec.frontends.acoustic.mel import cepstral_basis

MEANS_WEIGHT, PITCH_WEIGHT = 0.04, 0.4
PITCH_TOLERANCE, PITCH_LIMIT = 0.1, 0.6
"""One person's median pitch moves by this many octaves, and a difference beyond the limit adds nothing."""
MEL_BANDS, NOISE_FLOOR_DB = 40, 14
CORRELATED_FRAMES = 4.0
"""So many frames hold as much evidence as one independent draw."""


@dataclass(frozen=True)
class Profile:
    """The statistics of one voice's voiced frames.

    Attributes
    ----------
    counts : ndarray of shape (components,)
    first_order : ndarray of shape (components, dims)
        The whitened Baum-Welch statistics.
    scatter : ndarray of shape (2, dims - 1, dims - 1)
        The scatter of the cepstra without c0 and with a noise floor, over the voiced frames and over all frames.
    frames : ndarray of shape (2,)
        The number of frames behind each scatter matrix.
    pitch : float
        The median F0, in octaves above 1 Hz.
    """

    counts: np.ndarray
    first_order: np.ndarray
    scatter: np.ndarray
    frames: np.ndarray
    pitch: float


def with_noise_floor(cepstra: np.ndarray) -> np.ndarray:
    """Add to every frame the mean spectrum, at a lower level. Then a quiet room and a noisy one look much alike."""
    basis = cepstral_basis(MEL_BANDS, cepstra.shape[1], False)[1:]
    power = np.exp(cepstra @ np.linalg.pinv(basis))
    return np.log(power + power.mean(axis=0) * 10 ** (-NOISE_FLOOR_DB / 10)) @ basis


def pooled(profiles: Sequence[Profile]) -> Profile:
    """Return the profile of one voice that was heard in several recordings."""
    counts, first_order, scatter, frames, pitches = _stacked(profiles)
    return Profile(counts.sum(0), first_order.sum(0), scatter.sum(0), frames.sum(0), float(np.median(pitches)))


def distances(left: Sequence[Profile], right: Sequence[Profile]) -> np.ndarray:
    """Return the distance from each left profile to each right one. One voice gives about 0.1, and two give 0.8."""
    if not (left and right):
        return np.zeros((len(left), len(right)))
    *left_arrays, left_pitches = _stacked(left)
    *right_arrays, right_pitches = _stacked(right)
    pitch = np.clip(np.abs(left_pitches[:, None] - right_pitches) - PITCH_TOLERANCE, 0, PITCH_LIMIT)
    means = _distance_of_means(*left_arrays[:2], *right_arrays[:2])
    return np.maximum(MEANS_WEIGHT * means + _sphericity(*left_arrays[2:], *right_arrays[2:]), 0) + PITCH_WEIGHT * pitch


def _stacked(profiles: Sequence[Profile]) -> list[np.ndarray]:
    names = ("counts", "first_order", "scatter", "frames", "pitch")
    return [np.array([getattr(profile, name) for profile in profiles], np.float64) for name in names]


def _distance_of_means(
    counts: np.ndarray, first_order: np.ndarray, other_counts: np.ndarray, other_first_order: np.ndarray
) -> np.ndarray:
    """Average the squared distances over the Gaussians, each by how much both voices use it."""
    total, total_weight = np.zeros((2, len(counts), len(other_counts)))
    for component in range(counts.shape[1]):
        count, other_count = counts[:, component, None] + 1e-6, other_counts[:, component, None] + 1e-6
        mean, other_mean = first_order[:, component] / count, other_first_order[:, component] / other_count
        squares = (mean**2).sum(axis=1)[:, None] + (other_mean**2).sum(axis=1) - 2 * mean @ other_mean.T
        weight = count * other_count.T / (count + other_count.T)
        total += weight * squares - mean.shape[1] * np.minimum(weight, CORRELATED_FRAMES)
        total_weight += weight
    return np.maximum(total / total_weight, 0)


def _sphericity(
    scatter: np.ndarray, frames: np.ndarray, other_scatter: np.ndarray, other_frames: np.ndarray
) -> np.ndarray:
    dims = scatter.shape[-1]
    total = np.zeros((len(scatter), len(other_scatter)))
    for kind in range(2):
        one, other = scatter[:, kind], other_scatter[:, kind]
        forward = one.reshape(len(one), -1) @ np.linalg.inv(other).reshape(len(other), -1).T
        backward = np.linalg.inv(one).reshape(len(one), -1) @ other.reshape(len(other), -1).T
        sampling_error = CORRELATED_FRAMES * dims * (1 / frames[:, kind, None] + 1 / other_frames[:, kind])
        total += np.log(forward * backward / dims**2) - np.log1p(sampling_error)
    return total / 2
