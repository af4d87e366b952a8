"""Messages, progress bars and refusals, all on standard error."""

import errno
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

from ivec import progress
from ivec.errors import IvecError

if TYPE_CHECKING:
    from rich.progress import Progress

CONTEXT = {"help_option_names": ["-h", "--help"], "token_normalize_func": lambda name: name.replace("_", "-")}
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


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # rich swaps the stream, to keep lines above its bars


class _Bars:
    def __init__(self) -> None:
        self._shown: Progress | None = None

    @contextmanager
    def __call__(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        from rich.console import Console
        from rich.progress import Progress

        with ExitStack() as stack:
            if self._shown is None:
                self._shown = stack.enter_context(
                    Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                )
                stack.callback(setattr, self, "_shown", None)
            shown = self._shown
            task = shown.add_task(title, total=total)
            stack.callback(shown.remove_task, task)
            yield lambda: shown.advance(task)


@contextmanager
def _talking() -> Iterator[None]:
    handler = _Messages(logging.INFO)
    progress.log.setLevel(logging.DEBUG)
    logging.raiseExceptions = False  # a full disk stops the next real write, which says so once
    with ExitStack() as stack:
        progress.log.addHandler(handler)
        stack.callback(progress.log.removeHandler, handler)
        if sys.stderr.isatty():
            stack.enter_context(progress.shown_by(_Bars()))
        try:
            yield
        except BrokenPipeError:
            raise
        except REFUSALS as error:
            raise click.ClickException(explain(error)) from None


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        with _talking():
            return super().invoke(ctx)
