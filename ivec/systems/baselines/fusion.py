"""Late fusion of finished systems (Nasir et al., section 7.3).

A fusion learns only from the scores that its members gave to speakers whom they were refitted without.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta, structs

from ivec.cache import Step
from ivec.config.schema import FlatSettings, Section, Settings, absolute
from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.copies import ORIGINAL
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.registry import FACE_TABLES
from ivec.frontends.store import FeatureIndexEntry, Features
from ivec.models.calibration import ClassCalibration, LinearModel, fit_class_calibration
from ivec.models.folds import speaker_weights
from ivec.models.selection import Standardiser
from ivec.models.svm import KernelSvm
from ivec.systems.base import SessionInput, System, Training
from ivec.systems.calibration import CalibratedTraining, Scores, held_out_scores
from ivec.systems.scores import RawScore, SessionScore
from ivec.systems.stages import Stage
from ivec.systems.training_set import TrainingSet

MemberScores = Sequence[SessionScore]
"""Each member's score of one session."""


class FusionSettings(Section, frozen=True):
    members: tuple[str, ...] = ()
    """The folders of finished experiments."""
    method: Literal["logistic", "vote", "confidence", "and"] = "logistic"
    draws: Annotated[int, Meta(ge=1, le=1001)] = 51
    resampled: Annotated[int, Meta(ge=1, le=1000)] = 10
    """How many of a face system's window confidences the SVMs get."""


class FusionSystemSettings(Settings, frozen=True):
    fusion: FusionSettings = FusionSettings()

    unused_sections = ("augment", "frontend", "splice")
    path_settings = Settings.path_settings | {"fusion.members": absolute}

    @property
    def member_experiments(self) -> tuple[str, ...]:
        return self.fusion.members

    def frontend_specs(self) -> list[str]:
        return []

    def portable(self) -> Self:
        names = tuple(Path(member).name for member in self.fusion.members)
        return structs.replace(super().portable(), fusion=structs.replace(self.fusion, members=names))


def resampled(values: Sequence[float], count: int) -> np.ndarray:
    """Return the means of `count` equal stretches of the values."""
    totals = np.interp(np.linspace(0, len(values), count + 1), np.arange(len(values) + 1), np.cumsum([0, *values]))
    return np.diff(totals) * count / len(values)


def confidences(scores: MemberScores, counts: Sequence[int]) -> np.ndarray:
    """Return the paper's inputs: that many window confidences of each member or, where the count is 0, its score."""
    pairs = zip(scores, counts, strict=True)
    return np.concatenate([resampled(score.splice_llrs, count) if count else [score.llr] for score, count in pairs])


def decision_scores(scores: MemberScores) -> np.ndarray:
    """Return the score by whose sign each member decides or, with many classes, a row with one for each."""
    if scores[0].class_llrs:
        return np.array([list(score.calibrated_class_llrs.values()) for score in scores])
    return np.array([score.llr if score.calibrated_llr is None else score.calibrated_llr for score in scores])


@dataclass(frozen=True)
class Committee:
    """RBF SVMs, each of which was fitted on a class-balanced draw from the training sessions."""

    counts: list[int]
    standardiser: Standardiser
    svms: list[KernelSvm]

    def __call__(self, scores: MemberScores) -> np.ndarray:
        inputs = self.standardiser(confidences(scores, self.counts)[None])
        return np.concatenate([svm(inputs) for svm in self.svms])


@dataclass(frozen=True)
class FusionScorer:
    method: str
    line: LinearModel | None = None
    committee: Committee | None = None
    class_weights: ClassCalibration | None = None

    def embed(self, session: SessionInput) -> MemberScores:
        return session.member_scores

    def score(self, embedding: MemberScores) -> RawScore:
        severities = [score.severity for score in embedding if score.severity is not None]
        severity = float(np.mean(severities)) if severities else None
        if embedding[0].decision is None:  # This is a regression.
            return RawScore(severity=severity, embedding=np.array(severities))
        inputs = decision_scores(embedding)
        if self.class_weights:
            llrs = self.class_weights(inputs)
            return RawScore(llrs, llrs, severity, embedding=inputs.ravel())
        if self.committee:
            margins = self.committee(embedding)
            llr = float(np.sum(np.sign(margins) if self.method == "vote" else margins))
        elif self.line:
            llr = float(self.line(inputs))
        else:
            llr = float(inputs.min())  # This is the logical AND: it is positive only where all members are.
        return RawScore(llr, llr, severity, embedding=inputs)


