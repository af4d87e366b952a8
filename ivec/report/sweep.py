"""A grid of settings, ranked by cross-validation."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ivec.evaluation.evaluate import METRICS
from ivec.evaluation.labels import ABSENT, BRACKETS, HEADLINE, metric_name, number, printable, with_interval
from ivec.evaluation.predictions import LOWER_IS_BETTER
from ivec.report.context import Context
from ivec.report.table import Table, csv_text, prose, terminal_text

Point = tuple[Mapping[str, object], Mapping[str, Any]]
"""The settings of one point of the grid, and its `evaluate` result."""

MOST_DRAWN = 60


def _setting_names(points: Sequence[Point]) -> list[str]:
    return list(dict.fromkeys(name for settings, _ in points for name in settings))


def _written(value: object) -> str:
    """A setting's value as a user would type it."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", " = "))


def _described(settings: Mapping[str, object]) -> str:
    return printable(" ".join(f"{name}={_written(value)}" for name, value in settings.items()))


def sweep_text(points: Sequence[Point], ranked_by: str, nested: Mapping[str, Any] | None, context: Context) -> str:
    """`points` come best first. `nested` is the result of choosing a point anew within each outer fold."""
    names, others = _setting_names(points), [metric for metric in HEADLINE if metric != ranked_by]
    rows = [
        [
            str(rank),
            *(_written(settings.get(name, ABSENT)) for name in names),
            with_interval(result, ranked_by, 3) + (" optimistic" if rank == 1 else ""),
            *(number(result.get(metric), 3) for metric in others),
        ]
        for rank, (settings, result) in enumerate(points, start=1)
    ]
    table = Table(["rank", *names, *map(metric_name, (ranked_by, *others))], rows).without_blanks()
    metric = metric_name(ranked_by)
    sentences = [
        f"Best by cross-validated {metric}: {_described(points[0][0])}",
        "Its figure is optimistic, because the same folds chose it.",
    ]
    if nested is None:
        sentences.append("Run the sweep with --nested for the figure to publish.")
    else:
        figures = ", ".join(
            f"{metric_name(name)} {with_interval(nested, name, 3)}"
            for name in (ranked_by, *others)
            if nested.get(name) is not None
        )
        sentences += [f"The nested figures are the ones to publish: {figures}.", *nested["verdict"]]
    return terminal_text([table.text(), prose([BRACKETS, *sentences])], context)


def sweep_csv(points: Sequence[Point], context: Context | None = None) -> str:
    """One row per point, with every metric and its interval. Given a context, it says if the speech is synthetic."""
    names = _setting_names(points)
    about = {} if context is None else {"synthetic": context.synthetic}
    header = ["rank", *names, *(metric + end for metric in METRICS for end in ("", "_low", "_high")), "optimistic"]
    rows = []
    for rank, (settings, result) in enumerate(points, start=1):
        figures = [cell for name in METRICS for cell in (result[name], *(result["intervals"][name] or (None, None)))]
        rows.append([rank, *map(settings.get, names), *figures, rank == 1, *about.values()])
    return csv_text([*header, *about], rows)


def sweep_plot(points: Sequence[Point], ranked_by: str, context: Context) -> bytes:
    """A PNG of each point's figure and interval, the best on top."""
    from matplotlib.figure import Figure  # the tables should not wait for matplotlib

    from ivec.report import drawing

    shown = points[:MOST_DRAWN]
    names = [_described(settings) for settings, _ in shown]

    def draw(figure: Figure) -> None:
        figure.set_layout_engine("constrained", h_pad=0.15)
        axes = figure.subplots()
        drawing.draw_intervals(axes, names, [(result, ranked_by) for _, result in shown], first=drawing.POSITIVE)
        better = "lower" if ranked_by in LOWER_IS_BETTER else "higher"
        axes.set_xlabel(f"cross-validated {metric_name(ranked_by)}, 95% interval ({better} is better)")
        part = f" (best {len(shown)} of {len(points)})" if len(shown) < len(points) else ""
        axes.set_title(f"The winner's figure is optimistic{part}")

    return drawing.render(draw, context, "png", (5.5 + 0.085 * max(map(len, names)), 1.4 + 0.28 * len(shown)))
