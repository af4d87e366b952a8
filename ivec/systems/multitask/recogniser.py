"""The fitted multitask system."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ivec.errors import IvecError, require
from ivec.frontends.base import Stream
from ivec.models.network.parts import Ensemble, NetworkOutput
from ivec.models.network.sequences import Stepper
from ivec.parallel.devices import device
from ivec.systems import details
from ivec.systems.ivector.recogniser import IVectorRecogniser
from ivec.systems.shape import RawScore

if TYPE_CHECKING:
    from ivec.models.network.prediction import Predictor


@dataclass(frozen=True)
class MultitaskRecogniser:
    names: list[str]
    """Of the streams."""
    steppers: list[Stepper]
    ensemble: Ensemble
    cutoff: float
    extractor: IVectorRecogniser | None = None
    """Turns the first stream into i-vectors."""

    @cached_property
    def _predictor(self) -> "Predictor":
        require("torch", "neural", "A multitask model")
        from ivec.models.network.prediction import Predictor

        return Predictor(self.ensemble, device())

    def evidence(self, streams: Sequence[Stream]) -> RawScore:
        if not any(len(stream.frames) for stream in streams):
            raise IvecError(
                f"The session has none of the streams that this model reads: {', '.join(self.names)}. "
                "Put its tables and its transcript beside the audio. --all-speech reads no transcript."
            )
        if self.extractor:
            streams = [self.extractor.ivectors(streams[0]), *streams[1:]]
        return self.evidence_of_steps([step(one.frames) for step, one in zip(self.steppers, streams, strict=True)])

    def evidence_of_steps(self, steps: Sequence[np.ndarray]) -> RawScore:
        for name, own, scaler in zip(self.names, steps, self.ensemble.scalers, strict=True):
            if own.shape[1] != len(scaler.mean):
                raise IvecError(
                    f"The stream {name} has other dimensions than it had in training. Train the model again."
                )
        members, rating = self._predictor([[own] for own in steps]), self.ensemble.rating
        together = NetworkOutput(*(np.mean(own, axis=0) for own in zip(*members, strict=True)))
        figures = {f"{details.CLASS_EDGE}{number}": edge for number, edge in enumerate(rating.edges, 1)}
        figures[details.CLASS] = rating.classes(together)[0]
        for seed, member in enumerate(members):
            figures[f"{details.SEED_SEVERITY}{seed}"] = rating.scores(member)[0].clip(*rating.score_range)
            figures[f"{details.SEED_CLASS}{seed}"] = rating.classes(member)[0]
        figures |= {
            details.ATTENTION + name: share for name, share in zip(self.names, together.attention[0], strict=False)
        }
        score = float(rating.scores(together)[0])
        # Less the training mean, which in a calibration fold is low where the held-out speakers' is high.
        mean_llr = (score - rating.mean) / rating.deviation
        return RawScore(
            score - self.cutoff, mean_llr, score, np.zeros(0), np.zeros(0), members[0].embeddings[0], figures
        )
