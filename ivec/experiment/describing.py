"""Gathering what a report says about the participants, the training set and the methods."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ivec.corpus.session import Session
from ivec.evaluation.predictions import Repeat, pool_folds
from ivec.experiment.plan import Plan
from ivec.frontends.copies import EXCERPT, ORIGINAL, PART
from ivec.report.context import Context
from ivec.report.study import Study
from ivec.systems.model import Model


def described(plan: Plan, context: Context, scored: Sequence[str]) -> Context:
    """Add the training set and the `scored` splits. A test split stays undescribed until it is evaluated."""
    splits = {split: plan.data.splits[split] for split in ("train", *scored)}
    entries = [entry for split in splits for entry in plan.features[split].entries]
    seconds = {entry.session: entry.seconds for entry in entries if entry.copy == ORIGINAL}
    copies = [entry.seconds for entry in entries if not entry.copy.startswith((ORIGINAL, EXCERPT, PART))]
    return replace(context, study=Study(plan.system, splits, seconds, copies))


def study_of_evaluation(
    model: Model, splits: Mapping[str, Sequence[Session]], rounds: Mapping[str, Sequence[Repeat]], *, adapted: bool
) -> Study:
    rows = [row for repeats in rounds.values() for row in pool_folds(repeats[0])]
    seconds = {session.name: score.speech_seconds for session, score in rows}
    return Study(model.system, splits, seconds, earlier_sessions=len(model.training.recordings), adapted=adapted)
