"""The front-end `words`, which gives a sentence embedding of each of the participant's utterances."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ivec import cache
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.base import AbsentError, Frontend, SegmentFeatures, SessionReader
from ivec.frontends.neural.pretrained import Checkpoint
from ivec.frontends.utterances import UNINTELLIGIBLE, strip_markup, words_digest

UTTERANCE_SECONDS = 2.5
MAX_TOKENS = 512

_POOLING_FLAGS = {  # These are in the order in which sentence-transformers joins them.
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


class _EmbeddingSettings(NamedTuple):
    """What a model's sentence-transformers files ask for."""

    poolings: tuple[str, ...]
    normalises: bool
    lower_case: bool
    max_tokens: int


def _read_embedding_settings(checkpoint: Checkpoint) -> _EmbeddingSettings:
    try:
        modules = {entry["type"].rpartition(".")[2]: entry["path"] for entry in checkpoint.read("modules.json", [])}
    except KeyError, TypeError, AttributeError:
        raise checkpoint.damaged("modules.json has the wrong form") from None
    if others := sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"}):
        raise IvecError(
            f"The model {checkpoint.name} has a {others[0]} module, which the front-end words does not run. "
            "Name a model that only pools and normalises."
        )
    poolings = _read_poolings(checkpoint, f"{modules['Pooling']}/config.json") if "Pooling" in modules else ("mean",)
    tokenizing = checkpoint.read("sentence_bert_config.json", {})
    max_tokens = tokenizing.get("max_seq_length") or MAX_TOKENS
    return _EmbeddingSettings(poolings, "Normalize" in modules, bool(tokenizing.get("do_lower_case")), max_tokens)


def _read_poolings(checkpoint: Checkpoint, file: str) -> tuple[str, ...]:
    """The file either names its poolings, or has a flag for each."""
    config = checkpoint.read(file, {})
    modes = config.get("pooling_mode") or [name for name, flag in _POOLING_FLAGS.items() if config.get(flag)]
    poolings = (modes,) if isinstance(modes, str) else tuple(modes)
    if not poolings or not set(poolings) <= _POOLING_FLAGS.keys():
        raise checkpoint.damaged(f"{file} names no known pooling")
    return poolings


@dataclass(frozen=True, kw_only=True)
class Words(Frontend):
    """One frame for each utterance, from a text encoder. `model` is a folder, or a name on Hugging Face."""

    model: str = "sentence-transformers/all-MiniLM-L6-v2"

    def __post_init__(self) -> None:
        config = self._checkpoint.config
        if "vocab_size" not in config or "conv_stride" in config or config.get("is_encoder_decoder"):
            raise IvecError(
                f"{self.model} is a {config['model_type']} model, not a text encoder. Name a sentence-transformers "
                "model; a speech model goes with --frontend encoder=MODEL."
            )

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.model)

    @cached_property
    def _settings(self) -> _EmbeddingSettings:
        return _read_embedding_settings(self._checkpoint)

    @property
    def dims(self) -> int:
        return len(self._settings.poolings) * self._checkpoint.size("hidden_size", "dim", "d_model", "n_embd")

    @property
    def frame_shift(self) -> float:
        return UTTERANCE_SECONDS

    @property
    def digest(self) -> str:
        return cache.digest(self._settings, self._checkpoint.digest)

    def input_digest(self, session: Session) -> object:
        return words_digest(session)

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        starts, texts = zip(*_utterances(reader.session), strict=True)
        from ivec.frontends.neural.networks import load_once  # PyTorch is slow to import
        from ivec.frontends.neural.text_networks import TextEncoder

        settings = self._settings
        encode = load_once(TextEncoder, self._checkpoint, settings.poolings, settings.max_tokens)
        frames = encode([text.lower() if settings.lower_case else text for text in texts])
        if settings.normalises:
            frames /= np.maximum(np.linalg.norm(frames, axis=1, keepdims=True), 1e-12)
        return list(map(SegmentFeatures, starts, frames[:, None], strict=True))


def _utterances(session: Session) -> list[tuple[float, str]]:
    """Return the start and the text of each of the participant's turns that has words."""
    if session.speech_source == "unattributed":
        raise AbsentError(
            f"Session {session.name} has no transcript that says who speaks, so the front-end words could read the "
            "interviewer. Give it a transcript with speakers and words, or leave the session out."
        )
    texts = [(start, strip_markup(UNINTELLIGIBLE.sub(" ", text))) for start, _, text in session.segments]
    if not (utterances := [(start, text) for start, text in texts if any(map(str.isalnum, text))]):
        raise AbsentError(
            f"Session {session.name} has no words of the participant, which the front-end words reads. "
            "Give it a transcript with the words of each turn, or leave the session out."
        )
    return utterances
