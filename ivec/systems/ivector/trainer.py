"""The i-vector system's steps, and what each depends on. `steps.py` does the work."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ivec.cache import Product
from ivec.frontends.base import Stream
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.models.plda import TwoCovariancePlda
from ivec.systems.ivector.reuse import Reused
from ivec.systems.settings import Settings, switched_on
from ivec.systems.shape import RawScore, Trainer

if TYPE_CHECKING:
    from ivec.systems.ivector.recogniser import IVectorRecogniser


def _work(step: str, *arguments: object) -> Any:
    """Imports the steps only when there is work to do, since they import numba."""
    return getattr(import_module("ivec.systems.ivector.steps"), step)(*arguments)


class ExtractorTrainer(Trainer):
    """All that needs no labels: from the first stream to a normalised i-vector per splice."""

    @classmethod
    def trains_ivectors(cls, settings: Settings) -> bool:
        return True

    def _product(self, name: str, inputs: Sequence[object], step: str, *arguments: object) -> Product:
        return Product(self.store, name, inputs, partial(_work, step, self, *arguments))

    @cached_property
    def reused(self) -> Reused | None:
        if self.whole:
            return self.whole.reused
        return Reused.open(self.settings.tv.extractor) if self.settings.tv.extractor else None

    @cached_property
    def transform(self) -> Product | None:
        options = self.settings.frontend
        if self.whole or not (options.pca or options.vtln):
            return self.whole.transform if self.whole else None
        if self.reused:
            return self._product("transform", self.reused.stamp, "reuse_transform")
        return self._product("transform", (self.data, options.pca, options.vtln, self.settings.seed), "train_transform")

    def frames(self, features: Features) -> Features:
        """The features as the UBM gets them."""
        if self.transform is None:
            return features
        return features.transformed(self.store, self.transform.key, partial(_work, "fitted_transform", self))

    @cached_property
    def ubm(self) -> Product:
        options = self.settings.ubm
        if self.reused:
            return self._product("ubm", self.reused.stamp, "reuse_ubm")
        if self.whole and not options.per_class:
            return self.whole.ubm
        learned = [self.transform.key] if self.transform else []
        labels = [self.truth] if options.per_class else []
        inputs = self.data, options.num_gauss, options.frames, options.iterations, self.settings.seed, *learned, *labels
        return self._product("ubm", inputs, "train_ubm")

    def alignment(self, features: Features) -> Product:
        step = self.settings.tv.frame_step if features is self.features else 1
        inputs = self.ubm.key, features.product.key, self.settings.ubm.min_posterior, step
        return self._product("alignment", inputs, "align", features, step)

    @cached_property
    def extractor(self) -> Product:
        if self.reused:
            return self._product("extractor", (self.alignment(self.features).key, self.splicer), "reuse_extractor")
        options = switched_on(self.settings.tv, "tv")
        inputs = self.data, self.alignment(self.features).key, self.splicer, options, self.settings.seed
        return self._product("extractor", inputs, "train_extractor")

    def ivectors(self, features: Features) -> Product:
        return self._product("ivectors", (self.extractor.key, features.product.key), "extract", features)

    @cached_property
    def normaliser(self) -> Product:
        # A trained extractor's key holds these, and calibration deals its folds by the seed.
        own = [self.data, self.settings.seed] if self.reused else []
        return self._product("normaliser", [self.extractor.key, *own], "train_normaliser")

    @property
    def key(self) -> str:
        return self.normaliser.key

    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        def transformed(splits: Sequence[Features]) -> list[Product]:
            return [self.frames(features).product for features in splits if self.transform]

        return {
            "train-ubm": [*filter(None, [self.transform]), *transformed([self.features]), self.ubm],
            "train-tv": [self.alignment(self.features), self.extractor],
            "extract": [
                *transformed(evaluated),
                *map(self.alignment, evaluated),
                *map(self.ivectors, [self.features, *evaluated]),
                self.normaliser,
            ],
        }

    def ivector_streams(self, features: Features, items: Sequence[FeatureIndexEntry]) -> Iterator[Stream]:
        """For each item, in stored order, its splices' normalised i-vectors."""
        return _work("ivector_streams", self, features, items)

    def recogniser(self) -> "IVectorRecogniser":
        return _work("recogniser", self)

    def curves(self) -> dict[str, list[float]]:
        return {} if self.reused else {"UBM": self.ubm.record, "Total variability": self.extractor.record}


class IVectorTrainer(ExtractorTrainer):
    @cached_property
    def backend(self) -> Product:
        inputs = self.normaliser.key, self.truth, self.settings.task, self.settings.plda, self.settings.severity
        return self._product("backend", inputs, "train_backend")

    @property
    def key(self) -> str:
        return self.backend.key

    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        return super().steps(evaluated) | {"train-plda": [self.backend]}

    def evidence(self, features: Features, items: Sequence[FeatureIndexEntry]) -> list[RawScore]:
        return list(map(_work("fitted_backend", self).evidence, self.ivector_streams(features, items)))

    def recogniser(self) -> "IVectorRecogniser":
        return replace(super().recogniser(), backend=_work("fitted_backend", self))

    def plda(self) -> TwoCovariancePlda:
        return _work("fitted_backend", self).plda

    def curves(self) -> dict[str, list[float]]:
        return super().curves() | {"PLDA": self.backend.record}


class FaceIVectorTrainer(IVectorTrainer):
    @classmethod
    def defaults(cls, settings: Settings, chosen: Container[str]) -> dict[str, Any]:
        return {"frontend.name": "geometry", "frontend.deltas": 1}
