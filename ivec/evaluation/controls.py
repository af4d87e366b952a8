"""Controls, which are predictors that never hear the voice. A result counts only as far as it beats them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ivec.corpus.columns import cell_of, further_columns, is_numeric, number_in
from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.errors import IvecError
from ivec.evaluation.predictions import Predictions, Repeat, Round, Scored, float_array
from ivec.models.folds import speaker_weights
from ivec.systems.training_set import folds_of

FOLDS_WITHOUT_TRAINING_SET = 5
RECORDING = "recording"
MAX_DEVIATIONS = 3
RECORDING_PENALTY = 0.3  # in speakers per measurement

Conditions = Mapping[str, Sequence[float]]
"""Each session's measurements of its room and channel, by its name."""
Regression = Callable[[Sequence[Session], np.ndarray, Sequence[Session]], np.ndarray]
"""Learns from the training sessions and their centred targets, of shape (sessions, targets), and predicts the held-out
sessions' targets. It gives NaN for a session about which training taught it nothing."""


class Control(NamedTuple):
    key: str
    """Its key in `metrics.json`."""
    name: str
    """How the verdict and the tables call it."""
    judged_by: str
    """The metric on which the system has to beat it."""
    predict: Callable[[Sequence[Session], Sequence[Session]], Predictions]
    """Learns from the first sessions, and predicts the second."""
    is_confound: bool = False


class ControlResult(NamedTuple):
    control: Control
    repeats: list[Predictions]
    is_learned: bool
    """This is false if training taught it nothing about most of the sessions, as when they are from a new site."""


def run_controls(repeats: Sequence[Repeat], target: Target, conditions: Conditions) -> Iterator[ControlResult]:
    """Yield each control that has something to learn from in every fold, with its pooled predictions of each repeat."""
    sessions: dict[str, Session] = {}
    for repeat in repeats:
        for fold in repeat:
            sessions.update((session.name, session) for session in (*fold.training, *fold.held_out))
    for control in _applicable_controls(list(sessions.values()), target, conditions):
        pooled = [
            Predictions.concatenate([control.predict(fold.training, fold.held_out) for fold in repeat])
            for repeat in repeats
        ]
        outputs = [part.severities if control.judged_by == "rmse" else part.ranking for part in pooled]
        if all(output is not None and len(output) for output in outputs):
            unknown = fmean(np.isnan(output).mean() for output in outputs if output is not None)
            known = [
                part if part.ranking is None else replace(part, ranking=np.nan_to_num(part.ranking)) for part in pooled
            ]
            yield ControlResult(
                control, [_with_mean(part, repeat) for part, repeat in zip(known, repeats, strict=True)], unknown < 0.5
            )


def _with_mean(predictions: Predictions, repeat: Repeat) -> Predictions:
    """Where a control has no estimate, it answers with the training mean."""
    if predictions.severities is None:
        return predictions
    means = np.concatenate([np.full(len(fold.scored), _mean_score(fold.training)) for fold in repeat])
    return replace(predictions, severities=np.where(np.isnan(predictions.severities), means, predictions.severities))


def folds_within_split(rows: Sequence[Scored], seed: int) -> Repeat | None:
    """Divide the scored speakers into folds, so that controls can learn where a model came without its training set.

    The result is None if there are too few speakers.
    """
    sessions = [row.session for row in rows]
    try:
        fold_of_row = folds_of(sessions, [session.speaker for session in sessions], FOLDS_WITHOUT_TRAINING_SET, seed)
    except IvecError:
        return None
    folds = []
    for held_out_fold in sorted(set(fold_of_row)):
        training = [row.session for row, fold in zip(rows, fold_of_row, strict=True) if fold != held_out_fold]
        held_out = [row for row, fold in zip(rows, fold_of_row, strict=True) if fold == held_out_fold]
        folds.append(Round(training, held_out))
    return folds


def _applicable_controls(sessions: Sequence[Session], target: Target, conditions: Conditions) -> Iterator[Control]:
    confound, classes = partial(_confound, target), len(target.class_names)
    if classes:
        yield Control("majority_class", "the majority class", "macro_f1", partial(_constant_class, classes, None))
    if classes == 2:
        yield Control("everybody_positive", "everybody positive", "macro_f1", partial(_constant_class, classes, 1))
    yield Control("training_mean", "the training mean", "rmse", _training_mean)
    if conditions and all(session.name in conditions for session in sessions):
        yield confound(RECORDING, "the room and channel", _recording_regression(conditions))
    if len({session.gender for session in sessions} - {None}) > 1:
        yield confound("gender", "gender", _category_regression("gender"))
    amount = "length of the recording" if all(session.needs_vad for session in sessions) else "amount of speech"
    if len({round(session.seconds, 6) for session in sessions}) > 1:
        yield confound("speech_amount", amount, _linear_regression(lambda session: session.seconds))
    for column in further_columns(sessions):
        cells = {cell_of(session, column) for session in sessions}
        if len(cells) > 1:
            numbers = partial(_number_of, {cell: number_in(cell) for cell in cells}, column)
            regression = _linear_regression(numbers) if is_numeric(cells) else _category_regression(column)
            yield confound(f"column:{column}", column, regression)


