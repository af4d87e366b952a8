"""The report: one HTML file that needs no network and holds no audio and no transcript text."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from ivec.evaluation import labels
from ivec.evaluation.predictions import Scored
from ivec.evaluation.verdict import is_convincing
from ivec.metrics import TARGET_PRIOR, confusion
from ivec.report import tables
from ivec.report.context import SYNTHETIC, Context
from ivec.report.plots import Plot, curve_plots, map_plots, split_plots
from ivec.report.verification import det_plot


def report_html(
    metrics: Mapping[str, tables.Result],
    scored: Mapping[str, Sequence[Scored]],
    context: Context,
    *,
    training: Sequence[Scored] = (),
) -> str:
    """The page for each split's `evaluate` result and rows. A split without labels has rows only.

    `training` adds a map of the training sessions, for a study that has no held-out split to map.
    """
    splits = [_split(name, metrics.get(name, {}), scored.get(name, ()), context) for name in {**metrics, **scored}]
    return _render(
        "report.html.j2", context, map_plots("Map of the training sessions", training, context), splits=splits
    )


def verification_html(metrics: Mapping[str, Any], targets: ArrayLike, scores: ArrayLike, context: Context) -> str:
    """The page for one `evaluate_trials` result, given bare or under its split's name."""
    result = metrics if "eer" in metrics else next(iter(metrics.values()))
    caption = "Misses against false alarms at every threshold; nearer the lower left is better."
    det = Plot("DET curve", caption, det_plot(targets, scores, context, "svg"))
    return _render("verification.html.j2", context, (), result=result, det=det, target_prior=TARGET_PRIOR)


def _split(name: str, result: tables.Result, rows: Sequence[Scored], context: Context) -> dict[str, Any]:
    if not result.get("sessions"):
        result = {}
    labelled = [row for row in rows if row.session.label is not None]
    counts = confusion([row.session.label or 0 for row in labelled], [row.score.decision for row in labelled])
    return {
        "name": labels.split_name(name),
        "result": result,
        "convincing": bool(result) and is_convincing(result),
        "sessions": len(rows),
        "called_positive": sum(row.score.decision for row in rows),
        "confusion": np.reshape(counts, (2, 2)).astype(int).tolist() if result and labelled else None,
        "plots": list(split_plots(rows, result, context)),
    }


def _render(template: str, context: Context, model_plots: Iterable[Plot], **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ivec.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["svg_uri"] = lambda svg: "data:image/svg+xml;base64," + b64encode(svg).decode()
    environment.globals.update(context=context, labels=labels, tables=tables, SYNTHETIC=SYNTHETIC)
    return environment.get_template(template).render(model_plots=[*curve_plots(context), *model_plots], **values)
