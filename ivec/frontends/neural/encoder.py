"""The front-end `encoder`, which gives a layer of a pretrained speech encoder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np

from ivec import cache
from ivec.errors import IvecError
from ivec.frontends.acoustic.samples import resample
from ivec.frontends.base import Frontend, SegmentFeatures, SessionReader
from ivec.frontends.neural.pretrained import PREPROCESSOR, Checkpoint
from ivec.parallel import thread_map

WINDOW_SECONDS = 30
DEFAULT_DEPTH = 0.75
WAV2VEC2_KINDS = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")


class _EncoderShape(NamedTuple):
    width: int
    depth: int
    rate: int
    hop: int


@dataclass(frozen=True, kw_only=True)
class Encoder(Frontend):
    """The hidden states of Whisper's encoder, or of a model of the wav2vec 2.0 family.

    Parameters
    ----------
    model
        A folder, or a name on Hugging Face.
    layer
        0 is the input of the first transformer layer, and -1 is the encoder's output. The default lies three
        quarters of the way up.
    """

    model: str = "openai/whisper-tiny"
    layer: int | None = None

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
    def _shape(self) -> _EncoderShape:
        checkpoint = self._checkpoint
        if self._is_whisper:
            return _EncoderShape(checkpoint.size("d_model"), checkpoint.size("encoder_layers"), 16000, 320)
        if (kind := checkpoint.config["model_type"]) not in WAV2VEC2_KINDS:
            raise IvecError(
                f"{self.model} is a {kind} model, not a speech encoder of these kinds: whisper, "
                f"{', '.join(WAV2VEC2_KINDS)}. Name one of those; a text model goes with --frontend words=MODEL."
            )
        rate, _ = _waveform_settings(checkpoint.feature_extractor)
        hop = prod(checkpoint.config.get("conv_stride", [320]))
        return _EncoderShape(checkpoint.size("hidden_size"), checkpoint.size("num_hidden_layers"), rate, hop)

    @property
    def chosen_layer(self) -> int:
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
        checkpoint = self._checkpoint
        if not self._is_whisper:
            # The checkpoint's digest covers these settings only as far as preprocessor_config.json has them.
            settings = _waveform_settings(checkpoint.feature_extractor)
            if settings != _waveform_settings(checkpoint.read(PREPROCESSOR, {})):
                return cache.digest(checkpoint.digest, settings)
        return checkpoint.digest

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        from ivec.frontends.neural.networks import load_once  # PyTorch is slow to import
        from ivec.frontends.neural.speech_networks import Wav2Vec2, Whisper

        _, depth, rate, hop = self._shape
        network: Callable[[np.ndarray], np.ndarray]
        if self._is_whisper:
            network = load_once(Whisper, self._checkpoint, self.chosen_layer, self.chosen_layer == depth)
        else:
            _, standardise = _waveform_settings(self._checkpoint.feature_extractor)
            network = load_once(Wav2Vec2, self._checkpoint, self.chosen_layer, self.chosen_layer == depth, standardise)

        def encode(samples: np.ndarray) -> np.ndarray:
            samples = resample(samples, self.rate, rate)
            hops = samples[: len(samples) // hop * hop].reshape(-1, hop)
            if not len(hops):
                return np.zeros((0, self.dims), np.float32)
            windows = np.array_split(hops, ceil(hops.size / (WINDOW_SECONDS * rate)))
            return np.concatenate([network(window.ravel()) for window in windows])

        return list(map(SegmentFeatures, reader.speech.starts, thread_map(encode, reader.speech.segments), strict=True))


def _waveform_settings(feature_extractor: dict[str, Any]) -> tuple[int, bool]:
    """Return a wav2vec 2.0 model's sample rate, and whether it standardises the samples."""
    return feature_extractor.get("sampling_rate", 16000), feature_extractor.get("do_normalize", True)
