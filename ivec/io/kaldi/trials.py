"""Reads Kaldi's lists of speaker-verification trials, and writes their scores.

A list can have many millions of lines, so it is handled as arrays, a block of lines at a time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash

from ivec.errors import IvecError, listed
from ivec.io import atomic
from ivec.io.kaldi.names import UNKNOWN, NameTable, encoded
from ivec.io.kaldi.objects import opened

_ANSWERS = ("nontarget", "target")
_BLOCK_BYTES = 2**19
_BLOCK_TRIALS = 2**13
_LARGEST_TABULATED = 10**4


@dataclass(frozen=True, eq=False)
class Trials:
    """Questions of whether two names belong to the same speaker.

    Attributes
    ----------
    enrol_names, test_names : list of str
        All speakers or utterances that may be enrolled, and all that may be tested.
    pairs : ndarray of shape (trials, 2)
        Each trial's places in those two lists.
    answers : ndarray of shape (trials,)
        1 marks a target trial, 0 a nontarget trial, and -1 one for which the list gives no answer.
    """

    enrol_names: list[str]
    test_names: list[str]
    pairs: np.ndarray
    answers: np.ndarray

    def __len__(self) -> int:
        return len(self.pairs)

    @cached_property
    def key(self) -> str:
        names = encoded(repr((self.enrol_names, self.test_names)))
        return xxhash.xxh3_128_hexdigest(names + self.pairs.tobytes() + self.answers.tobytes())


def read_trials(path: Path, enrol_names: Iterable[str], test_names: Iterable[str] | None = None) -> Trials:
    """Return all trials in the file's order.

    Parameters
    ----------
    path
        The list, with a line `enrol test [target|nontarget]` for each trial.
    enrol_names, test_names
        The names that exist on each side. By default both are the same. A trial of any other name is refused, and
        never dropped.
    """
    enrolled = list(enrol_names)
    tested = enrolled if test_names is None else list(test_names)
    enrol_table = NameTable(enrolled)
    tables = enrol_table, enrol_table if tested == enrolled else NameTable(tested)
    pairs, answers, missing, lines_before = [], [], set[str](), 0
    for text in _blocks(path):
        starts, stops, first_words, lengths = _words_by_line(text)
        answers.append(_answers(text, starts, stops, first_words, lengths, f"{path}, line", lines_before))
        lines_before += len(lengths)
        first_words = first_words[lengths > 0]
        pairs.append(np.empty((len(first_words), 2), np.int32))
        for side, table in enumerate(tables):
            words = first_words + side
            pairs[-1][:, side] = numbers = table.find(text, starts[words], stops[words])
            missing.update(_decoded(text[starts[word] : stops[word]]) for word in words[numbers == UNKNOWN])
    if not any(map(len, pairs)):
        raise IvecError(f"{path} holds no trials. Write a line for each: enrol test target (or nontarget)")
    if missing:
        raise IvecError(
            f"{path} names {len(missing)} utterance(s) that are missing or excluded: {listed(missing)}. "
            "Add them to the data, or remove their trials."
        )
    return Trials(enrolled, tested, np.concatenate(pairs), np.concatenate(answers))


def _blocks(path: Path) -> Iterator[bytes]:
    """Yield whole lines. Each block begins with a space and ends with a line break, so no word touches its edges."""
    with opened(path, "a list of trials") as reader:
        while text := reader.file.read(_BLOCK_BYTES) + reader.file.readline():
            if b"\0" in text:
                raise IvecError(f"{path} is not plain text, as Kaldi's files must be. Save it as UTF-8.")
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            yield b"".join([b" ", text.removeprefix(b"\xef\xbb\xbf"), b"" if text.endswith(b"\n") else b"\n"])


def _words_by_line(text: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return where each word starts and stops, and for each line the number of its first word and its word count."""
    characters = np.frombuffer(text, np.uint8)
    blanks = np.flatnonzero(characters <= ord(" "))
    ends_line = characters.take(blanks[1:]) == ord("\n")
    starts, stops = blanks[:-1] + 1, blanks[1:]
    words_so_far = np.flatnonzero(ends_line) + 1
    if not (is_word := stops > starts).all():  # Some blanks stand side by side.
        starts, stops, words_so_far = starts[is_word], stops[is_word], np.cumsum(is_word)[ends_line]
    lengths = np.diff(words_so_far, prepend=0)
    return starts, stops, words_so_far - lengths, lengths


def _answers(
    text: bytes,
    starts: np.ndarray,
    stops: np.ndarray,
    first_words: np.ndarray,
    lengths: np.ndarray,
    where: str,
    lines_before: int,
) -> np.ndarray:
    """Return the answer of each line that is not empty, and refuse a line that is no trial."""
    answers, has_answer = np.full(len(lengths), UNKNOWN, np.int8), lengths == 3
    words, table = first_words[has_answer] + 2, NameTable(_ANSWERS)
    found = table.find(text, starts[words], stops[words])
    answers[has_answer] = table.find(text.lower(), starts[words], stops[words]) if UNKNOWN in found else found
    if (is_wrong := (lengths != 0) & (lengths != 2) & (answers == UNKNOWN)).any():
        number = int(is_wrong.argmax())
        line = _decoded(text.split(b"\n")[number].strip())
        raise IvecError(
            f"{where} {lines_before + number + 1} is {line[:80]!r}. Write: enrol test target (or nontarget)"
        )
    return answers[lengths > 0]


def _decoded(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def write_scores(path: Path, trials: Trials, scores: np.ndarray) -> None:
    """Write a line `enrol test score` for each trial, with six decimals.

    Each line is put together from tables of its parts. They are padded with zero bytes, which are then deleted.
    """
    if not (is_finite := np.isfinite(scores)).all():
        raise IvecError(f"The score of trial {is_finite.argmin() + 1} is not finite. Check its two recordings.")
    enrolled, tested = (
        np.array([encoded(name) + b" " for name in names]) for names in (trials.enrol_names, trials.test_names)
    )
    largest = min(int(np.abs(scores).max()) + 1, _LARGEST_TABULATED)
    wholes = np.array([b"%s%d." % (sign, whole) for whole in range(largest + 1) for sign in (b"", b"-")])
    digits, last_digits = (np.array([form % number for number in range(1000)]) for form in (b"%03d", b"%03d\n"))

    def number_parts(values: np.ndarray) -> list[np.ndarray]:
        if np.abs(values).max() >= largest:
            return [np.strings.mod(b"%.6f\n", values)]
        millionths = np.rint(np.abs(values, dtype=np.float64) * 1e6).astype(np.int64)
        thousandths = millionths // 1000
        units = thousandths // 1000
        return [
            wholes.take(2 * units + np.signbit(values)),
            digits.take(thousandths - 1000 * units),
            last_digits.take(millionths - 1000 * thousandths),
        ]

    with atomic.replacing(path) as temporary, temporary.open("wb") as file:
        for first in range(0, len(trials), _BLOCK_TRIALS):
            block = slice(first, first + _BLOCK_TRIALS)
            enrol, test = trials.pairs[block].T
            parts = [enrolled.take(enrol), tested.take(test), *number_parts(scores[block])]
            lines = np.empty(len(enrol), [(f"part{number}", f"V{part.itemsize}") for number, part in enumerate(parts)])
            for number, part in enumerate(parts):
                lines[f"part{number}"] = part.view(f"V{part.itemsize}")
            file.write(lines.tobytes().replace(b"\0", b""))
