"""The steps of the SVMs and the forest: summarise each window, tune on folds of speakers, and fit."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import msgspec
import numpy as np

from ivec.cache import Step, step_folder
from ivec.config.schema import FlatSettings
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.base import Stream
from ivec.frontends.copies import ORIGINAL, PART
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io import hdf5
from ivec.parallel import thread_map
from ivec.progress import track
from ivec.systems.base import System, Training
from ivec.systems.baselines.summaries.examples import Examples
from ivec.systems.baselines.summaries.learners import Learner
from ivec.systems.baselines.summaries.scorer import SummaryScorer
from ivec.systems.baselines.summaries.settings import SummarySystemSettings
from ivec.systems.baselines.summaries.summariser import FACE_SETS, Summariser
from ivec.systems.baselines.summaries.tuning import Candidate, candidates, tune
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet

_SUMMARIES_FILE = "summaries.h5"


class SummarySystem(System):
    """A system that classifies a summary of each window. Its subclasses differ in their learner and defaults."""

    settings: SummarySystemSettings
    scorer_class = SummaryScorer
    handles_regression = True
    selected_of_all_face_features: ClassVar[tuple[int, ...]] = (100, 300, 600)

    @property
    @abstractmethod
    def learner(self) -> Learner: ...

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        usual = {
            "frontend.name": "covarep+formant",
            "frontend.deltas": 0,
            "frontend.cmn": "none",  # Mean normalisation would erase a window's mean.
            "augment.enabled": False,
        }
        return usual | self.face_set_defaults(choices)

    def face_set_defaults(self, choices: FlatSettings) -> FlatSettings:
        name = choices.get("summary.face_set", "none")
        if name not in FACE_SETS:
            return {}
        defaults: FlatSettings = {
            "frontend.name": FACE_SETS[name].frontend,
            "summary.statistics": FACE_SETS[name].statistics,
        }
        if name == "VideoFeatSet2":
            defaults["summary.selected"] = self.selected_of_all_face_features
        return defaults

    def other_frontend(self, tables: set[str]) -> str | None:
        return "tecc"

    def check(self, training: Sequence[Session]) -> None:
        super().check(training)
        frontend, summary = self.settings.frontend.name, self.settings.summary
        face_set = FACE_SETS.get(summary.face_set)
        if face_set and face_set != (frontend, summary.statistics):
            raise IvecError(
                f"summary.face_set = {summary.face_set} means --frontend {face_set.frontend} with summary.statistics = "
                f"{','.join(face_set.statistics)}, but you chose {frontend} with {','.join(summary.statistics)}. "
                "Give the set's own, or summary.face_set = none."
            )

    @cached_property
    def summariser(self) -> Summariser:
        return Summariser.of(self.pipelines[0], self.splicer, self.settings.summary)

    def train(self, data: TrainingSet, shared: Step[Tuned] | None = None) -> SummaryTraining:
        return SummaryTraining(self, data, shared)


def summarise(features: Features, summariser: Summariser) -> list[tuple[str, str, int, int]]:
    """Store a vector for each window. Return each original's or copy's session, name, and first and last row."""
    entries = features.entries
    rows = np.cumsum([0, *(summariser.splicer.count(entry.num_frames) for entry in entries)]).tolist()
    summaries = thread_map(lambda entry: summariser(features.stream(entry)), entries)
    with hdf5.writing(step_folder() / _SUMMARIES_FILE) as file:
        vectors = file.create_dataset("vectors", (rows[-1], summariser.dims), np.float32)
        times = file.create_dataset("times", (rows[-1],), np.float32)
        for number, windows in enumerate(track(summaries, "Summaries", len(entries))):
            span = slice(rows[number], rows[number + 1])
            vectors[span], times[span] = windows.frames, windows.times
    return [(entry.session, entry.copy, rows[number], rows[number + 1]) for number, entry in enumerate(entries)]


@dataclass(frozen=True)
class StoredSummaries:
    features: Features
    summariser: Summariser

    @cached_property
    def step(self) -> Step[list[tuple[str, str, int, int]]]:
        # Nothing in the summaries is learned, so they lie beside the features, where every fold finds them.
        return Step(self.features.store, "summaries", summarise, self.features, self.summariser)

    @property
    def key(self) -> str:
        return self.step.key

    def windows(self, entries: Sequence[FeatureIndexEntry]) -> Iterator[Stream]:
        rows = {(session, copy): (start, stop) for session, copy, start, stop in self.step.load()}
        path = self.step.path(_SUMMARIES_FILE)
        for entry in entries:
            span = rows[entry.session, entry.copy]
            yield Stream(hdf5.read_rows(path, "vectors", *span), hdf5.read_rows(path, "times", *span))

    def examples(self, data: TrainingSet, entries: Sequence[FeatureIndexEntry]) -> Examples:
        entries = sorted(entries, key=lambda entry: entry.session)
        return Examples.of(data.sessions_of(entries), [windows.frames for windows in self.windows(entries)])

    def training_examples(self, data: TrainingSet, learner: Learner) -> Examples:
        entries = data.speech.entries
        if learner.sub_sessions_replace_session:
            cut = {entry.session for entry in entries if entry.copy.startswith(PART)}
            entries = [entry for entry in entries if entry.copy != ORIGINAL or entry.session not in cut]
        return self.examples(data, entries)


class Tuned(msgspec.Struct):
    best: Candidate
    folds: int
    """This is 0 where there was nothing to choose, or there were too few speakers."""


def tune_learner(
    data: TrainingSet, summaries: StoredSummaries, learner: Learner, selected_counts: list[int], seed: int
) -> Tuned:
    """Choose the number of features and the learner's parameters by cross-validation over the training speakers."""
    grid = candidates(learner, selected_counts)
    speakers_per_class = Counter(label for _, label in {(session.speaker, session.label) for session in data.sessions})
    if len(grid) == 1 or min(speakers_per_class.values()) < 2:
        return Tuned(grid[0], folds=0)

    def examples(fold: tuple[TrainingSet, TrainingSet]) -> tuple[Examples, Examples]:
        kept, held_out = fold
        originals = [entry for entry in held_out.speech.entries if entry.copy == ORIGINAL]
        return summaries.training_examples(kept, learner), summaries.examples(held_out, originals)

    folds = data.split_for_tuning(learner.folds, seed)
    return Tuned(tune(learner, selected_counts, map(examples, track(folds, "Tuning", len(folds)))), len(folds))


