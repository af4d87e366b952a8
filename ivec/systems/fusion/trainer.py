"""The steps of a fusion. It learns only from scores that its members gave speakers whom they had not heard."""

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ivec.cache import Product
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.copies import ORIGINAL
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.registry import FACE_TABLES
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.io import hdf5
from ivec.models.folds import speaker_weights
from ivec.systems.fusion.recogniser import Fusion
from ivec.systems.scores import SessionScore
from ivec.systems.settings import Settings
from ivec.systems.shape import RawScore, System, Trainer
from ivec.systems.training import Training

_FILE = "fusion.h5"


def _has_face_windows(member: System) -> bool:
    return member.settings.system != "multitask" and bool(FACE_TABLES & set(member.tables))


def _score_held_out(training: Training, _folder: Path) -> list[SessionScore]:
    decider = training.decider()
    return [
        decider.decide(one, item.seconds, found) for one, item, found in training.held_out() if item.copy == ORIGINAL
    ]


class FusionTrainer(Trainer):
    """Calibration folds take the whole set's out-of-fold scores of the members."""

    @classmethod
    def defaults(cls, settings: Settings, chosen: Container[str]) -> dict[str, Any]:
        return {"calibration.enabled": settings.fusion.method == "logistic"}  # else the paper's rule decides

    @classmethod
    def chains(cls, settings: Settings) -> list[FeaturePipeline]:
        return []

    @classmethod
    def check(cls, system: System, sessions: Sequence[Session]) -> None:
        for path, member in zip(system.settings.fusion.members, system.members, strict=True):
            if system.settings.fusion.method == "logistic" and not member.settings.calibration.enabled:
                raise IvecError(
                    f"{path} has calibration off, and logistic fusion reads calibrated scores. "
                    "Run it with calibration.enabled = true, or choose another fusion.method."
                )

    @cached_property
    def members(self) -> list[Training]:
        if self.whole:
            return self.whole.members
        names = {session.name for session in self.sessions}
        return [
            Training(system, self.store, own, [one for one in own.sessions if one.name in names], self.recordings)
            for system, own in zip(self.system.members, self.features.members, strict=True)
        ]

    @cached_property
    def _held_out(self) -> list[Product]:
        return [
            Product(self.store, "held-out", [one.product.key], partial(_score_held_out, one)) for one in self.members
        ]

    @cached_property
    def _out_of_fold(self) -> dict[str, list[SessionScore]]:
        by_member = [msgspec.convert(product.record, list[SessionScore]) for product in self._held_out]
        named = [{score.session: score for score in scores} for scores in by_member]
        return {name: [own[name] for own in named] for name in named[0]}

    @cached_property
    def _fitted(self) -> Product:
        options = msgspec.structs.replace(self.settings.fusion, members=())
        inputs = [product.key for product in self._held_out], self.data, self.truth, options, self.settings.seed
        return Product(self.store, "fusion", inputs, self._fit)

    def _fit(self, folder: Path) -> None:
        from ivec.systems.fusion.fitting import fit_committee, fit_logistic  # scikit-learn is slow to import

        options, labels = self.settings.fusion, np.array([session.label for session in self.sessions])
        scores, fusion = [self._out_of_fold[session.name] for session in self.sessions], Fusion(options.method)
        weights = speaker_weights([session.speaker for session in self.sessions])
        if options.method == "logistic":
            fusion = replace(fusion, line=fit_logistic(scores, labels, weights))
        elif options.method != "and":
            counts = [options.resampled * _has_face_windows(member) for member in self.system.members]
            committee = fit_committee(scores, labels, weights, counts, draws=options.draws, seed=self.settings.seed)
            fusion = replace(fusion, committee=committee)
        hdf5.save(folder / _FILE, fusion)

    @property
    def key(self) -> str:
        return self._fitted.key

    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        products = []
        for number, member in enumerate([] if self.whole else self.members):
            own = [features.members[number] for features in evaluated]
            products += [features.product for features in (member.trainer.features, *own)]
            products += [product for step in member.steps(own, held_out=True).values() for product in step]
        return {"train-plda": [*products, *self._held_out, self._fitted]}

    def evidence(self, features: Features, items: Sequence[FeatureIndexEntry]) -> list[RawScore]:
        scores = dict(self._out_of_fold) if features is self.features else {}
        lacking = {item.session for item in items} - scores.keys()
        if unheard := [one for one in features.sessions if one.name in lacking]:
            by_member = [member.score(own, unheard) for member, own in zip(self.members, features.members, strict=True)]
            scores |= {own[0].session: list(own) for own in zip(*by_member, strict=True)}
        fusion = self.recogniser()
        return [fusion.evidence(scores[item.session]) for item in items]

    def recogniser(self) -> Any:
        return hdf5.load(self._fitted.path(_FILE), Fusion)

    def notes(self) -> list[str]:
        names, line = [Path(path).name for path in self.settings.fusion.members], self.recogniser().line
        if line:
            names = [f"{name} (weight {slope:.2f})" for name, slope in zip(names, line.slopes, strict=True)]
        return [f"Fused by the method '{self.settings.fusion.method}': {', '.join(names)}."]
