"""The plots of the HTML page. Each is left out where the sessions or the system lack what it shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ivec.evaluation.details import attention_by_stream
from ivec.evaluation.labels import GENDERS, printable
from ivec.evaluation.predictions import Predictions, Scored, float_array
from ivec.metrics import confusion, det_points
from ivec.report.context import Context
from ivec.report.drawing import (
    ACCENT,
    FAINT,
    MANY_COLOURS,
    MUTED,
    NEGATIVE,
    POSITIVE,
    draw_attention,
    draw_diagonal,
    render,
)

MAX_CALIBRATION_BINS = 10
SESSIONS_PER_BIN = 8
Z_95 = 1.96


class Plot(NamedTuple):
    title: str
    caption: str
    svg: bytes


def split_plots(rows: Sequence[Scored], result: Mapping[str, Any], context: Context) -> Iterator[Plot]:
    """Yield the plots of one split. `result` is that of `evaluate`, or is empty where the split has no metrics."""
    if not rows:
        return
    system = Predictions.of_system(rows)
    if result.get("auc") is not None:
        if system.num_classes == 2:
            yield _plot("ROC", "Every threshold; the dot is the one in use.", partial(_draw_roc, system), context)
        if system.llrs is not None:
            what = "Sessions" if system.num_classes == 2 else "Each session's classes,"
            caption = f"{what} grouped by probability, with 95% intervals. Sound probabilities lie on the diagonal."
            yield _plot("Calibration", caption, partial(_draw_calibration, rows, context), context)
    if result.get("rmse") is not None:
        caption = "One mark per session. Exact estimates lie on the diagonal."
        title = printable(context.target.column) or "Severity"
        yield _plot(title, caption, partial(_draw_severity, system, context), context)
    if system.num_classes == 2:
        title = "Evidence by gender" if any(row.session.gender for row in rows) else "Evidence"
        caption = f"One mark per session. Those above the line are called {context.target.class_names[1]}."
        yield _plot(title, caption, partial(_draw_llrs_by_gender, system, context), context)
    if attention := attention_by_stream(rows):
        caption = "Each stream's mean share, and a mark per session. A stream that a session lacks gets none."
        yield _plot("Attention per stream", caption, partial(draw_attention, attention), context)
    # Each fold has its own model, so embeddings from different folds share no space.
    if result.get("folds", 1) == 1:
        yield from embedding_plots("Map of the sessions", rows, context)


def embedding_plots(title: str, rows: Sequence[Scored], context: Context) -> Iterator[Plot]:
    """Yield a map of the sessions' embeddings, if there are three or more of one size, and that is two or more."""
    sizes = {len(row.score.embedding) for row in rows}
    if len(rows) > 2 and len(sizes) == 1 and min(sizes) > 1:
        caption = "Each session's vector on the two directions of most variance, which are found without the labels."
        yield _plot(title, caption, partial(_draw_principal_components, rows, context), context)


def training_curve_plots(context: Context) -> Iterator[Plot]:
    """Yield a plot of each model's objective during training."""
    caption = "The objective at each pass over the data; higher is better."
    for model, objectives in context.curves.items():
        if len(objectives) > 0:
            yield _plot(printable(model), caption, partial(_draw_training_curve, objectives), context, height=2.4)


def _plot(title: str, caption: str, draw: Callable[[Axes], None], context: Context, height: float = 3.3) -> Plot:
    def draw_figure(figure: Figure) -> None:
        # The margins are fixed and the ticks few, since measuring text for a layout would double a page's time.
        axes = figure.add_axes((0.18, 0.58 / height, 0.79, 1 - 0.9 / height))
        axes.locator_params(nbins=5)
        draw(axes)

    return Plot(title, caption, render(draw_figure, context, "svg", (3.8, height)))


def _scatter_by_class(axes: Axes, x: np.ndarray, y: np.ndarray, labels: np.ndarray, context: Context) -> None:
    names = context.target.class_names
    colours = (NEGATIVE, POSITIVE) if len(names) == 2 else MANY_COLOURS
    groups = [
        (labels == label, name, colour, marker)
        for (label, name), colour, marker in zip(enumerate(names), cycle(colours), cycle("o^sDv"), strict=False)
    ]
    groups.append((np.isnan(labels), "no label", MUTED if names else ACCENT, "s" if names else "o"))
    style: dict[str, Any] = {"alpha": 0.75, "markersize": 5.5 if len(labels) < 200 else 3, "markeredgewidth": 0}
    marks = []
    for in_group, name, colour, marker in groups:
        if in_group.any():
            marks += axes.plot(x[in_group], y[in_group], marker, color=colour, label=printable(name), **style)
    if names and len(marks) <= len(MANY_COLOURS):
        place: dict[str, Any] = {
            "loc": "lower left",
            "bbox_to_anchor": (-0.04, 1),
            "borderaxespad": 0,
            "columnspacing": 0.6,
        }
        axes.legend(handles=marks, ncols=4, fontsize=9 if len(marks) < 4 else 7, labelspacing=0.1, **place)


