"""The report, which is one HTML file that needs no network, and holds no audio and no transcript text."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
from numpy.typing import ArrayLike

from ivec.evaluation import labels
from ivec.evaluation.predictions import Scored
from ivec.evaluation.verdict import is_convincing
from ivec.metrics import TARGET_PRIOR
from ivec.report import tables
from ivec.report.context import SYNTHETIC, Context
from ivec.report.files import PAGE, figure_file
from ivec.report.methods import Results, methods_of
from ivec.report.plots import Plot, embedding_plots, split_plots, training_plots
from ivec.report.study import participants_table
from ivec.report.verification import det_plot, tippett_plot


def report_files(
    metrics: Mapping[str, tables.SplitResult],
    scored: Mapping[str, Sequence[Scored]],
    context: Context,
    *,
    training: Sequence[Scored] = (),
) -> dict[str, str | bytes]:
    """Return the page, which has a section for each split, and its figures, by their paths from the report's folder.

    Parameters
    ----------
    metrics : mapping
        Each split's result from `evaluate`, by the split's name. A split without labels has none.
    scored : mapping
        Each split's held-out rows, by the split's name.
    context : Context
        What the page says about the run.
    training : sequence of Scored, optional
        These add a map of the training sessions, for a study that has no held-out split to map.
    """
    names = dict.fromkeys([*metrics, *scored])
    splits = [_split_section(name, metrics.get(name, {}), scored.get(name, ()), context) for name in names]
    training_map = embedding_plots("train_map", "Map of the training sessions", training, context)
    plots = [plot for split in splits for plot in split["plots"]]
    return _render("report.html.j2", context, metrics, plots, training_map, splits=splits)


def verification_files(
    metrics: Mapping[str, Any], targets: ArrayLike, scores: ArrayLike, context: Context, llrs: ArrayLike | None = None
) -> dict[str, str | bytes]:
    """Return the page and the figures of a verification experiment, as `report_files` does.

    Parameters
    ----------
    metrics : mapping
        The result of `evaluate_trials`, by itself or under its split's name.
    targets, scores : arrays of shape (trials,)
        The trials, for the DET curve.
    context : Context
        What the page says about the run.
    """
    result = metrics if tables.is_verification(metrics) else next(iter(metrics.values()))
    caption = "Misses against false alarms at every threshold; nearer the lower left is better."
    det = Plot("det", "DET curve", caption, det_plot(targets, scores, context))
    shown, kind = (scores, "uncalibrated scores") if llrs is None else (llrs, "calibrated likelihood ratios")
    caption = f"The {kind} of both kinds of trial. If they are well calibrated, the curves cross near 0."
    tippett = Plot("tippett", "Tippett plot", caption, tippett_plot(targets, shown, context))
    values = {"result": result, "det": det, "tippett": tippett, "target_prior": TARGET_PRIOR}
    return _render("verification.html.j2", context, {"dev": result}, [det, tippett], (), **values)


def _split_section(name: str, result: tables.SplitResult, rows: Sequence[Scored], context: Context) -> dict[str, Any]:
    """Return the values that the template shows for one split."""
    if not result.get("sessions"):
        result = {}
    return {
        "name": labels.split_name(name),
        "result": result,
        "convincing": bool(result) and is_convincing(result),
        "sessions": len(rows),
        "decisions": Counter(
            context.target.class_names[index] for row in rows if (index := row.score.class_index) is not None
        ),
        "plots": list(split_plots(name, rows, result, context)),
    }


def _render(
    template: str,
    context: Context,
    results: Results,
    plots: Iterable[Plot],
    model_plots: Iterable[Plot],
    **values: object,
) -> dict[str, str | bytes]:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ivec.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["svg_uri"] = lambda svg: "data:image/svg+xml;base64," + b64encode(svg).decode()
    environment.globals.update(context=context, labels=labels, tables=tables, SYNTHETIC=SYNTHETIC)
    model_plots = [*training_plots(context), *model_plots]
    if study := context.study:
        values |= {"participants": participants_table(study), "methods": methods_of(study, results, context)}
    figures = {
        figure_file(plot.name, format): content
        for plot in (*plots, *model_plots)
        for format, content in plot.files.items()
    }
    return {PAGE: environment.get_template(template).render(model_plots=model_plots, **values), **figures}
