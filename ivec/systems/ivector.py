"""The i-vector system of Nasir et al. (2016), from the participant's speech to the session's score.

    1. Augment      warped and noisy copies of the training speech      section 4.5
    2. MFCCs        39 features every 10 ms                             section 4.5
    3. UBM          a GMM of the training frames                        section 4.5
    4. T            the total-variability matrix                        section 4.5, equation 2
    5. I-vectors    one for each 10 s splice, length-normalised         sections 4.5 and 6.3
    6. G-PLDA       the log-likelihood of each splice in each class     section 6.3
    7. Session sum  the splices' log-likelihood ratios, added up        section 7.2, equation 3

These are also the numbers of the stages in `egs/daic/run.sh`. The file has a function for each step, in this order.
`IVectorScorer` then applies the trained steps to one session, and the last part plans them as cached steps.
`systems/calibrator.py` turns the ratios' mean into a probability. docs/systems.md lists the departures from the paper.

References
----------
M. Nasir, A. Jati, P. G. Shivakumar, S. N. Chakravarthula and P. Georgiou, "Multimodal and multiresolution depression
detection from speech and facial landmark features", AVEC 2016. Section and equation numbers are this paper's.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ivec.cache import Step, step_checkpoint, step_folder
from ivec.config.schema import AdaptationSettings
from ivec.corpus.session import Session
from ivec.corpus.target import Task
from ivec.errors import IvecError
from ivec.frontends.copies import Copy, plan_copies
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io.kaldi.trials import Trials
from ivec.models.aligner import Aligner
from ivec.models.baum_welch import ComponentStats, component_stats, memory_chunks
from ivec.models.calibration import LinearModel
from ivec.models.extractor import Covariance, Extractor, Inference
from ivec.models.full_gmm import FullGmm
from ivec.models.gmm import Gmm, train_gmm
from ivec.models.plda import TwoCovariancePlda, as_llrs, train_plda
from ivec.models.sizes import check_gaussians, check_rank
from ivec.models.total_variability import train_total_variability
from ivec.models.transforms import FrameTransform
from ivec.models.vectors import ClassStats, Normaliser
from ivec.models.verification import calibrate_trials, reserved_speakers
from ivec.systems.base import SessionInput, Training
from ivec.systems.ivector_support import adapting, shards, variants
from ivec.systems.ivector_support.defaults import IVectorDefaults
from ivec.systems.ivector_support.settings import (
    ExtractorSettings,
    IVectorSettings,
    PldaSettings,
    Shortcuts,
    UbmSettings,
)
from ivec.systems.ivector_support.shards import Splices
from ivec.systems.ivector_support.trials import TrialScores, score_trials
from ivec.systems.scores import RawScore
from ivec.systems.splices import Splicer, SpliceVectors
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet, TrainingSpeech

Objectives = list[float]
"""The objective of EM before each iteration."""
FOLD_SPLICES, SMALL_FOLD_SPLICES = 600, 400


# 1. Augment


def augment(sessions: Sequence[Session], settings: IVectorSettings) -> dict[str, list[Copy]]:
    """Plan each training session's copies: one that is warped, and one with white noise at each SNR (section 4.5).

    Reverberant and compressed copies go beyond the paper. All are made from the waveform when their features are
    computed; see `audio/augment.py`.
    """
    return plan_copies(sessions, settings.augment, settings.seed)


# 2. MFCCs


def feature_pipeline(settings: IVectorSettings) -> FeaturePipeline:
    """By default, 13 MFCCs of 25 ms every 10 ms with their deltas and double deltas (sections 4.4 and 4.5).

    Only the participant's turns are analysed, and a sliding mean is subtracted. `FeaturePipeline.stream` does this
    for one session, with the MFCCs of `frontends/acoustic/mfcc.py` or the front-end that the user chose.
    """
    return FeaturePipeline(settings.frontend, settings.audio.rate)


# 3. The universal background model


def train_ubm(speech: TrainingSpeech, settings: UbmSettings, seed: int) -> tuple[Aligner, Objectives]:
    """Train the GMM-UBM on a sample of the training frames, without labels (section 4.5).

    Step 4 re-estimates its means as the supervector m of equation 2. An `Aligner` is the UBM with the threshold that
    prunes posteriors.
    """
    frames = shards.sample_frames(speech, settings.frames)
    check_gaussians(settings.num_gauss, len(frames), "ubm.num_gauss")
    ubm, objectives = train_gmm(
        frames, settings.num_gauss, iterations=settings.iterations, seed=seed, checkpoint=step_checkpoint()
    )
    return Aligner(ubm, settings.min_posterior), objectives


# 4. The total-variability matrix


def align_frames(features: Features, ubm: Step[tuple[Aligner, Objectives]]) -> None:
    """Store each frame's posteriors over the UBM's Gaussians, from which the Baum-Welch statistics are summed."""
    shards.write_posteriors(step_folder(), features, ubm.load()[0])


def align_roughly(speech: TrainingSpeech, ubm: Step[tuple[Aligner, Objectives]], shortcuts: Shortcuts) -> None:
    """Do the same for plentiful training speech, with fewer frames, fewer Gaussians or fewer posteriors."""
    shards.write_posteriors(step_folder(), speech.features, variants.rough_aligner(speech, ubm.load()[0], shortcuts))


def sum_components(splices: Splices, ubm: Step[tuple[Aligner, Objectives]], posteriors: Step[None]) -> ComponentStats:
    """Return each Gaussian's mean and scatter over the splices, from which m and the residual covariances follow."""
    return component_stats(splices.sample(posteriors), ubm.load()[0].ubm.means)