def _draw_roc(system: Predictions, axes: Axes) -> None:
    assert system.ranking is not None and system.decisions is not None
    known = ~np.isnan(system.labels)
    labels = system.labels[known]
    false_alarms, misses = det_points(labels, system.ranking[known])
    counts = confusion(labels, system.decisions[known])
    draw_diagonal(axes, -0.02, 1.02)
    axes.fill_between(false_alarms, 1 - misses, color=ACCENT, alpha=0.07, linewidth=0)
    axes.plot(false_alarms, 1 - misses, color=ACCENT, linewidth=2)
    axes.plot(1 - counts.specificity, counts.sensitivity, "o", color=POSITIVE, markersize=8)
    axes.set(xlabel="1 − specificity", ylabel="sensitivity")


def _draw_calibration(rows: Sequence[Scored], context: Context, axes: Axes) -> None:
    """Draw a reliability diagram. For two classes the bins have about equal sizes, and for more, equal widths."""
    rows = [row for row in rows if row.session.label is not None]
    labels = float_array(row.session.label for row in rows)
    bins = np.clip(len(rows) // SESSIONS_PER_BIN, 2, MAX_CALIBRATION_BINS)
    edges = np.linspace(0, 1, bins + 1)[1:-1]
    if context.target.is_multiclass:
        probabilities = np.ravel([list(row.score.probabilities.values()) for row in rows])
        labels = np.ravel(labels[:, None] == np.arange(len(context.target.class_names)))
    else:
        probabilities = float_array(row.score.probability for row in rows)
        edges = np.quantile(probabilities, edges)
    # Equal probabilities share a bin, so that the order of the rows cannot part them.
    _, bin_of_row, sizes = np.unique(np.searchsorted(edges, probabilities), return_inverse=True, return_counts=True)
    predicted = np.bincount(bin_of_row, weights=probabilities) / sizes
    observed = np.bincount(bin_of_row, weights=labels) / sizes
    # This is Wilson's interval, which keeps a width where a bin holds one class only.
    centre = (sizes * observed + Z_95**2 / 2) / (sizes + Z_95**2)
    half_width = Z_95 * np.sqrt(sizes * observed * (1 - observed) + Z_95**2 / 4) / (sizes + Z_95**2)
    draw_diagonal(axes, -0.03, 1.03)
    axes.vlines(predicted, centre - half_width, centre + half_width, color=ACCENT, alpha=0.25, linewidth=3)
    axes.plot(predicted, observed, "o-", color=ACCENT)
    axes.set(xlabel="probability given", ylabel="share in that class")


def _draw_severity(system: Predictions, context: Context, axes: Axes) -> None:
    assert system.severities is not None
    values = np.concatenate([system.true_scores, system.severities, context.target.score_range or ()])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.04 * (high - low) if high > low else 1
    draw_diagonal(axes, low - margin, high + margin)
    _scatter_by_class(axes, system.true_scores, system.severities, system.labels, context)
    name = printable(context.target.score_name)
    axes.set(xlabel=f"true {name}", ylabel=f"estimated {name}")


def _draw_llrs_by_gender(system: Predictions, context: Context, axes: Axes) -> None:
    assert system.ranking is not None
    no_gender = "unknown" if any(session.gender for session in system.sessions) else "all sessions"
    genders = [GENDERS.get(session.gender or "", no_gender) for session in system.sessions]
    names, column = np.unique(genders, return_inverse=True)
    # Within a column, negative sessions stand on the left, positive ones on the right, and unlabelled ones between.
    class_offset = 0.36 * np.nan_to_num(system.labels - 0.5)
    jitter = np.random.default_rng(0).uniform(-0.12, 0.12, len(column))
    axes.axhline(0, color=FAINT, linestyle="--", linewidth=1)
    _scatter_by_class(axes, column + class_offset + jitter, system.ranking, system.labels, context)
    axes.set_xticks(range(len(names)), names.tolist())
    axes.set(xlim=(-0.5, len(names) - 0.5), ylabel="llr" if system.llrs is None else "calibrated llr")


def _draw_principal_components(rows: Sequence[Scored], context: Context, axes: Axes) -> None:
    embeddings = np.nan_to_num([row.score.embedding for row in rows])
    left_vectors, singular_values, _ = np.linalg.svd(embeddings - embeddings.mean(axis=0), full_matrices=False)
    variances = singular_values**2
    shares = variances / (variances.sum() or 1)
    x, y = (left_vectors[:, :2] * singular_values[:2]).T
    _scatter_by_class(axes, x, y, float_array(row.session.label for row in rows), context)
    axes.set(xticks=[], yticks=[], xlabel=f"first ({shares[0]:.0%} of variance)", ylabel=f"second ({shares[1]:.0%})")


def _draw_training_curve(objectives: Sequence[float], axes: Axes) -> None:
    axes.plot(range(1, len(objectives) + 1), objectives, "o-", color=ACCENT, markersize=3.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.set_xlabel("iteration")
