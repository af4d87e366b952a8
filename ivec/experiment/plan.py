"""An experiment's settings and data, and every product that follows from them. Building a plan does no work."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ivec.corpus.session import Session
from ivec.experiment import data as stage0
from ivec.experiment.configuration import to_toml
from ivec.experiment.folder import Folder
from ivec.experiment.request import NAMES
from ivec.frontends.chain import Chain
from ivec.frontends.copies import Copy, plan_copies
from ivec.frontends.features import Features
from ivec.report.context import Context
from ivec.store import Product
from ivec.systems.settings import Settings
from ivec.systems.training import Training

_LIBRARIES = ("ivec", "numpy", "scipy", "numba", "h5py", "soundfile", "soxr", "audiomentations")


def versions() -> dict[str, str]:
    from importlib.metadata import version  # slow to import

    return {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Plan:
    folder: Folder
    settings: Settings
    data: stage0.Data
    chain: Chain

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
    def copies(self) -> dict[str, list[Copy]]:
        return plan_copies(self.sessions, self.settings.augment, self.settings.seed)

    @cached_property
    def features(self) -> dict[str, Features]:
        return {
            split: Features(
                self.folder.store, own, self.chain, self.settings.audio, self.copies if split == "train" else {}
            )
            for split, own in self.data.splits.items()
            if own
        }

    @cached_property
    def training(self) -> Training:
        train = self.features["train"]
        return Training(self.settings, self.folder.store, train, self.sessions, self.recordings)

    def steps(self, splits: Iterable[str] = ("dev",)) -> dict[str, list[Product]]:
        """By stage, what training and scoring these splits take. Stage 7 does test's share, if it is asked for."""
        evaluated = [self.features[split] for split in splits if split in self.features]
        features = [one.product for one in (self.features["train"], *evaluated)]
        return {name: [] for name in NAMES} | {"features": features} | self.training.steps(evaluated)

    def products(self) -> list[Product]:
        return [self.hashes, *(one for step in self.steps(("dev", "test")).values() for one in step)]

    def context(self, *, trained: bool = False) -> Context:
        origin, seconds = self.data.origin, self.folder.state.seconds
        left_out = sum(
            item.left_out
            for features in self.features.values()
            if features.product.done
            for item in {item.session: item for item in features.items}.values()
        )
        notes = [
            *origin.notes,
            *([f"{left_out} segment(s) shorter than a frame were left out."] if left_out else []),
            *(["The data directories were edited by hand."] if stage0.is_edited(self.folder) else []),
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
