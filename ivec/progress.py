"""Progress of long work. Nothing is shown unless a caller, such as the command line, asks for it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Display = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Opens a bar with a title and a number of steps, and gives the function that advances it."""

log = logging.getLogger("ivec")
_display: ContextVar[Display] = ContextVar("display", default=lambda _title, _total: nullcontext(lambda: None))


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def track(items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
    with _display.get()(title, total) as advance:
        for item in items:
            yield item
            advance()
