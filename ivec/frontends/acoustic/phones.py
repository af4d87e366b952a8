"""Phone rate and duration: section 4.7 of Nasir et al."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np

from ivec.corpus.session import Session
from ivec.frontends.acoustic.samples import at_rate
from ivec.frontends.base import WHOLE_SESSION, AbsentError, Frontend, SegmentFeatures, SessionReader
from ivec.frontends.utterances import spoken, words_stamp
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
    plain = unicodedata.normalize("NFKD", spoken(text).casefold().replace("’", "'"))
    words: list[str] = []
    for word in _WORD.findall("".join(letter for letter in plain if not unicodedata.combining(letter))):
        bare = word if word in known else word.strip("'")
        words += [bare] if bare in known else bare.split("-")
    return [word if word in known else unknown for word in words]


def functionals(values: np.ndarray) -> list[float]:
    """Mean, variance, median, minimum, maximum, range, skewness and excess kurtosis."""
    shape = [0.0, 0.0]
    if values.std() > 1e-9 * values.mean():
        standard = (values - values.mean()) / values.std()
        shape = [np.mean(standard**3), np.mean(standard**4) - 3]
    return [values.mean(), values.var(), float(np.median(values)), values.min(), values.max(), np.ptp(values), *shape]


def statistics(phones: np.ndarray, phone_seconds: np.ndarray, turn_seconds: np.ndarray) -> np.ndarray:
    """From each turn's number of phones, the time within them, and its own length."""
    rates, durations = phones / turn_seconds, phone_seconds / phones
    return np.array([*functionals(rates), *functionals(durations), phones.sum() / turn_seconds.sum()], np.float32)


@dataclass(frozen=True, kw_only=True)
class Phones(Frontend):
    @property
    def dims(self) -> int:
        return 17

    @property
    def frame_shift(self) -> float:
        return WHOLE_SESSION

    def stamp(self, session: Session) -> object:
        return words_stamp(session)

    def pieces(self, take: SessionReader) -> list[SegmentFeatures]:
        if not any(_WORD.search(spoken(segment.text)) for segment in take.session.segments):
            raise AbsentError(
                f"Session {take.session.name} has no words, which the front-end phones aligns. "
                "Give it a transcript with the words of each turn, or leave it out with --exclude."
            )
        turns = list(self._turns(take))
        numbers = np.cumsum([turn.seconds for turn in turns]) // BATCH_SECONDS
        batches = [[turns[at] for at in batch] for _, batch in groupby(range(len(turns)), numbers.__getitem__)]
        measures = [measure for batch in thread_map(self._measure, batches) for measure in batch]
        take.counts["{} turn(s) could not be aligned to their words, and give no phones"] += len(turns) - len(measures)
        if not measures:
            raise AbsentError(
                f"No turn of session {take.session.name} could be aligned to its words. Check that its transcript "
                "is in English and fits the recording, or leave it out with --exclude."
            )
        return [SegmentFeatures(take.speech.starts[0], statistics(*np.array(measures).T)[None])]

    def _turns(self, take: SessionReader) -> Iterator[_Turn]:
        """A turn's speech can be in several parts, or in none."""
        from ivec.frontends.acoustic.sphinx import UNKNOWN, dictionary

        segments, speech = take.session.segments, take.speech
        for segment, following in zip_longest(segments, segments[1:]):
            if not (words := dictionary_words(segment.text, dictionary(), UNKNOWN)):
                continue
            if following and not following.text and following.start - segment.stop < INTERRUPTION_SECONDS:
                take.counts["{} turn(s) that an overlap cuts in two give no phones"] += 1
                continue
            take.counts["{} word(s) are not in the aligner's dictionary, and give no phones"] += words.count(UNKNOWN)
            parts = speech.segments[slice(*(bisect_left(speech.starts, at - ROUNDING_SECONDS) for at in segment[:2]))]
            yield _Turn(parts, words, sum(map(len, parts)) / self.rate)

    def _measure(self, turns: list[_Turn]) -> list[tuple[int, float, float]]:
        """The arguments of `statistics` for each turn that aligns. The time of an unknown word counts nowhere."""
        from ivec.frontends.acoustic.sphinx import RATE, align

        turns = [turn for turn in turns if turn.parts]
        aligned = align([(at_rate(np.concatenate(turn.parts), self.rate, RATE), turn.words) for turn in turns])
        return [
            (
                sum(word.phones for word in words),
                sum(word.seconds for word in words if word.phones),
                turn.seconds - sum(word.seconds for word in words if not word.phones),
            )
            for turn, words in zip(turns, aligned, strict=True)
            if words and any(word.phones for word in words)
        ]
