"""A layer of a pretrained speech encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from ivec.errors import IvecError
from ivec.frontends.acoustic.samples import at_rate
from ivec.frontends.base import Frontend, SegmentFeatures, SessionReader
from ivec.frontends.neural.pretrained import Checkpoint
from ivec.parallel import thread_map

WINDOW_SECONDS = 30
DEFAULT_DEPTH = 0.75
WAV2VEC2_KINDS = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")


class _Shape(NamedTuple):
    width: int
    depth: int
    rate: int
    hop: int


@dataclass(frozen=True, kw_only=True)
class Encoder(Frontend):
    model: str = "openai/whisper-tiny"
    """A folder, or a name on Hugging Face."""
    layer: int | None = None
    """0 is the input of the first transformer layer, and -1 the encoder's output."""

    def __post_init__(self) -> None:
        depth = self._shape.depth
        if self.layer is not None and not -depth - 1 <= self.layer <= depth:
            raise IvecError(
                f"frontend.options: {self.model} has no layer {self.layer}. Choose from 0 to {depth}, "
                "or count back from -1, which is the last."
            )

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.model)

    @property
    def _is_whisper(self) -> bool:
        return self._checkpoint.config["model_type"] == "whisper"

    @cached_property
    def _shape(self) -> _Shape:
        checkpoint = self._checkpoint
        if self._is_whisper:
            return _Shape(checkpoint.size("d_model"), checkpoint.size("encoder_layers"), 16000, 320)
        if (kind := checkpoint.config["model_type"]) not in WAV2VEC2_KINDS:
            raise IvecError(
                f"{self.model} is a {kind} model, not a speech encoder of these kinds: whisper, "
                f"{', '.join(WAV2VEC2_KINDS)}. Name one of those; a text model goes with --frontend words=MODEL."
            )
        rate = checkpoint.read("preprocessor_config.json", {}).get("sampling_rate", 16000)
        hop = prod(checkpoint.config.get("conv_stride", [320]))
        return _Shape(checkpoint.size("hidden_size"), checkpoint.size("num_hidden_layers"), rate, hop)

    @property
    def _layer(self) -> int:
        depth = self._shape.depth
        return ceil(depth * DEFAULT_DEPTH) if self.layer is None else self.layer % (depth + 1)

    @property
    def dims(self) -> int:
        return self._shape.width

    @property
    def frame_shift(self) -> float:
        return self._shape.hop / self._shape.rate

    @property
    def digest(self) -> str:
        return self._checkpoint.digest

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        from ivec.frontends.neural.networks import shared  # PyTorch is slow to import
        from ivec.frontends.neural.speech_networks import Wav2Vec2, Whisper

        _, depth, rate, hop = self._shape
        family: Callable[..., Callable[[np.ndarray], np.ndarray]] = Whisper if self._is_whisper else Wav2Vec2
        network = shared(family, self._checkpoint, self._layer, self._layer == depth)

        def encode(samples: np.ndarray) -> np.ndarray:
            samples = at_rate(samples, self.rate, rate)
            hops = samples[: len(samples) // hop * hop].reshape(-1, hop)
            if not len(hops):
                return np.zeros((0, self.dims), np.float32)
            windows = np.array_split(hops, ceil(hops.size / (WINDOW_SECONDS * rate)))
            return np.concatenate([network(window.ravel()) for window in windows])

        return list(map(SegmentFeatures, take.speech.starts, thread_map(encode, take.speech.segments)))
