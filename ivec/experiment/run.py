"""Running stages: what is out of date, what must be refused, and the log of each."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ivec import cache, parallel
from ivec.cache import Product
from ivec.corpus.session import SPLITS
from ivec.errors import IvecError
from ivec.experiment import data as stage0
from ivec.experiment.configuration import Flat, build, flatten
from ivec.experiment.crossval import CrossValidation, own_folds
from ivec.experiment.folder import Folder
from ivec.experiment.members import inherited, link_members, member_paths
from ivec.experiment.outputs import Output, copies_output, model_output
from ivec.experiment.plan import Plan, require_same_sessions
from ivec.experiment.request import LAST, NAMES, Request
from ivec.experiment.results import cv_output, results_output
from ivec.experiment.sizing import check_fits_memory, check_trainable, settle
from ivec.experiment.tables import require_tables, with_tables
from ivec.io import atomic
from ivec.parallel.cluster import connect
from ivec.parallel.devices import on_device
from ivec.progress import log
from ivec.systems.settings import Settings
from ivec.systems.shape import System

_TRAIN_TV = NAMES.index("train-tv")


@contextmanager
def working_in(request: Request) -> Iterator[Folder]:
    """The request's folder, locked and forked, with its threads and cluster in force."""
    folder = Folder(request.exp)
    with ExitStack() as stack:
        if not request.locked:
            stack.enter_context(folder.locked(request.changes.get("corpus.path")))
        if request.source:
            folder.fork(Folder(request.source))
        cluster = (
            stack.enter_context(connect(request.scheduler)) if request.scheduler and not request.launcher else None
        )
        stack.enter_context(parallel.using(request.threads, cluster))
        stack.enter_context(on_device(None if request.launcher else request.device))
        yield folder


