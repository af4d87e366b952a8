"""An experiment's system and data, and the cached steps that follow from them. Planning does no work."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from ivec.cache import Step, digest
from ivec.config.parsing import to_toml
from ivec.config.schema import Settings
from ivec.corpus.leakage import exact_copies, hash_recordings, refuse_leaks
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.target import check_enough_speakers
from ivec.errors import IvecError, listed
from ivec.evaluation.checks import Checks
from ivec.evaluation.measures import measure_rows
from ivec.evaluation.predictions import Repeat, pool_folds
from ivec.experiment.data import Data
from ivec.experiment.folder import Folder
from ivec.frontends.copies import Copy
from ivec.frontends.store import Features, feature_notes, plan_features
from ivec.parallel import thread_map
from ivec.report.context import Context
from ivec.screening.fingerprints import Fingerprints
from ivec.screening.screen import Screening, screen
from ivec.systems.base import System
from ivec.systems.calibration import CalibratedTraining
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet

_LIBRARIES = ("ivec", "numpy", "scipy", "numba", "h5py", "soundfile", "av", "soxr", "audiomentations")
_DIGESTS_PER_TASK = 64
FEWEST_SESSIONS_TO_ADAPT = 10


def versions() -> dict[str, str]:
    from importlib.metadata import version  # slow to import

    return {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class _Recordings:
    splits: Mapping[str, Sequence[Session]]

    @property
    def key(self) -> str:
        # This is the first key that reads the audio files, so it reads them on all threads.
        sessions = [(split, session) for split, members in self.splits.items() for session in members]
        batches = [sessions[first : first + _DIGESTS_PER_TASK] for first in range(0, len(sessions), _DIGESTS_PER_TASK)]
        return digest(list(thread_map(_file_digests, batches)))


def _file_digests(sessions: Sequence[tuple[str, Session]]) -> list[object]:
    return [
        (
            split,
            session.name,
            session.speaker,
            session.audio.digest(),
            session.needs_vad,
            [part[:2] for part in session.segments],
        )
        for split, session in sessions
    ]


def _screen_recordings(
    recordings: _Recordings, audio: AudioSettings, system: _Pretrained, *, verification: bool, origin: tuple[bool, bool]
) -> Screening:
    """Refuse a recording that is in two splits. A corpus for verification names its speakers, and needs no more."""
    if verification:
        refuse_leaks("recording", exact_copies(recordings.splits))
        return Screening()
    sustained, synthetic = origin
    # The synthesiser has so few voices that some of the demo's are the same.
    screening = screen(
        recordings.splits, audio, sustained=sustained, compares_voices=not synthetic, trained_on=system.fingerprints
    )
    for name, problem in screening.unreadable.items():
        if all(session.name != name for session in recordings.splits.get("test", ())):
            raise IvecError(problem)
    refuse_leaks("recording", screening.copies_across(recordings.splits))
    return screening


@dataclass(frozen=True)
class _Pretrained:
    """The recordings that a pretrained extractor has heard, as the input of a step."""

    system: System

    @property
    def key(self) -> str:
        return digest(sorted(self.system.pretrained_recordings))

    @property
    def fingerprints(self) -> Fingerprints | None:
        return self.system.pretrained_fingerprints


@dataclass(frozen=True)
class Plan:
    folder: Folder
    system: System
    data: Data
    members: tuple[Plan, ...] = ()
    """The experiments that a fusion combines. Their steps are linked into its own store."""

    @property
    def settings(self) -> Settings:
        return self.system.settings

    @property
    def sessions(self) -> list[Session]:
        """The training sessions."""
        return self.data.splits["train"]

    @cached_property
    def scores_key(self) -> str:
        """This key changes with the model and the sessions, and so with any score or metric."""
        splits = {split: (features.key, self.facts(split)) for split, features in self.features.items()}
        return digest(self.training.key, self.system.key, splits, self.data.trials.key if self.data.trials else [])

    @property
    def key(self) -> str:
        """This key changes with anything that the results could show."""
        origin = self.data.origin
        return digest(
            self.scores_key,
            self.screening_step.key,
            self.settings.cv,
            origin.notes,
            origin.diarized,
            self.data.is_edited,
        )

    def facts(self, split: str) -> object:
        """Return all that metrics and controls read of a split's sessions."""
        read = attrgetter("name", "speaker", "label", "score", "gender", "speech_source")
        return [(*read(session), dict(session.extras)) for session in self.data.splits[split]]

    @cached_property
    def screening_step(self) -> Step[Screening]:
        origin, is_verification = self.data.origin, self.settings.task == "verification"
        return Step(
            self.folder.store,
            "screening",
            _screen_recordings,
            _Recordings(self.data.splits),
            self.settings.audio,
            _Pretrained(self.system),
            verification=is_verification,
            origin=(origin.sustained, origin.synthetic),
        )

    @cached_property
    def screening(self) -> Screening:
        """Checks need this before anything may be written, so it is stored only when the experiment is committed."""
        return self.screening_step.load() if self.screening_step.done else self.screening_step.call()

    @cached_property
    def copies(self) -> dict[str, list[Copy]]:
        return self.system.copies(self.sessions)

    def _features(self, split: str, store: Path) -> Features:
        members = [member._features(split, store) for member in self.members]
        system, sessions = self.system, self.data.splits[split]
        copies = system.copies_and_excerpts(sessions) if split == "train" else {}
        return plan_features(
            store,
            sessions,
            system.pipelines,
            self.settings.audio,
            copies,
            members,
            measures_quality=self.settings.task != "verification",
            # Dev and test must give the scores that `score-session` gives.
            half_precision=split == "train" and system.trains_on_half_precision,
        )

    @cached_property
    def features(self) -> dict[str, Features]:
        self.screening_step  # noqa: B018 - its key digests the audio files on all threads
        splits = [split for split, sessions in self.data.splits.items() if sessions]
        return {split: self._features(split, self.folder.store) for split in splits}

    @cached_property
    def training_set(self) -> TrainingSet:
        return TrainingSet(
            self.folder.store,
            self.features["train"],
            self.sessions,
            self.screening.hashes,
            self.screening.people(self.sessions),
            self._unlabelled,
        )

    @property
    def _unlabelled(self) -> Features | None:
        adaptation = self.settings.adaptation
        if adaptation.method == "none":
            return None
        if len(self.data.splits.get(adaptation.split, ())) < FEWEST_SESSIONS_TO_ADAPT:
            raise IvecError(
                f"adaptation.method needs {FEWEST_SESSIONS_TO_ADAPT} sessions or more in {adaptation.split}, and "
                "hundreds are usual. Add some, choose another adaptation.split, or set the method to none."
            )
        return self.features[adaptation.split]

    @cached_property
    def training(self) -> CalibratedTraining:
        return CalibratedTraining(self.system, self.training_set)

    def steps(self, splits: Iterable[str] = ("dev",)) -> dict[Stage, list[Step]]:
        """Return, by stage, what training and scoring these splits take. Stage 7 does the test split's share."""
        evaluated = [self.features[split] for split in splits if split in self.features]
        steps: dict[Stage, list[Step]] = {stage: [] for stage in Stage}
        steps[Stage.FEATURES] = [features.step for features in (self.features["train"], *evaluated)]
        return steps | self.training.steps(evaluated)

    def all_steps(self) -> list[Step]:
        by_stage = self.steps(("dev", "test"))
        return [self.screening_step, *(step for steps in by_stage.values() for step in steps)]

    def check_trainable(self, *, cross_validated: bool = False) -> None:
        """Refuse a system that cannot be trained on these sessions, or on their folds."""
        if self.system.scores_sessions:
            target = self.settings.target
            if unlabelled := [session.name for session in self.sessions if not target.is_known_for(session)]:
                raise IvecError(
                    f"Training sessions without a {'score' if target.is_regression else 'label'}: "
                    f"{listed(unlabelled)}. "
                    "Give them one, or use --exclude."
                )
            self.check_enough_speakers({"train": self.sessions} if cross_validated else self.data.splits)
        self.system.check(self.sessions)

    def check_enough_speakers(self, splits: Mapping[str, Sequence[Session]]) -> None:
        check_enough_speakers(
            splits,
            self.settings.target,
            cv_folds=self.settings.cv.folds,
            training_folds=[self.settings.calibration.folds] if self.system.needs_folds else [],
            groups=self.screening.people(self.sessions),
        )

    def overlap_with_extractor(self, split: str) -> list[str]:
        """Return the sessions on whose recordings a pretrained extractor was trained."""
        known = self.system.pretrained_recordings
        if not known:
            return []
        sessions = self.data.splits.get(split, [])
        hashes = self.screening.hashes or hash_recordings(sessions)
        copies = set(self.screening.known_recordings)
        return [session.name for session in sessions if session.name in copies or hashes.get(session.name) in known]

    def check_no_overlap(self, split: str) -> None:
        if names := self.overlap_with_extractor(split):
            raise IvecError(
                f"The extractor was trained on {len(names)} recording(s) of {split}, so their scores would be "
                f"inflated: {listed(names)}. Leave them out with --exclude, or train the extractor without them."
            )

    @cached_property
    def checks(self) -> Checks:
        return Checks.of(self.screening, self.data.splits, self.settings.target)

    def measure(self, repeats: Sequence[Repeat]) -> dict[str, Any]:
        """Return the metrics and their intervals, without the controls and subgroups of a whole evaluation."""
        rows = [pool_folds(self.checks.applied_to(repeat)) for repeat in repeats]
        return measure_rows(rows, self.settings.target, seed=0)

    def context(self, *, trained: bool = False) -> Context:
        """Return what a report says beside the figures. With `trained`, that includes how the training went."""
        origin, seconds = self.data.origin, self.folder.state.seconds
        notes = [*origin.notes, *feature_notes(self.features.values()), *self.system.caveats()]
        target = self.settings.target
        if self.settings.task == "classification" and len(target.class_names) == 2:
            notes.append(f"The positive class is {target.class_names[1]!r}. corpus.class_names sets their order.")
        if overlap := self.overlap_with_extractor("train"):
            notes.append(f"The extractor has heard {len(overlap)} training recording(s), which biases calibration.")
        if (adaptation := self.settings.adaptation).method != "none":
            notes.append(
                f"The back end was adapted (adaptation.method = {adaptation.method}) to the sessions of "
                f"{adaptation.split}, without their labels. Calibration and cross-validation are of the unadapted one."
            )
        if self.data.is_edited:
            notes.append("The data directories were edited by hand.")
        if trained:
            notes += self.training.training.notes()
        return Context(
            title=self.folder.path.name,
            target=self.settings.target,
            synthetic=origin.synthetic,
            # The papers' results are those of DAIC-WOZ's own task.
            official=origin.official and self.settings.task == "depression" and not self.settings.corpus.target,
            group_by=self.settings.cv.group_by,
            notes=notes,
            diarized=origin.diarized,
            curves=self.training.training.objectives() if trained else {},
            stage_seconds={stage.command: seconds[stage.command] for stage in Stage if stage.command in seconds},
            settings_toml=to_toml(self.settings),
            versions=versions(),
        )


def require_same_sessions(plans: Mapping[str, Plan], splits: Sequence[str], remedy_for_train: str = "") -> None:
    def labelled(plan: Plan, split: str) -> set[tuple[object, ...]]:
        sessions = plan.data.splits.get(split, ())
        return {(session.name, session.speaker, session.label, session.score) for session in sessions}

    (first_name, first), *others = plans.items()
    for name, plan in others:
        for split in splits:
            if differing := labelled(plan, split) ^ labelled(first, split):
                remedy = "Give both the same corpus, corpus.* and --exclude."
                if split == "train" and remedy_for_train:
                    remedy = remedy_for_train
                raise IvecError(
                    f"{name} and {first_name} have different sessions or labels in {split}, such as "
                    f"{min(str(row[0]) for row in differing)}, so their scores cannot be paired. {remedy}"
                )
