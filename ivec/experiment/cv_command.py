"""`ivec cv`, which adds a cross-validation to an experiment."""

import statistics
from collections.abc import Sequence

import msgspec

from ivec.evaluation.labels import headline, metric_name
from ivec.experiment.crossval import Contender, CrossValidation, check_cross_validation, experiment_folds
from ivec.experiment.experiment import ResolvedExperiment, working_in
from ivec.experiment.plan import Plan
from ivec.experiment.request import Request
from ivec.experiment.results import Rounds, cv_publication, cv_step, results_publication
from ivec.experiment.run import run_stage
from ivec.report.table import Table
from ivec.systems.base import System
from ivec.systems.stages import Stage


def cross_validation(request: Request, seeds: int) -> str:
    """Write `EXP/cv`, add its figures to the results if those are current, and return the summary."""
    with working_in(request) as folder:
        experiment = ResolvedExperiment.open(folder, request.changes)
        plan = experiment.plan
        check_cross_validation(plan)
        experiment.check(request)
        experiment.commit()
        run_stage(experiment, Stage.FEATURES)
        with folder.logging_to("cv"):
            # The augmented copies keep the experiment's seed, so that the features are reused.
            contenders = [Contender(_reseeded(plan.system, offset), plan.features["train"]) for offset in range(seeds)]
            rounds = CrossValidation.of(plan, contenders).run(experiment_folds(plan))
            by_seed = _headline_by_seed(rounds, plan) if seeds > 1 else {}
            cv_publication(plan).publish(cv_step(plan, {"seeds": by_seed} if by_seed else None))
        if not plan.data.has_changed and all(map(experiment.is_done, list(Stage)[Stage.FEATURES : Stage.SCORE])):
            results_publication(plan).make()
        experiment.mark_outputs()
        summary = (folder.path / "cv" / "summary.txt").read_text(encoding="utf-8")
    return f"{summary}\n\n{_spread_table(by_seed, seeds)}" if by_seed else summary


def _reseeded(system: System, offset: int) -> System:
    settings = msgspec.structs.replace(system.settings, seed=system.settings.seed + offset)
    return type(system)(settings, [_reseeded(member, offset) for member in system.members])


def _headline_by_seed(rounds: Sequence[Rounds], plan: Plan) -> dict[str, list[float]]:
    results = [plan.measure(repeats) for repeats in rounds]
    by_metric = {name: [metrics[name] for metrics in results] for name in headline(plan.settings.target)}
    return {name: values for name, values in by_metric.items() if None not in values}


def _spread_table(by_seed: dict[str, list[float]], seeds: int) -> str:
    summaries = (statistics.mean, statistics.stdev, min, max)
    rows = [
        [metric_name(name), *(f"{summary(values):.3f}" for summary in summaries)] for name, values in by_seed.items()
    ]
    return Table([f"over {seeds} training seeds", "mean", "deviation", "lowest", "highest"], rows).text()
