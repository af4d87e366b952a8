"""The front-end `phones`, which gives the phone rate and duration of section 4.7 of Nasir et al."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from ivec.corpus.session import Session
from ivec.frontends.acoustic.samples import resample
from ivec.frontends.base import WHOLE_SESSION, AbsentError, Frontend, SegmentFeatures, SessionReader
from ivec.frontends.utterances import strip_markup, words_digest
from ivec.notes import Note
from ivec.parallel import thread_map

BATCH_SECONDS = 60
INTERRUPTION_SECONDS = 3.0
"""A segment with no text that follows a turn this soon is the rest of it, after an overlap was cut out."""
ROUNDING_SECONDS = 0.001

_WORD = re.compile(r"'?\w+(?:['-]\w+)*'?")


class _Turn(NamedTuple):
    parts: list[np.ndarray]
    words: list[str]
    seconds: float


def dictionary_words(text: str, known: Container[str], unknown: str) -> list[str]:
    """Split text into words as the dictionary spells them, with `unknown` in place of those that it lacks."""
    plain = unicodedata.normalize("NFKD", strip_markup(text).casefold().replace("’", "'"))
    words: list[str] = []
    for word in _WORD.findall("".join(letter for letter in plain if not unicodedata.combining(letter))):
        bare = word if word in known else word.strip("'")
        words += [bare] if bare in known else bare.split("-")
    return [word if word in known else unknown for word in words]


def functionals(values: np.ndarray) -> list[float]:
    """Return the mean, variance, median, minimum, maximum, range, skewness and excess kurtosis."""
    shape = [0.0, 0.0]
    if values.std() > 1e-9 * values.mean():
        standard = (values - values.mean()) / values.std()
        shape = [np.mean(standard**3), np.mean(standard**4) - 3]
    return [values.mean(), values.var(), float(np.median(values)), values.min(), values.max(), np.ptp(values), *shape]


def statistics(phones: np.ndarray, phone_seconds: np.ndarray, turn_seconds: np.ndarray) -> np.ndarray:
    """Compute the 17 values from each turn's number of phones, the time within those phones, and its length."""
    rates, durations = phones / turn_seconds, phone_seconds / phones
    return np.array([*functionals(rates), *functionals(durations), phones.sum() / turn_seconds.sum()], np.float32)


@dataclass(frozen=True, kw_only=True)
class Phones(Frontend):
    """Statistics of the phone rate and duration of a session's turns, as one frame."""

    @property
    def dims(self) -> int:
        return 17

    @property
    def frame_shift(self) -> float:
        return WHOLE_SESSION

    def input_digest(self, session: Session) -> object:
        return words_digest(session)

    def pieces(self, reader: SessionReader) -> list[SegmentFeatures]:
        if not any(_WORD.search(strip_markup(segment.text)) for segment in reader.session.segments):
            raise AbsentError(
                f"Session {reader.session.name} has no words, which the front-end phones aligns. "
                "Give it a transcript with the words of each turn, or leave the session out."
            )
        turns = list(self._turns(reader))
        batches = defaultdict(list)
        for turn, end in zip(turns, np.cumsum([turn.seconds for turn in turns]), strict=True):
            batches[end // BATCH_SECONDS].append(turn)
        measures = list(chain.from_iterable(thread_map(self._measure, batches.values())))
        reader.notes.count(Note.UNALIGNED_TURNS, len(turns) - len(measures))
        if not measures:
            raise AbsentError(
                f"No turn of session {reader.session.name} could be aligned to its words. Check that its transcript "
                "is in English and fits the recording, or leave the session out."
            )
        return [SegmentFeatures(reader.speech.starts[0], statistics(*np.array(measures).T)[None])]

    def _turns(self, reader: SessionReader) -> Iterator[_Turn]:
        """Yield the turns that have words. Digital silence may split a turn's speech into several parts, or none."""
        from ivec.frontends.acoustic.sphinx import UNKNOWN, dictionary

        segments, speech = reader.session.segments, reader.speech
        for segment, following in zip_longest(segments, segments[1:]):
            if not (words := dictionary_words(segment.text, dictionary(), UNKNOWN)):
                continue
            if following and not following.text and following.start - segment.stop < INTERRUPTION_SECONDS:
                reader.notes.count(Note.INTERRUPTED_TURNS)
                continue
            reader.notes.count(Note.UNKNOWN_WORDS, words.count(UNKNOWN))
            first = bisect_left(speech.starts, segment.start - ROUNDING_SECONDS)
            last = bisect_left(speech.starts, segment.stop - ROUNDING_SECONDS)
            parts = speech.segments[first:last]
            yield _Turn(parts, words, sum(map(len, parts)) / self.rate)

    def _measure(self, turns: list[_Turn]) -> list[tuple[int, float, float]]:
        """Return the arguments of `statistics` for each turn that aligns. An unknown word's time counts nowhere."""
        from ivec.frontends.acoustic.sphinx import RATE, align

        turns = [turn for turn in turns if turn.parts]
        aligned = align([(resample(np.concatenate(turn.parts), self.rate, RATE), turn.words) for turn in turns])
        measures = []
        for turn, words in zip(turns, aligned, strict=True):
            if words and (phones := sum(word.phones for word in words)):
                known_seconds = sum(word.seconds for word in words if word.phones)
                unknown_seconds = sum(word.seconds for word in words if not word.phones)
                measures.append((phones, known_seconds, turn.seconds - unknown_seconds))
        return measures
