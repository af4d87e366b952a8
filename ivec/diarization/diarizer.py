"""The diarizer: a small UBM and total-variability matrix, and the interviewers' profiles. A model stores it."""

from dataclasses import dataclass

import numpy as np

from ivec.diarization.profiles import Profile, with_noise_floor
from ivec.models._kernels.compiler import kernel
from ivec.models.alignment import FramePosteriors
from ivec.models.gmm import Gmm

MIN_POSTERIOR = 0.05


@dataclass(frozen=True)
class Interviewer:
    """The unnamed profile of an interviewer. A voice is taken for theirs if it is nearer than `reach`."""

    profile: Profile
    reach: float
    is_from_clip: bool = False


@dataclass(frozen=True)
class Diarizer:
    """What diarization learns from a study's audio.

    Attributes
    ----------
    ubm : Gmm
    centres : ndarray of shape (components, dims)
        The supervector m of the total-variability model.
    whitening : ndarray of shape (components, dims, dims)
        The Cholesky factors of the inverses of its residual covariances.
    loadings : ndarray of shape (components, dims, rank)
        Its matrix T, whitened by those factors.
    interviewers : tuple of Interviewer
        The interviewers whose voices it knows. There may be none.
    expects_interviews : bool
        This is false for a study of monologues, in which a second voice needs stronger evidence.
    withholds_interviewers : bool
        The study had interviewers, and the user asked not to store them.
    """

    ubm: Gmm
    centres: np.ndarray
    whitening: np.ndarray
    loadings: np.ndarray
    interviewers: tuple[Interviewer, ...] = ()
    expects_interviews: bool = False
    withholds_interviewers: bool = False

    def statistics(self, cepstra: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the Baum-Welch statistics of the frames between each edge and the next.

        Returns
        -------
        counts : ndarray of shape (stretches, components)
        first_order : ndarray of shape (stretches, components, dims)
            These are centred and whitened.
        """
        counts = np.zeros((len(edges) - 1, len(self.centres)), np.float32)
        first_order = np.zeros((len(edges) - 1, *self.centres.shape), np.float32)
        _add_statistics(cepstra, self.ubm.align(cepstra, MIN_POSTERIOR), edges, self.centres, counts, first_order)
        for component, whitening in enumerate(self.whitening):
            first_order[:, component] = first_order[:, component] @ whitening
        return counts, first_order

    def profile(self, cepstra: np.ndarray, pitch: np.ndarray) -> Profile:
        """Return the profile of the voice in these frames, of which there must be some."""
        has_pitch = np.isfinite(pitch)
        centred = cepstra - cepstra.mean(axis=0)
        is_voiced = has_pitch if has_pitch.any() else ~has_pitch
        counts, first_order = self.statistics(centred[is_voiced], np.array([0, is_voiced.sum()]))
        masked = with_noise_floor(centred)
        parts = [(part - part.mean(axis=0))[:, 1:] for part in (masked[is_voiced], masked)]
        scatter = np.array([part.T @ part for part in parts], np.float64)
        ridge = 1 + 1e-4 * np.trace(scatter, axis1=1, axis2=2)  # A few frames would give a singular matrix.
        scatter += ridge[:, None, None] * np.eye(scatter.shape[1])
        median_pitch = float(np.median(pitch[has_pitch])) if has_pitch.any() else 0.0
        return Profile(counts[0], first_order[0], scatter, np.array([len(part) for part in parts]), median_pitch)


@kernel
def _add_statistics(
    cepstra: np.ndarray,
    alignment: FramePosteriors,
    edges: np.ndarray,
    centres: np.ndarray,
    counts: np.ndarray,
    first_order: np.ndarray,
) -> None:
    for stretch in range(len(counts)):
        for row in range(edges[stretch], edges[stretch + 1]):
            for entry in range(alignment.starts[row], alignment.starts[row + 1]):
                component, posterior = alignment.components[entry], alignment.posteriors[entry]
                counts[stretch, component] += posterior
                for dim in range(cepstra.shape[1]):
                    first_order[stretch, component, dim] += posterior * (cepstra[row, dim] - centres[component, dim])
