"""A system with its calibration, trained on given sessions. The recipe and cross-validation both use this."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ivec.cache import Product
from ivec.corpus.session import Session
from ivec.frontends.copies import ORIGINAL, PART
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io import hdf5
from ivec.progress import track
from ivec.systems.decision import Calibrator
from ivec.systems.scores import SessionScore
from ivec.systems.settings import Settings
from ivec.systems.shape import RawScore, System, Trainer

_FILE = "decider.h5"


def needs_folds(settings: Settings) -> bool:
    return settings.classifies and (settings.calibration.enabled or settings.severity.regressor in ("ridge", "plda"))


class Training:
    def __init__(
        self,
        system: System,
        store: Path,
        features: Features,
        sessions: Sequence[Session],
        recordings: Mapping[str, str],
    ) -> None:
        self.settings = settings = system.settings
        self.trainer: Trainer = system.trainer(system, store, features, sessions, recordings)
        inputs = self.trainer.key, settings.calibration, settings.severity, settings.corpus.score_range
        self.product = Product(store, "decider", inputs, self._calibrate)

    @cached_property
    def _folds(self) -> list[tuple[Trainer, list[Session]]]:
        folds = self.trainer.folds(self.settings.calibration.folds, self.settings.seed)
        return [(self.trainer.without(fold), fold) for fold in folds]

    def steps(self, evaluated: Sequence[Features], *, held_out: bool = False) -> dict[str, list[Product]]:
        """With `held_out`, the folds are trained even where calibration does not need them."""
        steps = self.trainer.steps(evaluated)
        own = {product.key for products in steps.values() for product in products}
        folds = self._folds if held_out or needs_folds(self.settings) else []
        in_folds = [product for trainer, _ in folds for step in trainer.steps([]).values() for product in step]
        last = [*steps.get("train-plda", []), *(one for one in in_folds if one.key not in own), self.product]
        return steps | {"train-plda": last}

    def held_out(self) -> list[tuple[Session, FeatureIndexEntry, RawScore]]:
        """Of each training session and its altered copies, by a system that was fitted without its speaker."""
        features = self.trainer.features
        found: list[tuple[Session, FeatureIndexEntry, RawScore]] = []
        for trainer, fold in track(self._folds, "Calibration", len(self._folds)):
            # A sub-session is shorter than anything that will be scored.
            items = [item for item in features.items_of(fold) if not item.copy.startswith(PART)]
            named = {session.name: session for session in fold}
            found += zip((named[item.session] for item in items), items, trainer.evidence(features, items), strict=True)
        return found

    def _calibrate(self, folder: Path) -> None:
        held_out = [(session, found) for session, _, found in self.held_out()] if needs_folds(self.settings) else []
        hdf5.save(folder / _FILE, Calibrator.fit(self.trainer.sessions, held_out, self.settings))

    def decider(self) -> Calibrator:
        return hdf5.load(self.product.path(_FILE), Calibrator)

    def evidence(self, features: Features, sessions: Sequence[Session]) -> list[tuple[FeatureIndexEntry, RawScore]]:
        """Of the sessions' originals."""
        items = [item for item in features.items_of(sessions) if item.copy == ORIGINAL]
        return list(zip(items, self.trainer.evidence(features, items), strict=True))

    def score(self, features: Features, sessions: Sequence[Session]) -> list[SessionScore]:
        decider, named = self.decider(), {session.name: session for session in sessions}
        return [
            decider.decide(named[item.session], item.seconds, found)
            for item, found in self.evidence(features, sessions)
        ]
