"""The page's plots. Each is left out where the sessions or the system lack what it shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ivec.evaluation.details import attention_of
from ivec.evaluation.labels import GENDERS, printable
from ivec.evaluation.predictions import Predictions, Scored, column
from ivec.metrics import det_points
from ivec.report.context import Context
from ivec.report.drawing import ACCENT, CLASS_COLOURS, FAINT, MUTED, draw_diagonal, draw_shares, render

CALIBRATION_BINS = 10
SESSIONS_PER_BIN = 8


class Plot(NamedTuple):
    title: str
    caption: str
    svg: bytes


def _plot(title: str, caption: str, draw: Callable[[Axes], None], context: Context, height: float = 3.3) -> Plot:
    def on_figure(figure: Figure) -> None:
        # Fixed margins and few ticks: measuring text for a layout would double the time that a page takes.
        axes = figure.add_axes((0.18, 0.58 / height, 0.79, 1 - 0.9 / height))
        axes.locator_params(nbins=5)
        draw(axes)

    return Plot(title, caption, render(on_figure, context, "svg", (3.8, height)))


def split_plots(rows: Sequence[Scored], result: Mapping[str, Any], context: Context) -> Iterator[Plot]:
    """The plots of one split. `result` is empty where the split has no metrics."""
    if not rows:
        return
    system = Predictions.of_system(rows)
    if result.get("auc") is not None:
        yield _plot("ROC", "Every threshold; the dot is the one in use.", partial(_roc, system), context)
        judged = [row for row in rows if row.score.probability is not None and row.session.label is not None]
        if judged:
            caption = "Sessions grouped by probability, with 95% intervals. Sound probabilities lie on the diagonal."
            yield _plot("Calibration", caption, partial(_calibration, judged), context)
    if result.get("rmse") is not None:
        caption = "One mark per session. Exact estimates lie on the diagonal."
        yield _plot("Severity", caption, partial(_severity, system, context), context)
    title = "Evidence by gender" if any(row.session.gender for row in rows) else "Evidence"
    caption = "One mark per session. Those above the line are called positive."
    yield _plot(title, caption, partial(_evidence, system, context), context)
    if shares := attention_of(rows):
        caption = "Each stream's mean share, and a mark per session. A stream that a session lacks gets none."
        yield _plot("Attention per stream", caption, partial(draw_shares, shares), context)
    # Each fold has its own model, so vectors from different folds share no space.
    if result.get("folds", 1) == 1:
        yield from map_plots("Map of the sessions", rows, context)


def map_plots(title: str, rows: Sequence[Scored], context: Context) -> Iterator[Plot]:
    sizes = {len(row.score.embedding) for row in rows}
    if len(rows) > 2 and len(sizes) == 1 and min(sizes) > 1:
        caption = "Each session's vector on the two directions of most variance, which are found without the labels."
        yield _plot(title, caption, partial(_map, rows, context), context)


def curve_plots(context: Context) -> Iterator[Plot]:
    for model, objectives in context.curves.items():
        if len(objectives):
            yield _plot(
                printable(model),
                "The objective at each pass over the data; higher is better.",
                partial(_curve, objectives),
                context,
                2.4,
            )


def _scatter_by_class(axes: Axes, x: np.ndarray, y: np.ndarray, labels: np.ndarray, context: Context) -> None:
    groups = [
        (labels == 0, context.class_names[0], CLASS_COLOURS[0], "o"),
        (labels == 1, context.class_names[1], CLASS_COLOURS[1], "^"),
        (np.isnan(labels), "no label", MUTED, "s"),
    ]
    size = 5.5 if len(labels) < 200 else 3
    marks = [
        axes.plot(x[own], y[own], marker, color=colour, alpha=0.75, ms=size, mew=0, label=printable(name))[0]
        for own, name, colour, marker in groups
        if own.any()
    ]
    axes.legend(handles=marks, loc="lower left", bbox_to_anchor=(-0.04, 1), ncols=3, borderaxespad=0, columnspacing=0.6)


def _roc(system: Predictions, axes: Axes) -> None:
    assert system.ranking is not None and system.decisions is not None
    labels = system.labels
    false_alarms, misses = det_points(labels[~np.isnan(labels)], system.ranking[~np.isnan(labels)])
    draw_diagonal(axes, -0.02, 1.02)
    axes.fill_between(false_alarms, 1 - misses, color=ACCENT, alpha=0.07, linewidth=0)
    axes.plot(false_alarms, 1 - misses, color=ACCENT, linewidth=2)
    axes.plot(*(system.decisions[labels == label].mean() for label in (0, 1)), "o", color=CLASS_COLOURS[1], ms=8)
    axes.set(xlabel="1 − specificity", ylabel="sensitivity")


def _calibration(rows: Sequence[Scored], axes: Axes) -> None:
    probabilities, labels = column(row.score.probability for row in rows), column(row.session.label for row in rows)
    bins = np.clip(len(rows) // SESSIONS_PER_BIN, 2, CALIBRATION_BINS)
    # Equal probabilities share a bin, so that the order of the rows cannot part them.
    edges = np.quantile(probabilities, np.linspace(0, 1, bins + 1)[1:-1])
    _, bin_of, sizes = np.unique(np.searchsorted(edges, probabilities), return_inverse=True, return_counts=True)
    promised, seen = (np.bincount(bin_of, values) / sizes for values in (probabilities, labels))
    # Wilson's interval, which keeps a width where a bin holds one class only.
    z = 1.96
    centre = (sizes * seen + z**2 / 2) / (sizes + z**2)
    reach = z * np.sqrt(sizes * seen * (1 - seen) + z**2 / 4) / (sizes + z**2)
    draw_diagonal(axes, -0.03, 1.03)
    axes.vlines(promised, centre - reach, centre + reach, color=ACCENT, alpha=0.25, linewidth=3)
    axes.plot(promised, seen, "o-", color=ACCENT)
    axes.set(xlabel="probability given", ylabel="share that are positive")


def _severity(system: Predictions, context: Context, axes: Axes) -> None:
    assert system.severities is not None
    values = np.concatenate([system.ratings, system.severities, context.score_range or ()])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.04 * (high - low) or 1
    draw_diagonal(axes, low - margin, high + margin)
    _scatter_by_class(axes, system.ratings, system.severities, system.labels, context)
    axes.set(xlabel="true score", ylabel="estimated score")


def _evidence(system: Predictions, context: Context, axes: Axes) -> None:
    assert system.ranking is not None
    unknown = "unknown" if any(session.gender for session in system.sessions) else "all sessions"
    names, group = np.unique([GENDERS.get(one.gender or "", unknown) for one in system.sessions], return_inverse=True)
    jitter = np.random.default_rng(0).uniform(-0.12, 0.12, len(group))
    axes.axhline(0, color=FAINT, linestyle="--", linewidth=1)
    places = group + 0.36 * np.nan_to_num(system.labels - 0.5) + jitter
    _scatter_by_class(axes, places, system.ranking, system.labels, context)
    axes.set_xticks(range(len(names)), names.tolist())
    axes.set(xlim=(-0.5, len(names) - 0.5), ylabel="llr" if system.llrs is None else "calibrated llr")


def _map(rows: Sequence[Scored], context: Context, axes: Axes) -> None:
    vectors = np.nan_to_num([row.score.embedding for row in rows])
    left, strengths, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    shares = strengths**2 / (np.sum(strengths**2) or 1)
    x, y = (left[:, :2] * strengths[:2]).T
    _scatter_by_class(axes, x, y, column(row.session.label for row in rows), context)
    axes.set(xticks=[], yticks=[], xlabel=f"first ({shares[0]:.0%} of variance)", ylabel=f"second ({shares[1]:.0%})")


def _curve(objectives: Sequence[float], axes: Axes) -> None:
    axes.plot(range(1, len(objectives) + 1), objectives, "o-", color=ACCENT, ms=3.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.set_xlabel("iteration")
