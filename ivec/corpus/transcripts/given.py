"""Checks turns that a program hands over in place of a transcript."""

import math
from collections.abc import Iterable
from typing import Any

from ivec.corpus.transcripts.turns import Turn, make_turn
from ivec.errors import IvecError

GivenTurn = tuple[float, float, str] | tuple[float, float, str, str]
"""The start and stop in seconds, the speaker's name, and perhaps the words."""

_FORM = 'Give each as (start, stop, speaker), in seconds, such as (0.5, 4.2, "Participant").'


def checked_turns(turns: Iterable[GivenTurn]) -> tuple[Turn, ...]:
    """Return the turns as a transcript's reader would. A DataFrame counts as its rows."""
    if hasattr(turns, "itertuples"):
        turns = turns.itertuples(index=False, name=None)
    if isinstance(turns, str) or not isinstance(turns, Iterable):
        raise IvecError(f"turns is no list of turns. {_FORM} A file of them belongs in `transcript`.")
    checked = tuple(_checked_turn(turn, number) for number, turn in enumerate(turns))
    if not checked:
        raise IvecError(f"turns is empty. {_FORM}")
    return checked


def _checked_turn(turn: Any, number: int) -> Turn:
    try:
        start, stop, speaker, *words = turn
        start, stop = float(start), float(stop)
    except TypeError, ValueError:
        raise IvecError(f"turns[{number}] is {repr(turn)[:80]}. {_FORM}") from None
    if not (0 <= start < math.inf and 0 <= stop < math.inf) or len(words) > 1 or isinstance(turn, str):
        raise IvecError(f"turns[{number}] is {repr(turn)[:80]}. {_FORM}")
    if speaker is None or str(speaker).strip() in ("", "nan", "<NA>"):
        raise IvecError(f"turns[{number}] names no speaker. {_FORM}")
    return make_turn(start, stop, str(speaker), words[0] if words and isinstance(words[0], str) else "")
