"""An experiment with its settings resolved: what is done, what is out of date, and what must be refused."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ivec import cache, parallel
from ivec.cache import Step
from ivec.config.parsing import build_settings
from ivec.config.resolve import build_system, resolve_config
from ivec.config.schema import FlatSettings
from ivec.config.target_defaults import with_target_defaults
from ivec.corpus.session import SPLITS
from ivec.errors import IvecError
from ivec.experiment import upgrade
from ivec.experiment.choices import fork, remember, updated_choices
from ivec.experiment.crossval import check_cross_validation
from ivec.experiment.data import Data, is_current, load_data
from ivec.experiment.folder import Folder, Record
from ivec.experiment.members import adopt_turns, corpus_settings_of, member_folders
from ivec.experiment.outputs import copies_publication, model_publication
from ivec.experiment.plan import Plan, require_same_sessions
from ivec.experiment.publishing import Publication, mark_out_of_date
from ivec.experiment.request import Request
from ivec.experiment.results import results_publication
from ivec.experiment.tables import require_tables, with_tables
from ivec.io.digests import recall_digests, save_digests
from ivec.parallel.cluster import connect
from ivec.parallel.devices import on_device
from ivec.systems.registry import system_class
from ivec.systems.stages import Stage

_NEEDS_OTHER_SYSTEM = {
    "fusion.members": "--members belongs to a fusion, not to {system}. Add --system fusion.",
    "tv.extractor": "--extractor belongs to i-vectors, which {system} does not use. Leave it out.",
}


@contextmanager
def working_in(request: Request) -> Iterator[Folder]:
    """Lock the request's folder, fork it if that is asked for, and put the request's threads and cluster in force."""
    folder = Folder(request.exp)
    with ExitStack() as stack:
        if not request.locked:
            stack.enter_context(folder.locked(request.changes.get("corpus.path")))
        cluster = None
        if not request.launcher:  # Otherwise the jobs do the work.
            stack.enter_context(folder.working())
            stack.enter_context(on_device(request.device, on_workers=bool(request.scheduler)))
            cluster = stack.enter_context(connect(request.scheduler)) if request.scheduler else None
        stack.enter_context(parallel.using(request.threads, cluster))
        if request.source:
            fork(Folder(request.source), folder)
        yield folder


def _with_corpus_settings(folder: Folder, choices: FlatSettings) -> tuple[FlatSettings, list[Folder]]:
    """Add all that reading the corpus depends on. A fusion takes it from its first member, and returns its members."""
    paths = build_settings(choices).member_experiments
    if paths is None:
        return with_target_defaults(choices), []
    members = member_folders(paths, folder)
    return corpus_settings_of(members[0]) | choices, members


def data_is_current(folder: Folder, changes: FlatSettings) -> bool:
    choices, _ = _with_corpus_settings(folder, updated_choices(folder, changes))
    return is_current(folder, build_system(choices))


def finished(folder: Folder) -> ResolvedExperiment:
    """Open an experiment that scores sessions, and has a model that is up to date."""
    folder.require()
    experiment = ResolvedExperiment.open(folder)
    if not folder.model.exists() or experiment.model_is_out_of_date:
        raise IvecError(f"{folder.path} is unfinished or out of date. Finish it first: ivec run --exp {folder.path}")
    if not experiment.plan.system.scores_sessions:
        job = experiment.plan.system.other_job
        raise IvecError(f"{folder.path} {job}, and this command is for experiments that score sessions.")
    return experiment


@dataclass(frozen=True)
class ResolvedExperiment:
    plan: Plan
    choices: FlatSettings
    evaluate_test: bool = False

    @classmethod
    def open(
        cls,
        folder: Folder,
        changes: FlatSettings | None = None,
        *,
        evaluate_test: bool = False,
        reread: bool = False,
        data: Data | None = None,
    ) -> ResolvedExperiment:
        """Resolve the remembered choices and `changes` against the corpus. No setting or result is written.

        `reread` reads the corpus even if the data directories are up to date, and `data` saves reading either.
        """
        recall_digests(folder.file_digests)
        choices = updated_choices(folder, changes or {})
        given, folders = _with_corpus_settings(folder, choices)
        if folders:
            adopt_turns(folders[0], folder)
        data = data or load_data(folder, build_system(given), reread=reread)
        corpus: dict[str, Any] = {"has_trials": bool(data.trials), "sustained": data.origin.sustained}
        settings = resolve_config(given, data.splits["train"], **corpus)
        if kept := upgrade.values_to_keep(folder, settings, changes or {}):
            choices, settings = choices | kept, resolve_config(given | kept, data.splits["train"], **corpus)
        members = tuple(finished(member).plan for member in folders)
        system = system_class(settings.system)(settings, [member.system for member in members])
        plan = Plan(folder, system, replace(data, splits=with_tables(data.splits, system, folder)), members)
        require_same_sessions({str(part.folder.path): part for part in (*members, plan)}, SPLITS)
        return cls(plan, choices, evaluate_test)

    @property
    def folder(self) -> Folder:
        return self.plan.folder

    @cached_property
    def _steps(self) -> dict[Stage, list[Step]]:
        return self.plan.steps()

    def parts(self, stage: Stage) -> list[Step | Publication]:
        """Return what must exist for a stage after the first to be done."""
        parts: list[Step | Publication] = list(self._steps[stage])
        if stage == Stage.AUGMENT:
            parts.append(copies_publication(self.plan))
        elif stage == Stage.FIT:
            parts.append(model_publication(self.plan))
        elif stage == Stage.SCORE:
            parts.append(results_publication(self.plan, evaluate_test=self.evaluate_test))
        return parts

    def is_done(self, stage: Stage) -> bool:
        if stage == Stage.PREPARE:
            return self.plan.data.unwritten is None
        return all(part.done for part in self.parts(stage))

    @property
    def is_of_earlier_release(self) -> bool:
        return self.folder.config.exists() and self.folder.state.store_version != cache.STORE_VERSION

    @property
    def model_is_out_of_date(self) -> bool:
        if self.is_of_earlier_release:
            return self.folder.model.exists() and not upgrade.model_still_holds(self.plan)
        return model_publication(self.plan).is_out_of_date

    def check(self, request: Request) -> None:
        """Refuse what would fail later, before anything is changed."""
        plan, settings = self.plan, self.plan.settings
        for name, message in _NEEDS_OTHER_SYSTEM.items():
            if request.changes.get(name) and name not in settings.as_flat():
                raise IvecError(message.format(system=settings.system))
        plan.check_trainable()
        if request.changes.get("cv.group_by"):
            check_cross_validation(plan)
        evaluated = ["dev", "test"] if request.evaluate_test else ["dev"]
        require_tables(plan.data.splits, plan.system, evaluated)
        trains = request.stage is not None or not self.is_done(Stage.TRAIN_TV)
        if Stage.TRAIN_TV in request.stages and trains and not request.launcher:
            plan.system.check_memory()
        if not self.is_done(Stage.SCORE):
            for split in evaluated:
                plan.check_no_overlap(split)
            if plan.system.scores_sessions and "dev" not in plan.features and Stage.SCORE in request.stages:
                check_cross_validation(plan)
        if not plan.features["train"].step.done:
            for pipeline in plan.system.pipelines:
                pipeline.try_on(plan.sessions[0], settings.audio)

    def commit(self) -> None:
        """Make these the experiment's settings. A model or result that they outdate stays, and is marked."""
        folder, plan = self.folder, self.plan
        if self.is_of_earlier_release:
            self._take_over_outputs()
        with folder.changing_state() as state:
            state.store_version = cache.STORE_VERSION
        self.mark_outputs()
        remember(folder, plan.settings, self.choices)
        if not plan.screening_step.done:
            plan.screening_step.keep(plan.screening)
        save_digests(folder.file_digests)

    def _take_over_outputs(self) -> None:
        """Give an earlier release's model and results the keys of this one, if they still hold."""
        folder, model = self.folder, model_publication(self.plan)
        holds = folder.model.exists() and not self.model_is_out_of_date
        with folder.changing_state() as state:
            state.rebuilding, state.model_config = True, upgrade.config_of_model(folder)
            for output in (model, model.results, model.cv):
                if output.present_files:
                    state.outputs[output.name] = Record("", output.present_files, output.basis if holds else "")

    def mark_outputs(self) -> None:
        model = model_publication(self.plan)
        mark_out_of_date(
            self.folder, model=model.is_out_of_date, results=model.results.is_out_of_date, cv=model.cv.is_out_of_date
        )
