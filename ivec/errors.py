"""The error that users see without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class IvecError(ValueError):
    """Bad input. The message names the file or setting, the cause and the remedy."""


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that a mistyped one most resembles."""
    return get_close_matches(name, list(known), n=1, cutoff=0)[0]


def require(module: str, extra: str, purpose: str) -> None:
    """Refuse `purpose` where a module of an extra is missing. This does not import it."""
    if find_spec(module) is None:
        raise IvecError(f"{purpose} needs the {extra} extra. Install it from the checkout: pip install '.[{extra}]'")
