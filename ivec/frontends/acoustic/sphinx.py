"""Forced alignment with pocketsphinx and its English model.

Its Python classes hold the GIL while they decode, so this calls the C interface that the same library exports.
"""

import ctypes
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pocketsphinx

from ivec.errors import IvecError
from ivec.frontends.acoustic.samples import as_int16

RATE = 16000
FRAME_SECONDS = 0.01
UNKNOWN = "unknown_word"
"""This stands for any word that the dictionary lacks, and is aligned as spoken noise."""

_MODEL = Path(pocketsphinx.__file__).parent / "model" / "en-us"
_SETTINGS = {"hmm": str(_MODEL / "en-us"), "bestpath": "no", "loglevel": "FATAL"}
_FUNCTIONS = {
    "ps_config_init": (c_void_p, c_void_p),
    "ps_config_set_str": (c_void_p, c_void_p, c_char_p, c_char_p),
    "ps_config_free": (c_int, c_void_p),
    "ps_init": (c_void_p, c_void_p),
    "ps_free": (c_int, c_void_p),
    "ps_add_word": (c_int, c_void_p, c_char_p, c_char_p, c_int),
    "ps_set_align_text": (c_int, c_void_p, c_char_p),
    "ps_start_stream": (c_int, c_void_p),
    "ps_start_utt": (c_int, c_void_p),
    "ps_process_raw": (c_int, c_void_p, c_void_p, c_size_t, c_int, c_int),
    "ps_end_utt": (c_int, c_void_p),
    "ps_seg_iter": (c_void_p, c_void_p),
    "ps_seg_next": (c_void_p, c_void_p),
    "ps_seg_word": (c_char_p, c_void_p),
    "ps_seg_frames": (None, c_void_p, POINTER(c_int), POINTER(c_int)),
}


class AlignedWord(NamedTuple):
    """The number of phones in the pronunciation that fits best, which is 0 for an unknown word, and its length."""

    phones: int
    seconds: float


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(pocketsphinx._pocketsphinx.__file__)
    for name, (result, *arguments) in _FUNCTIONS.items():
        if not hasattr(library, name):
            raise IvecError(f"This build of pocketsphinx lacks {name}. Install the version in constraints.txt.")
        getattr(library, name).restype, getattr(library, name).argtypes = result, arguments
    return library


@cache
def dictionary() -> dict[str, list[str]]:
    """Return each word's pronunciations."""
    words = defaultdict(list)
    for line in (_MODEL / "cmudict-en-us.dict").read_text(encoding="utf-8").splitlines():
        word, _, phones = line.partition(" ")
        words[word.partition("(")[0]].append(phones)
    return {**words, UNKNOWN: ["+SPN+"]}


def align(turns: Sequence[tuple[np.ndarray, list[str]]]) -> list[list[AlignedWord] | None]:
    """Align each turn's samples at `RATE` to its words, which are in the dictionary. A turn that fails gives None.

    Each call has a decoder of its own, which is quick to make since it knows only these words.
    """
    library = _library()
    config = library.ps_config_init(None)
    for name, value in _SETTINGS.items():
        library.ps_config_set_str(config, name.encode(), value.encode())
    decoder = library.ps_init(config)
    library.ps_config_free(config)
    if not decoder:
        raise IvecError(f"pocketsphinx cannot load its model from {_MODEL}. Install it again.")
    try:
        phone_counts = _add_words(decoder, sorted({word for _, words in turns for word in words}))
        alignments = []
        for samples, words in turns:
            decoded = _decode(decoder, samples, words)
            aligned = [AlignedWord(phone_counts[name], seconds) for name, seconds in decoded if name in phone_counts]
            alignments.append(aligned if len(aligned) == len(words) else None)
        return alignments
    finally:
        library.ps_free(decoder)


def _add_words(decoder: int, words: Iterable[str]) -> dict[bytes, int]:
    """Add the words to the decoder, and return the number of phones of each pronunciation, by its name there."""
    phone_counts = {}
    for word in words:
        for number, phones in enumerate(dictionary()[word], 1):
            name = (word if number == 1 else f"{word}({number})").encode()
            _library().ps_add_word(decoder, name, phones.encode(), False)
            phone_counts[name] = 0 if word == UNKNOWN else len(phones.split())
    return phone_counts


def _decode(decoder: int, samples: np.ndarray, words: list[str]) -> Iterator[tuple[bytes, float]]:
    """Yield words and pauses with their lengths. A second pass would only share each word's time among its phones."""
    library, integers = _library(), as_int16(samples)
    library.ps_start_stream(decoder)  # This resets the noise estimate of the last turn.
    if library.ps_set_align_text(decoder, " ".join(words).encode()) < 0 or library.ps_start_utt(decoder) < 0:
        return
    library.ps_process_raw(decoder, integers.ctypes.data, len(integers), False, True)
    library.ps_end_utt(decoder)
    first, last = c_int(), c_int()
    segment = library.ps_seg_iter(decoder)
    while segment:
        library.ps_seg_frames(segment, byref(first), byref(last))
        yield library.ps_seg_word(segment), (last.value - first.value + 1) * FRAME_SECONDS
        segment = library.ps_seg_next(segment)
