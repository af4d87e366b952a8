"""`ivec cv`."""

import statistics
from collections.abc import Sequence
from typing import Any

import msgspec

from ivec.evaluation.evaluate import evaluate
from ivec.evaluation.labels import HEADLINE, metric_name
from ivec.experiment.crossval import Candidate, CrossValidation, own_folds
from ivec.experiment.folder import Folder
from ivec.experiment.request import LAST, NAMES, Request
from ivec.experiment.results import cv_output, results_output
from ivec.experiment.run import Experiment, logging_to, run, working_in
from ivec.report.table import Table
from ivec.systems.shape import System


def with_features(folder: Folder, request: Request) -> Experiment:
    return run(folder, request, range(NAMES.index("features") + 1))


def cross_validation(request: Request, seeds: int) -> str:
    """Writes EXP/cv, adds its figures to the results if there are any, and returns the summary."""
    with working_in(request) as folder:
        had_test = (folder.results / "test.csv").exists()  # 0.1.0 kept no other record of it
        experiment = with_features(folder, request)
        plan = experiment.plan
        with logging_to(folder, "cv"):
            # The copies keep the experiment's seed, so that the features are reused.
            candidates = [Candidate(_reseeded(plan.system, step), plan.features["train"]) for step in range(seeds)]
            rounds = CrossValidation.of(plan, candidates).run(own_folds(plan))
            by_seed = _by_seed([evaluate(one) for one in rounds]) if seeds > 1 else {}
            output = cv_output(plan, {"seeds": by_seed} if by_seed else None)
            output.discard()
            output.make()
        if all(map(experiment.is_done, range(LAST))):
            results_output(plan, had_test and "test" in plan.features).make()
        summary = (folder.path / "cv" / "summary.txt").read_text(encoding="utf-8")
    return f"{summary}\n\n{_spread(by_seed, seeds)}" if by_seed else summary


def _reseeded(system: System, step: int) -> System:
    settings = msgspec.structs.replace(system.settings, seed=system.settings.seed + step)
    return System(settings, tuple(_reseeded(member, step) for member in system.members))


def _by_seed(results: Sequence[dict[str, Any]]) -> dict[str, list[float]]:
    return {name: [one[name] for one in results] for name in HEADLINE if all(one[name] is not None for one in results)}


def _spread(by_seed: dict[str, list[float]], seeds: int) -> str:
    summaries = (statistics.mean, statistics.stdev, min, max)
    rows = [
        [metric_name(name), *(f"{summary(values):.3f}" for summary in summaries)] for name, values in by_seed.items()
    ]
    return Table([f"over {seeds} training seeds", "mean", "deviation", "lowest", "highest"], rows).text()
