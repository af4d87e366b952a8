"""The trained multitask system, applied to one session."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ivec.errors import IvecError, require
from ivec.models.network.parts import Ensemble, NetworkOutput
from ivec.models.network.sequences import Stepper
from ivec.parallel.devices import device
from ivec.systems import details
from ivec.systems.base import SessionInput
from ivec.systems.ivector import IVectorScorer
from ivec.systems.scores import RawScore

if TYPE_CHECKING:
    from ivec.models.network.prediction import Predictor

Sequences = Sequence[np.ndarray]
"""For each stream of one session, an array of (time steps, dims)."""


@dataclass(frozen=True)
class MultitaskScorer:
    names: list[str]
    """The names of the streams."""
    steppers: list[Stepper]
    ensemble: Ensemble
    cutoff: float | None
    """A regression has none."""
    extractor: IVectorScorer | None = None
    """If there is one, it turns the first stream into i-vectors."""

    @cached_property
    def _predictor(self) -> Predictor:
        require("torch", "neural", "A multitask model")
        from ivec.models.network.prediction import Predictor

        return Predictor(self.ensemble, device())

    def embed(self, session: SessionInput) -> Sequences:
        streams = session.streams
        if not any(len(stream.frames) for stream in streams):
            raise IvecError(
                f"The session has none of the streams that this model reads: {', '.join(self.names)}. "
                "Put its tables and its transcript beside the audio. --all-speech reads no transcript."
            )
        if self.extractor:
            streams = [self.extractor.embed(session), *streams[1:]]
        return [stepper(stream.frames) for stepper, stream in zip(self.steppers, streams, strict=True)]

    def score(self, embedding: Sequences) -> RawScore:
        for name, sequence, scaler in zip(self.names, embedding, self.ensemble.scalers, strict=True):
            if sequence.shape[1] != len(scaler.mean):
                raise IvecError(
                    f"The stream {name} has other dimensions than it had in training. Train the model again."
                )
        by_seed, target = self._predictor([[sequence] for sequence in embedding]), self.ensemble.rating
        average = NetworkOutput(*(np.mean(outputs, axis=0) for outputs in zip(*by_seed, strict=True)))
        figures = {f"{details.CLASS_EDGE}{number}": edge for number, edge in enumerate(target.edges, 1)}
        figures[details.CLASS] = target.classes(average)[0]
        for seed, output in enumerate(by_seed):
            figures[f"{details.SEED_SEVERITY}{seed}"] = target.scores(output)[0].clip(*target.score_range)
            figures[f"{details.SEED_CLASS}{seed}"] = target.classes(output)[0]
        for name, share in zip(self.names, average.attention[0], strict=False):
            figures[details.ATTENTION + name] = share
        severity = float(target.scores(average)[0])
        score = RawScore(severity=severity, embedding=by_seed[0].embeddings[0], details=figures)
        if self.cutoff is None:
            return score
        # The training mean is taken off, since in a calibration fold it is low where the held-out mean is high.
        return score._replace(llr=severity - self.cutoff, mean_llr=(severity - target.mean) / target.deviation)