def fit_logistic(scores: Sequence[MemberScores], labels: np.ndarray, weights: np.ndarray) -> LinearModel:
    """The training set's log-odds are taken off the offset, so that the value is a log-likelihood ratio."""
    from sklearn.linear_model import LogisticRegression  # scikit-learn is slow to import

    fitted = LogisticRegression(tol=1e-8, max_iter=1000).fit(list(map(decision_scores, scores)), labels, weights)
    log_odds = np.log((weights @ labels) / (weights @ (1 - labels)))
    return LinearModel(fitted.coef_[0], float(fitted.intercept_[0] - log_odds))


def fit_committee(
    scores: Sequence[MemberScores], labels: np.ndarray, weights: np.ndarray, counts: list[int], *, draws: int, seed: int
) -> Committee:
    """Each draw has all of the smaller class, and as many sessions of the larger."""
    inputs = np.array([confidences(member_scores, counts) for member_scores in scores])
    standardiser, rng = Standardiser.fit(inputs, weights), np.random.default_rng(seed)
    smaller, larger = sorted((np.flatnonzero(labels == label) for label in (0, 1)), key=len)
    svms = []
    for _ in range(draws):
        rows = np.concatenate([smaller, rng.choice(larger, len(smaller), replace=False)])
        svms.append(KernelSvm.fit(standardiser(inputs[rows]), labels[rows], weights[rows], kernel="rbf", cost=1))
    return Committee(counts, standardiser, svms)


def score_out_of_fold(member: CalibratedTraining) -> Scores:
    calibrator = member.calibrator.load()
    return Scores([calibrator.apply(*row) for entry, row in held_out_scores(member.folds) if entry.copy == ORIGINAL])


def _by_session(out_of_fold: Sequence[Step[Scores]]) -> dict[str, list[SessionScore]]:
    scores: dict[str, list[SessionScore]] = {}
    for step in out_of_fold:
        for score in step.load().sessions:
            scores.setdefault(score.session, []).append(score)
    return scores


def train_fusion(
    data: TrainingSet, out_of_fold: Sequence[Step[Scores]], counts: list[int], method: str, draws: int, seed: int
) -> FusionScorer:
    by_session = _by_session(out_of_fold)
    scores = [by_session[session.name] for session in data.sessions]
    labels = np.array([session.label for session in data.sessions])
    weights = speaker_weights([session.speaker for session in data.sessions])
    if scores[0][0].decision is None:
        return FusionScorer("mean")
    if scores[0][0].class_llrs:
        inputs = np.array(list(map(decision_scores, scores)))
        return FusionScorer(method, class_weights=fit_class_calibration(inputs, labels, weights))
    if method == "logistic":
        return FusionScorer(method, line=fit_logistic(scores, labels, weights))
    if method == "and":
        return FusionScorer(method)
    return FusionScorer(method, committee=fit_committee(scores, labels, weights, counts, draws=draws, seed=seed))


class TrainedMembers(NamedTuple):
    trainings: list[CalibratedTraining]
    out_of_fold: list[Step[Scores]]


