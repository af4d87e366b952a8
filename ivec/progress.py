"""The log, and progress bars for long work. No bar is shown unless a caller asks for it with `shown_by`."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Display = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""A display opens a bar with a title and a number of steps, and gives the function that advances it."""

log = logging.getLogger("ivec")


def _no_display(title: str, total: int) -> AbstractContextManager[Callable[[], None]]:
    return nullcontext(lambda: None)


_display: ContextVar[Display] = ContextVar("display", default=_no_display)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Show the progress of the block's work on this display."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def track[Item](items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
    """Yield the items, and advance a bar of `total` steps as the work on each ends."""
    open_bar = _display.get()
    with open_bar(title, total) as advance:
        for item in items:
            yield item
            advance()
