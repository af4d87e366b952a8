"""Cross-validation by speaker on the training set. Every fold refits everything but the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ivec.cache import Step, digest
from ivec.config.schema import CvSettings
from ivec.corpus.columns import categories_of, column_named, natural_order
from ivec.errors import IvecError, listed
from ivec.evaluation.predictions import Round, Scored
from ivec.experiment.plan import Plan
from ivec.frontends.store import Features
from ivec.io import atomic
from ivec.parallel import sum_shards
from ivec.progress import track
from ivec.systems.base import System
from ivec.systems.calibration import CalibratedTraining, Scores
from ivec.systems.training_set import TrainingSet

MAX_GROUPS = 200


class Contender(NamedTuple):
    """A system to cross-validate, with its features of all training sessions."""

    system: System
    features: Features


class Fold(NamedTuple):
    training: TrainingSet
    held_out: TrainingSet
    name: str


Repeats = Sequence[Sequence[Fold]]


def make_folds(data: TrainingSet, options: CvSettings) -> list[list[Fold]]:
    """Return the folds of each repeat."""
    if options.group_by:
        return [_folds_by_column(data, options.group_by)]
    splits = (data.split(options.folds, options.seed * 2**16 + repeat) for repeat in range(options.repeats))
    return [[Fold(*pair, str(number)) for number, pair in enumerate(pairs, 1)] for pairs in splits]


def _folds_by_column(data: TrainingSet, heading: str) -> list[Fold]:
    """Hold out one value of a column at a time. Whoever has a session there is not trained on in that fold."""
    column = column_named(heading, data.sessions, "--group-by")
    cells = categories_of(data.sessions, column)
    if blank := [session.name for session, cell in zip(data.sessions, cells, strict=True) if not cell]:
        raise IvecError(f"{len(blank)} session(s) have no {column}: {listed(blank)}. Fill it in, or use --exclude.")
    if not 2 <= len(set(cells)) <= MAX_GROUPS:
        raise IvecError(
            f"--group-by holds out each value of {column} in turn, and needs 2 to {MAX_GROUPS} of them. "
            f"The training set has {len(set(cells))}. Choose another column."
        )
    rows, folds = list(zip(data.sessions, data.people, cells, strict=True)), []
    for value in sorted(set(cells), key=natural_order):
        held_out = [session for session, _, cell in rows if cell == value]
        present = {person for _, person, cell in rows if cell == value}
        kept = [session for session, person, _ in rows if person not in present]
        folds.append(Fold(replace(data, sessions=kept, unlabelled=None), replace(data, sessions=held_out), value))
    return folds


def experiment_folds(plan: Plan) -> list[list[Fold]]:
    return make_folds(plan.training_set, plan.settings.cv)


def score_fold(trained: CalibratedTraining, held_out: TrainingSet) -> Scores:
    return trained.score(trained.data.features, held_out.sessions)


def check_cross_validation(plan: Plan) -> None:
    if not plan.system.scores_sessions:
        raise IvecError(f"{plan.folder.path} {plan.system.other_job}, and cross-validation needs classes or scores.")
    plan.check_trainable(cross_validated=True)
    if column := plan.settings.cv.group_by:
        for fold in experiment_folds(plan)[0]:
            try:
                plan.check_enough_speakers({"train": fold.training.sessions, "dev": fold.held_out.sessions})
            except IvecError as error:
                raise IvecError(f"{column} {fold.name} and its speakers cannot be held out. {error}") from None
    if plan.system.trains_ivectors:
        try:
            plan.system.check(min((fold.training.sessions for fold in experiment_folds(plan)[0]), key=len))
        except IvecError as error:
            raise IvecError(f"A fold of the cross-validation has too little speech to train on. {error}") from None
    plan.check_no_overlap("train")


@dataclass(frozen=True)
class CrossValidation:
    """The scores of each contender on each fold. They are kept, and the models that gave them are not."""

    contenders: Sequence[Contender]
    scores_folder: Path
    store: Path

    @classmethod
    def of(cls, plan: Plan, contenders: Sequence[Contender] = ()) -> CrossValidation:
        return cls(contenders or [Contender(plan.system, plan.features["train"])], plan.folder.folds, plan.folder.store)

    def _store_of(self, fold: Fold) -> Path:
        return self.store / f"fold-{digest(fold.training.speech.names)}"

    def _scores_step(self, contender: Contender, fold: Fold) -> Step[Scores]:
        training, held_out = (
            replace(side, store=self._store_of(fold), features=contender.features) for side in fold[:2]
        )
        return Step(self.scores_folder, "scores", score_fold, CalibratedTraining(contender.system, training), held_out)

    def _steps(self, repeats: Repeats) -> list[Step[Scores]]:
        folds = [fold for repeat in repeats for fold in repeat]
        return [self._scores_step(contender, fold) for fold in folds for contender in self.contenders]

    def is_done(self, repeats: Repeats) -> bool:
        return all(step.done for step in self._steps(repeats))

    def discard(self, repeats: Repeats) -> None:
        for step in self._steps(repeats):
            step.discard()

    def _run_folds(self, folds: Sequence[Fold]) -> int:
        # A fold's contenders run in turn in one store, so they share the steps that they have in common.
        for fold in track(folds, "Folds", len(folds)):
            for step in self._steps([[fold]]):
                step.make()
            atomic.discard(self._store_of(fold))
        return len(folds)

    def run(self, repeats: Repeats) -> list[list[list[Round]]]:
        """Return the scores by contender, repeat and fold."""
        # Repeats over few speakers can make the same fold twice, and two workers must not share a store.
        missing = {self._store_of(fold): fold for folds in repeats for fold in folds if not self.is_done([[fold]])}
        if missing:
            for contender in self.contenders:
                for features in (contender.features, *contender.features.members):
                    features.step.make()
            sum_shards(CrossValidation._run_folds, self, list(missing.values()))
        return [
            [[self._round(contender, fold) for fold in folds] for folds in repeats] for contender in self.contenders
        ]

    def _round(self, contender: Contender, fold: Fold) -> Round:
        scores = self._scores_step(contender, fold).load()
        return Round.of(fold.training.sessions, fold.held_out.sessions, scores, fold.name)


def cross_validate(plan: Plan) -> list[list[Round]]:
    (rounds,) = CrossValidation.of(plan).run(experiment_folds(plan))
    return rounds


def pooled(folds: Sequence[Round]) -> list[Scored]:
    return sorted((row for fold in folds for row in fold.scored), key=lambda row: row.session.name)
