"""The multitask system's defaults, checks and steps. `ivec.models.network` has the networks and their training."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ivec.cache import Step, digest, step_checkpoint
from ivec.config.schema import FlatSettings
from ivec.corpus.session import Session
from ivec.errors import IvecError, listed, require
from ivec.frontends.copies import ORIGINAL
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.settings import FrontendSettings
from ivec.frontends.specs import is_spectral
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.models.network.options import NetworkOptions
from ivec.models.network.parts import Architecture, Ensemble
from ivec.models.network.sequences import Stepper
from ivec.parallel import thread_map
from ivec.parallel.devices import device
from ivec.systems.base import Training, require_scores
from ivec.systems.baselines.multitask.scorer import MultitaskScorer, Sequences
from ivec.systems.baselines.multitask.settings import IVECTORS, MultitaskSystemSettings
from ivec.systems.baselines.multitask.streams import InputStream, input_streams
from ivec.systems.ivector import IVectorTraining, SharedWithFolds
from ivec.systems.ivector_support.defaults import IVectorDefaults
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet

if TYPE_CHECKING:
    from ivec.models.network.training import NetworkTrainer

SequenceCache = dict[tuple[str, str, str], list[np.ndarray]]
"""The sequences of the streams that are not learned, by the features' key, the session and the copy."""


class MultitaskSystem(IVectorDefaults):
    settings: MultitaskSystemSettings
    settings_class = MultitaskSystemSettings
    scorer_class = MultitaskScorer
    scores_splices = False
    handles_regression = True
    extra = "neural"

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        frontend = self.settings.frontend.name
        defaults: FlatSettings = {"augment.enabled": False, "severity.regressor": "raw"}
        if "frontend.name" in choices:
            defaults["multitask.streams"] = (frontend,)
        # A sliding mean would erase most of what a time step's mean holds, so only i-vectors get it.
        if not (is_spectral(frontend) and self.trains_ivectors):
            defaults |= {"frontend.deltas": 0, "frontend.cmn": "none"}
        return defaults

    @cached_property
    def streams(self) -> list[InputStream]:
        return input_streams(self.settings)

    @cached_property
    def pipelines(self) -> list[FeaturePipeline]:
        return [stream.pipeline for stream in self.streams]

    @property
    def trains_ivectors(self) -> bool:
        return IVECTORS in self.settings.multitask.streams

    def options_for_tables(self, tables: set[str]) -> str:
        readable = [stream.spec for stream in self.streams if tables.issuperset(stream.pipeline.tables)]
        return (
            "" if len(readable) == len(self.streams) else f"--set multitask.streams={','.join([*readable, IVECTORS])}"
        )

    def check(self, training: Sequence[Session]) -> None:
        super().check(training)
        require("torch", "neural", "--system multitask")
        frontend, names = self.settings.frontend, [stream.name for stream in self.streams]
        if twice := [name for name in names if names.count(name) > 1]:
            raise IvecError(
                f"multitask.streams names {twice[0]} twice. Give each stream once, under a name of its own."
            )
        is_described = frontend.name != FrontendSettings().name or frontend.options
        if is_described and frontend.name not in self.settings.frontend_specs():
            raise IvecError(
                f"No stream reads the front-end {frontend.name}, which --frontend and frontend.options describe. "
                f"Add it or {IVECTORS} to multitask.streams, or name one of the streams with --frontend."
            )
        require_scores(self, training)

    def train(self, data: TrainingSet, shared: SharedNetwork | None = None) -> MultitaskTraining:
        return MultitaskTraining(self, data, shared)


