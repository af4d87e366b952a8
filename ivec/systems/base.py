"""What a system must provide. In return it gets calibration, cross-validation, the report and `score-session`.

A `System` holds settings and knows its defaults and checks. Given training sessions, it plans a `Training`, whose
cached steps yield a `Scorer`: the fitted arrays that turn a session's features into a `RawScore`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

from ivec.cache import Step, digest
from ivec.config.schema import FlatSettings, Settings
from ivec.corpus.session import Session
from ivec.errors import IvecError, listed
from ivec.frontends.base import Stream
from ivec.frontends.copies import Copy, plan_copies, plan_excerpts
from ivec.frontends.pipeline import FeaturePipeline, combined
from ivec.frontends.registry import BUILT_IN, FACE_TABLES
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io.kaldi.trials import Trials
from ivec.parallel import thread_map
from ivec.screening.fingerprints import Fingerprints, joined
from ivec.systems.ivector_support.trials import TrialScores
from ivec.systems.scores import RawScore, SessionScore
from ivec.systems.splices import Splicer
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet


class SessionInput(NamedTuple):
    """What a scorer is given of one session."""

    streams: Sequence[Stream]
    """One stream of frames from each of the system's feature pipelines."""
    member_scores: Sequence[SessionScore] = ()
    """For a system that combines others, each member's score of the session."""


class Scorer(Protocol):
    """A fitted system. It is a dataclass of arrays, whose field names are part of the format of `model.h5`.

    `score-session` calls `embed` and then `score`. The recipe takes the embeddings from a cache, where the system keeps
    one, and calls the same `score`. A scorer that is quicker on several sessions at once also has `embed_together`.
    """

    def embed(self, session: SessionInput) -> Any:
        """Return what the back end reads, such as an i-vector for each splice."""

    def score(self, embedding: Any) -> RawScore: ...


