"""The back end of `ivector.py` on one embedding for each session, such as an x-vector. There is no UBM and no T.

The embeddings are those that `corpus.embeddings` names or, from audio, the mean of any front-end's frames. They are
standardised, reduced by PCA, whitened and length-normalised. G-PLDA and the ridge regression then follow as they do
for i-vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from ivec.cache import Step
from ivec.config.schema import FlatSettings, Section, Settings
from ivec.corpus.session import Session
from ivec.corpus.target import Task
from ivec.errors import IvecError
from ivec.frontends.store import FeatureIndexEntry, Features, group_by_shard
from ivec.io import hdf5
from ivec.io.kaldi.trials import Trials
from ivec.models.vectors import ClassStats, Normaliser
from ivec.systems.base import SessionInput, System, Training
from ivec.systems.ivector import Backend, Objectives, adaptation_steps, fit_backend, score_session
from ivec.systems.ivector_support.settings import PldaSettings
from ivec.systems.ivector_support.trials import TrialScores, score_trials
from ivec.systems.ivector_support.variants import train_severity_ridge
from ivec.systems.scores import RawScore
from ivec.systems.splices import SpliceVectors
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet, TrainingSpeech

SESSIONS_PER_DIMENSION, MOST_DIMS = 4, 512
_NO_TIMES = np.zeros(0)


class EmbeddingSettings(Section, frozen=True):
    pca: Annotated[int, Meta(ge=2, le=4096)] = MOST_DIMS
    """The back end keeps no more than this many principal components."""


class EmbeddingSystemSettings(Settings, frozen=True):
    embedding: EmbeddingSettings = EmbeddingSettings()
    plda: PldaSettings = PldaSettings()

    unused_sections = ("splice",)
    takes_embeddings: ClassVar[bool] = True


def mean_frames(features: Features, entries: Sequence[FeatureIndexEntry]) -> np.ndarray:
    """Return a row for each entry, in stored order."""
    rows = []
    for shard, shard_entries in group_by_shard(entries).items():
        (frames,) = hdf5.mapped(features.path(shard), "frames")
        rows += [frames[entry.start : entry.stop].mean(axis=0, dtype=np.float64) for entry in shard_entries]
    return np.array(rows)


def unlabelled_embeddings(features: Features) -> np.ndarray:
    return mean_frames(features, features.entries)


def train_normaliser(speech: TrainingSpeech, dims: int) -> Normaliser:
    return Normaliser.fit_reduced(mean_frames(speech.features, speech.entries), dims)


def train_backend(
    data: TrainingSet,
    normaliser: Step[Normaliser],
    settings: PldaSettings,
    *,
    task: Task,
    estimate_severity: bool,
    trial_folds: int,
) -> tuple[Backend, Objectives]:
    entries = data.speech.entries
    by_copy = ClassStats.of(normaliser.load()(mean_frames(data.features, entries)), np.arange(len(entries)))
    sessions = data.sessions_of(entries)
    backend, objectives = fit_backend(by_copy, sessions, settings, task, trial_folds, rewhiten=True)
    ridge = train_severity_ridge(by_copy, sessions, settings.copy_weight) if estimate_severity else None
    return replace(backend, ridge=ridge), objectives


@dataclass(frozen=True)
class EmbeddingScorer:
    """`model.h5` stores these fields."""

    normaliser: Normaliser
    backend: Backend

    def raw_ivectors(self, frames: np.ndarray) -> np.ndarray:
        """Return the session's one vector before its normalisation, as `IVectorScorer` does for each splice."""
        if frames.shape[1] != len(self.normaliser.mean):
            raise IvecError(
                f"The embedding has {frames.shape[1]} values, and the model takes {len(self.normaliser.mean)}. "
                "Compute it as those of the training set were."
            )
        return frames.mean(axis=0, keepdims=True, dtype=np.float64)

    def embed(self, session: SessionInput) -> SpliceVectors:
        return SpliceVectors.of(self.normaliser.whiten(self.raw_ivectors(session.streams[0].frames)), _NO_TIMES)

    def score(self, embedding: SpliceVectors) -> RawScore:
        return score_session(self.backend, embedding)._replace(splice_llrs=None)


class EmbeddingSystem(System):
    settings: EmbeddingSystemSettings
    settings_class = EmbeddingSystemSettings
    scorer_class = EmbeddingScorer
    scores_splices = False
    verifies_speakers = handles_many_classes = handles_regression = True

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        """Mean normalisation would erase the mean of the frames."""
        without_audio = {"diarization.enabled": False, "augment.enabled": False}
        return {"frontend.cmn": "none", "frontend.deltas": 0} | (
            without_audio if self.settings.corpus.embeddings else {}
        )

    def corpus_defaults(self, training: Sequence[Session], decided: FlatSettings) -> FlatSettings:
        return {"embedding.pca": max(min(len(training) // SESSIONS_PER_DIMENSION, MOST_DIMS), 2)}

    def check(self, training: Sequence[Session]) -> None:
        super().check(training)
        if self.settings.frontend.cmn != "none":
            raise IvecError("frontend.cmn would erase the mean of the frames, which is the embedding. Set it to none.")

    def train(self, data: TrainingSet, shared: Any = None) -> EmbeddingTraining:
        return EmbeddingTraining(self.settings, data)


class EmbeddingTraining(Training):
    def __init__(self, settings: EmbeddingSystemSettings, data: TrainingSet) -> None:
        self.settings, store = settings, data.store
        self.normaliser = Step(store, "normaliser", train_normaliser, data.speech, settings.embedding.pca)
        self.backend = Step(
            store,
            "backend",
            train_backend,
            data,
            self.normaliser,
            settings.plda,
            task=settings.task,
            estimate_severity=settings.estimates_severity,
            trial_folds=settings.trial_folds,
        )
        self._steps: dict[Stage, list[Step]] = {Stage.EMBED: [self.normaliser], Stage.FIT: [self.backend]}
        if data.unlabelled:
            vectors = Step(store, "unlabelled", unlabelled_embeddings, data.unlabelled)
            self.normaliser, self.backend = adaptation_steps(
                self.normaliser, self.backend, vectors, settings.adaptation
            )
            self._steps[Stage.FIT] += [vectors, self.normaliser, self.backend]
        super().__init__(data, self.backend)

    def steps(self, evaluated: Sequence[Features]) -> dict[Stage, list[Step]]:
        return dict(self._steps)

    def scorer(self) -> EmbeddingScorer:
        return EmbeddingScorer(self.normaliser.load(), self.backend.load()[0])

    def embeddings(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> Iterator[SpliceVectors]:
        normaliser = self.normaliser.load()
        return (
            SpliceVectors.of(normaliser.whiten(vector[None]), _NO_TIMES) for vector in mean_frames(features, entries)
        )

    def raw_scores(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> list[RawScore]:
        return list(map(self.scorer().score, self.embeddings(features, entries)))

    def objectives(self) -> dict[str, Objectives]:
        return {"PLDA": curve} if (curve := self.backend.load()[1]) else {}

    def score_trials(self, features: Features, trials: Trials) -> TrialScores:
        backend, vectors = self.backend.load()[0], self.normaliser.load()(mean_frames(features, features.entries))
        plda = backend.plda if self.settings.plda.scoring == "plda" else None
        return TrialScores(score_trials(trials, features.sessions, vectors, plda), backend.trial_calibration)
