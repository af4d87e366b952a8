"""The plots of the HTML page. Each is left out where the sessions or the system lack what it shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ivec.evaluation.change import score_changes
from ivec.evaluation.details import attention_by_stream
from ivec.evaluation.labels import GENDERS, chance_level, headline, metric_name, printable
from ivec.evaluation.predictions import Predictions, Scored, float_array
from ivec.metrics import confusion, det_points
from ivec.report.context import Context
from ivec.report.drawing import (
    ACCENT,
    FAINT,
    INK,
    MANY_COLOURS,
    MUTED,
    NEGATIVE,
    POSITIVE,
    draw_attention,
    draw_diagonal,
    draw_ranking,
    render_all,
    wrapped,
)
from ivec.report.files import FIGURE_FORMATS
from ivec.report.tables import MOST_CLASSES_IN_TABLE, held_out_groups

MAX_CALIBRATION_BINS = 10
SESSIONS_PER_BIN = 8
MOST_INTERVALS = 60
LEAST_RISE = 0.001
Z_95 = 1.96


class Plot(NamedTuple):
    name: str
    """The name of its files, which `files.py` lists."""
    title: str
    caption: str
    files: Mapping[str, bytes]
    """Its content in each format."""


def split_plots(split: str, rows: Sequence[Scored], result: Mapping[str, Any], context: Context) -> Iterator[Plot]:
    """Yield the plots of one split. `result` is that of `evaluate`, or is empty where the split has no metrics."""
    if not rows:
        return
    system, target = Predictions.of_system(rows), context.target

    def plot(kind: str, title: str, caption: str, draw: Callable[[Axes], None], **options: Any) -> Plot:
        return _plot(f"{split}_{kind}", title, caption, draw, context, **options)

    if result.get("auc") is not None:
        if system.num_classes == 2:
            yield plot("roc", "ROC", "Every threshold; the dot is the one in use.", partial(_draw_roc, system))
        if system.llrs is not None:
            what = "Sessions" if system.num_classes == 2 else "Each session's classes,"
            caption = f"{what} grouped by probability, with 95% intervals. Good probabilities lie on the diagonal."
            yield plot("calibration", "Calibration", caption, partial(_draw_calibration, rows, context))
    if np.any(counts := result.get("confusion", 0)):
        side = min(max(0.42 * len(counts), 2.4), 14)
        caption = "Sessions, shaded by their share of each true class."
        draw = partial(_draw_confusion, np.array(counts), target.class_names)
        yield plot("confusion", "Confusion matrix", caption, draw, size=(side + 1.4, side + 0.9))
    if result.get("rmse") is not None:
        caption = "One mark per session. Exact estimates lie on the diagonal."
        if (coverage := result.get("coverage")) is not None:
            bars = ", shown as bars," if len(rows) <= MOST_INTERVALS else ""
            caption += f" The 90% intervals{bars} hold {coverage:.0%} of the true values."
        title = f"True and estimated {printable(target.score_name)}"
        yield plot("estimates", title, caption, partial(_draw_severity, system, context))
    if system.num_classes == 2:
        title = "Evidence by gender" if any(row.session.gender for row in rows) else "Evidence"
        caption = f"One mark per session. Those above the line are called {target.class_names[1]}."
        yield plot("evidence", title, caption, partial(_draw_llrs_by_gender, system, context))
    if attention := attention_by_stream(rows):
        caption = "Each stream's mean share, and a mark per session. A stream that a session lacks gets none."
        yield plot("attention", "Attention per stream", caption, partial(draw_attention, attention))
    if groups := held_out_groups(result, context):
        caption = f"Each {context.group_by} was scored by a model that had not heard it. Bars are 95% intervals."
        size = (3.8, max(3.3, 0.9 + 0.2 * len(groups)))
        yield plot(
            "folds", f"By {context.group_by}", caption, partial(_draw_groups, result, groups, context), size=size
        )
    if result.get("visits", {}).get("of") == "score" and result["visits"]["controls"]:
        caption = "One mark per later visit. A system that followed each person would lie on the diagonal."
        changes = score_changes(rows, result["visits"]["column"])
        yield plot("change", "Change since the first visit", caption, partial(_draw_change, *changes, context))
    # Each fold has its own model, so embeddings from different folds share no space.
    if result.get("folds", 1) == 1:
        yield from embedding_plots(f"{split}_map", "Map of the sessions", rows, context)


def embedding_plots(name: str, title: str, rows: Sequence[Scored], context: Context) -> Iterator[Plot]:
    """Yield a map of the sessions' embeddings, if there are three or more of one size, and that is two or more."""
    sizes = {len(row.score.embedding) for row in rows}
    if len(rows) > 2 and len(sizes) == 1 and min(sizes) > 1:
        caption = "Each session's vector on the two directions of most variance, which are found without the labels."
        yield _plot(name, title, caption, partial(_draw_principal_components, rows, context), context)


