"""The one shape of a system. Whatever has it gets calibration, cross-validation, the report and `score-session`."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ivec.corpus.session import Session
from ivec.frontends.chain import Stream
from ivec.frontends.features import Features, Item
from ivec.store import Product


class Evidence(NamedTuple):
    """What a system makes of one stream, before calibration."""

    llr: float
    strength: float
    """The figure to calibrate. Unlike `llr`, it does not grow with the length of the session."""
    severity: float | None
    splice_llrs: np.ndarray
    splice_times: np.ndarray
    embedding: np.ndarray


class Recogniser(Protocol):
    """A fitted system: a dataclass of arrays, so that it saves into `model.h5`."""

    def evidence(self, stream: Stream) -> Evidence: ...


class Trainer(Protocol):
    """A system's steps on given training sessions. Building one does no work; its products are made on demand."""

    @property
    def features(self) -> Features: ...

    @property
    def sessions(self) -> Sequence[Session]: ...

    @property
    def key(self) -> str:
        """Changes whenever the fitted system would."""

    def steps(self, evaluated: Sequence[Features]) -> dict[str, list[Product]]:
        """By stage, what fitting and then scoring `evaluated` take."""

    def without(self, held_out: Sequence[Session]) -> "Trainer":
        """For calibration: the same, refitted without these sessions wherever it could remember them."""

    def evidence(self, features: Features, items: Sequence[Item]) -> list[Evidence]: ...

    def recogniser(self) -> Recogniser: ...

    def curves(self) -> dict[str, list[float]]:
        """The objective of each model, by iteration."""
