"""`ivec sweep`: a grid of settings, ranked by cross-validation on the training set alone."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from ivec.errors import IvecError
from ivec.evaluation.evaluate import evaluate
from ivec.evaluation.predictions import LOWER_IS_BETTER, Round
from ivec.experiment.configuration import Flat, build, flatten, parse_value, split_assignment
from ivec.experiment.crossval import Candidate, CrossValidation, make_folds, own_folds
from ivec.experiment.plan import Plan
from ivec.experiment.request import Request
from ivec.experiment.run import Experiment, logging_to, working_in
from ivec.experiment.sizing import check_fits_memory, check_trainable
from ivec.experiment.validation import with_features
from ivec.io import atomic
from ivec.report.sweep import sweep_csv, sweep_plot, sweep_text

MAX_POINTS = 1000
_FIXED = ("task", "system", "corpus.", "cv.", "fusion.members")
_VALUE = re.compile(r"\s*(\[[^\]]*\]|[^,]+)")


def parse_grid(axes: Sequence[str]) -> list[Flat]:
    """Every combination of `key=a,b,c` arguments. A value that is a list stands in brackets."""
    grid = {}
    for axis in axes:
        name, text = split_assignment(axis, "sweep")
        if name.startswith(_FIXED):
            raise IvecError(
                f"{name} changes the system, sessions or folds, so it cannot be swept. Run an experiment for each."
            )
        if name in grid or not _VALUE.search(text):
            raise IvecError(f"sweep: give {name} once, with its values, as in {name}=a,b,c.")
        grid[name] = [parse_value(name, value.strip(), "sweep") for value in _VALUE.findall(text)]
    if (size := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise IvecError(f"The grid has {size} points, and the limit is {MAX_POINTS}. Sweep fewer values.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _candidate(plan: Plan, point: Flat) -> Candidate:
    varied = Experiment.of(plan.folder, plan.data, plan.folder.chosen() | point).plan
    if unused := sorted(point.keys() - flatten(varied.settings.in_force()).keys()):
        raise IvecError(f"The system {plan.settings.system} has no use for {unused[0]}. Leave it out of the sweep.")
    check_trainable(varied.system, varied.sessions)
    check_fits_memory(varied.system)
    varied.refuse_heard("train")
    return Candidate(varied.system, varied.features["train"])


def _ranking(results: Sequence[dict[str, Any]], metric: str) -> list[int]:
    """Best first."""
    if all(result[metric] is None for result in results):
        raise IvecError(f"No point of the sweep has a {metric}. Choose another metric with --rank-by.")
    sign = 1 if metric in LOWER_IS_BETTER else -1
    costs = [math.inf if result[metric] is None else sign * result[metric] for result in results]
    return sorted(range(len(costs)), key=costs.__getitem__)


def _nested(plan: Plan, validation: CrossValidation, rounds: list[list[list[Round]]], metric: str) -> dict[str, Any]:
    """Each outer fold is scored by the point that wins a cross-validation of the other folds."""
    once = msgspec.structs.replace(plan.settings.cv, repeats=1)
    outer = own_folds(plan)
    inner = [make_folds(fold.training, validation.recordings, once)[0] for folds in outer for fold in folds]
    by_outer_fold = zip(*validation.run(inner), strict=True)
    winners = (_ranking([evaluate([folds]) for folds in points], metric)[0] for points in by_outer_fold)
    return evaluate(
        [[rounds[next(winners)][repeat][fold] for fold in range(len(folds))] for repeat, folds in enumerate(outer)]
    )


def run_sweep(request: Request, points: Sequence[Flat], metric: str, *, nested: bool) -> str:
    """Writes EXP/sweep, and returns the table. The experiment keeps its own settings."""
    with working_in(request) as folder:
        plan = with_features(folder, replace(request, changes={})).plan
        options = build(flatten(plan.settings) | request.changes).cv
        plan = replace(plan, system=replace(plan.system, settings=msgspec.structs.replace(plan.settings, cv=options)))
        with logging_to(folder, "sweep"):
            validation = CrossValidation.of(plan, [_candidate(plan, point) for point in points])
            rounds = validation.run(own_folds(plan))
            results = [evaluate(one) for one in rounds]
            ranked = [(points[index], results[index]) for index in _ranking(results, metric)]
            unbiased = _nested(plan, validation, rounds, metric) if nested else None
        for candidate in validation.candidates:
            if candidate.features.product.key != plan.features["train"].product.key:
                candidate.features.product.discard()
        context, target = plan.context(), folder.path / "sweep"
        text = sweep_text(ranked, metric, unbiased, context)
        atomic.write(target / "config.toml", context.settings_toml)
        atomic.write(target / "sweep.csv", sweep_csv(ranked, context))
        atomic.write(target / "sweep.png", sweep_plot(ranked, metric, context))
        atomic.write(target / "summary.txt", text)
        listed = [{"settings": point, **result} for point, result in ranked]
        atomic.write_json(
            target / "metrics.json",
            {"ranked_by": metric, "points": listed, "nested": unbiased, "synthetic": context.synthetic},
        )
    return text
