"""Controls, which are predictors that never hear the voice. A result counts only as far as it beats them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.evaluation.predictions import Predictions, Repeat, Round, Scored, float_array
from ivec.io.text_tables import is_missing
from ivec.models.folds import speaker_folds

MAX_CATEGORY_CODES = 5
"""A column with no more distinct numbers than this holds codes, such as sites 1 to 3."""
FOLDS_WITHOUT_TRAINING_SET = 5

Regression = Callable[[Sequence[Session], np.ndarray, Sequence[Session]], np.ndarray]
"""Learns from the training sessions and their centred targets, and predicts the held-out sessions' targets."""


class Control(NamedTuple):
    key: str
    """Its key in `metrics.json`."""
    name: str
    """How the verdict and the tables call it."""
    judged_by: str
    """The metric on which the system has to beat it."""
    predict: Callable[[Sequence[Session], Sequence[Session]], Predictions]
    """Learns from the first sessions, and predicts the second."""


def run_controls(repeats: Sequence[Repeat]) -> Iterator[tuple[Control, list[Predictions]]]:
    """Yield each control that can be learned in every fold, with its pooled predictions for each repeat."""
    sessions: dict[str, Session] = {}
    for repeat in repeats:
        for fold in repeat:
            sessions.update((session.name, session) for session in (*fold.training, *fold.held_out))
    for control in _applicable_controls(list(sessions.values())):
        predictions = []
        for repeat in repeats:
            by_fold = [control.predict(fold.training, fold.held_out) for fold in repeat]
            predictions.append(Predictions.concatenate(by_fold))
        if all(pooled.decisions is not None or pooled.severities is not None for pooled in predictions):
            yield control, predictions


def folds_within_split(rows: Sequence[Scored], seed: int) -> Repeat | None:
    """Divide the scored speakers into folds, so that controls can learn where a model came without its training set.

    The result is None if there are too few speakers.
    """
    speakers = [row.session.speaker for row in rows]
    labels = [row.session.label or 0 for row in rows]
    try:
        fold_of_row = speaker_folds(speakers, labels, n_folds=FOLDS_WITHOUT_TRAINING_SET, seed=seed)
    except IvecError:
        return None
    folds = []
    for held_out_fold in sorted(set(fold_of_row)):
        training = [row.session for row, fold in zip(rows, fold_of_row, strict=True) if fold != held_out_fold]
        held_out = [row for row, fold in zip(rows, fold_of_row, strict=True) if fold == held_out_fold]
        folds.append(Round(training, held_out))
    return folds


def _applicable_controls(sessions: Sequence[Session]) -> Iterator[Control]:
    yield Control("majority_class", "the majority class", "macro_f1", _majority_class)
    yield Control("everybody_positive", "everybody positive", "macro_f1", _everybody_positive)
    yield Control("training_mean", "the training mean", "rmse", _training_mean)
    if len({session.gender for session in sessions} - {None}) > 1:
        yield _confound("gender", "gender", _category_regression(lambda session: session.gender or ""))
    amount = "length of the recording" if all(session.needs_vad for session in sessions) else "amount of speech"
    yield _confound("speech_amount", amount, _linear_regression(lambda session: session.seconds))
    for column in sorted({column for session in sessions for column in session.extras}):
        cells = {_cell(column, session) for session in sessions}
        if len(cells) > 1:
            yield _confound(f"column:{column}", column, _column_regression(column, cells - {""}))


def _constant_decision(held_out: Sequence[Session], decision: bool) -> Predictions:
    # The ranking is the same in every fold. A constant that differed between folds would get an AUC from them.
    return Predictions(held_out, ranking=np.zeros(len(held_out)), decisions=np.full(len(held_out), decision))


def _everybody_positive(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
    return _constant_decision(held_out, True)


def _majority_class(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
    labels = [session.label for session in training if session.label is not None]
    if not labels:
        return Predictions(held_out)
    return _constant_decision(held_out, sum(labels) > len(labels) / 2)


def _training_mean(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
    scores = [session.score for session in training if session.score is not None]
    if not scores:
        return Predictions(held_out)
    return Predictions(held_out, severities=np.full(len(held_out), np.mean(scores)))


def _confound(key: str, name: str, regression: Regression) -> Control:
    """Return a control that regresses the label and the score on one property of the sessions."""

    def predict(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
        labelled = [session for session in training if session.label is not None]
        labels = float_array(session.label for session in labelled)
        if len(set(labels)) < 2:
            return Predictions(held_out)
        # As the system does, this calls a session positive where that is likelier than the training prevalence.
        # The prevalence stays out of the ranking, so that folds can be pooled. Rounding keeps ties as ties.
        ranking = regression(labelled, labels - labels.mean(), held_out).round(12)
        severities = None
        if with_scores := [session for session in training if session.score is not None]:
            scores = float_array(session.score for session in with_scores)
            severities = scores.mean() + regression(with_scores, scores - scores.mean(), held_out)
        return Predictions(held_out, ranking=ranking, decisions=ranking > 0, severities=severities)

    return Control(key, f"{name} alone", "auc", predict)


def _category_regression(category_of: Callable[[Session], str]) -> Regression:
    """Predict the mean target of the session's category, or zero for a category that training never saw."""

    def regression(training: Sequence[Session], targets: np.ndarray, held_out: Sequence[Session]) -> np.ndarray:
        categories, index = np.unique([category_of(session) for session in training], return_inverse=True)
        # Each mean is shrunk towards zero with a prior count of one, so that a rare category is not certain.
        means = np.bincount(index, weights=targets) / (np.bincount(index) + 1)
        mean_of = dict(zip(categories, means, strict=True))
        return float_array(mean_of.get(category_of(session), 0) for session in held_out)

    return regression


def _linear_regression(value_of: Callable[[Session], float]) -> Regression:
    """Predict by a least-squares line. A missing value counts as the training mean."""

    def regression(training: Sequence[Session], targets: np.ndarray, held_out: Sequence[Session]) -> np.ndarray:
        values = float_array(map(value_of, training))
        known = np.isfinite(values)
        values, targets = values[known], targets[known]
        if len(values) == 0 or np.allclose(values, values[0], rtol=1e-9, atol=0):
            return np.zeros(len(held_out))
        centred = values - values.mean()
        slope = centred @ targets / (centred @ centred)
        return slope * np.nan_to_num(float_array(map(value_of, held_out)) - values.mean(), posinf=0, neginf=0)

    return regression


def _column_regression(column: str, distinct_cells: set[str]) -> Regression:
    """Take a column of the study's table as numeric or as categorical, by what its cells hold."""
    distinct_numbers = np.isfinite(float_array(map(_parse_number, distinct_cells))).sum()
    # A stray "unknown" among ages is a missing value, and no reason to take every age for a category.
    if distinct_numbers > max(MAX_CATEGORY_CODES, len(distinct_cells) / 2):
        return _linear_regression(lambda session: _parse_number(_cell(column, session)))
    return _category_regression(partial(_cell, column))


def _cell(column: str, session: Session) -> str:
    """Return the session's text in that column, which is empty for any way of writing a missing value."""
    text = session.extras.get(column, "").strip()
    return "" if is_missing(text) or text == "." else text


def _parse_number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan
