"""A sentence embedding of each of the participant's utterances."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ivec import cache
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.base import AbsentError, Frontend, SegmentFeatures, SessionReader
from ivec.frontends.neural.pretrained import Checkpoint
from ivec.frontends.utterances import UNINTELLIGIBLE, spoken, words_stamp

UTTERANCE_SECONDS = 2.5
LONGEST_TOKENS = 512

_POOLING_FLAGS = {  # in the order in which sentence-transformers joins them
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


class _Recipe(NamedTuple):
    """What a model's sentence-transformers files ask for."""

    poolings: tuple[str, ...]
    normalises: bool
    lower_case: bool
    longest: int


def _read_recipe(checkpoint: Checkpoint) -> _Recipe:
    try:
        modules = {one["type"].rpartition(".")[2]: one["path"] for one in checkpoint.read("modules.json", [])}
    except (KeyError, TypeError, AttributeError):
        raise checkpoint.damaged("modules.json has the wrong form") from None
    if others := sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"}):
        raise IvecError(
            f"The model {checkpoint.name} has a {others[0]} module, which the front-end words does not run. "
            "Name a model that only pools and normalises."
        )
    pooling = checkpoint.read(f"{modules['Pooling']}/config.json", {}) if "Pooling" in modules else None
    modes = ["mean"] if pooling is None else pooling.get("pooling_mode")
    modes = modes or [name for name, flag in _POOLING_FLAGS.items() if pooling and pooling.get(flag)]
    poolings = (modes,) if isinstance(modes, str) else tuple(modes)
    if not poolings or not set(poolings) <= _POOLING_FLAGS.keys():
        raise checkpoint.damaged(f"{modules['Pooling']}/config.json names no known pooling")
    reading = checkpoint.read("sentence_bert_config.json", {})
    longest = reading.get("max_seq_length") or LONGEST_TOKENS
    return _Recipe(poolings, "Normalize" in modules, bool(reading.get("do_lower_case")), longest)


@dataclass(frozen=True, kw_only=True)
class Words(Frontend):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A folder, or a name on Hugging Face."""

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
    def _recipe(self) -> _Recipe:
        return _read_recipe(self._checkpoint)

    @property
    def dims(self) -> int:
        return len(self._recipe.poolings) * self._checkpoint.size("hidden_size", "dim", "d_model", "n_embd")

    @property
    def frame_shift(self) -> float:
        return UTTERANCE_SECONDS

    @property
    def digest(self) -> str:
        return cache.digest(self._recipe, self._checkpoint.digest)

    def stamp(self, session: Session) -> object:
        return words_stamp(session)

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        starts, texts = zip(*_utterances(take.session), strict=True)
        from ivec.frontends.neural.networks import shared  # PyTorch is slow to import
        from ivec.frontends.neural.text_networks import TextEncoder

        recipe = self._recipe
        encode = shared(TextEncoder, self._checkpoint, recipe.poolings, recipe.longest)
        frames = encode([text.lower() if recipe.lower_case else text for text in texts])
        if recipe.normalises:
            frames /= np.maximum(np.linalg.norm(frames, axis=1, keepdims=True), 1e-12)
        return list(map(SegmentFeatures, starts, frames[:, None]))


def _utterances(session: Session) -> list[tuple[float, str]]:
    if session.speech_source != "turns":
        raise AbsentError(
            f"Session {session.name} has no transcript that says who speaks, so the front-end words could read the "
            "interviewer. Give it a transcript with speakers and words, or leave it out with --exclude."
        )
    texts = [(start, spoken(UNINTELLIGIBLE.sub(" ", text))) for start, _, text in session.segments]
    if not (utterances := [(start, text) for start, text in texts if any(map(str.isalnum, text))]):
        raise AbsentError(
            f"Session {session.name} has no words of the participant, which the front-end words reads. "
            "Give it a transcript with the words of each turn, or leave it out with --exclude."
        )
    return utterances
