"""The one shape of a system. Whatever has it gets calibration, cross-validation, the report and `score-session`."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ivec.cache import Product
from ivec.corpus.session import Session
from ivec.errors import IvecError, listed
from ivec.frontends.base import Stream
from ivec.frontends.copies import Copy, plan_copies
from ivec.frontends.pipeline import FeaturePipeline, combined
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.models.folds import speaker_folds
from ivec.parallel import thread_map
from ivec.systems.catalogue import SYSTEMS, resolve
from ivec.systems.settings import Settings
from ivec.systems.splices import Splicer


class RawScore(NamedTuple):
    """What a system makes of one session, before calibration."""

    llr: float
    mean_llr: float
    """The figure to calibrate. Unlike `llr`, it does not grow with the length of the session."""
    severity: float | None
    splice_llrs: np.ndarray
    splice_times: np.ndarray
    embedding: np.ndarray
    details: Mapping[str, float] = MappingProxyType({})
    """Further figures of the system's own, for the report."""


class Scorer(Protocol):
    """A fitted system: a dataclass of arrays, so that it saves into `model.h5`."""

    def evidence(self, streams: Sequence[Stream]) -> RawScore:
        """From one stream for each of the system's chains."""


@dataclass(frozen=True)
class System:
    """Settings, with the front-ends that they name."""

    settings: Settings
    members: tuple["System", ...] = ()
    """Of a fusion."""

    @property
    def trainer(self) -> type["Trainer"]:
        return resolve(SYSTEMS[self.settings.system].trainer)

    @cached_property
    def chains(self) -> list[FeaturePipeline]:
        return self.trainer.chains(self.settings)

    @property
    def digest(self) -> str:
        return combined([chain.digest for chain in self.chains])

    @property
    def tables(self) -> list[str]:
        """The kinds of the corpus's tables that it reads."""
        own = [kind for chain in self.chains for kind in chain.tables]
        return list(dict.fromkeys([*own, *(kind for member in self.members for kind in member.tables)]))

    @property
    def augmentable(self) -> bool:
        return bool(self.chains) and all(chain.augmentable for chain in self.chains)


@dataclass(frozen=True)
class Trainer(ABC):
    """A system's steps on given training sessions. Building one does no work; its products are made on demand.

    Every stage imports its module, so slow imports belong with the work.
    """

    system: System
    store: Path
    features: Features
    sessions: Sequence[Session]
    """Those of `features` to train on."""
    recordings: Mapping[str, str]
    """The hash of each one's recording."""
    whole: Any = None
    """The trainer, of this same class, that this is a calibration fold of. It lends what cannot remember a speaker."""

    @classmethod
    def defaults(cls, settings: Settings, chosen: Container[str]) -> dict[str, Any]:
        """By flat name, the defaults that this system has in place of the usual ones, given the user's choices."""
        return {}

    @classmethod
    def chains(cls, settings: Settings) -> list[FeaturePipeline]:
        return [FeaturePipeline(settings.frontend, settings.audio.rate)]

    @classmethod
    def trains_ivectors(cls, settings: Settings) -> bool:
        """On its first chain. Their sizes then follow the corpus."""
        return False

    @classmethod
    def copies(cls, system: System, sessions: Sequence[Session]) -> dict[str, list[Copy]]:
        """Each training session's original and copies."""
        return plan_copies(sessions, system.settings.augment if system.augmentable else None, system.settings.seed)

    @classmethod
    def check(cls, system: System, sessions: Sequence[Session]) -> None:
        """Refuse, before any work, what cannot be trained on these sessions."""
        return

    @property
    def settings(self) -> Settings:
        return self.system.settings

    @cached_property
    def items(self) -> list[FeatureIndexEntry]:
        """The sessions' originals and copies."""
        return self.features.items_of(self.sessions)

    @cached_property
    def splicer(self) -> Splicer:
        return Splicer.of(self.settings.splice, self.system.chains[0].frame_shift)

    @property
    def truth(self) -> object:
        """For the key of what learns from labels."""
        return [(session.speaker, session.label, session.score) for session in self.sessions]

    @property
    def data(self) -> object:
        """For the key of what learns from these sessions' streams."""
        return self.features.product.key, [session.name for session in self.sessions]

    def folds(self, count: int, seed: int) -> list[list[Session]]:
        return held_out_folds(self.sessions, self.recordings, n_folds=count, seed=seed)

    def tuning_folds(self, count: int) -> list[list[Session]]:
        """Not those of calibration, on which the winner would look better than it is."""
        return self.folds(count, self.settings.seed + 1)

    @property
    @abstractmethod
    def key(self) -> str:
        """Changes whenever the fitted system would."""

    @abstractmethod
    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        """By stage, every product that fitting and then scoring `evaluated` take. Others are deleted after a run."""

    @abstractmethod
    def recogniser(self) -> Scorer: ...

    def without(self, held_out: Sequence[Session]) -> Self:
        """For calibration: the same, refitted without these sessions wherever it could remember them."""
        names = {session.name for session in held_out}
        return replace(self, sessions=[one for one in self.sessions if one.name not in names], whole=self.whole or self)

    def evidence(self, features: Features, items: Sequence[FeatureIndexEntry]) -> list[RawScore]:
        recogniser = self.recogniser()
        return list(thread_map(lambda item: recogniser.evidence(features.streams(item)), items))

    def curves(self) -> dict[str, list[float]]:
        """The objective of each model, by iteration."""
        return {}

    def notes(self) -> list[str]:
        """What the fitted system chose, in sentences for the results."""
        return []


def require_scores(system: System, sessions: Sequence[Session]) -> None:
    if unscored := [session.name for session in sessions if session.score is None]:
        raise IvecError(
            f"--system {system.settings.system} learns from scores, and {len(unscored)} training session(s) have "
            f"none: {listed(unscored)}. Give their scores, use --exclude, or choose a --system that needs only labels."
        )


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
