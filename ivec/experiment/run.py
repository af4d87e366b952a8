"""Running the stages that are missing or out of date, each with its log."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ivec import cache, parallel
from ivec.errors import IvecError
from ivec.experiment.crossval import CrossValidation, experiment_folds
from ivec.experiment.data import write_data
from ivec.experiment.experiment import ResolvedExperiment
from ivec.experiment.folder import Folder
from ivec.experiment.members import link_members
from ivec.experiment.request import Request
from ivec.progress import log
from ivec.systems.stages import Stage


def run(
    folder: Folder, request: Request, stages: Sequence[Stage], opened: ResolvedExperiment | None = None
) -> ResolvedExperiment:
    """Run `stages`, which are some or all of the request's. Nothing is changed until every check has passed.

    `opened` is what this function returned for an earlier stage of the same request. It saves planning again.
    """
    started, redo = time.perf_counter(), request.stage == stages[0]
    experiment = opened or ResolvedExperiment.open(
        folder, request.changes, evaluate_test=request.evaluate_test, reread=redo and stages[0] == Stage.PREPARE
    )
    if not opened:
        experiment.check(request)
    to_rebuild = _earlier_stages_to_rebuild(experiment, stages[0])

    if not opened:
        experiment.commit()
    if not experiment.is_done(Stage.PREPARE):
        _prepare(experiment, started)
    elif stages[0] == Stage.PREPARE:
        log.info("Stage 0: prepare is up to date")
    if redo:
        _discard_from(experiment, stages[0])
    in_force = experiment.plan.settings.as_flat()
    if Stage.SCORE in stages and (unused := [name for name in request.changes if name not in in_force]):
        log.info("The system %s has no use for %s.", in_force["system"], ", ".join(unused))
    for stage in [*to_rebuild, *stages]:
        if stage != Stage.PREPARE:
            run_stage(experiment, stage)
    return experiment


def run_stage(experiment: ResolvedExperiment, stage: Stage) -> None:
    """Make the steps of a stage after the first. `ResolvedExperiment.parts` lists them, and the system plans them."""
    plan, parts = experiment.plan, experiment.parts(stage)
    if all(part.done for part in parts):
        log.info("Stage %d: %s %s", stage, stage.command, "is up to date" if parts else "is not part of this system")
        return
    with _logged(plan.folder, stage, time.perf_counter()):
        for line in plan.system.describe(stage):
            log.info("%s", line)
        link_members(plan)
        for part in parts:
            part.make()
    if stage >= Stage.FIT:
        experiment.mark_outputs()
    if stage == Stage.SCORE:
        cache.keep_only(plan.folder.store, plan.all_steps(), spared=[plan.folder.diarization_store])


def _prepare(experiment: ResolvedExperiment, started: float) -> None:
    """Stage 0. The corpus has been read and checked by now, so this only writes the data directories."""
    folder, data = experiment.folder, experiment.plan.data
    with _logged(folder, Stage.PREPARE, started):
        write_data(folder, data)
        data.unwritten, data.has_changed = None, False
        log.info("Sessions: %s", ", ".join(f"{len(sessions)} {split}" for split, sessions in data.splits.items()))
        for note in data.origin.notes:
            log.info("%s", note)
        if data.is_edited:
            log.info("Keeping your edits to %s. Delete that folder to have it written anew.", folder.data)


def _earlier_stages_to_rebuild(experiment: ResolvedExperiment, first: Stage) -> list[Stage]:
    """Refuse to start at a stage whose inputs are missing, unless only an earlier release's caches are."""
    missing = [stage for stage in Stage if Stage.PREPARE < stage < first and not experiment.is_done(stage)]
    may_rebuild = experiment.is_of_earlier_release or experiment.folder.state.rebuilding
    if first > Stage.PREPARE and experiment.plan.data.has_changed:
        missing, may_rebuild = [Stage.PREPARE], False
    if missing and not may_rebuild:
        raise IvecError(
            f"Stage {missing[0]:d} ({missing[0].command}) of {experiment.folder.path} is missing or out of date. "
            f"Run with --stage {missing[0]:d}, or with no --stage to do whatever is needed."
        )
    return missing


def _discard_from(experiment: ResolvedExperiment, first: Stage) -> None:
    """Forget the cached steps of this stage and later ones. The model and results stay until they are replaced."""
    plan = experiment.plan
    if (
        first < Stage.SCORE
        and plan.system.scores_sessions
        and "dev" not in plan.features
        and plan.folder.folds.exists()
    ):
        CrossValidation.of(plan).discard(experiment_folds(plan))  # Without dev, the folds are the results.
    of_test = plan.steps(["test"])
    for stage in reversed(list(Stage)[first:]):
        for part in [*experiment.parts(stage), *of_test[stage]]:
            part.discard()


@contextmanager
def _logged(folder: Folder, stage: Stage, started: float) -> Iterator[None]:
    with folder.logging_to(stage.command), parallel.serial_blas:
        log.info("Stage %d: %s", stage, stage.command)
        yield
        with folder.changing_state() as state:
            state.seconds[stage.command] = round(time.perf_counter() - started, 3)
        log.debug("Finished in %.2f s", state.seconds[stage.command])
