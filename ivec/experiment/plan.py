"""An experiment's settings and data, and every product that follows from them. Building a plan does no work."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ivec.cache import Product
from ivec.corpus.session import Session
from ivec.errors import IvecError, listed
from ivec.experiment import data as stage0
from ivec.experiment.configuration import to_toml
from ivec.experiment.folder import Folder
from ivec.experiment.request import NAMES
from ivec.frontends.copies import Copy
from ivec.frontends.store import Features, feature_notes
from ivec.report.context import Context
from ivec.systems.ivector.reuse import Reused
from ivec.systems.settings import Settings
from ivec.systems.shape import System
from ivec.systems.training import Training

_LIBRARIES = ("ivec", "numpy", "scipy", "numba", "h5py", "soundfile", "soxr", "audiomentations")


def versions() -> dict[str, str]:
    from importlib.metadata import version  # slow to import

    return {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Plan:
    folder: Folder
    system: System
    data: stage0.Data
    members: tuple["Plan", ...] = ()
    """Of a fusion. Their products are linked into its own store."""

    @property
    def settings(self) -> Settings:
        return self.system.settings

    @property
    def sessions(self) -> list[Session]:
        """Those to train on."""
        return self.data.splits["train"]

    @cached_property
    def hashes(self) -> Product:
        stamps = {split: [(one.name, one.audio.stamp()) for one in own] for split, own in self.data.splits.items()}
        return Product(self.folder.store, "recordings", [stamps, self.settings.task], self._hash_recordings)

    def _hash_recordings(self, _folder: object) -> dict[str, str]:
        stage0.refuse_shared_recordings(self.data.splits)
        return stage0.hash_recordings(self.sessions) if self.settings.task == "depression" else {}

    @property
    def recordings(self) -> dict[str, str]:
        """The hash of each training session's recording, for folds and `ivec evaluate`; verification has neither."""
        return self.hashes.record

    @cached_property
    def reused(self) -> Reused | None:
        return Reused.open(self.settings.tv.extractor) if self.settings.tv.extractor else None

    def heard(self, split: str) -> list[str]:
        """The sessions on whose recordings a reused extractor was trained."""
        known = {one for plan in (self, *self.members) if plan.reused for one in plan.reused.recordings or ()}
        if not known:
            return []
        sessions = self.data.splits.get(split, [])
        hashes = self.recordings if split == "train" and self.recordings else stage0.hash_recordings(sessions)
        return [name for name, value in hashes.items() if value in known]

    def refuse_heard(self, split: str) -> None:
        if names := self.heard(split):
            raise IvecError(
                f"The extractor was trained on {len(names)} recording(s) of {split}, so their scores would be "
                f"inflated: {listed(names)}. Leave them out with --exclude, or train the extractor without them."
            )

    @cached_property
    def copies(self) -> dict[str, list[Copy]]:
        return self.system.trainer.copies(self.system, self.sessions)

    def _features(self, split: str, store: Path) -> Features:
        members = [member._features(split, store) for member in self.members]
        copies = self.copies if split == "train" else {}
        return Features(store, self.data.splits[split], self.system.chains, self.settings.audio, copies, members)

    @cached_property
    def features(self) -> dict[str, Features]:
        return {split: self._features(split, self.folder.store) for split, own in self.data.splits.items() if own}

    @cached_property
    def training(self) -> Training:
        return Training(self.system, self.folder.store, self.features["train"], self.sessions, self.recordings)

    def steps(self, splits: Iterable[str] = ("dev",)) -> dict[str, list[Product]]:
        """By stage, what training and scoring these splits take. Stage 7 does test's share, if it is asked for."""
        evaluated = [self.features[split] for split in splits if split in self.features]
        features = [one.product for one in (self.features["train"], *evaluated)]
        return {name: [] for name in NAMES} | {"features": features} | self.training.steps(evaluated)

    def products(self) -> list[Product]:
        return [self.hashes, *(one for step in self.steps(("dev", "test")).values() for one in step)]

    def _extractor_notes(self) -> list[str]:
        if self.reused and self.reused.recordings is None:
            return ["Kaldi's extractor does not say what it has heard. Make sure that it was not these recordings."]
        heard = self.heard("train")
        return [f"The extractor has heard {len(heard)} training recording(s), which biases calibration."] * bool(heard)

    def context(self, *, trained: bool = False) -> Context:
        origin, seconds = self.data.origin, self.folder.state.seconds
        notes = [
            *origin.notes,
            *feature_notes(self.features.values()),
            *self._extractor_notes(),
            *(["The data directories were edited by hand."] if stage0.is_edited(self.folder) else []),
            *(self.training.trainer.notes() if trained else []),
        ]
        return Context(
            title=self.folder.path.name,
            class_names=self.settings.corpus.class_names,
            score_range=self.settings.corpus.score_range,
            synthetic=origin.synthetic,
            official=origin.official,
            notes=notes,
            curves=self.training.trainer.curves() if trained else {},
            stage_seconds={name: seconds[name] for name in NAMES if name in seconds},
            settings_toml=to_toml(self.settings),
            versions=versions(),
        )


def require_same_sessions(plans: Mapping[str, Plan], splits: Sequence[str], remedy_for_train: str = "") -> None:
    def truth(plan: Plan, split: str) -> set[tuple[object, ...]]:
        return {(one.name, one.speaker, one.label, one.score) for one in plan.data.splits.get(split, ())}

    (first_name, first), *others = plans.items()
    for name, plan in others:
        for split in splits:
            if differing := truth(plan, split) ^ truth(first, split):
                remedy = (split == "train" and remedy_for_train) or "Give both the same corpus, corpus.* and --exclude."
                raise IvecError(
                    f"{name} and {first_name} have different sessions or labels in {split}, such as "
                    f"{min(str(row[0]) for row in differing)}, so their scores cannot be paired. {remedy}"
                )
