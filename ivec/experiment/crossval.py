"""Cross-validation by speaker on the training set. Every fold refits everything but the features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ivec import cache
from ivec.cache import Product
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.evaluation.predictions import Round, Scored
from ivec.experiment.plan import Plan
from ivec.frontends.store import Features
from ivec.io import atomic
from ivec.parallel import sum_shards
from ivec.progress import track
from ivec.systems.scores import SessionScore
from ivec.systems.settings import CvSettings
from ivec.systems.shape import System, held_out_folds
from ivec.systems.training import Training


class Candidate(NamedTuple):
    system: System
    features: Features


class Fold(NamedTuple):
    training: list[Session]
    held_out: list[Session]


def make_folds(sessions: Sequence[Session], recordings: Mapping[str, str], options: CvSettings) -> list[list[Fold]]:
    """By repeat."""
    repeats = []
    for repeat in range(options.repeats):
        folds = held_out_folds(sessions, recordings, n_folds=options.folds, seed=options.seed * 2**16 + repeat)
        names = [{session.name for session in fold} for fold in folds]
        repeats.append(
            [
                Fold([one for one in sessions if one.name not in own], fold)
                for own, fold in zip(names, folds, strict=True)
            ]
        )
    return repeats


@dataclass(frozen=True)
class CrossValidation:
    """Scores of each candidate on each fold. They are kept; the models that gave them are not."""

    candidates: Sequence[Candidate]
    recordings: Mapping[str, str]
    kept: Path
    scratch: Path

    @classmethod
    def of(cls, plan: Plan, candidates: Sequence[Candidate] = ()) -> "CrossValidation":
        if not plan.settings.classifies:
            raise IvecError(f"{plan.folder.path} {plan.settings.other_job}, and cross-validation needs two classes.")
        plan.refuse_heard("train")
        candidates = candidates or [Candidate(plan.system, plan.features["train"])]
        return cls(candidates, plan.recordings, plan.folder.folds, plan.folder.store)

    def _scratch(self, fold: Fold) -> Path:
        return self.scratch / f"fold-{cache.digest([session.name for session in fold.training])}"

    def _scores(self, candidate: Candidate, fold: Fold) -> Product:
        training = Training(candidate.system, self._scratch(fold), candidate.features, fold.training, self.recordings)
        inputs = training.product.key, [(session.name, session.speech_source) for session in fold.held_out]
        return Product(self.kept, "scores", inputs, partial(_score_fold, training, fold))

    def is_done(self, repeats: Sequence[Sequence[Fold]]) -> bool:
        return all(self._scores(one, fold).done for one in self.candidates for folds in repeats for fold in folds)

    def discard(self, repeats: Sequence[Sequence[Fold]]) -> None:
        for fold in (fold for folds in repeats for fold in folds):
            for candidate in self.candidates:
                self._scores(candidate, fold).discard()

    def _run_folds(self, folds: Sequence[Fold]) -> int:
        # A fold's candidates run in turn in one store, so they share the stages that they have in common.
        for fold in track(folds, "Folds", len(folds)):
            for candidate in self.candidates:
                self._scores(candidate, fold).make()
            atomic.discard(self._scratch(fold))
        return len(folds)

    def run(self, repeats: Sequence[Sequence[Fold]]) -> list[list[list[Round]]]:
        """By candidate, repeat and fold."""
        # Repeats over few speakers can deal the same fold twice, and two workers must not share a store.
        missing = {self._scratch(fold): fold for folds in repeats for fold in folds if not self.is_done([[fold]])}
        if missing:
            for candidate in self.candidates:
                for features in (candidate.features, *candidate.features.members):
                    features.product.make()
            sum_shards(CrossValidation._run_folds, self, list(missing.values()))
        return [[[self._round(one, fold) for fold in folds] for folds in repeats] for one in self.candidates]

    def _round(self, candidate: Candidate, fold: Fold) -> Round:
        scores = msgspec.convert(self._scores(candidate, fold).record, list[SessionScore])
        return Round(fold.training, [Scored(*pair) for pair in zip(fold.held_out, scores, strict=True)])


def _score_fold(training: Training, fold: Fold, _folder: Path) -> list[SessionScore]:
    return training.score(training.trainer.features, fold.held_out)


def own_folds(plan: Plan) -> list[list[Fold]]:
    return make_folds(plan.sessions, plan.recordings, plan.settings.cv)


def cross_validate(plan: Plan) -> list[list[Round]]:
    return CrossValidation.of(plan).run(own_folds(plan))[0]


def pooled(folds: Sequence[Round]) -> list[Scored]:
    return sorted((row for fold in folds for row in fold.scored), key=lambda row: row.session.name)