class FusionSystem(System):
    settings: FusionSystemSettings
    settings_class = FusionSystemSettings
    scorer_class = FusionScorer
    handles_many_classes = handles_regression = True

    def defaults(self, choices: FlatSettings) -> FlatSettings:
        return {"calibration.enabled": self.settings.fusion.method == "logistic"}  # Else the paper's rule decides.

    @cached_property
    def pipelines(self) -> list[FeaturePipeline]:
        return []

    def check(self, training: Sequence[Session]) -> None:
        super().check(training)
        target, method = self.settings.target, self.settings.fusion.method
        if len(target.class_names) != 2 and method != "logistic":
            raise IvecError(f"fusion.method = {method} decides between two classes. Leave it at its default.")
        if target.is_regression:
            return
        for path, member in zip(self.settings.fusion.members, self.members, strict=True):
            if self.settings.fusion.method == "logistic" and not member.settings.calibration.enabled:
                raise IvecError(
                    f"{path} has calibration off, and logistic fusion reads calibrated scores. "
                    "Run it with calibration.enabled = true, or choose another fusion.method."
                )

    def train(self, data: TrainingSet, shared: TrainedMembers | None = None) -> FusionTraining:
        return FusionTraining(self, data, shared)


def _plan_members(system: FusionSystem, data: TrainingSet) -> TrainedMembers:
    names, trainings = set(data.speech.names), []
    for member, features in zip(system.members, data.features.members, strict=True):
        sessions = [session for session in features.sessions if session.name in names]
        trainings.append(CalibratedTraining(member, replace(data, features=features, sessions=sessions)))
    return TrainedMembers(trainings, [Step(data.store, "held-out", score_out_of_fold, member) for member in trainings])


def _gives_face_windows(member: System) -> bool:
    return member.scores_splices and not FACE_TABLES.isdisjoint(member.tables)


class FusionTraining(Training):
    def __init__(self, system: FusionSystem, data: TrainingSet, shared: TrainedMembers | None) -> None:
        self.options = options = system.settings.fusion
        self.is_fold = shared is not None
        self.trained = shared or _plan_members(system, data)
        counts = [options.resampled if _gives_face_windows(member) else 0 for member in system.members]
        fitted = Step(
            data.store,
            "fusion",
            train_fusion,
            data,
            self.trained.out_of_fold,
            counts,
            method=options.method,
            draws=options.draws,
            seed=system.settings.seed,
        )
        super().__init__(data, fitted)

    @property
    def members(self) -> list[CalibratedTraining]:
        return self.trained.trainings

    def shared_with_folds(self) -> TrainedMembers:
        """Calibration folds reuse the members' out-of-fold scores, which no member has overfitted to."""
        return self.trained

    def steps(self, evaluated: Sequence[Features]) -> dict[Stage, list[Step]]:
        steps: list[Step] = []
        for number, member in enumerate([] if self.is_fold else self.members):
            member_evaluated = [features.members[number] for features in evaluated]
            steps += [features.step for features in (member.data.features, *member_evaluated)]
            for stage_steps in member.steps(member_evaluated, with_folds=True).values():
                steps += stage_steps
        return {Stage.FIT: [*steps, *self.trained.out_of_fold, self.last_step]}

    def embeddings(self, features: Features, entries: Sequence[FeatureIndexEntry]) -> list[MemberScores]:
        """A session that the members were trained on gets its out-of-fold scores."""
        scores = _by_session(self.trained.out_of_fold) if features is self.data.features else {}
        unscored = {entry.session for entry in entries} - scores.keys()
        if sessions := [session for session in features.sessions if session.name in unscored]:
            for member, member_features in zip(self.members, features.members, strict=True):
                calibrator = member.calibrator.load()
                for row in member.raw_rows(member_features, sessions):
                    scores.setdefault(row.session.name, []).append(calibrator.apply(*row))
        return [scores[entry.session] for entry in entries]

    def notes(self) -> list[str]:
        names, scorer = [Path(path).name for path in self.options.members], self.last_step.load()
        weights = scorer.line.slopes if scorer.line else scorer.class_weights.scales if scorer.class_weights else None
        if weights is not None:
            names = [f"{name} (weight {weight:.2f})" for name, weight in zip(names, weights, strict=True)]
        return [f"Fused by the method '{scorer.method}': {', '.join(names)}."]
