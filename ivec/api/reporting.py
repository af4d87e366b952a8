"""Shows the messages and progress bars of a call, in a terminal or in Jupyter."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ivec import notebook, progress
from ivec.errors import explaining
from ivec.progress import log

if TYPE_CHECKING:
    from rich.progress import Progress

_is_reporting: ContextVar[bool] = ContextVar("is_reporting", default=False)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Jupyter shows standard error as a failure. rich swaps that stream, to keep lines above its bars.
        is_routine = notebook.in_notebook() and record.levelno < logging.WARNING
        print(record.getMessage(), file=sys.stdout if is_routine else sys.stderr)


class _TerminalBars:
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
def reporting(quiet: bool = False) -> Iterator[None]:
    """Show what the block does, and raise its refusals as `IvecError`. Where blocks nest, the outermost decides.

    With `quiet`, only warnings are shown. The experiment's log files get every message in either case.
    """
    with ExitStack() as stack:
        if not _is_reporting.get():
            stack.callback(_is_reporting.reset, _is_reporting.set(True))
            stack.enter_context(_printing_from(logging.WARNING if quiet else logging.INFO))
            if not quiet and notebook.in_notebook():
                stack.enter_context(progress.shown_by(notebook.NotebookBars()))
            elif not quiet and sys.stderr.isatty():
                stack.enter_context(progress.shown_by(_TerminalBars()))
        with explaining():
            yield


@contextmanager
def _printing_from(level: int) -> Iterator[None]:
    handler, old_level, propagated = _Messages(level), log.level, log.propagate
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    log.propagate = False  # The caller's own handlers would repeat each line, and add those meant for the log files.
    try:
        yield
    finally:
        log.propagate = propagated
        log.removeHandler(handler)
        log.setLevel(old_level)