def fit_learner(
    data: TrainingSet, summaries: StoredSummaries, learner: Learner, tuned: Step[Tuned], final: bool
) -> SummaryScorer:
    best, examples = tuned.load().best, summaries.training_examples(data, learner)
    (standardiser,) = examples.standardisers([best.selected])
    vectors = standardiser(examples.vectors)
    model = learner.fit(best.parameters, examples, vectors, final=final)
    return SummaryScorer(
        summaries.summariser, standardiser, examples.map_axes(vectors), is_regression=examples.is_regression, **model
    )


class SummaryTraining(Training):
    def __init__(self, system: SummarySystem, data: TrainingSet, shared: Step[Tuned] | None) -> None:
        self.summariser, learner = system.summariser, system.learner
        summaries, dims = StoredSummaries(data.features, self.summariser), self.summariser.dims
        counts = sorted({min(count or dims, dims) for count in system.settings.summary.selected})
        seed = system.settings.seed
        self.tuned = shared or Step(data.store, "tuning", tune_learner, data, summaries, learner, counts, seed)
        fitted = Step(data.store, "fitted", fit_learner, data, summaries, learner, self.tuned, final=shared is None)
        super().__init__(data, fitted)

    def steps(self, evaluated: Sequence[Features]) -> dict[Stage, list[Step]]:
        summaries = [StoredSummaries(features, self.summariser).step for features in (self.data.features, *evaluated)]
        return {Stage.EMBED: summaries, Stage.FIT: [self.tuned, self.last_step]}

    def shared_with_folds(self) -> Step[Tuned]:
        """Calibration folds take the full training set's tuned parameters, so that their scores have its scale."""
        return self.tuned

    def embeddings(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> Iterator[Stream]:
        return StoredSummaries(features, self.summariser).windows(entries)

    def notes(self) -> list[str]:
        tuned = self.tuned.load()
        how = f"Tuned on {tuned.folds} folds of the training speakers" if tuned.folds else "Not tuned"
        values = ", ".join(f"{name} {value}" for name, value in tuned.best.parameters.items())
        return [f"{how}: {tuned.best.selected} of {self.summariser.dims} dimensions, {values}."]