@contextmanager
def logging_to(folder: Folder, name: str) -> Iterator[None]:
    folder.logs.mkdir(exist_ok=True)
    handler = logging.FileHandler(folder.logs / f"{name}.log", encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    try:
        yield
    except BaseException as error:
        log.debug("Stopped: %s", error, exc_info=not isinstance(error, IvecError))
        raise
    finally:
        log.removeHandler(handler)
        handler.close()


@contextmanager
def _stage(folder: Folder, number: int) -> Iterator[None]:
    name, started = NAMES[number], time.perf_counter()
    with logging_to(folder, name), parallel.serial_blas:
        log.info("Stage %d: %s", number, name)
        yield
        with folder.changing_state() as state:
            state.seconds[name] = round(time.perf_counter() - started, 3)
        log.debug("Finished in %.2f s", state.seconds[name])


def _out_of_date(folder: Folder, number: int) -> IvecError:
    return IvecError(
        f"Stage {number} ({NAMES[number]}) of {folder.path} is missing or out of date. "
        f"Run with --stage {number}, or with no --stage to do whatever is needed."
    )


def _chosen(folder: Folder, request: Request) -> Flat:
    remembered = folder.chosen()
    if request.changes.get("system", system := remembered.get("system")) != system:
        # config.toml lists the former system's defaults too, and the new one has its own.
        usual = flatten(build({}))
        remembered = {name: value for name, value in remembered.items() if value != usual[name]}
    chosen = remembered | request.changes
    return inherited(build(chosen)) | chosen if chosen.get("system") == "fusion" else chosen


def finished(path: Path) -> Plan:
    """Of an experiment with two classes and a model that is up to date."""
    folder = Folder(path)
    folder.require()
    experiment = Experiment.open(folder, Request(exp=path))
    if experiment is None or not all(map(experiment.is_done, range(LAST))):
        raise IvecError(f"{folder.path} is unfinished or out of date. Finish it first: ivec run --exp {path}")
    if not experiment.plan.settings.classifies:
        job = experiment.plan.settings.other_job
        raise IvecError(f"{folder.path} {job}, and this command is for experiments with two classes.")
    return experiment.plan


def _members(folder: Folder, settings: Settings) -> tuple[Plan, ...]:
    return tuple(map(finished, member_paths(settings, folder))) if settings.system == "fusion" else ()


@dataclass(frozen=True)
class Experiment:
    plan: Plan
    automatic: Flat
    evaluate_test: bool = False

    @classmethod
    def of(cls, folder: Folder, data: stage0.Data, chosen: Flat, evaluate_test: bool = False) -> "Experiment":
        settings, automatic = settle(chosen, data.splits["train"], has_trials=bool(data.trials))
        members = _members(folder, settings)
        system = System(settings, tuple(member.system for member in members))
        plan = Plan(folder, system, replace(data, splits=with_tables(data.splits, system, folder)), members)
        require_same_sessions({str(one.folder.path): one for one in (*members, plan)}, SPLITS)
        return cls(plan, automatic, evaluate_test)

    @classmethod
    def open(cls, folder: Folder, request: Request) -> "Experiment | None":
        """None where stage 0 is out of date."""
        chosen = _chosen(folder, request)
        if not stage0.is_current(folder, build(chosen)):
            return None
        return cls.of(folder, stage0.read(folder.data, build(chosen)), chosen, request.evaluate_test)

    @classmethod
    def prepare(cls, folder: Folder, request: Request) -> "Experiment":
        """Stage 0. The folder's data and settings change only once the new ones have passed every check."""
        chosen = _chosen(folder, request)
        with _stage(folder, 0):
            draft = stage0.draft(folder, build(chosen))
            try:
                drafted = cls.of(folder, stage0.read(draft, build(chosen)), chosen, request.evaluate_test)
                drafted.check(request)
                drafted.commit()
                stage0.adopt(folder, draft)
            finally:
                atomic.remove(draft)
            drafted.describe()
        return drafted

    def describe(self) -> None:
        data = self.plan.data
        log.info("Sessions: %s", ", ".join(f"{len(own)} {split}" for split, own in data.splits.items()))
        for note in data.origin.notes:
            log.info("%s", note)
        if stage0.is_edited(self.plan.folder):
            log.info("Keeping your edits to %s. Delete that folder to have it written anew.", self.plan.folder.data)

    @cached_property
    def parts(self) -> list[list[Product | Output]]:
        """By stage, what must exist for it to be done."""
        parts: dict[str, list[Product | Output]] = {name: [*step] for name, step in self.plan.steps().items()}
        parts["augment"].append(copies_output(self.plan))
        parts["train-plda"].append(model_output(self.plan))
        parts["score"].append(results_output(self.plan, self.evaluate_test))
        return [parts[name] for name in NAMES]

    def is_done(self, stage: int) -> bool:
        return all(part.done for part in self.parts[stage])

    def check(self, request: Request) -> None:
        plan = self.plan
        if request.changes.get("fusion.members") and not plan.members:
            raise IvecError(f"--members belongs to a fusion, not to {plan.settings.system}. Add --system fusion.")
        check_trainable(plan.system, plan.sessions)
        require_tables(plan.data.splits, plan.system, ["test"] * request.evaluate_test)
        trains = request.stage is not None or not self.is_done(_TRAIN_TV)
        if _TRAIN_TV in request.stages and trains and not request.launcher:
            check_fits_memory(plan.system)
        if not self.is_done(LAST):
            for split in ("dev", *["test"] * request.evaluate_test):
                plan.refuse_heard(split)
        if not plan.features["train"].product.done:
            for chain in plan.system.chains:
                chain.try_on(plan.sessions[0], plan.settings.audio)

    def require_done(self, stages: Sequence[int]) -> None:
        for stage in stages:
            if not self.is_done(stage):
                raise _out_of_date(self.plan.folder, stage)

    def commit(self) -> None:
        """Make these the experiment's settings. Outputs that they outdate go first, while their products stay."""
        outputs = [part for parts in self.parts for part in parts if isinstance(part, Output)]
        for output in [cv_output(self.plan), *reversed(outputs)]:
            if not output.done:
                output.discard()
        self.plan.folder.remember(self.plan.settings, self.automatic)

    def discard_from(self, first: int) -> None:
        plan = self.plan
        if first < LAST and plan.settings.classifies and "dev" not in plan.features and plan.folder.folds.exists():
            CrossValidation.of(plan).discard(own_folds(plan))  # without dev, these are the results
        for stage in reversed(range(first, LAST + 1)):
            for part in [*self.parts[stage], *plan.steps(["test"])[NAMES[stage]]]:
                part.discard()

    def _announce(self, stage: str) -> None:
        system, settings = self.plan.system, self.plan.settings
        if stage == "augment" and settings.augment.enabled and system.chains and not system.augmentable:
            log.info("Features from files or words cannot be augmented, so there are no warped or noisy copies.")
        for chain in system.chains if stage == "features" else ():
            log.info("Front-end: %s", chain)
        if stage == "train-ubm":
            if settings.frontend.pca:
                log.info("PCA from %d to %d dimensions", system.chains[0].dims, settings.frontend.pca)
            log.info("%d Gaussians, rank %d", settings.ubm.num_gauss, settings.tv.rank)

    def run_stage(self, stage: int) -> None:
        plan = self.plan
        with _stage(plan.folder, stage):
            self._announce(NAMES[stage])
            link_members(plan)
            for part in self.parts[stage]:
                part.make()
        if stage == LAST:
            cache.keep_only(plan.folder.store, plan.products())


def run(folder: Folder, request: Request, stages: Sequence[int]) -> Experiment:
    """Run `stages`, which are some or all of the request's."""
    experiment = None if request.stage == stages[0] == 0 else Experiment.open(folder, request)
    prepared = experiment is None
    if experiment is None:
        if stages[0] > 0:
            raise _out_of_date(folder, 0)
        experiment = Experiment.prepare(folder, request)
    else:
        experiment.check(request)
        experiment.require_done(range(stages[0]))
        experiment.commit()
    if request.stage == stages[0]:
        experiment.discard_from(stages[0])
    in_force = flatten(experiment.plan.settings.in_force())
    if LAST in stages and (unused := [name for name in request.changes if name not in in_force]):
        log.info("The system %s has no use for %s.", in_force["system"], ", ".join(unused))
    for stage in stages:
        if not experiment.is_done(stage):
            experiment.run_stage(stage)
        elif stage or not prepared:
            needless = stage and not experiment.parts[stage]
            log.info(
                "Stage %d: %s %s", stage, NAMES[stage], "is not part of this system" if needless else "is up to date"
            )
    return experiment
