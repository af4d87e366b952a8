"""The look that all plots share, and the way from a figure to a file's bytes."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ivec.evaluation.labels import printable
from ivec.report.context import Context

# Blue and orange stay apart for colour-blind readers.
NEGATIVE, POSITIVE = CLASS_COLOURS = ("#2b7bba", "#d95f02")
INK, MUTED, FAINT, ACCENT = "#1c2530", "#5d6977", "#c5ccd4", "#1f5673"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a user's name for something is just a $
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.size": 10,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.handletextpad": 0.3,
    "svg.fonttype": "none",
    "svg.hashsalt": "ivec",
}
UNDATED: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Type", "Format")),
    "pdf": {"CreationDate": None},
}


def render(draw: Callable[[Figure], None], context: Context, format: str, size: tuple[float, float]) -> bytes:
    """Draw on a figure of `size` inches. The same drawing gives the same bytes."""
    output = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=size)
        draw(figure)
        if context.synthetic:
            figure.text(0.995, 0.005, "synthetic speech", ha="right", va="bottom", size=8, color=MUTED, style="italic")
        figure.savefig(output, format=format, dpi=150, metadata=UNDATED.get(format))
    return output.getvalue()


def draw_intervals(
    axes: Axes, names: Sequence[str], figures: Sequence[tuple[Mapping[str, Any], str]], first: str = ACCENT
) -> None:
    """A row for each (result, metric): a dot on the line of its interval. The top row has the colour `first`."""
    for row, (result, metric) in enumerate(figures):
        colour = ACCENT if row else first
        if bounds := result["intervals"].get(metric):
            axes.plot(bounds, (row, row), color=colour, alpha=0.35, linewidth=4, solid_capstyle="round")
        if result.get(metric) is not None:
            axes.plot(result[metric], row, "o", color=colour)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color=FAINT, alpha=0.4)


def draw_shares(shares: Mapping[str, np.ndarray], axes: Axes) -> None:
    """A bar for the mean of each, with its name above it and, where there are several values, a mark for each."""
    for row, (name, values) in enumerate(shares.items()):
        axes.barh(row, values.mean(), height=0.36, color=ACCENT, alpha=0.35)
        axes.text(0.01, row - 0.22, f"{printable(name)}  {values.mean():.2f}", va="bottom", size=9)
        if len(values) > 1:
            axes.plot(values, np.full(len(values), row), "|", color=ACCENT, alpha=0.5, ms=7)
    axes.set(xlim=(0, 1), ylim=(len(shares) - 0.6, -0.8), yticks=[], xlabel="share of the attention")


def draw_diagonal(axes: Axes, low: float, high: float) -> None:
    """Give both axes the same range, and mark where they are equal."""
    axes.plot((low, high), (low, high), color=FAINT, linestyle="--", linewidth=1)
    axes.set(xlim=(low, high), ylim=(low, high))
