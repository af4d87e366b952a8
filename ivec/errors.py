"""The error that users see without a traceback."""

import shlex
import sys
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path


class IvecError(ValueError):
    """Bad input. The message names the file or setting, the cause and the remedy."""


class UnavailableError(IvecError):
    """The job is sound, but this corpus or this install lacks something that it needs."""

    def __init__(self, cause: str, alternatives: str = "") -> None:
        super().__init__(f"{cause} {alternatives}".strip())
        self.cause = cause


def listed(names: Collection[str], most: int = 12) -> str:
    shown = ", ".join(sorted(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def nearest(name: str, known: Iterable[str]) -> str:
    """The known name that a mistyped one most resembles."""
    return get_close_matches(name, list(known), n=1, cutoff=0)[0]


def require(module: str, extra: str, purpose: str) -> None:
    """Refuse `purpose` where a module of an extra is missing. This does not import it."""
    if find_spec(module) is None:
        root = Path(__file__).parents[1]
        pinned = root / "constraints.txt"
        # run.sh works in a .venv that the user has not activated, so a bare `pip` would be another one.
        target = ["-c", str(pinned), "-e", f"{root}[{extra}]"] if pinned.exists() else [f".[{extra}]"]
        command = shlex.join([sys.executable, "-m", "pip", "install", *target])
        raise UnavailableError(f"{purpose} needs the {extra} extra. Install it from the checkout: {command}")
