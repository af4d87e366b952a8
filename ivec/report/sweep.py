"""The tables and the plot of a sweep, which is a grid of settings ranked by cross-validation."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ivec.evaluation.labels import (
    ABSENT,
    INTERVALS_NOTE,
    headline,
    interval_of,
    metric_name,
    number,
    printable,
    with_interval,
)
from ivec.evaluation.measures import metric_keys
from ivec.evaluation.predictions import LOWER_IS_BETTER
from ivec.report.context import Context
from ivec.report.files import FIGURE_FORMATS
from ivec.report.table import Table, csv_text, prose, terminal_text

GridPoint = tuple[Mapping[str, object], Mapping[str, Any]]
"""The settings of one point of the grid, and its result from `evaluate`."""

MAX_PLOTTED_POINTS = 60


def sweep_text(points: Sequence[GridPoint], ranked_by: str, nested: Mapping[str, Any] | None, context: Context) -> str:
    """Return what the terminal shows after a sweep.

    Parameters
    ----------
    points : sequence of (settings, result)
        The points of the grid, the best first.
    ranked_by : str
        The metric that put them in this order.
    nested : mapping or None
        The result of choosing a point anew within each outer fold, if that was done.
    context : Context
        It says whether the speech is synthetic.
    """
    names = _setting_names(points)
    other_metrics = [metric for metric in headline(context.target) if metric != ranked_by]
    metrics = [ranked_by, *other_metrics]
    rows = []
    for rank, (settings, result) in enumerate(points, start=1):
        row = [str(rank), *(_value_text(settings.get(name, ABSENT)) for name in names)]
        row.append(with_interval(result, ranked_by, digits=3) + (" optimistic" if rank == 1 else ""))
        row.extend(number(result.get(metric), digits=3) for metric in other_metrics)
        rows.append(row)
    table = Table(["rank", *names, *map(metric_name, metrics)], rows).without_blanks()
    best_settings, _ = points[0]
    sentences = [
        INTERVALS_NOTE,
        f"Best by cross-validated {metric_name(ranked_by)}: {_settings_text(best_settings)}",
        "Its figure is optimistic, because the same folds chose it.",
    ]
    if nested is None:
        sentences.append("Run the sweep with --nested for the figure to publish.")
    else:
        defined = [metric for metric in metrics if nested.get(metric) is not None]
        values = ", ".join(f"{metric_name(metric)} {with_interval(nested, metric, digits=3)}" for metric in defined)
        sentences += [f"The nested figures are the ones to publish: {values}.", *nested["verdict"]]
    return terminal_text([table.text(), prose(sentences)], context)


def sweep_csv(points: Sequence[GridPoint], context: Context) -> str:
    """Return a row for each point, the best first, with every metric and its interval."""
    names = _setting_names(points)
    header = ["rank", *names]
    for metric in metric_keys(context.target):
        header += [metric, f"{metric}_low", f"{metric}_high"]
    rows = []
    for rank, (settings, result) in enumerate(points, start=1):
        row = [rank, *(settings.get(name) for name in names)]
        for metric in metric_keys(context.target):
            row += [result[metric], *interval_of(result, metric)]
        rows.append([*row, rank == 1, context.synthetic])
    return csv_text([*header, "optimistic", "synthetic"], rows)


def sweep_plot(points: Sequence[GridPoint], ranked_by: str, context: Context) -> dict[str, bytes]:
    """Return a plot of each point's metric and interval, with the best on top, as a file in each format."""
    from matplotlib.figure import Figure  # The tables should not wait for matplotlib.

    from ivec.report import drawing

    shown = points[:MAX_PLOTTED_POINTS]
    names = [_settings_text(settings) for settings, _ in shown]

    def draw(figure: Figure) -> None:
        figure.set_layout_engine("constrained", h_pad=0.15)
        axes = figure.subplots()
        drawing.draw_ranking(axes, names, [result for _, result in shown], ranked_by)
        better = "lower" if ranked_by in LOWER_IS_BETTER else "higher"
        axes.set_xlabel(f"cross-validated {metric_name(ranked_by)}, 95% interval ({better} is better)")
        selection = f" (best {len(shown)} of {len(points)})" if len(shown) < len(points) else ""
        axes.set_title(f"The winner's figure is optimistic{selection}")

    width = 5.5 + 0.085 * max(len(name) for name in names)
    height = 1.4 + 0.28 * len(shown)
    return drawing.render_all(draw, context, FIGURE_FORMATS, (width, height), dpi=200)


def _setting_names(points: Sequence[GridPoint]) -> list[str]:
    """Return each setting's name once, in the order in which they first appear."""
    return list(dict.fromkeys(name for settings, _ in points for name in settings))


def _value_text(value: object) -> str:
    """Write a setting's value as a user would type it."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", " = "))


def _settings_text(settings: Mapping[str, object]) -> str:
    return printable(" ".join(f"{name}={_value_text(value)}" for name, value in settings.items()))