def train_extractor(
    splices: Splices,
    posteriors: Step[None],
    components: Step[ComponentStats],
    rank: int,
    iterations: int,
    covariance: Covariance,
    seed: int,
) -> tuple[Extractor, Objectives]:
    """Train T in M = m + T v by EM, on the Baum-Welch statistics of training splices (section 4.5, equation 2).

    M is a splice's supervector of Gaussian means, and v is its i-vector, with a standard normal prior. Splices overlap
    and copies repeat them, so a sample serves as well as all, and the time stops growing with the corpus.
    """
    chunks, totals = splices.sample(posteriors), components.load()
    check_rank(rank, sum(len(chunk.spans) for chunk in chunks), totals.means.size, "tv.rank")
    return train_total_variability(
        chunks,
        totals.means,
        rank,
        iterations=iterations,
        seed=seed,
        checkpoint=step_checkpoint(),
        totals=totals,
        covariance=covariance,
    )


# 5. An i-vector for each splice


def extract_ivectors(splices: Splices, posteriors: Step[None], extractor: Step[tuple[Extractor, Objectives]]) -> None:
    """Store the posterior mean of v for each splice: 10 s of speech, every 5 s (section 4.5, equation 2; 6.3).

    This is `IVectorScorer.raw_ivectors` for many sessions at once.
    """
    model, _ = extractor.load()
    shards.write_ivectors(step_folder(), model, splices.chunks(posteriors))


def train_normaliser(splices: Splices, ivectors: Step[None]) -> Normaliser:
    """Learn the centring and whitening that precede length normalisation (section 6.3, after Garcia-Romero, 2011)."""
    return Normaliser.fit(shards.ivector_statistics(splices, ivectors))


# 6. G-PLDA


def train_backend(
    data: TrainingSet,
    splices: Splices,
    ivectors: Step[None],
    normaliser: Step[Normaliser],
    settings: PldaSettings,
    *,
    task: Task,
    ridge_reads: variants.RidgeInput | None,
    trial_folds: int,
    reserved: Sequence[str],
) -> tuple[Backend, Objectives]:
    """Train G-PLDA on the normalised i-vectors. Every splice has the label of its session (sections 4.4 and 6.3).

    For speaker verification, the classes are the training speakers, and the scores are calibrated on the `reserved`
    ones, whom T has not heard. A regression has no classes, and so no G-PLDA.
    """
    normalise, sessions = normaliser.load(), data.sessions_of(splices.entries)
    by_copy = shards.ivector_statistics(splices, ivectors, normalise)
    backend, objectives = fit_backend(by_copy, sessions, settings, task, trial_folds, reserved=reserved)
    if ridge_reads == "whitened":
        by_copy = shards.ivector_statistics(splices, ivectors, normalise.whiten)
    if ridge_reads:
        ridge = variants.train_severity_ridge(by_copy, sessions, settings.copy_weight)
        backend = replace(backend, ridge=ridge, ridge_reads_whitened=ridge_reads == "whitened")
    return backend, objectives


