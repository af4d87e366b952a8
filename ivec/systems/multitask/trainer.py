"""The multitask system's steps, and what each depends on. `ivec.models.network` does the work."""

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ivec import cache
from ivec.cache import Product
from ivec.corpus.session import Session
from ivec.errors import IvecError, listed, require
from ivec.frontends.copies import ORIGINAL
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.settings import FrontendSettings
from ivec.frontends.specs import is_spectral
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io import atomic, hdf5
from ivec.models.network.parts import Architecture, Ensemble
from ivec.parallel import thread_map
from ivec.parallel.devices import device
from ivec.systems.ivector.trainer import ExtractorTrainer
from ivec.systems.multitask.settings import MultitaskSettings
from ivec.systems.multitask.streams import Source, sources
from ivec.systems.settings import IVECTORS, Settings
from ivec.systems.shape import RawScore, System, Trainer, require_scores

if TYPE_CHECKING:
    from ivec.models.network.training import NetworkTrainer
    from ivec.systems.multitask.recogniser import MultitaskRecogniser

_FILE, _CHECKPOINTS = "result.h5", "checkpoints"
_USUAL = FrontendSettings()


class MultitaskTrainer(Trainer):
    """Calibration folds take the whole set's choice of forms and epochs."""

    @classmethod
    def defaults(cls, settings: Settings, chosen: Container[str]) -> dict[str, Any]:
        name = settings.frontend.name
        # A sliding mean would erase most of what a step's mean holds, so only i-vectors get it.
        usual = is_spectral(name) and cls.trains_ivectors(settings)
        return {
            "frontend.name": _USUAL.name,  # so that config.toml's line for it does not count as a choice
            "multitask.streams": (name,) if "frontend.name" in chosen else MultitaskSettings().streams,
            "frontend.deltas": _USUAL.deltas if usual else 0,
            "frontend.cmn": _USUAL.cmn if usual else "none",
            "augment.enabled": False,
            "severity.regressor": "raw",
        }

    @classmethod
    def chains(cls, settings: Settings) -> list[FeaturePipeline]:
        return [source.chain for source in sources(settings)]

    @classmethod
    def trains_ivectors(cls, settings: Settings) -> bool:
        return IVECTORS in settings.multitask.streams

    @classmethod
    def check(cls, system: System, sessions: Sequence[Session]) -> None:
        require("torch", "neural", "--system multitask")
        settings, frontend = system.settings, system.settings.frontend
        names = [source.name for source in sources(settings)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise IvecError(
                f"multitask.streams names {twice[0]} twice. Give each stream once, under a name of its own."
            )
        if frontend.name not in settings.frontend_specs() and (frontend.name != _USUAL.name or frontend.options):
            raise IvecError(
                f"No stream reads the front-end {frontend.name}, which --frontend and frontend.options describe. "
                f"Add it or {IVECTORS} to multitask.streams, or name one of the streams with --frontend."
            )
        require_scores(system, sessions)

    @cached_property
    def _sources(self) -> list[Source]:
        return sources(self.settings)

    @cached_property
    def _extractor(self) -> ExtractorTrainer | None:
        if not self.trains_ivectors(self.settings):
            return None
        lender = self.whole._extractor if self.whole else None
        return ExtractorTrainer(self.system, self.store, self.features, self.sessions, self.recordings, lender)

    @cached_property
    def _read(self) -> dict[tuple[str, str, str], list[np.ndarray]]:
        """By features, session and copy, the steps of each stream that is not learned. Calibration folds share them."""
        return self.whole._read if self.whole else {}

    def _steps(self, features: Features, items: Sequence[FeatureIndexEntry]) -> list[list[np.ndarray]]:
        """Of each item, each stream's steps."""
        steppers = [source.stepper(self.settings) for source in self._sources]
        fixed, read = range(bool(self._extractor), len(steppers)), self._read

        def steps_of(item: FeatureIndexEntry) -> list[np.ndarray]:
            if (key := (features.product.key, item.session, item.copy)) not in read:
                read[key] = [steppers[number](features.stream(item, number).frames) for number in fixed]
            return read[key]

        steps = list(thread_map(steps_of, items))
        if self._extractor:
            ivectors = self._extractor.ivector_streams(features, items)
            steps = [[steppers[0](own.frames), *others] for own, others in zip(ivectors, steps, strict=True)]
        if bare := [item.session for item, own in zip(items, steps, strict=True) if not any(map(len, own))]:
            raise IvecError(
                f"{len(set(bare))} session(s) have none of the streams {', '.join(one.name for one in self._sources)}: "
                f"{listed(list(dict.fromkeys(bare)))}. Add a stream that they have, or leave them out with --exclude."
            )
        return steps

    @cached_property
    def _order(self) -> list[int]:
        """The items as the network's rows, whatever the order of the corpus."""
        return sorted(range(len(self.items)), key=lambda place: (self.items[place].session, self.items[place].copy))

    def _network_trainer(self, folder: Path) -> "NetworkTrainer":
        from ivec.models.network.training import NetworkTrainer  # PyTorch is optional, and slow to import

        steps, settings = self._steps(self.features, self.items), self.settings
        streams = list(zip(*(steps[place] for place in self._order), strict=True))
        for source, own in zip(self._sources, streams, strict=True):
            if not (self.whole or any(map(len, own))):
                raise IvecError(f"No training session has the stream {source.name}. Take it out of multitask.streams.")
        scores = {session.name: session.score for session in self.sessions}
        return NetworkTrainer(
            streams,
            np.array([scores[self.items[place].session] for place in self._order], float),
            settings.corpus.score_range,
            settings.multitask.network,
            seed=settings.seed,
            device=device(),
            folder=folder / _CHECKPOINTS,
        )

    @property
    def _inputs(self) -> object:
        options = msgspec.structs.replace(self.settings.multitask, seeds=1)
        learned = self._extractor and self._extractor.key
        return self.data, self.truth, learned, options, self.settings.corpus.score_range, self.settings.seed

    @cached_property
    def _design(self) -> Product:
        return self.whole._design if self.whole else Product(self.store, "design", [self._inputs], self._choose)

    def _choose(self, folder: Path) -> None:
        from ivec.models.network.learning import Split

        if not (folder / _FILE).exists():
            items = [self.items[place] for place in self._order]
            names = [item.session for item in items]
            original, splits = np.array([item.copy == ORIGINAL for item in items]), []
            for fold in self.tuning_folds(self.settings.multitask.folds):
                held_out = np.isin(names, [session.name for session in fold])
                splits.append(Split(np.flatnonzero(~held_out), np.flatnonzero(held_out & original)))
            units = [source.units(self.settings) for source in self._sources]
            hdf5.save(folder / _FILE, self._network_trainer(folder).choose(units, splits))
        atomic.remove(folder / _CHECKPOINTS)

    @property
    def design(self) -> Architecture:
        return hdf5.load(self._design.path(_FILE), Architecture)

    @property
    def _seeds(self) -> int:
        return 1 if self.whole else self.settings.multitask.seeds

    @cached_property
    def _ensemble(self) -> Product:
        return Product(self.store, "network", [self._design.key, self._inputs, self._seeds], self._fit)

    def _fit(self, folder: Path) -> None:
        if not (folder / _FILE).exists():
            hdf5.save(folder / _FILE, self._network_trainer(folder).fit(self.design, self._seeds))
        atomic.remove(folder / _CHECKPOINTS)

    @property
    def key(self) -> str:
        return cache.digest(self._ensemble.key, self.settings.corpus.cutoff)

    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        ivectors = self._extractor.steps(evaluated) if self._extractor else {}
        return ivectors | {"train-plda": [self._design, self._ensemble]}

    def _network(self) -> "MultitaskRecogniser":
        from ivec.systems.multitask.recogniser import MultitaskRecogniser  # numba is slow to import

        return MultitaskRecogniser(
            [source.name for source in self._sources],
            [source.stepper(self.settings) for source in self._sources],
            hdf5.load(self._ensemble.path(_FILE), Ensemble),
            self.settings.corpus.cutoff,
        )

    def recogniser(self) -> "MultitaskRecogniser":
        return replace(self._network(), extractor=self._extractor.recogniser() if self._extractor else None)

    def evidence(self, features: Features, items: Sequence[FeatureIndexEntry]) -> list[RawScore]:
        return list(thread_map(self._network().evidence_of_steps, self._steps(features, items)))

    def curves(self) -> dict[str, list[float]]:
        design = self.design
        choices = dict(zip((source.name for source in self._sources), design.encoders, strict=True))
        own = {
            f"Held-out skill: {name}": one.skills for name, one in (choices | {"fusion": design.fusion}).items() if one
        }
        return (self._extractor.curves() if self._extractor else {}) | own

    def notes(self) -> list[str]:
        design, figure = self.design, "RMSE" if self.settings.multitask.task == "regression" else "F-score"
        names = [f"The {form} encoder of {one.name}" for one, form in zip(self._sources, design.forms, strict=True)]
        return [
            f"{name}: {choice.epochs} epoch(s), at {figure} {choice.figure:.2f} on held-out training speakers."
            for name, choice in zip([*names, "The attention fusion"], [*design.encoders, design.fusion], strict=True)
            if choice
        ]
