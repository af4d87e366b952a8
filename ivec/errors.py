"""The errors that users see without a traceback, and the helpers that word them."""

import shlex
import sys
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path


class IvecError(ValueError):
    """Bad input. The message names the file or setting, the cause and the remedy."""


class UnavailableError(IvecError):
    """The request is valid, but this corpus or this install lacks something that it needs.

    Parameters
    ----------
    cause : str
        What is missing. A command that skips the work, and goes on, shows only this.
    alternatives : str, optional
        What the user could ask for instead.
    """

    def __init__(self, cause: str, alternatives: str = "") -> None:
        super().__init__(f"{cause} {alternatives}".strip())
        self.cause = cause


def listed(names: Collection[str], most: int = 12) -> str:
    """Join the names in alphabetical order. Beyond the first `most`, they are only counted."""
    shown = ", ".join(sorted(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def nearest(name: str, known: Iterable[str]) -> str:
    """Return the known name that a mistyped one most resembles."""
    return get_close_matches(name, list(known), n=1, cutoff=0)[0]


def require(module: str, extra: str, purpose: str) -> None:
    """Raise an UnavailableError, with the command that installs it, if an optional module is missing.

    Parameters
    ----------
    module : str
        The module to look for. It is not imported.
    extra : str
        The extra of the package that brings the module.
    purpose : str
        What needs the module. The message begins with this.
    """
    if find_spec(module) is not None:
        return
    checkout = Path(__file__).parents[1]
    constraints = checkout / "constraints.txt"
    target = ["-c", str(constraints), "-e", f"{checkout}[{extra}]"] if constraints.exists() else [f".[{extra}]"]
    # run.sh works in a .venv that the user has not activated, so a bare `pip` would install somewhere else.
    command = shlex.join([sys.executable, "-m", "pip", "install", *target])
    raise UnavailableError(f"{purpose} needs the {extra} extra. Install it from the checkout: {command}")