def fit_backend(
    by_copy: ClassStats,
    session_of_copy: Sequence[Session],
    settings: PldaSettings,
    task: Task,
    trial_folds: int,
    *,
    rewhiten: bool = False,
    reserved: Sequence[str] = (),
) -> tuple[Backend, Objectives]:
    """Fit G-PLDA to the statistics of any normalised vectors. `embedding.py` shares it."""
    if task == "regression":
        return Backend(None), []
    by_session, sessions, _ = variants.merge_copies(by_copy, session_of_copy, settings.copy_weight)
    labels: list[Any] = [session.speaker if task == "verification" else session.label for session in sessions]
    names, classes = np.unique(labels, return_inverse=True)
    by_class = by_session.merged(classes)
    plda, objectives = train_plda(by_class, iterations=settings.iterations, rank=settings.rank or None)
    if task == "verification":
        calibration = None
        if trial_folds:
            calibration = calibrate_trials(
                by_session,
                classes,
                folds=trial_folds,
                cosine=settings.scoring == "cosine",
                rank=settings.rank,
                smoothing=settings.smoothing,
                rewhiten=rewhiten,
                unheard=np.flatnonzero(np.isin(names, reserved)).tolist(),
            )
        return Backend(plda.smoothed(settings.smoothing), trial_calibration=calibration), objectives
    speaker_aware = None
    if settings.speaker_aware:
        speaker_aware = variants.train_speaker_aware(by_session, sessions, settings.iterations)
    return Backend(plda, by_class.counts, by_class.means, speaker_aware), objectives


@dataclass(frozen=True)
class Backend:
    """G-PLDA, with the number and the mean of the training i-vectors in each class."""

    plda: TwoCovariancePlda | None
    class_counts: np.ndarray | None = None
    class_means: np.ndarray | None = None
    speaker_aware: variants.SpeakerAware | None = None
    ridge: LinearModel | None = None
    """A regression from the session's mean i-vector to its score."""
    trial_calibration: LinearModel | None = None
    """For verification, the line from a trial's score to a calibrated log-likelihood ratio."""
    ridge_reads_whitened: bool = False
    """If true, the regression reads the vectors before their length is normalised."""

    def splice_llrs(self, ivectors: np.ndarray) -> np.ndarray:
        """Return C(x) = log P(x | y = 1) - log P(x | y = 0) for each splice's i-vector x (section 7.2, equation 3).

        With more than two classes, return log P(x | y) for each of them.
        """
        assert self.plda and self.class_means is not None and self.class_counts is not None, "It has no classes."
        return as_llrs(self.plda.log_likelihoods(ivectors, self.class_means, self.class_counts))


def adapt_backend(
    backend: Step[tuple[Backend, Objectives]],
    normaliser: Step[Normaliser],
    vectors: Step[np.ndarray],
    settings: AdaptationSettings,
) -> tuple[Backend, Objectives]:
    """Adapt G-PLDA to the unlabelled vectors of another domain. This is optional, and not in the paper."""
    trained, objectives = backend.load()
    return adapting.adapted_backend(trained, normaliser.load()(vectors.load()), settings), objectives


def adaptation_steps(
    normaliser: Step[Normaliser],
    backend: Step[tuple[Backend, Objectives]],
    vectors: Step[np.ndarray],
    settings: AdaptationSettings,
) -> tuple[Step[Normaliser], Step[tuple[Backend, Objectives]]]:
    """Plan the steps that take the place of `normaliser` and `backend` in an adapted system."""
    store = backend.folder.parent
    adapted = Step(store, "adapted-normaliser", adapting.adapt_normaliser, normaliser, vectors, settings)
    return adapted, Step(store, "adapted-backend", adapt_backend, backend, adapted, vectors, settings)


# 7. The session sum


