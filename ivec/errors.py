"""The error that users see without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class IvecError(ValueError):
    """Bad input. The message names the file or setting, the cause and the remedy."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that a mistyped one most resembles."""
    return get_close_matches(name, list(known), n=1, cutoff=0)[0]
