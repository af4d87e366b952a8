"""Optional parts of the i-vector system: PCA, VTLN, class UBMs, rough alignment, three-level PLDA and severity."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, cast

import numpy as np

from ivec.cache import Step, step_checkpoint
from ivec.config.schema import Settings
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.copies import are_short_clips
from ivec.frontends.store import FeatureIndexEntry
from ivec.models.aligner import Aligner
from ivec.models.calibration import LinearModel, fit_ridge
from ivec.models.extractor import Extractor
from ivec.models.folds import speaker_weights
from ivec.models.gmm import Gmm, train_gmm
from ivec.models.plda import TwoCovariancePlda, as_llrs, train_plda
from ivec.models.shortlists import SAMPLED_FRAMES, ShortlistedGmm
from ivec.models.sizes import check_gaussians
from ivec.models.transforms import FrameTransform, Pca, Vtln
from ivec.models.vectors import ClassStats, Normaliser, shrunk
from ivec.parallel import thread_map
from ivec.systems.ivector_support import shards
from ivec.systems.ivector_support.defaults import IVectorDefaults
from ivec.systems.ivector_support.settings import Shortcuts, UbmSettings
from ivec.systems.splices import Splicer
from ivec.systems.training_set import TrainingSet, TrainingSpeech

TRANSFORM_SESSIONS, TRANSFORM_FRAMES = 500, 150_000
WARP_FACTORS = np.linspace(0.8, 1.2, 21)
RIDGE_PENALTY = 1.5  # in speakers per dimension
FEWEST_RATED_SPEAKERS = 4
SPEAKER_SHRINKAGE = 0.9  # A hundred speakers say little about a covariance matrix of as many dimensions.

RidgeInput = Literal["whitened", "length-normalised"]


def transform_step(system: IVectorDefaults, data: TrainingSet) -> Step[FrameTransform] | None:
    """Plan what `frontend.vtln` and `frontend.pca` do to the frames before the UBM, if anything."""
    frontend = system.settings.frontend
    if not (frontend.pca or frontend.vtln):
        return None
    if system.pretrained:
        return system.pretrained.transform_step(data.store)
    return Step(
        data.store, "transform", train_transform, data.speech, frontend.pca, frontend.vtln, system.settings.seed
    )


def train_transform(speech: TrainingSpeech, pca_dims: int, vtln: bool, seed: int) -> FrameTransform:
    """Learn linear VTLN, and then a PCA, from an even sample of the training frames."""
    pipeline = speech.features.pipelines[0]
    entries = speech.entries[:: math.ceil(len(speech.entries) / TRANSFORM_SESSIONS)]
    frames_each = TRANSFORM_FRAMES // len(entries)

    def sample(entry: FeatureIndexEntry) -> np.ndarray:
        return speech.features.stream(entry).frames[:: math.ceil(entry.num_frames / frames_each)].copy()

    samples = list(thread_map(sample, entries))
    orders, transform = 1 + pipeline.settings.deltas, FrameTransform()
    if vtln:
        warping = cast(Any, pipeline.frontends[0]).warping
        warps = np.array([np.kron(np.eye(orders), warping(factor)) for factor in WARP_FACTORS])
        transform = FrameTransform(Vtln.fit(samples, warps, seed))
    if pca_dims:
        # Joined front-ends have the same weight, however many dimensions each has.
        weights = np.tile([1 / len(columns) for columns in pipeline.columns for _ in columns], orders)
        frames = np.concatenate(list(map(transform, samples)))
        transform = replace(transform, pca=Pca.fit(frames, pca_dims, weights))
    return transform


def train_class_ubms(
    data: TrainingSet, speech: TrainingSpeech, settings: UbmSettings, seed: int
) -> tuple[Aligner, list[float]]:
    """Train half of the Gaussians on each class, and join them into one UBM (`ubm.per_class`)."""
    size, ubms, objectives = settings.num_gauss // 2, [], []
    for label in (0, 1):
        names = [session.name for session in data.sessions if session.label == label]
        frames = shards.sample_frames(replace(speech, names=names), settings.frames)
        check_gaussians(size, len(frames), "ubm.num_gauss")
        checkpoint = step_checkpoint() / str(label)
        ubm, objective = train_gmm(frames, size, iterations=settings.iterations, seed=seed, checkpoint=checkpoint)
        ubms.append(ubm)
        objectives.append(objective)
    joined = Gmm(
        np.concatenate([ubm.weights for ubm in ubms]),
        np.concatenate([ubm.means for ubm in ubms]),
        np.concatenate([ubm.variances for ubm in ubms]),
    )
    return Aligner(joined, settings.min_posterior, class_ubms=2), np.mean(objectives, axis=0).tolist()


def rough_aligner(speech: TrainingSpeech, aligner: Aligner, shortcuts: Shortcuts) -> shards.Align:
    """Return the function that aligns training speech with these shortcuts."""
    aligner = replace(aligner, min_posterior=max(aligner.min_posterior, shortcuts.min_posterior))
    if aligner.class_ubms > 1 or aligner.full_ubm or not 0 < shortcuts.shortlist < len(aligner.ubm.weights):
        return partial(aligner, step=shortcuts.frame_step)
    shortlisted = ShortlistedGmm.fit(aligner.ubm, shards.sample_frames(speech, SAMPLED_FRAMES), shortcuts.shortlist)
    return partial(shortlisted.align, min_posterior=aligner.min_posterior, step=shortcuts.frame_step)


@dataclass(frozen=True)
class SpeakerAware:
    """PLDA with three levels: a splice's i-vector is its class's mean, plus its speaker's offset, plus its own.

    With the speakers' covariance B and the splices' covariance W, the mean of n splices is N(class mean, B + W / n).
    So each further splice of one person adds less evidence.
    """

    speakers: TwoCovariancePlda
    class_means: np.ndarray

    @classmethod
    def fit(cls, speakers: ClassStats, labels: np.ndarray, iterations: int) -> SpeakerAware:
        class_means = ClassStats.of(speakers.means, labels).means
        centred = ClassStats(speakers.counts, speakers.means - class_means[labels], speakers.scatter)
        plda, _ = train_plda(centred, iterations=iterations)
        between, within = plda.covariances()
        return cls(TwoCovariancePlda.of(np.zeros(len(within)), shrunk(between, SPEAKER_SHRINKAGE), within), class_means)

    def llr(self, ivectors: np.ndarray) -> np.ndarray:
        offsets = self.speakers.project(ivectors.mean(axis=0) - self.class_means)
        distances = (offsets**2 / (self.speakers.between + 1 / len(ivectors))).sum(axis=1)
        return as_llrs(-distances / 2)


def merge_copies(
    by_copy: ClassStats, session_of_copy: Sequence[Session], weight: float
) -> tuple[ClassStats, list[Session], np.ndarray]:
    """Merge each session's copies, and count the differences between them `weight` times as within-class scatter.

    Return the statistics by session, those sessions, and the weighted covariance of one session's copies.
    """
    _, firsts, places = np.unique([session.name for session in session_of_copy], return_index=True, return_inverse=True)
    by_session = by_copy.merged(places)
    between_copies = by_session.scatter - by_copy.scatter
    offsets = by_copy.means - by_session.means[places]
    return (
        replace(by_session, scatter=by_session.scatter + (weight - 1) * between_copies),
        [session_of_copy[first] for first in firsts.tolist()],
        weight * offsets.T @ offsets / len(offsets),
    )


def train_speaker_aware(by_session: ClassStats, sessions: Sequence[Session], iterations: int) -> SpeakerAware:
    # A speaker who is in both classes, at different visits, counts as two.
    _, speakers = np.unique([str((session.speaker, session.label)) for session in sessions], return_inverse=True)
    labels = np.zeros(speakers.max() + 1, int)
    labels[speakers] = [session.label for session in sessions]
    return SpeakerAware.fit(by_session.merged(speakers), labels, iterations)


def ridge_input(settings: Settings, training: Sequence[Session]) -> RidgeInput | None:
    """Say which i-vectors the regression of the score reads, if there is such a regression.

    Those of speakers whom T has not heard are shorter. Length normalisation stretches them by a factor that differs
    between the calibration folds and the final model, and so spoils the rescaling. It stays where nothing is rescaled,
    and for short clips, whose i-vectors vary too much in length.
    """
    if not settings.estimates_severity:
        return None
    return "length-normalised" if settings.severity.regressor == "raw" or are_short_clips(training) else "whitened"


def train_severity_ridge(
    by_copy: ClassStats, session_of_copy: Sequence[Session], copy_weight: float
) -> LinearModel | None:
    """Fit a ridge regression from a session's mean i-vector to its score, if enough speakers have one."""
    by_session, sessions, nuisance = merge_copies(by_copy, session_of_copy, copy_weight)
    rated = [index for index, session in enumerate(sessions) if session.score is not None]
    speakers = [sessions[index].speaker for index in rated]
    has_classes = sessions[0].label is not None  # The class scores can then stand in for it.
    if has_classes and len(set(speakers)) < FEWEST_RATED_SPEAKERS:
        return None
    scores = np.array([sessions[index].score for index in rated])
    penalty = RIDGE_PENALTY * len(nuisance)
    return fit_ridge(by_session.means[rated], scores, speaker_weights(speakers), penalty, nuisance)