def score_session(backend: Backend, ivectors: SpliceVectors) -> RawScore:
    """Add up the splices' log-likelihood ratios. The paper decides for the positive class above 0 (section 7.2).

    The sum grows with the length of the session, so it is the mean that `calibrator.py` turns into a probability.
    """
    mean_ivector = ivectors.frames.mean(axis=0)
    for_ridge = ivectors.whitened.mean(axis=0) if backend.ridge_reads_whitened else mean_ivector
    severity = float(backend.ridge(for_ridge)) if backend.ridge else None
    score = RawScore(severity=severity, splice_times=ivectors.times, embedding=mean_ivector)
    if backend.plda is None:
        return score
    splice_llrs = backend.splice_llrs(ivectors.frames)
    session_llr = splice_llrs.sum(axis=0)
    mean_llr = backend.speaker_aware.llr(ivectors.frames) if backend.speaker_aware else splice_llrs.mean(axis=0)
    return score._replace(llr=session_llr, mean_llr=mean_llr, splice_llrs=splice_llrs)


# The trained chain, applied to one session


@dataclass(frozen=True)
class IVectorScorer:
    """All that steps 3 to 6 have learned. `model.h5` stores these fields."""

    splicer: Splicer
    ubm: Gmm
    min_posterior: float
    extractor: Extractor
    normaliser: Normaliser
    backend: Backend | None
    """A model that only extracts i-vectors has no back end."""
    transform: FrameTransform | None = None
    class_ubms: int = 1
    full_ubm: FullGmm | None = None

    def __post_init__(self) -> None:
        variants.check_shapes(self.aligner, self.extractor, self.normaliser, self.splicer)

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.ubm, self.min_posterior, self.class_ubms, self.full_ubm)

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.extractor, low_memory=True)

    def raw_ivectors(self, frames: np.ndarray) -> np.ndarray:
        """Return the i-vector of each splice, before its normalisation (steps 4 and 5)."""
        return self._extract([frames])[0]

    def _extract(self, sessions: Sequence[np.ndarray]) -> list[np.ndarray]:
        chunks, counts = [], []
        for features in sessions:
            frames = variants.frames_for_ubm(features, self.transform, self.ubm)
            spans = self.splicer.spans(len(frames))
            chunks += memory_chunks(frames, self.aligner(frames), spans)
            counts.append(len(spans))
        return np.split(self._inference.ivectors(chunks), np.cumsum(counts)[:-1])

    def embed(self, session: SessionInput) -> SpliceVectors:
        """Return the normalised i-vector of each splice, at the time of its middle."""
        return self.embed_together([session])[0]

    def embed_together(self, sessions: Sequence[SessionInput]) -> list[SpliceVectors]:
        """Short sessions are much quicker together, since reading T takes longer than using it on one splice."""
        streams = [session.streams[0] for session in sessions]
        ivectors = self._extract([stream.frames for stream in streams])
        return [
            SpliceVectors.of(self.normaliser.whiten(own), self.splicer.middles(stream.times))
            for own, stream in zip(ivectors, streams, strict=True)
        ]

    def score(self, embedding: SpliceVectors) -> RawScore:
        """Return the session's score from its i-vectors (steps 6 and 7)."""
        if self.backend is None:
            raise IvecError("This model only extracts i-vectors. Train a system on it with --extractor.")
        return score_session(self.backend, embedding)


# The chain as cached steps


@dataclass(frozen=True)
class SharedWithFolds:
    """A calibration fold reuses the PCA, the UBM and its Gaussians' moments, which do not overfit to speakers.

    T does, so each fold trains its own. A fold only has to give its scores the right scale, and for that the SVD start
    of T on a few hundred splices is enough. A small fold, whose start would be too unlike the final T, is trained in
    full, as is every fold with `tv.splices = 0`.
    """

    transform: Step[FrameTransform] | None
    ubm: Step[tuple[Aligner, Objectives]] | None = None
    posteriors: Step[None] | None = None
    components: Step[ComponentStats] | None = None


