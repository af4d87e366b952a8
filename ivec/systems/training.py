"""A system with its calibration, trained on given sessions. The recipe and cross-validation both use this."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ivec import hdf5
from ivec.corpus.session import Session
from ivec.folds import speaker_folds
from ivec.frontends.copies import ORIGINAL
from ivec.frontends.features import Features, Item
from ivec.progress import track
from ivec.scores import SessionScore
from ivec.store import Product
from ivec.systems.decision import Decider
from ivec.systems.ivector.trainer import IVectorTrainer
from ivec.systems.settings import Settings
from ivec.systems.shape import Evidence, Trainer

TRAINERS = {"ivector": IVectorTrainer}
_FILE = "decider.h5"


def held_out_folds(
    sessions: Sequence[Session], recordings: Mapping[str, str], *, n_folds: int, seed: int
) -> list[list[Session]]:
    """Folds by speaker. Speakers who share a recording, going by its hash, count as one."""
    person = {session.speaker: session.speaker for session in sessions}
    first_speaker: dict[str, str] = {}
    for session in sessions:
        first = person[first_speaker.setdefault(recordings[session.name], session.speaker)]
        if first != (second := person[session.speaker]):
            person = {speaker: first if old == second else old for speaker, old in person.items()}
    people, labels = [person[one.speaker] for one in sessions], [int(one.label == 1) for one in sessions]
    folds = speaker_folds(people, labels, n_folds=n_folds, seed=seed)
    return [[one for one, own in zip(sessions, folds, strict=True) if own == fold] for fold in range(max(folds) + 1)]


def needs_folds(settings: Settings) -> bool:
    return settings.task == "depression" and (settings.calibration.enabled or settings.severity.regressor != "none")


class Training:
    def __init__(
        self,
        settings: Settings,
        store: Path,
        features: Features,
        sessions: Sequence[Session],
        recordings: Mapping[str, str],
    ) -> None:
        self.settings, self._recordings = settings, recordings
        self.trainer: Trainer = TRAINERS[settings.system](settings, store, features, sessions)
        inputs = self.trainer.key, settings.calibration, settings.severity, settings.corpus.score_range
        self.product = Product(store, "decider", inputs, self._calibrate)

    @cached_property
    def _folds(self) -> list[tuple[Trainer, list[Session]]]:
        if not needs_folds(self.settings):
            return []
        folds = held_out_folds(
            self.trainer.sessions, self._recordings, n_folds=self.settings.calibration.folds, seed=self.settings.seed
        )
        return [(self.trainer.without(fold), fold) for fold in folds]

    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        steps = self.trainer.steps(evaluated)
        own = {product.key for products in steps.values() for product in products}
        in_folds = [product for trainer, _ in self._folds for step in trainer.steps([]).values() for product in step]
        steps["train-plda"] += [*(product for product in in_folds if product.key not in own), self.product]
        return steps

    def _calibrate(self, folder: Path) -> None:
        features = self.trainer.features
        held_out: list[tuple[Session, Evidence]] = []
        for trainer, fold in track(self._folds, "Calibration", len(self._folds)):
            items, named = features.items_of(fold), {session.name: session for session in fold}
            held_out += zip((named[item.session] for item in items), trainer.evidence(features, items), strict=True)
        hdf5.save(folder / _FILE, Decider.fit(self.trainer.sessions, held_out, self.settings))

    def decider(self) -> Decider:
        return hdf5.load(self.product.path(_FILE), Decider)

    def evidence(self, features: Features, sessions: Sequence[Session]) -> list[tuple[Item, Evidence]]:
        """Of the sessions' originals."""
        items = [item for item in features.items_of(sessions) if item.copy == ORIGINAL]
        return list(zip(items, self.trainer.evidence(features, items), strict=True))

    def score(self, features: Features, sessions: Sequence[Session]) -> list[SessionScore]:
        decider, named = self.decider(), {session.name: session for session in sessions}
        return [
            decider.decide(named[item.session], item.seconds, found)
            for item, found in self.evidence(features, sessions)
        ]
