"""`ivec sweep`: a grid of settings, ranked by cross-validation on the training set alone."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from ivec.config.parsing import parse_value, split_assignment
from ivec.config.schema import FlatSettings
from ivec.errors import IvecError
from ivec.evaluation.evaluate import evaluate
from ivec.evaluation.labels import headline
from ivec.evaluation.predictions import LOWER_IS_BETTER, REGRESSION_METRICS, Round
from ivec.experiment.crossval import Contender, CrossValidation, check_cross_validation, experiment_folds, make_folds
from ivec.experiment.experiment import ResolvedExperiment, working_in
from ivec.experiment.plan import Plan
from ivec.experiment.publishing import install_files
from ivec.experiment.request import RANKING_METRICS, Request
from ivec.io import atomic
from ivec.report.sweep import sweep_csv, sweep_plot, sweep_text

MAX_POINTS = 1000
_FIXED = ("task", "system", "corpus.", "diarization.", "cv.", "fusion.members")
_VALUE = re.compile(r"\s*(\[[^\]]*\]|[^,]+)")

Axis = tuple[str, list[Any]]
"""A setting, and the values to try for it."""


def parse_grid(texts: Sequence[str]) -> list[Axis]:
    """Read `key=a,b,c` arguments. A value that is a list stands in brackets."""
    return [
        (name, [parse_value(name, value.strip(), "sweep") for value in _VALUE.findall(values)])
        for name, values in (split_assignment(text, "sweep") for text in texts)
    ]


def grid_points(axes: Sequence[Axis]) -> list[FlatSettings]:
    """Return every combination of the axes' values."""
    if not axes:
        raise IvecError("The grid is empty. Give a setting and the values to try for it.")
    grid = {}
    for name, values in axes:
        if name.startswith(_FIXED):
            raise IvecError(
                f"{name} changes the system, sessions or folds, so it cannot be swept. Run an experiment for each."
            )
        if name in grid or not values:
            raise IvecError(f"sweep: give {name} once, with its values, as in {name}=a,b,c.")
        grid[name] = values
    if (size := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise IvecError(f"The grid has {size} points, and the limit is {MAX_POINTS}. Sweep fewer values.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _contender(plan: Plan, point: FlatSettings) -> Contender:
    varied = ResolvedExperiment.open(plan.folder, point, data=plan.data).plan
    if unused := sorted(point.keys() - varied.settings.as_flat().keys()):
        raise IvecError(f"The system {plan.settings.system} has no use for {unused[0]}. Leave it out of the sweep.")
    check_cross_validation(varied)
    varied.system.check_memory()
    return Contender(varied.system, varied.features["train"])


def _ranking(results: Sequence[dict[str, Any]], metric: str) -> list[int]:
    """Return the indices of the results, with the best first."""
    if all(result[metric] is None for result in results):
        raise IvecError(f"No point of the sweep has a {metric}. Choose another metric with --rank-by.")
    sign = 1 if metric in LOWER_IS_BETTER else -1
    costs = [math.inf if result[metric] is None else sign * result[metric] for result in results]
    return sorted(range(len(costs)), key=costs.__getitem__)


def _nested(plan: Plan, validation: CrossValidation, rounds: list[list[list[Round]]], metric: str) -> dict[str, Any]:
    """Score each outer fold with the point that wins a cross-validation of the other folds."""
    once = msgspec.structs.replace(plan.settings.cv, repeats=1)
    outer = experiment_folds(plan)
    inner = [make_folds(fold.training, once)[0] for folds in outer for fold in folds]
    by_outer_fold = zip(*validation.run(inner), strict=True)
    winners = (_ranking([plan.measure([folds]) for folds in points], metric)[0] for points in by_outer_fold)
    chosen = [[rounds[next(winners)][repeat][fold] for fold in range(len(folds))] for repeat, folds in enumerate(outer)]
    return evaluate(chosen, plan.settings.target, plan.checks)


def run_sweep(request: Request, points: Sequence[FlatSettings], metric: str | None, *, nested: bool) -> None:
    """Write `EXP/sweep`. The experiment keeps its own settings, model and results."""
    with working_in(request) as folder:
        plan = ResolvedExperiment.open(folder, request.changes).plan
        check_cross_validation(plan)
        target = plan.settings.target
        metric = metric or ("rmse" if target.is_regression else headline(target)[0])
        if metric not in RANKING_METRICS:
            raise IvecError(f"A sweep cannot be ranked by {metric!r}. Choose from: {', '.join(RANKING_METRICS)}.")
        if target.is_regression and metric not in REGRESSION_METRICS:
            raise IvecError(f"A regression has no {metric}. Choose --rank-by from: {', '.join(REGRESSION_METRICS)}.")
        validation = CrossValidation.of(plan, [_contender(plan, point) for point in points])
        features = [contender.features.step for contender in validation.contenders]
        temporary = [step for step in features if not step.done and step.key != plan.features["train"].step.key]
        with folder.logging_to("sweep"):
            rounds = validation.run(experiment_folds(plan))
            results = [evaluate(repeats, plan.settings.target, plan.checks) for repeats in rounds]
            ranked = [(points[index], results[index]) for index in _ranking(results, metric)]
            unbiased = _nested(plan, validation, rounds, metric) if nested else None
        for step in temporary:
            step.discard()
        context = plan.context()
        text = sweep_text(ranked, metric, unbiased, context)
        listed = [{"settings": point, **result} for point, result in ranked]
        with atomic.staging(folder.path) as staged:
            atomic.write(staged / "config.toml", context.settings_toml)
            atomic.write(staged / "sweep.csv", sweep_csv(ranked, context))
            for format, figure in sweep_plot(ranked, metric, context).items():
                atomic.write(staged / f"sweep.{format}", figure)
            atomic.write(staged / "summary.txt", text)
            atomic.write_json(
                staged / "metrics.json",
                {"ranked_by": metric, "points": listed, "nested": unbiased, "synthetic": context.synthetic},
            )
            install_files(staged, folder.path / "sweep")
        if not (unchanged := ResolvedExperiment.open(folder, data=plan.data)).is_of_earlier_release:
            unchanged.mark_outputs()