class IVectorSystem(IVectorDefaults):
    settings_class = IVectorSettings
    scorer_class = IVectorScorer
    verifies_speakers = True
    embeds_ivectors = True
    handles_many_classes = handles_regression = True

    def copies(self, sessions: Sequence[Session]) -> dict[str, list[Copy]]:
        return augment(sessions, self.settings) if self.augmentable else super().copies(sessions)

    @cached_property
    def pipelines(self) -> list[FeaturePipeline]:
        return [feature_pipeline(self.settings)]

    def train(self, data: TrainingSet, shared: SharedWithFolds | None = None) -> IVectorTraining:
        return IVectorTraining(self, data, shared, with_backend=self.needs_labels)


class ExtractorSystem(IVectorSystem):
    """Steps 1 to 5 alone, which need no labels."""

    settings_class = ExtractorSettings
    needs_labels = False
    verifies_speakers = False


class IVectorTraining(Training):
    """Connects the functions above: each `Step` names a function and gives its inputs."""

    def __init__(
        self, system: IVectorDefaults, data: TrainingSet, shared: SharedWithFolds | None, *, with_backend: bool
    ) -> None:
        settings, store, pretrained = system.settings, data.store, system.pretrained
        self.data, self.system = data, system
        self.splicer = splicer = system.splicer

        self.transform = shared.transform if shared else variants.transform_step(system, data)
        speech = replace(data.speech, features=self._transformed(data.features))
        if shared and shared.ubm:
            self.ubm = shared.ubm
        elif pretrained:
            self.ubm = pretrained.ubm_step(store, settings.ubm.min_posterior)
        elif settings.ubm.per_class:
            self.ubm = Step(store, "ubm", variants.train_class_ubms, data, speech, settings.ubm, settings.seed)
        else:
            self.ubm = Step(store, "ubm", train_ubm, speech, settings.ubm, settings.seed)

        rank, iterations, back_end_limit = settings.tv.rank, settings.tv.iterations, 0
        limit = settings.tv.splices and max(settings.tv.splices, 8 * rank)
        is_large = sum(map(system.estimated_splices, data.sessions)) > SMALL_FOLD_SPLICES
        self.components = shared.components if shared and with_backend and limit and is_large else None
        if self.components:
            iterations, limit, back_end_limit = 0, max(FOLD_SPLICES, 4 * rank), max(FOLD_SPLICES, 5 * rank)

        if shared and shared.posteriors:
            self.posteriors = shared.posteriors
        elif settings.tv.shortcuts == Shortcuts():
            self.posteriors = Step(store, "alignment", align_frames, speech.features, self.ubm)
        else:
            self.posteriors = Step(store, "alignment", align_roughly, speech, self.ubm, settings.tv.shortcuts)
        reserved = []
        if pretrained:
            self.extractor = pretrained.extractor_step(store)
        else:
            if settings.trial_folds and with_backend:
                reserved = reserved_speakers([session.speaker for session in data.sessions], settings.seed)
            heard = replace(speech, names=[one.name for one in data.sessions if one.speaker not in reserved])
            sample = Splices(speech.features, heard, splicer, limit)
            self.components = self.components or Step(
                store, "components", sum_components, sample, self.ubm, self.posteriors
            )
            self.extractor = Step(
                store,
                "extractor",
                train_extractor,
                sample,
                self.posteriors,
                self.components,
                rank,
                iterations,
                settings.tv.posterior_covariance,
                settings.seed,
            )

        self.splices = splices = Splices(speech.features, speech, splicer, back_end_limit)
        self.ivectors = Step(store, "ivectors", extract_ivectors, splices, self.posteriors, self.extractor)
        self.normaliser = Step(store, "normaliser", train_normaliser, splices, self.ivectors)

        self.backend = None
        if with_backend:
            self.backend = Step(
                store,
                "backend",
                train_backend,
                data,
                splices,
                self.ivectors,
                self.normaliser,
                settings.plda,
                task=settings.task,
                ridge_reads=variants.ridge_input(settings, data.features.sessions),
                trial_folds=settings.trial_folds,
                reserved=reserved,
            )
        self._before_adaptation: list[Step] = []
        if self.backend and data.unlabelled:
            *alignment, ivectors = self._extraction_steps(data.unlabelled)
            unlabelled = Splices(self._transformed(data.unlabelled), None, splicer)
            vectors = Step(store, "unlabelled", adapting.splice_ivectors, unlabelled, ivectors)
            self._before_adaptation = [*alignment, ivectors, vectors, self.normaliser, self.backend]
            self.normaliser, self.backend = adaptation_steps(
                self.normaliser, self.backend, vectors, settings.adaptation
            )
        self.last_step = self.backend or self.normaliser

    def _transformed(self, features: Features) -> Features:
        """Return the features as the UBM gets them, after any PCA or VTLN."""
        return features.transformed(self.data.store, self.transform) if self.transform else features

    def _extraction_steps(self, features: Features) -> list[Step[Any]]:
        """Return the steps from the features of any sessions to their i-vectors, which are the last."""
        if features.key == self.data.features.key:
            return [self.ivectors]
        frames, store = self._transformed(features), self.data.store
        posteriors = Step(store, "alignment", align_frames, frames, self.ubm)
        splices = Splices(frames, None, self.splicer)
        ivectors = Step(store, "ivectors", extract_ivectors, splices, posteriors, self.extractor)
        return [frames.step, posteriors, ivectors] if self.transform else [posteriors, ivectors]

    def steps(self, evaluated: Sequence[Features]) -> dict[Stage, list[Step]]:
        before_ubm: list[Step] = [self.transform, self._transformed(self.data.features).step] if self.transform else []
        extraction = [step for features in evaluated for step in self._extraction_steps(features)]
        return {
            Stage.TRAIN_UBM: [*before_ubm, self.ubm],
            Stage.TRAIN_TV: [self.posteriors, *([self.components] if self.components else []), self.extractor],
            Stage.EMBED: [self.ivectors, *extraction, self.normaliser],
            Stage.FIT: [*self._before_adaptation, self.backend] if self.backend else [],
        }

    def shared_with_folds(self) -> SharedWithFolds:
        # UBMs for each class have seen labels, so a fold trains its own.
        if self.system.settings.ubm.per_class:
            return SharedWithFolds(self.transform)
        return SharedWithFolds(self.transform, self.ubm, self.posteriors, self.components)

    def embeddings(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> Iterator[SpliceVectors]:
        ivectors: Iterable[np.ndarray]
        splices = Splices(self._transformed(features), None, self.splicer)
        if features.key == self.data.features.key:  # These may be held out of a fold, which has not extracted them.
            ivectors = shards.extracted_ivectors(splices, self.posteriors, self.extractor.load()[0], entries)
        else:
            ivectors = shards.stored_ivectors(splices, self._extraction_steps(features)[-1], entries)
        times = shards.splice_times(features, entries, self.splicer)
        return map(SpliceVectors.of, map(self.normaliser.load().whiten, ivectors), times, strict=True)

    def raw_scores(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> list[RawScore]:
        assert self.backend
        backend, _ = self.backend.load()
        return [score_session(backend, ivectors) for ivectors in self.embeddings(features, entries)]

    def scorer(self) -> IVectorScorer:
        aligner, _ = self.ubm.load()
        return IVectorScorer(
            splicer=self.splicer,
            ubm=aligner.ubm,
            min_posterior=aligner.min_posterior,
            extractor=self.extractor.load()[0],
            normaliser=self.normaliser.load(),
            backend=self.backend.load()[0] if self.backend else None,
            transform=self.transform.load() if self.transform else None,
            class_ubms=aligner.class_ubms,
            full_ubm=aligner.full_ubm,
        )

    def objectives(self) -> dict[str, Objectives]:
        steps: dict[str, Step | None] = {"UBM": self.ubm, "Total variability": self.extractor, "PLDA": self.backend}
        curves = {name: step.load()[1] for name, step in steps.items() if step}
        return {name: curve for name, curve in curves.items() if curve}

    def score_trials(self, features: Features, trials: Trials) -> TrialScores:
        assert self.backend
        ivectors = np.array([stream.frames.mean(axis=0) for stream in self.embeddings(features, features.entries)])
        backend, _ = self.backend.load()
        plda = backend.plda if self.system.settings.plda.scoring == "plda" else None
        return TrialScores(score_trials(trials, features.sessions, ivectors, plda), backend.trial_calibration)