def training_plots(context: Context) -> Iterator[Plot]:
    """Yield one plot with each model's objective. One that has a single value, or stays level, is only tabulated."""
    curves = {model: curve for model, curve in context.curves.items() if len(curve) and np.ptp(curve) >= LEAST_RISE}
    if not curves:
        return
    columns = 1 if len(curves) < 3 else 2
    rows = -(-len(curves) // columns)
    width, height = 3.8 * columns, 2.4 * rows

    def draw(figure: Figure) -> None:
        for place, (model, objectives) in enumerate(curves.items()):
            left, bottom = 3.8 * (place % columns) + 0.9, height - 2.4 * (1 + place // columns) + 0.58
            axes = figure.add_axes((left / width, bottom / height, 2.8 / width, 1.5 / height))
            axes.locator_params(nbins=4)
            axes.plot(range(1, len(objectives) + 1), objectives, "o-", color=ACCENT, markersize=3.5)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.set(xlabel="iteration", title=printable(model))

    caption = "The objective at each pass over the data; higher is better."
    yield Plot("training", "Training curves", caption, render_all(draw, context, FIGURE_FORMATS, (width, height)))


def _plot(
    name: str,
    title: str,
    caption: str,
    draw: Callable[[Axes], None],
    context: Context,
    size: tuple[float, float] = (3.8, 3.3),
) -> Plot:
    def draw_figure(figure: Figure) -> None:
        # The margins are fixed and the ticks few, since a layout engine would double a page's time.
        width, height = size
        axes = figure.add_axes((0.7 / width, 0.58 / height, 1 - 0.85 / width, 1 - 0.9 / height))
        axes.locator_params(nbins=5)
        draw(axes)

    return Plot(name, title, caption, render_all(draw_figure, context, FIGURE_FORMATS, size))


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
            marks += axes.plot(x[in_group], y[in_group], marker, color=colour, label=wrapped(name, 36), **style)
    if names and len(marks) <= len(MANY_COLOURS):
        place: dict[str, Any] = {
            "loc": "lower left",
            "bbox_to_anchor": (-0.04, 1),
            "borderaxespad": 0,
            "columnspacing": 0.6,
        }
        longest = max(len(str(mark.get_label())) for mark in marks)
        columns = int(np.clip(52 // (longest + 4), 1, 4))
        axes.legend(handles=marks, ncols=columns, fontsize=9 if len(marks) < 4 else 8, labelspacing=0.1, **place)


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
        # High probabilities are few, and a bin of one or two would swing between 0 and 1.
        edges = edges[[(probabilities > edge).sum() >= SESSIONS_PER_BIN for edge in edges]]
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
    axes.set(xlabel="predicted probability", ylabel="observed frequency")


def _draw_severity(system: Predictions, context: Context, axes: Axes) -> None:
    assert system.severities is not None
    values = np.concatenate([system.true_scores, system.severities, context.target.score_range or ()])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.04 * (high - low) if high > low else 1
    draw_diagonal(axes, low - margin, high + margin)
    if system.bounds is not None and len(system.bounds) <= MOST_INTERVALS:
        axes.vlines(system.true_scores, *system.bounds.T, color=FAINT, alpha=0.6, linewidth=1, zorder=1)
    _scatter_by_class(axes, system.true_scores, system.severities, system.labels, context)
    name = context.target.score_name
    axes.set(xlabel=wrapped(f"true {name}", 40), ylabel=wrapped(f"estimated {name}", 32))


def _draw_confusion(counts: np.ndarray, names: Sequence[str], axes: Axes) -> None:
    shares, is_small = counts / counts.sum(axis=1, keepdims=True).clip(1), len(names) <= MOST_CLASSES_IN_TABLE
    edges = np.arange(len(names) + 1) - 0.5
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1, rasterized=not is_small)
    for (row, column), count in np.ndenumerate(counts) if is_small else ():
        colour = "white" if shares[row, column] > 0.6 else INK
        axes.text(column, row, str(count), ha="center", va="center", color=colour, in_layout=False)
    labels = [wrapped(name, 16) if is_small else printable(name)[:24] for name in names]
    fits = len(names) * min(max(map(len, labels)), 16) <= 34
    slant: dict[str, Any] = {} if fits else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), labels, **slant)
    axes.set_yticks(range(len(names)), labels)
    axes.tick_params(length=0, labelsize=10 if len(names) <= 40 else 6)
    axes.set(xlabel="predicted class", ylabel="true class", ylim=(edges[-1], edges[0]), frame_on=False)


def _draw_groups(result: Mapping[str, Any], groups: Mapping[str, Any], context: Context, axes: Axes) -> None:
    metric = headline(context.target)[0]
    draw_ranking(axes, ["all", *(printable(name)[:24] for name in groups)], [result, *groups.values()], metric)
    axes.axvline(chance_level(context.target), color=MUTED, linestyle="--", linewidth=1)
    axes.set_xlabel(f"{metric_name(metric)} (the dashed line is chance)")


def _draw_change(true: np.ndarray, estimated: np.ndarray, context: Context, axes: Axes) -> None:
    reach = 1.06 * np.abs([true, estimated]).max(initial=1e-6)
    draw_diagonal(axes, -reach, reach)
    axes.axhline(0, color=FAINT, linewidth=1)
    axes.plot(true, estimated, "o", color=ACCENT, alpha=0.75, markersize=5, markeredgewidth=0)
    name = context.target.score_name
    axes.set(xlabel=wrapped(f"true change in {name}", 40), ylabel="estimated change")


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
    axes.set(
        xticks=[],
        yticks=[],
        xlabel=f"first component ({shares[0]:.0%} of variance)",
        ylabel=f"second component ({shares[1]:.0%})",
    )