def frames_for_ubm(frames: np.ndarray, transform: FrameTransform | None, ubm: Gmm) -> np.ndarray:
    """Apply any VTLN and PCA, and refuse frames that the model was not trained for."""
    ubm_dims = ubm.means.shape[1]
    expected = len(transform.pca.mean) if transform and transform.pca else ubm_dims
    if frames.shape[1] != expected:
        raise IvecError(
            f"The front-end gives {frames.shape[1]} dimensions, and the model takes {expected}. Train it again."
        )
    frames = transform(frames) if transform else frames
    if frames.shape[1] != ubm_dims:
        raise IvecError("The model's projection does not fit its UBM. Copy it again, or rerun stage 6.")
    return frames


def check_shapes(aligner: Aligner, extractor: Extractor, normaliser: Normaliser, splicer: Splicer) -> None:
    """The kernels check no bounds, so a model file whose arrays disagree must not reach them."""
    ubm, full_ubm = aligner.ubm, aligner.full_ubm
    size, dims = ubm.means.shape
    expected = [
        (ubm.weights, (size,)),
        (ubm.variances, (size, dims)),
        (extractor.means, (size, dims)),
        (extractor.precisions, (size, dims, dims)),
        (extractor.loadings, (size, dims, len(normaliser.mean))),
    ]
    if full_ubm:
        expected += [(full_ubm.weights, (size,)), (full_ubm.means, (size, dims))]
        expected += [(full_ubm.precisions, (size, dims, dims))]
    shapes_fit = all(array.shape == shape for array, shape in expected)
    classes_fit = aligner.class_ubms > 0 and size % aligner.class_ubms == 0
    if not (shapes_fit and classes_fit and splicer.is_valid):
        raise ValueError("its arrays do not fit each other")