@dataclass(frozen=True)
class SequenceReader:
    """Turns stored features into the network's input sequences. This is `MultitaskScorer.embed` for many sessions."""

    names: list[str]
    steppers: list[Stepper]
    ivectors: IVectorTraining | None
    cache: SequenceCache = field(repr=False)

    @property
    def key(self) -> str:
        return digest(self.names, self.steppers, self.ivectors.key if self.ivectors else None)

    def read(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> list[Sequences]:
        unlearned = range(1 if self.ivectors else 0, len(self.steppers))

        def read_unlearned(entry: FeatureIndexEntry) -> list[np.ndarray]:
            key = features.key, entry.session, entry.copy
            if key not in self.cache:
                self.cache[key] = [self.steppers[number](features.stream(entry, number).frames) for number in unlearned]
            return self.cache[key]

        sequences: list[Sequences] = list(thread_map(read_unlearned, entries))
        if self.ivectors:
            pairs = zip(self.ivectors.embeddings(features, entries), sequences, strict=True)
            sequences = [[self.steppers[0](ivectors.frames), *others] for ivectors, others in pairs]
        empty = {entry.session for entry, streams in zip(entries, sequences, strict=True) if not any(map(len, streams))}
        if empty:
            raise IvecError(
                f"{len(empty)} session(s) have none of the streams {', '.join(self.names)}: {listed(empty)}. "
                "Add a stream that they have, or leave them out with --exclude."
            )
        return sequences


@dataclass(frozen=True)
class NetworkProblem:
    """The training sessions, and all that says what the network is to learn from them."""

    data: TrainingSet
    reader: SequenceReader
    options: NetworkOptions
    score_range: tuple[float, float]
    seed: int

    @property
    def key(self) -> str:
        return digest(self.data.key, self.reader.key, self.options, self.score_range, self.seed)

    @property
    def rows(self) -> list[FeatureIndexEntry]:
        """The originals and copies in the network's order, which does not depend on the order of the corpus."""
        return sorted(self.data.speech.entries, key=lambda entry: (entry.session, entry.copy))

    def trainer(self, *, require_all_streams: bool) -> NetworkTrainer:
        from ivec.models.network.training import NetworkTrainer  # PyTorch is optional, and slow to import

        entries = self.data.speech.entries
        sequences = self.reader.read(self.data.features, entries)
        by_name = {(entry.session, entry.copy): streams for entry, streams in zip(entries, sequences, strict=True)}
        by_stream = list(zip(*(by_name[entry.session, entry.copy] for entry in self.rows), strict=True))
        for name, stream in zip(self.reader.names, by_stream, strict=True):
            if require_all_streams and not any(map(len, stream)):
                raise IvecError(f"No training session has the stream {name}. Take it out of multitask.streams.")
        scores = np.array([session.score for session in self.data.sessions_of(self.rows)], float)
        return NetworkTrainer(
            by_stream, scores, self.score_range, self.options, seed=self.seed, device=device(), folder=step_checkpoint()
        )


def choose_architecture(problem: NetworkProblem, units: list[list[int]], folds: int) -> Architecture:
    """Choose each stream's kind of encoder, and the numbers of epochs, on folds of the training speakers."""
    from ivec.models.network.learning import Split

    names = [entry.session for entry in problem.rows]
    is_original = np.array([entry.copy == ORIGINAL for entry in problem.rows])
    splits = []
    for _, held_out in problem.data.split_for_tuning(folds, problem.seed):
        is_held_out = np.isin(names, held_out.speech.names)
        splits.append(Split(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out & is_original)))
    return problem.trainer(require_all_streams=True).choose(units, splits)


def train_networks(problem: NetworkProblem, architecture: Step[Architecture], seeds: int) -> Ensemble:
    return problem.trainer(require_all_streams=False).fit(architecture.load(), seeds)


class SharedNetwork(NamedTuple):
    """A calibration fold takes the full training set's choice of encoders and epochs, and trains one network."""

    architecture: Step[Architecture]
    ivectors: SharedWithFolds | None
    cache: SequenceCache
    score_range: tuple[float, float]


class MultitaskTraining(Training):
    def __init__(self, system: MultitaskSystem, data: TrainingSet, shared: SharedNetwork | None) -> None:
        settings, options = system.settings, system.settings.multitask
        self.cutoff, self.task = settings.target.cutoff, options.task
        scores = [session.score or 0.0 for session in data.sessions]
        self.score_range: tuple[float, float] = (
            shared.score_range if shared else settings.target.score_range or (min(scores), max(scores))
        )
        self.ivectors = None
        if system.trains_ivectors:
            self.ivectors = IVectorTraining(system, data, shared.ivectors if shared else None, with_backend=False)
        self.reader = SequenceReader(
            names=[stream.name for stream in system.streams],
            steppers=[stream.stepper(options) for stream in system.streams],
            ivectors=self.ivectors,
            cache=shared.cache if shared else {},
        )
        problem = NetworkProblem(data, self.reader, options.network, self.score_range, settings.seed)
        if shared:
            self.architecture, seeds = shared.architecture, 1
        else:
            units, seeds = [stream.units(options) for stream in system.streams], options.seeds
            self.architecture = Step(data.store, "architecture", choose_architecture, problem, units, options.folds)
        super().__init__(data, Step(data.store, "network", train_networks, problem, self.architecture, seeds))

    @property
    def key(self) -> str:
        return digest(self.last_step.key, self.cutoff)

    def steps(self, evaluated: Sequence[Features]) -> dict[Stage, list[Step]]:
        steps = self.ivectors.steps(evaluated) if self.ivectors else {}
        return steps | {Stage.FIT: [self.architecture, self.last_step]}

    def shared_with_folds(self) -> SharedNetwork:
        ivectors = self.ivectors.shared_with_folds() if self.ivectors else None
        return SharedNetwork(self.architecture, ivectors, self.reader.cache, self.score_range)

    def scorer(self) -> MultitaskScorer:
        extractor = self.ivectors.scorer() if self.ivectors else None
        return MultitaskScorer(self.reader.names, self.reader.steppers, self.last_step.load(), self.cutoff, extractor)

    def embeddings(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> list[Sequences]:
        return self.reader.read(features, entries)

    def objectives(self) -> dict[str, list[float]]:
        architecture = self.architecture.load()
        choices = dict(zip([*self.reader.names, "fusion"], [*architecture.encoders, architecture.fusion], strict=True))
        skills = {f"Held-out skill: {name}": choice.skills for name, choice in choices.items() if choice}
        return (self.ivectors.objectives() if self.ivectors else {}) | skills

    def notes(self) -> list[str]:
        architecture, figure = self.architecture.load(), "RMSE" if self.task == "regression" else "F-score"
        forms = zip(self.reader.names, architecture.forms, strict=True)
        names = [*(f"The {form} encoder of {name}" for name, form in forms), "The attention fusion"]
        return [
            f"{name}: {choice.epochs} epoch(s), at {figure} {choice.figure:.2f} on held-out training speakers."
            for name, choice in zip(names, [*architecture.encoders, architecture.fusion], strict=True)
            if choice
        ]
