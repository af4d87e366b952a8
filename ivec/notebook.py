"""What Jupyter shows: small pieces of HTML, in which all text is escaped, and progress bars."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import Any

SYNTHETIC_MODEL = "This model was trained on synthetic speech, and says nothing about real people."

_SECONDS_BETWEEN_REDRAWS = 0.2


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def heading(text: str) -> str:
    return f"<p><strong>{_as_text(text)}</strong></p>"


def paragraphs(sentences: Iterable[str]) -> str:
    return "".join(f"<p>{_as_text(sentence)}</p>" for sentence in sentences)


def preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def folded(title: str, inner_html: str) -> str:
    """Return a section that opens on a click, or nothing if it would be empty."""
    return f"<details><summary>{_as_text(title)}</summary>{inner_html}</details>" if inner_html else ""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table, or nothing if there are no rows. None is an empty cell, and floats get four digits."""

    def line(tag: str, cells: Sequence[object]) -> str:
        texts = ("" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        return f"<tr>{''.join(f'<{tag} style="text-align: left">{_as_text(text)}</{tag}>' for text in texts)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header) if header else ''}</thead><tbody>{body}</tbody></table>" if body else ""


def _as_text(text: str) -> str:
    """Jupyter would typeset what stands between two dollar signs, unless each is in an element of its own."""
    return escape(text).replace("$", "<span>$</span>")


@dataclass(eq=False)
class _Bar:
    title: str
    total: int
    done: int = 0


class NotebookBars:
    """Draws all open bars in one output of the cell, which needs no widgets."""

    def __init__(self) -> None:
        self._bars: list[_Bar] = []
        self._lock = threading.Lock()
        self._output: Any = None
        self._drawn_at = 0.0

    @contextmanager
    def __call__(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        bar = _Bar(title, total)

        def advance() -> None:
            bar.done += 1
            self._draw()

        self._bars.append(bar)
        self._draw()
        try:
            yield advance
        finally:
            self._bars.remove(bar)
            self._draw()

    def _draw(self) -> None:
        from IPython.display import display

        with self._lock:
            bars = list(self._bars)
            if bars and self._output and time.monotonic() < self._drawn_at + _SECONDS_BETWEEN_REDRAWS:
                return
            lines = (
                f'<div><progress value="{bar.done}" max="{bar.total}"></progress> '
                f"{_as_text(bar.title)}: {bar.done} of {bar.total}</div>"
                for bar in bars
            )
            content = {"text/html": "".join(lines), "text/plain": ""}
            if self._output:
                self._output.update(content, raw=True)
            elif bars:
                self._output = display(content, raw=True, display_id=True)
            self._drawn_at = time.monotonic()
