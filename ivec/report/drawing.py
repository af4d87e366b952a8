"""The style and the parts that plots share, and the rendering of a figure to a file's bytes."""

import io
import struct
import textwrap
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ivec.evaluation.labels import printable
from ivec.report.context import Context

# Blue and orange stay apart for colour-blind readers.
NEGATIVE, POSITIVE = "#2b7bba", "#d95f02"
MANY_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#8c8c00")
INK, MUTED, FAINT, ACCENT = "#1c2530", "#5d6977", "#c5ccd4", "#1f5673"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A $ in a name that the user chose is not the start of a formula.
    "text.usetex": False,
    "text.hinting": "no_hinting",  # Hinting is slow, and shows nothing at these resolutions.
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
# Without a date in its metadata, a file is the same on every run.
UNDATED: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Type", "Format")),
    "pdf": {"CreationDate": None},
}


def render(draw: Callable[[Figure], None], context: Context, format: str, size: tuple[float, float]) -> bytes:
    """Return a figure as one file, for the screen. `render_all` describes the parameters."""
    return render_all(draw, context, [format], size, dpi=150)[format]


def render_all(
    draw: Callable[[Figure], None], context: Context, formats: Sequence[str], size: tuple[float, float], dpi: int = 300
) -> dict[str, bytes]:
    """Draw a figure once in the shared style, and return it in each format. The same drawing gives the same bytes.

    Parameters
    ----------
    draw : callable
        It draws on the empty figure that it is given.
    context : Context
        If it says that the speech is synthetic, so does a corner of the figure.
    formats : sequence of {"png", "svg", "pdf"}
        The kinds of file.
    size : (float, float)
        The width and the height, in inches. The figure grows wherever a label would be cut off.
    dpi : int
        The resolution of a PNG.
    """
    files = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(), ThreadPoolExecutor(1) as pool:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=size, dpi=dpi)
        canvas = FigureCanvasAgg(figure)
        draw(figure)
        if context.synthetic:
            figure.text(0.995, 0.005, "synthetic speech", ha="right", va="bottom", size=8, color=MUTED, style="italic")
        box = _box_around_labels(figure, canvas)
        if "png" in formats:
            figure.savefig(io.BytesIO(), format="rgba", dpi=dpi, bbox_inches=box)
            png = pool.submit(_png, np.asarray(canvas.buffer_rgba()), dpi)
        for format in UNDATED.keys() & formats:
            output = io.BytesIO()
            figure.savefig(output, format=format, bbox_inches=box, metadata=UNDATED[format])
            files[format] = output.getvalue()
    return {format: png.result() if format == "png" else files[format] for format in formats}


def _png(pixels: np.ndarray, dpi: int) -> bytes:
    """Encode RGBA pixels. Unlike Pillow, zlib lets the other formats be drawn meanwhile."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    height, width, _ = pixels.shape
    lines = np.zeros((height, 1 + 4 * width), np.uint8)  # A line's first byte says that it has no filter.
    lines[:, 1:] = pixels.reshape(height, -1)
    per_metre = round(dpi / 0.0254)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0),
        b"pHYs": struct.pack(">IIB", per_metre, per_metre, 1),
        b"IDAT": zlib.compress(lines.data, 2),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in chunks.items())


def _box_around_labels(figure: Figure, canvas: FigureCanvasAgg) -> Bbox | None:
    """Return a larger box if anything reaches over the figure's edge. A layout engine would take thrice as long."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    drawn, page = figure.get_tightbbox(canvas.get_renderer()), figure.bbox_inches
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):  # Each format would otherwise measure the ticks again to place these.
            place = axis.label.get_transform().transform(axis.label.get_position())
            axis.set_label_coords(*axes.transAxes.inverted().transform(place))
        axes.set_title(axes.get_title("left"), y=1)
    is_inside = page.contains(*drawn.min) and page.contains(*drawn.max)
    return None if is_inside else Bbox.union([page, drawn.padded(0.06)])


def wrapped(name: str, width: int) -> str:
    """Return a name that the user chose on lines that fit a plot. Three lines are the most."""
    return textwrap.fill(printable(name), width, max_lines=3, placeholder="…")


def draw_ranking(axes: Axes, names: Sequence[str], results: Sequence[Mapping[str, Any]], metric: str) -> None:
    """Draw each result's metric as a dot on the line of its interval. The first is on top, and is highlighted."""
    for row, result in enumerate(results):
        colour = POSITIVE if row == 0 else ACCENT
        if bounds := result["intervals"].get(metric):
            axes.plot(bounds, (row, row), color=colour, alpha=0.35, linewidth=4, solid_capstyle="round")
        if result.get(metric) is not None:
            axes.plot(result[metric], row, "o", color=colour)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color=FAINT, alpha=0.4)


def draw_attention(attention: Mapping[str, np.ndarray], axes: Axes) -> None:
    """Draw a bar for each stream's mean share and, where there are several sessions, a mark for each of them."""
    for row, (stream, shares) in enumerate(attention.items()):
        axes.barh(row, shares.mean(), height=0.36, color=ACCENT, alpha=0.35)
        axes.text(0.01, row - 0.22, f"{printable(stream)}  {shares.mean():.2f}", va="bottom", size=9)
        if len(shares) > 1:
            axes.plot(shares, np.full(len(shares), row), "|", color=ACCENT, alpha=0.5, markersize=7)
    axes.set(xlim=(0, 1), ylim=(len(attention) - 0.6, -0.8), yticks=[], xlabel="share of the attention")


def draw_diagonal(axes: Axes, low: float, high: float) -> None:
    """Give both axes the same range, and mark where they are equal."""
    axes.plot((low, high), (low, high), color=FAINT, linestyle="--", linewidth=1)
    axes.set(xlim=(low, high), ylim=(low, high))
