"""Reads Praat's TextGrid files, in the long, short and chronological text forms.

Praat reads only the free-standing strings and numbers of a file, and skips the labels and comments between them.
This module does the same, so it accepts the layouts that scripts and editors produce. The libraries praatio and pympi
read by line, and refuse some files that Praat opens.
"""

import math
import re

from ivec.corpus.transcripts.tiers import Tier, is_pause, turns_of_tiers
from ivec.corpus.transcripts.turns import ReadingContext, Turn, make_turn
from ivec.errors import IvecError

_TOKEN = re.compile(
    r'"(?P<string>(?:[^"]|"")*)"|![^\n]*|\[[ \d]*\]'
    r"|(?<![^\s=])(?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?![^\s!])"
)
_CHRONOLOGICAL = "Praat chronological TextGrid"


class _Tokens:
    """Hands out a file's strings and numbers in order, and raises ValueError if the next is of the wrong kind."""

    def __init__(self, text: str) -> None:
        self.remaining = [match for match in _TOKEN.finditer(text) if match.lastgroup][::-1]

    def string(self) -> str:
        return self._next("string").replace('""', '"')

    def number(self) -> float:
        number = float(self._next("number"))
        if not math.isfinite(number):
            raise ValueError("a number is too large")
        return number

    def _next(self, kind: str) -> str:
        if not self.remaining:
            raise ValueError("it ends early")
        match = self.remaining.pop()
        if match.lastgroup != kind:
            line = match.string.count("\n", 0, match.start()) + 1
            raise ValueError(f"a {kind} is missing before line {line}")
        return match[kind]


def is_textgrid(text: str) -> bool:
    return "ooTextFile" in text[:200] or _CHRONOLOGICAL in text[:200]


def read_textgrid(text: str, context: ReadingContext) -> list[Turn]:
    """Return the turns on the speakers' tiers."""
    tokens = _Tokens(text)
    try:
        tiers = _chronological_tiers(tokens) if _CHRONOLOGICAL in tokens.string() else _tiers(tokens)
    except ValueError as error:
        raise IvecError(
            f"{context.file} is not a whole TextGrid: {error}. Save it from Praat again, as a text file."
        ) from None
    return turns_of_tiers(tiers, context)


def _tiers(tokens: _Tokens) -> list[Tier]:
    if (object_class := tokens.string()) != "TextGrid":
        raise ValueError(f"it holds a {object_class[:40]!r}")
    _skip_time_range(tokens)
    tiers = []
    for _ in range(int(tokens.number())):
        kind, tier = _tier_header(tokens)
        for _ in range(int(tokens.number())):
            _read_entry(tokens, kind, tier)
        tiers.append(tier)
    if tokens.remaining:
        raise ValueError("it holds more than its sizes say")
    return tiers


def _chronological_tiers(tokens: _Tokens) -> list[Tier]:
    _skip_time_range(tokens)
    headers = {number: _tier_header(tokens) for number in range(1, int(tokens.number()) + 1)}
    while tokens.remaining:
        number = int(tokens.number())
        if number not in headers:
            raise ValueError(f"it has no tier {number}")
        _read_entry(tokens, *headers[number])
    return [tier for _, tier in headers.values()]


def _skip_time_range(tokens: _Tokens) -> None:
    tokens.number()
    tokens.number()


def _tier_header(tokens: _Tokens) -> tuple[str, Tier]:
    kind, name = tokens.string(), tokens.string()
    _skip_time_range(tokens)
    return kind, Tier(name.strip(), [])


def _read_entry(tokens: _Tokens, kind: str, tier: Tier) -> None:
    """Add the next interval to its tier, unless it is a pause. A point has no length, so it is skipped."""
    start = tokens.number()
    stop = tokens.number() if kind == "IntervalTier" else None
    label = tokens.string()
    if stop is not None and not is_pause(label):
        tier.intervals.append(make_turn(start, stop, None, label))
