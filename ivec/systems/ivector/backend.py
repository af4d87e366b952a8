"""From the normalised i-vectors of a session's splices to its evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ivec.corpus.session import Session
from ivec.frontends.base import Stream
from ivec.models.calibration import LinearModel, fit_ridge
from ivec.models.folds import speaker_weights
from ivec.models.plda import TwoCovariancePlda, train_plda
from ivec.models.vectors import ClassStats, shrunk
from ivec.systems.settings import Settings
from ivec.systems.shape import RawScore

RIDGE_PENALTY = 1.0  # in speakers per dimension
LEAST_SCORED_SPEAKERS = 4
SPEAKER_SHRINKAGE = 0.9  # a hundred speakers tell little about a covariance of that many dimensions


@dataclass(frozen=True)
class SpeakerAware:
    """PLDA with three levels: a splice is its class's mean, plus its speaker's offset, plus its own.

    With speakers' covariance B and splices' covariance W, the mean of n splices is N(class mean, B + W / n),
    so more splices of one person bring ever less evidence.
    """

    speakers: TwoCovariancePlda
    class_means: np.ndarray

    @classmethod
    def fit(cls, speakers: ClassStats, labels: np.ndarray, iterations: int) -> "SpeakerAware":
        class_means = ClassStats.of(speakers.means, labels).means
        centred = ClassStats(speakers.counts, speakers.means - class_means[labels], speakers.scatter)
        between, within = train_plda(centred, iterations=iterations)[0].covariances()
        return cls(TwoCovariancePlda.of(np.zeros(len(within)), shrunk(between, SPEAKER_SHRINKAGE), within), class_means)

    def llr(self, vectors: np.ndarray) -> float:
        offsets = self.speakers.project(vectors.mean(axis=0) - self.class_means)
        distances = (offsets**2 / (self.speakers.between + 1 / len(vectors))).sum(axis=1)
        return float(distances[0] - distances[1]) / 2


@dataclass(frozen=True)
class Backend:
    """G-PLDA over the two classes or, for verification, over the training speakers."""

    plda: TwoCovariancePlda
    class_counts: np.ndarray | None = None
    class_means: np.ndarray | None = None
    speaker_aware: SpeakerAware | None = None
    ridge: LinearModel | None = None

    def evidence(self, ivectors: Stream) -> RawScore:
        vectors, times = ivectors.frames, ivectors.times
        mean = vectors.mean(axis=0)
        if self.class_means is None or self.class_counts is None:
            return RawScore(0, 0, None, np.zeros(len(vectors)), times, mean)
        log_likelihoods = self.plda.log_likelihoods(vectors, self.class_means, self.class_counts)
        llrs = log_likelihoods[:, 1] - log_likelihoods[:, 0]
        mean_llr = self.speaker_aware.llr(vectors) if self.speaker_aware else llrs.mean()
        return RawScore(llrs.sum(), mean_llr, float(self.ridge(mean)) if self.ridge else None, llrs, times, mean)


def _numbered(names: Sequence[object]) -> np.ndarray:
    return np.unique([str(name) for name in names], return_inverse=True)[1]


def fit_backend(streams: ClassStats, sessions: Sequence[Session], settings: Settings) -> tuple[Backend, list[float]]:
    """`streams` has a group for each original and copy, and `sessions` the session of each. Also gives EM's curve."""
    options = settings.plda
    verifying = settings.task == "verification"
    classes = streams.merged(_numbered([one.speaker if verifying else one.label for one in sessions]))
    plda, curve = train_plda(classes, iterations=options.iterations, rank=options.rank or None)
    if verifying:
        return Backend(plda.smoothed(options.smoothing)), curve
    speaker_aware = None
    if options.speaker_aware:
        speakers = _numbered([(one.speaker, one.label) for one in sessions])
        labels = np.zeros(speakers.max() + 1, int)
        labels[speakers] = [one.label for one in sessions]
        speaker_aware = SpeakerAware.fit(streams.merged(speakers), labels, options.iterations)
    ridge = _fit_severity(streams.means, sessions) if settings.severity.regressor in ("ridge", "raw") else None
    return Backend(plda, classes.counts, classes.means, speaker_aware, ridge), curve


def _fit_severity(means: np.ndarray, sessions: Sequence[Session]) -> LinearModel | None:
    scored = [index for index, one in enumerate(sessions) if one.score is not None]
    speakers = [sessions[index].speaker for index in scored]
    if len(set(speakers)) < LEAST_SCORED_SPEAKERS:
        return None
    scores = np.array([sessions[index].score for index in scored])
    return fit_ridge(means[scored], scores, speaker_weights(speakers), RIDGE_PENALTY * means.shape[1])