def _number_of(numbers: Mapping[str, float | None], column: str, session: Session) -> float | None:
    return numbers[cell_of(session, column)]


def _constant_class(
    classes: int, label: int | None, training: Sequence[Session], held_out: Sequence[Session]
) -> Predictions:
    """Give every session this class or, without one, the commonest in training."""
    if label is None:
        counts = Counter(session.label for session in training if session.label is not None)
        if not counts:
            return Predictions(held_out)
        label = max(sorted(counts), key=counts.__getitem__)
    # The ranking is the same in every fold. A constant that differed between folds would get an AUC from them.
    ranking = np.zeros(len(held_out) if classes == 2 else (len(held_out), classes))
    return Predictions(held_out, ranking=ranking, decisions=np.full(len(held_out), label))


def _mean_score(sessions: Sequence[Session]) -> float:
    return float(np.mean([session.score for session in sessions if session.score is not None]))


def _training_mean(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
    if all(session.score is None for session in training):
        return Predictions(held_out)
    return Predictions(held_out, severities=np.full(len(held_out), _mean_score(training)))


def _confound(target: Target, key: str, name: str, regression: Regression) -> Control:
    """Return a control that regresses the label and the score on one property of the sessions."""
    classes = len(target.class_names)

    def predict(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
        ranking = decisions = severities = None
        labelled = [session for session in training if session.label is not None]
        if len({session.label for session in labelled}) > 1:
            # As the system does, this chooses the class that is likeliest relative to its share of the training set.
            # That share stays out of the ranking, so that folds can be pooled. Rounding keeps ties as ties.
            in_class = np.eye(classes)[np.array([session.label for session in labelled])]
            shares = in_class.mean(axis=0)
            excess = regression(labelled, in_class - shares, held_out).round(12)
            decisions = np.nan_to_num(excess / np.maximum(shares, 1e-9)).argmax(axis=1)
            ranking = excess[:, 1] if classes == 2 else excess
        if with_scores := [session for session in training if session.score is not None]:
            scores = float_array(session.score for session in with_scores)[:, None]
            severities = scores.mean() + regression(with_scores, scores - scores.mean(), held_out)[:, 0]
        return Predictions(held_out, ranking=ranking, decisions=decisions, severities=severities)

    judged_by = "rmse" if target.is_regression else "uar" if target.is_multiclass else "auc"
    return Control(key, f"{name} alone", judged_by, predict, is_confound=True)


def _category_regression(column: str) -> Regression:
    """Predict the mean target of the session's category, if training has seen that and another."""

    def regression(training: Sequence[Session], targets: np.ndarray, held_out: Sequence[Session]) -> np.ndarray:
        categories, index = np.unique([cell_of(part, column).casefold() for part in training], return_inverse=True)
        sums = np.zeros((len(categories), targets.shape[1]))
        np.add.at(sums, index, targets)
        # Each mean is shrunk towards zero with a prior count of one, so that a rare category is not certain.
        mean_of = dict(zip(categories, sums / (np.bincount(index)[:, None] + 1), strict=True)) if len(sums) > 1 else {}
        unknown = np.full(targets.shape[1], np.nan)
        means = [mean_of.get(cell_of(session, column).casefold(), unknown) for session in held_out]
        return np.reshape(means, (len(held_out), targets.shape[1]))

    return regression


def _linear_regression(value_of: Callable[[Session], float | None]) -> Regression:
    """Predict by a least-squares line. A missing value counts as the training mean."""

    def regression(training: Sequence[Session], targets: np.ndarray, held_out: Sequence[Session]) -> np.ndarray:
        values = float_array(map(value_of, training))
        known = np.isfinite(values)
        values, targets = values[known], targets[known]
        if len(values) == 0 or np.allclose(values, values[0], rtol=1e-9, atol=0):
            return np.full((len(held_out), targets.shape[1]), np.nan)
        centred = values - values.mean()
        slopes = centred @ targets / (centred @ centred)
        return np.outer(np.nan_to_num(float_array(map(value_of, held_out)) - values.mean()), slopes)

    return regression


def _recording_regression(conditions: Conditions) -> Regression:
    """Predict by a ridge regression on the standardised measurements, with most weight on those that matter most."""

    def regression(training: Sequence[Session], targets: np.ndarray, held_out: Sequence[Session]) -> np.ndarray:
        seen = np.array([conditions[session.name] for session in training])
        unseen = np.reshape([conditions[session.name] for session in held_out], (len(held_out), seen.shape[1]))
        mean, deviation = seen.mean(axis=0), seen.std(axis=0) + 1e-6
        seen, unseen = (np.clip((part - mean) / deviation, -MAX_DEVIATIONS, MAX_DEVIATIONS) for part in (seen, unseen))
        # One measurement, such as the bandwidth, may say everything. The others' noise must not drown it.
        relevance = np.abs(seen.T @ targets).max(axis=1)
        scales = relevance / (relevance.max() or 1)
        weighted = (seen * scales).T * speaker_weights([session.speaker for session in training])
        scatter = weighted @ (seen * scales) + RECORDING_PENALTY * len(scales) * np.eye(len(scales))
        return unseen * scales @ np.linalg.solve(scatter, weighted @ targets)

    return regression
