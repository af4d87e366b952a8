"""The errors that users see without a traceback, and the helpers that word them."""

import errno
import os
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any


class IvecError(ValueError):
    """Bad input. The message names the file or setting, the cause and the remedy."""


class NotSpeechError(IvecError):
    """The audio could be read, but holds no speech of a kind that can be scored."""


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


REFUSALS = (IvecError, OSError, MemoryError)
"""What ends with a message in place of a traceback."""


def explain(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Lower the rank, the number of Gaussians or --nj, and run the same command again."
    if not isinstance(error, OSError):
        return str(error)
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some space; the same command then goes on." if full else "Check the path and its permissions."
    return f"{error.filename or 'A file'}: {error.strerror or error}. {remedy}"


@contextmanager
def explaining() -> Iterator[None]:
    """Turn a file that cannot be used, or a lack of memory, into an IvecError with a remedy."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, MemoryError) as error:
        raise IvecError(explain(error)) from error


def as_path(value: object, name: str) -> Path:
    """Return an argument that must be a path. `~` stands for the home folder, as it does in a shell."""
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise IvecError(f"{name} must be a path, and not {repr(value)[:60]}.")
    return Path(os.path.expanduser(value))  # noqa: PTH111 - Path.expanduser raises for a name such as ~draft.


def checked_count(value: Any, name: str, lowest: int, highest: int) -> int:
    """Return an argument that must be a whole number within limits."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not lowest <= value <= highest:
        raise IvecError(f"{name} is {repr(value)[:60]}. Give a whole number from {lowest} to {highest}.")
    return int(value)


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
