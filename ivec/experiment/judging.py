"""`ivec cv` and `ivec compare`."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from ivec.errors import IvecError
from ivec.experiment.configuration import flatten
from ivec.experiment.crossval import Candidate, CrossValidation, make_folds, own_folds, pooled
from ivec.experiment.folder import Folder
from ivec.experiment.plan import Plan, require_same_sessions
from ivec.experiment.request import LAST, NAMES, Request
from ivec.experiment.results import cv_output, results_output, score_split
from ivec.experiment.run import Experiment, finished, logging_to, run, working_in
from ivec.progress import log
from ivec.report.comparison import Comparison, compare
from ivec.report.evaluation import evaluate
from ivec.report.labels import HEADLINE, metric_name
from ivec.report.predictions import Scored
from ivec.report.table import Table


def with_features(folder: Folder, request: Request) -> Experiment:
    return run(folder, request, range(NAMES.index("features") + 1))


def cross_validation(request: Request, seeds: int) -> str:
    """Writes EXP/cv, adds its figures to the results if there are any, and returns the summary."""
    with working_in(request) as folder:
        experiment = with_features(folder, request)
        plan = experiment.plan
        with logging_to(folder, "cv"):
            # The copies keep the experiment's seed, so that the features are reused.
            seeded = [msgspec.structs.replace(plan.settings, seed=plan.settings.seed + step) for step in range(seeds)]
            rounds = CrossValidation.of(
                plan, [Candidate(replace(plan.system, settings=one), plan.features["train"]) for one in seeded]
            ).run(own_folds(plan))
            by_seed = _by_seed([evaluate(one) for one in rounds]) if seeds > 1 else {}
            output = cv_output(plan, {"seeds": by_seed} if by_seed else None)
            output.discard()
            output.make()
        if all(map(experiment.is_done, range(LAST))):
            results_output(plan, request.evaluate_test or (folder.results / "test.csv").exists()).make()
        summary = (folder.path / "cv" / "summary.txt").read_text(encoding="utf-8")
    return f"{summary}\n\n{_spread(by_seed, seeds)}" if by_seed else summary


def _by_seed(results: Sequence[dict[str, Any]]) -> dict[str, list[float]]:
    return {name: [one[name] for one in results] for name in HEADLINE if all(one[name] is not None for one in results)}


def _spread(by_seed: dict[str, list[float]], seeds: int) -> str:
    summaries = (statistics.mean, statistics.stdev, min, max)
    rows = [
        [metric_name(name), *(f"{summary(values):.3f}" for summary in summaries)] for name, values in by_seed.items()
    ]
    return Table([f"over {seeds} training seeds", "mean", "deviation", "lowest", "highest"], rows).text()


def _in_effect(plan: Plan) -> dict[str, str]:
    """The settings that shaped the scores, as text."""
    flat = flatten(plan.settings.in_force())
    ignored = ("cv.", "augment.write_copies", "corpus.allow_pipes")
    if all(len(copies) == 1 for copies in plan.copies.values()):
        flat = {name: "-" if name.startswith("augment.") else value for name, value in flat.items()} | {
            "augment.enabled": False
        }
    flat["corpus.path"] = flat["corpus.path"] or str(plan.folder.demo)
    flat["training sessions"] = len(plan.sessions)
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in flat.items()
        if not name.startswith(ignored)
    }


def comparison(requests: Sequence[Request], *, with_cv: bool) -> Comparison:
    """Every experiment is cross-validated on the first one's folds, unless that was done before."""
    paths = [request.exp.resolve() for request in requests]
    if len(set(paths)) < max(len(paths), 2):
        raise IvecError("`ivec compare` needs two or more different experiments.")
    short = len({path.name for path in paths}) == len(paths)
    named = {path.name if short else str(request.exp): request for path, request in zip(paths, requests, strict=True)}
    plans = {name: finished(request.exp) for name, request in named.items()}
    first = next(iter(plans.values()))
    require_same_sessions(plans, ["dev", *["train"] * with_cv], "Pass --no-cv to compare on dev alone.")
    results: dict[str, dict[str, list[list[Scored]]]] = {}
    for name, plan in plans.items():
        results[name] = {"dev": [score_split(plan, "dev")]} if "dev" in plan.features else {}
        if with_cv:
            folds, validation = (
                make_folds(plan.sessions, plan.recordings, first.settings.cv),
                CrossValidation.of(plan),
            )
            if not validation.is_done(folds):
                log.info("Cross-validating %s; --no-cv compares on dev alone", name)
                with working_in(named[name]):
                    validation.run(folds)
            results[name]["cv"] = [pooled(repeat) for repeat in validation.run(folds)[0]]
    effects = {name: _in_effect(plan) for name, plan in plans.items()}
    shared = [setting for setting in _in_effect(first) if all(setting in own for own in effects.values())]
    values = {setting: {name: own[setting] for name, own in effects.items()} for setting in shared}
    differences = {setting: own for setting, own in values.items() if len(set(own.values())) > 1}
    synthetic = any(plan.data.origin.synthetic for plan in plans.values())
    return compare(results, differences, replace(first.context(), synthetic=synthetic))
