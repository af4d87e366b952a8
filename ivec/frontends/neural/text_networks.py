"""A text encoder, pooled as sentence-transformers does it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import torch
import transformers

from ivec.frontends.neural.networks import LOCAL_DATA, inference, load_model
from ivec.frontends.neural.pretrained import Checkpoint
from ivec.parallel import thread_map

BATCH_TOKENS = 2048


def _weighted_mean(tokens: torch.Tensor) -> torch.Tensor:
    weights = torch.arange(1, tokens.shape[1] + 1).to(tokens)
    return weights @ tokens / weights.sum()


_POOLINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.amax(1),
    "mean": lambda tokens: tokens.mean(1),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(1) / tokens.shape[1] ** 0.5,
    "weightedmean": _weighted_mean,
    "lasttoken": lambda tokens: tokens[:, -1],
}


class TextEncoder:
    """Embeds texts of at most `max_tokens` tokens, and concatenates the results of the named poolings."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, poolings: Sequence[str], max_tokens: int) -> None:
        self._model, self._device, self._poolings = load_model(checkpoint).to(device), device, poolings
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder, **LOCAL_DATA)
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):  # transformers makes up an empty one.
            raise checkpoint.damaged("it has no tokenizer")
        positions = checkpoint.config.get("max_position_embeddings", max_tokens)
        self._max_tokens = min(max_tokens, positions, self._tokenizer.model_max_length)
        self._tokenizing = threading.Lock()

    def __call__(self, texts: list[str]) -> np.ndarray:
        """A batch holds texts of one length, so that nothing is padded. A repeated text is encoded once."""
        distinct = list(dict.fromkeys(texts))
        with self._tokenizing:
            encoded = self._tokenizer(distinct, truncation=True, max_length=self._max_tokens)["input_ids"]
        tokens = dict(zip(distinct, encoded, strict=True))
        by_length = defaultdict(list)
        for text in distinct:
            by_length[len(tokens[text])].append(text)
        batches = []
        for length, group in by_length.items():
            size = max(BATCH_TOKENS // length, 1)
            batches += [group[start : start + size] for start in range(0, len(group), size)]
        embedded = thread_map(lambda batch: self._embed([tokens[text] for text in batch]), batches)
        embeddings = dict(zip(chain(*batches), chain(*embedded), strict=True))
        return np.array([embeddings[text] for text in texts])

    def _embed(self, batch: list[list[int]]) -> np.ndarray:
        with inference(self._device):
            ids = torch.tensor(batch, device=self._device)
            tokens = self._model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state
            return torch.cat([_POOLINGS[name](tokens) for name in self._poolings], dim=1).cpu().numpy()
