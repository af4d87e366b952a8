"""The i-vector system's steps, and what each depends on. `steps.py` does the work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from ivec.corpus.session import Session
from ivec.frontends.features import Features, Item
from ivec.models.plda import Plda
from ivec.store import Product
from ivec.systems.settings import Settings
from ivec.systems.shape import Evidence, Recogniser
from ivec.systems.splices import Splicer


def _work(step: str, *arguments: object) -> Any:
    """Imports the steps only when there is work to do, since they import numba."""
    return getattr(import_module("ivec.systems.ivector.steps"), step)(*arguments)


@dataclass(frozen=True)
class IVectorTrainer:
    settings: Settings
    store: Path
    features: Features
    sessions: Sequence[Session]
    """Those of `features` to train on."""
    shared_ubm: Product | None = None

    @cached_property
    def items(self) -> list[Item]:
        return self.features.items_of(self.sessions)

    @cached_property
    def splicer(self) -> Splicer:
        return Splicer.of(self.settings.splice, self.features.chain.frame_shift)

    @property
    def _data(self) -> object:
        return self.features.product.key, [session.name for session in self.sessions]

    @cached_property
    def ubm(self) -> Product:
        options = self.settings.ubm
        inputs = self._data, options.num_gauss, options.frames, options.iterations, self.settings.seed
        return self.shared_ubm or Product(self.store, "ubm", inputs, partial(_work, "train_ubm", self))

    def alignment(self, features: Features) -> Product:
        step = self.settings.tv.frame_step if features is self.features else 1
        inputs = self.ubm.key, features.product.key, self.settings.ubm.min_posterior, step
        return Product(self.store, "alignment", inputs, partial(_work, "align", self, features, step))

    @cached_property
    def extractor(self) -> Product:
        inputs = self._data, self.alignment(self.features).key, self.splicer, self.settings.tv, self.settings.seed
        return Product(self.store, "extractor", inputs, partial(_work, "train_extractor", self))

    def ivectors(self, features: Features) -> Product:
        inputs = self.extractor.key, features.product.key
        return Product(self.store, "ivectors", inputs, partial(_work, "extract", self, features))

    @cached_property
    def normaliser(self) -> Product:
        return Product(self.store, "normaliser", [self.extractor.key], partial(_work, "train_normaliser", self))

    @cached_property
    def backend(self) -> Product:
        truth = [(session.speaker, session.label, session.score) for session in self.sessions]
        inputs = self.normaliser.key, truth, self.settings.task, self.settings.plda, self.settings.severity
        return Product(self.store, "backend", inputs, partial(_work, "train_backend", self))

    @property
    def key(self) -> str:
        return self.backend.key

    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        return {
            "train-ubm": [self.ubm],
            "train-tv": [self.alignment(self.features), self.extractor],
            "extract": [
                *map(self.alignment, evaluated),
                *map(self.ivectors, [self.features, *evaluated]),
                self.normaliser,
            ],
            "train-plda": [self.backend],
        }

    def without(self, held_out: Sequence[Session]) -> Self:
        names = {session.name for session in held_out}
        return replace(self, sessions=[one for one in self.sessions if one.name not in names], shared_ubm=self.ubm)

    def evidence(self, features: Features, items: Sequence[Item]) -> list[Evidence]:
        return _work("evidence", self, features, items)

    def recogniser(self) -> Recogniser:
        return _work("recogniser", self)

    def plda(self) -> Plda:
        return _work("fitted_backend", self).plda

    def curves(self) -> dict[str, list[float]]:
        return {"UBM": self.ubm.record, "Total variability": self.extractor.record, "PLDA": self.backend.record}