class Training:
    """The cached steps that fit a system to one training set. Planning them does no work.

    This class serves a system that is fitted in one step, whose result is the scorer. Others extend it.
    """

    def __init__(self, data: TrainingSet, last_step: Step) -> None:
        self.data = data
        self.last_step = last_step

    @property
    def key(self) -> str:
        """The key changes whenever the scorer would."""
        return self.last_step.key

    def steps(self, evaluated: Sequence[Features]) -> dict[Stage, list[Step]]:
        """Return, by stage, every step that fitting and then scoring `evaluated` take. A run removes all others."""
        return {Stage.FIT: [self.last_step]}

    def shared_with_folds(self) -> Any:
        """Return what a calibration fold reuses from this training, which must not overfit to speakers."""
        return None

    def scorer(self) -> Scorer:
        return self.last_step.load()

    def embeddings(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> Iterable[Any]:
        """Return `Scorer.embed` of each entry. A system overrides this to read them from a cached step."""
        scorer = self.scorer()
        return thread_map(lambda entry: scorer.embed(SessionInput(features.streams(entry))), entries)

    def raw_scores(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> list[RawScore]:
        return list(thread_map(self.scorer().score, self.embeddings(features, entries)))

    def score_trials(self, features: Features, trials: Trials) -> TrialScores:
        """Score speaker-verification trials. A system that has `verifies_speakers` overrides this."""
        raise IvecError("This system does not verify speakers. Leave --system out.")

    @property
    def members(self) -> Sequence[Any]:
        """For a system that combines others, each member's `CalibratedTraining`."""
        return ()

    def objectives(self) -> dict[str, list[float]]:
        """Return the objective of each model by iteration, for the report."""
        return {}

    def notes(self) -> list[str]:
        """Return what training chose, in sentences for the results."""
        return []


class System(ABC):
    """A kind of system with its settings. Every stage imports its module, so slow imports belong inside functions."""

    settings_class: ClassVar[type[Settings]] = Settings
    scorer_class: ClassVar[type]
    needs_labels: ClassVar[bool] = True
    verifies_speakers: ClassVar[bool] = False
    embeds_ivectors: ClassVar[bool] = False
    """If true, `Scorer.embed` gives i-vectors, so `ivec export` writes them and `--extractor` takes the model."""
    scores_splices: ClassVar[bool] = True
    handles_many_classes: ClassVar[bool] = False
    handles_regression: ClassVar[bool] = False
    extra: ClassVar[str | None] = None
    """The optional extra that the system needs with its default settings."""

    def __init__(self, settings: Settings, members: Sequence[System] = ()) -> None:
        self.settings = settings
        self.members = members

    @property
    def key(self) -> str:
        """The key changes with whatever a model file says of the system."""
        return digest(self.settings.portable(), self.frontend_digest, [member.key for member in self.members])

    # Defaults. `config/resolve.py` calls these, and states their order.

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        """Return the defaults that this system has in place of the usual ones. `choices` are the user's."""
        return {}

    def extractor_defaults(self, choices: FlatSettings) -> FlatSettings:
        """Return the settings that a pretrained extractor fixes."""
        return {}

    def corpus_defaults(self, training: Sequence[Session], decided: FlatSettings) -> FlatSettings:
        """Return model sizes that suit the amount of training speech. `decided` are set already."""
        return {}

    # What the system reads.

    @cached_property
    def pipelines(self) -> list[FeaturePipeline]:
        return [FeaturePipeline(self.settings.frontend, self.settings.audio.rate)]

    @cached_property
    def splicer(self) -> Splicer:
        return Splicer.of(self.settings.splice, self.pipelines[0].frame_shift)

    def estimated_frames(self, session: Session) -> int:
        return int(session.seconds / self.pipelines[0].frame_shift)

    def estimated_splices(self, session: Session) -> int:
        return self.splicer.count(self.estimated_frames(session))

    @property
    def frontend_digest(self) -> str:
        return combined([pipeline.digest for pipeline in self.pipelines])

    @property
    def tables(self) -> list[str]:
        """The kinds of the corpus's tables that the system and its members read."""
        kinds = [kind for pipeline in self.pipelines for kind in pipeline.tables]
        kinds += [kind for member in self.members for kind in member.tables]
        return list(dict.fromkeys(kinds))

    @property
    def augmentable(self) -> bool:
        return bool(self.pipelines) and all(pipeline.augmentable for pipeline in self.pipelines)

    def copies(self, sessions: Sequence[Session]) -> dict[str, list[Copy]]:
        """Return each training session's original and copies."""
        return plan_copies(sessions, self.settings.augment if self.augmentable else None, self.settings.seed)

    def copies_and_excerpts(self, sessions: Sequence[Session]) -> dict[str, list[Copy]]:
        """Add the short excerpts from which calibration learns how little a few seconds of speech say."""
        excerpts = plan_excerpts(sessions) if self.pipelines and self.settings.task != "verification" else {}
        return {name: copies + excerpts.get(name, []) for name, copies in self.copies(sessions).items()}

    def options_for_tables(self, tables: set[str]) -> str | None:
        """Return the options with which the system runs on a corpus that has only these tables, or None."""
        if tables.issuperset(self.tables):
            return ""
        frontend = self.other_frontend(tables)
        return f"--frontend {frontend}" if frontend else None

    def other_frontend(self, tables: set[str]) -> str | None:
        """Return a front-end to suggest where the corpus lacks the tables of the default one."""
        return None

    # Checks, which run before any work.

    @property
    def scores_sessions(self) -> bool:
        """Whether the system predicts a class or a number for each session."""
        return self.needs_labels and self.settings.task != "verification"

    @property
    def needs_folds(self) -> bool:
        """Calibration and the rescaling of severity are learned on folds of the training speakers."""
        settings = self.settings
        return self.scores_sessions and (
            settings.calibration.enabled or settings.severity.regressor in ("ridge", "plda")
        )

    @property
    def other_job(self) -> str:
        """For messages, what a system does that scores no sessions."""
        return "verifies speakers" if self.settings.task == "verification" else "only extracts i-vectors"

    @property
    def trains_ivectors(self) -> bool:
        return False

    @property
    def trains_on_half_precision(self) -> bool:
        """Whether the training features may be rounded, which halves the store."""
        return True

    @cached_property
    def pretrained_recordings(self) -> frozenset[str]:
        """The hashes of the recordings that a pretrained part of the system is known to have been trained on."""
        return frozenset().union(*(member.pretrained_recordings for member in self.members))

    @cached_property
    def pretrained_fingerprints(self) -> Fingerprints | None:
        """The fingerprints of those recordings, where they are known."""
        return joined(member.pretrained_fingerprints for member in self.members)

    def check(self, training: Sequence[Session]) -> None:
        """Refuse what cannot be trained on these sessions."""
        settings = self.settings
        if self.scores_sessions:
            self._check_target()
        if settings.adaptation.method != "none" and not self.verifies_speakers:
            raise IvecError(f"--system {settings.system} has no PLDA back end. Set adaptation.method to none.")
        for pipeline in self.pipelines:
            pipeline.check()
        if settings.augment.enabled and settings.augment.transforms:
            from ivec.audio.augment import build_transform  # audiomentations is slow to import

            for description in settings.augment.transforms:
                build_transform(description)
        if (settings.frontend.pca or settings.frontend.vtln) and self.pipelines and not self.trains_ivectors:
            raise IvecError(
                f"frontend.pca and frontend.vtln belong to i-vectors, which {settings.system} does not use. "
                "Set them to 0 and false."
            )

    def _check_target(self) -> None:
        settings, target = self.settings, self.settings.target
        if target.is_multiclass and not self.handles_many_classes:
            raise IvecError(
                f"--system {settings.system} cannot tell {len(target.class_names)} classes apart. "
                "Use ivector, window-svm or session-svm."
            )
        if target.is_regression and not self.handles_regression:
            raise IvecError(f"--system {settings.system} cannot do a regression. Use ivector.")
        if target.is_regression and settings.severity.regressor in ("plda", "none"):
            raise IvecError(f"severity.regressor = {settings.severity.regressor} gives no regression. Use ridge.")
        if target.is_multiclass and settings.severity.regressor == "plda":
            raise IvecError("severity.regressor = plda needs two classes. Use ridge.")
        if settings.augment.oversample > 1 and len(target.class_names) != 2:
            raise IvecError("augment.oversample repeats the second of two classes. Set it to 1.")

    def caveats(self) -> list[str]:
        """Return what the results must say about a pretrained part of the system."""
        return [caveat for member in self.members for caveat in member.caveats()]

    def check_memory(self) -> None:
        """Refuse a model whose training would not fit in this machine's memory."""
        return

    def describe(self, stage: Stage) -> list[str]:
        """Return the lines to show when a stage starts."""
        if stage == Stage.AUGMENT and self.settings.augment.enabled and self.pipelines and not self.augmentable:
            return ["Features from files or words cannot be augmented, so there are no warped or noisy copies."]
        if stage == Stage.FEATURES:
            return [f"Front-end: {pipeline}" for pipeline in self.pipelines]
        return []

    # Training.

    @abstractmethod
    def train(self, data: TrainingSet, shared: Any = None) -> Training:
        """Plan the steps that fit the system. A calibration fold is given `Training.shared_with_folds` as `shared`."""


def require_scores(system: System, training: Sequence[Session]) -> None:
    """Refuse a study for a system that estimates the score, and takes the class from the cut-off."""
    if system.settings.task == "classification":
        raise IvecError(
            f"--system {system.settings.system} learns a score, and cannot learn classes that no cut-off defines. "
            "Use ivector, window-svm or session-svm."
        )
    if unscored := [session.name for session in training if session.score is None]:
        raise IvecError(
            f"--system {system.settings.system} learns from scores, and {len(unscored)} training session(s) have "
            f"none: {listed(unscored)}. Give their scores, use --exclude, or choose a --system that needs only labels."
        )


def face_frontends(tables: set[str]) -> str:
    """Return the facial front-ends that these tables allow, joined by `+`."""
    return "+".join(name for name, entry in BUILT_IN.items() if tables & FACE_TABLES & set(entry.tables))
