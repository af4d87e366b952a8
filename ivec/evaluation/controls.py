"""Predictors that never hear the voice. A result counts only as far as it beats them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.evaluation.predictions import Predictions, Round, Scored, column
from ivec.io.text_tables import is_missing
from ivec.models.folds import speaker_folds

MOST_CODES = 5
"""A column with no more distinct numbers than this holds codes, such as sites 1 to 3."""

Predictor = Callable[[Sequence[Session], Sequence[Session]], Predictions]
"""From training sessions and held-out sessions to answers about the held-out ones."""


class Control(NamedTuple):
    key: str
    name: str
    judged_by: str
    repeats: list[Predictions]


def controls(repeats: Sequence[Sequence[Round]]) -> Iterator[Control]:
    """Each control that every round's training sessions can teach, with its answers pooled within each repeat."""
    rounds = [one for repeat in repeats for one in repeat]
    sessions = [session for one in rounds for session in (*one.training, *(row.session for row in one.scored))]
    for key, name, judged_by, predict in _predictors(list({session.name: session for session in sessions}.values())):
        pooled = [
            _pool([predict(one.training, [row.session for row in one.scored]) for one in repeat]) for repeat in repeats
        ]
        if all(repeat.decisions is not None or repeat.severities is not None for repeat in pooled):
            yield Control(key, name, judged_by, pooled)


def own_folds(rows: Sequence[Scored], seed: int) -> list[Round] | None:
    """Rounds that teach the controls from other speakers of the same split, for a model that came without data."""
    try:
        speakers, labels = [row.session.speaker for row in rows], [row.session.label or 0 for row in rows]
        placed = list(zip(rows, speaker_folds(speakers, labels, n_folds=5, seed=seed), strict=True))
    except IvecError:
        return None
    return [
        Round([row.session for row, fold in placed if fold != held], [row for row, fold in placed if fold == held])
        for held in sorted({fold for _, fold in placed})
    ]


def _predictors(sessions: Sequence[Session]) -> Iterator[tuple[str, str, str, Predictor]]:
    yield "majority_class", "the majority class", "macro_f1", _majority_class
    yield "everybody_positive", "everybody positive", "macro_f1", _everybody_positive
    yield "training_mean", "the training mean", "rmse", _training_mean
    if len({session.gender for session in sessions} - {None}) > 1:
        yield "gender", "gender alone", "auc", partial(_from_category, lambda session: session.gender or "")
    amount = "length of the recording" if all(session.needs_vad for session in sessions) else "amount of speech"
    yield "speech_amount", f"{amount} alone", "auc", partial(_from_number, lambda session: session.seconds)
    for name in sorted({name for session in sessions for name in session.extras}):
        cells = {_cell(name, session) for session in sessions}
        if len(cells) > 1:
            yield f"column:{name}", f"{name} alone", "auc", _column_predictor(name, cells - {""})


def _cell(name: str, session: Session) -> str:
    text = session.extras.get(name, "").strip()
    return "" if is_missing(text) or text == "." else text


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def _column_predictor(name: str, cells: set[str]) -> Predictor:
    numbers = int(np.isfinite(column(map(_number, cells))).sum())
    # A stray "unknown" among ages is a gap, and no reason to take every age for a category.
    if numbers > max(MOST_CODES, len(cells) / 2):
        return partial(_from_number, lambda session: _number(_cell(name, session)))
    return partial(_from_category, partial(_cell, name))


def _pool(folds: Sequence[Predictions]) -> Predictions:
    def joined(name: str) -> np.ndarray | None:
        parts = [getattr(fold, name) for fold in folds]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    sessions = [session for fold in folds for session in fold.sessions]
    return Predictions(sessions, **{name: joined(name) for name in ("ranking", "decisions", "llrs", "severities")})


def _constant_decision(held_out: Sequence[Session], decision: bool) -> Predictions:
    # The ranking is the same in every fold: a constant that differed between folds would get an AUC from them.
    return Predictions(held_out, ranking=np.zeros(len(held_out)), decisions=np.full(len(held_out), decision))


def _everybody_positive(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
    return _constant_decision(held_out, True)


def _majority_class(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
    labels = [session.label for session in training if session.label is not None]
    return _constant_decision(held_out, 2 * sum(labels) > len(labels)) if labels else Predictions(held_out)


def _training_mean(training: Sequence[Session], held_out: Sequence[Session]) -> Predictions:
    ratings = [session.score for session in training if session.score is not None]
    return Predictions(held_out, severities=np.full(len(held_out), np.mean(ratings)) if ratings else None)


def _learn(
    training: Sequence[Session],
    held_out: Sequence[Session],
    departure: Callable[[Sequence[Session], np.ndarray], np.ndarray],
) -> Predictions:
    """Regress the label and the rating. `departure` predicts how far each held-out session is from the mean."""
    labelled = [session for session in training if session.label is not None]
    labels = column(session.label for session in labelled)
    if len(set(labels)) < 2:
        return Predictions(held_out)
    # Like the system, call a session positive where it is likelier to be so than the training prevalence.
    # The prevalence stays out of the ranking, so that folds can be pooled; rounding keeps ties as ties.
    ranking = departure(labelled, labels - labels.mean()).round(12)
    rated = [session for session in training if session.score is not None]
    ratings = column(session.score for session in rated)
    severities = ratings.mean() + departure(rated, ratings - ratings.mean()) if rated else None
    return Predictions(held_out, ranking=ranking, decisions=ranking > 0, severities=severities)


def _from_category(
    category: Callable[[Session], str], training: Sequence[Session], held_out: Sequence[Session]
) -> Predictions:
    def departure(taught: Sequence[Session], targets: np.ndarray) -> np.ndarray:
        names, place = np.unique([category(session) for session in taught], return_inverse=True)
        # One imagined average session in each category keeps a rare one from being certain.
        means = dict(zip(names, np.bincount(place, targets) / (np.bincount(place) + 1), strict=True))
        return column(means.get(category(session), 0) for session in held_out)

    return _learn(training, held_out, departure)


def _from_number(
    number: Callable[[Session], float], training: Sequence[Session], held_out: Sequence[Session]
) -> Predictions:
    def departure(taught: Sequence[Session], targets: np.ndarray) -> np.ndarray:
        values = column(map(number, taught))
        known = np.isfinite(values)
        if not known.any() or np.allclose(values[known], values[known][0], rtol=1e-9, atol=0):
            return np.zeros(len(held_out))
        centre = values[known].mean()
        centred = values[known] - centre
        slope = centred @ targets[known] / (centred @ centred)
        return slope * np.nan_to_num(column(map(number, held_out)) - centre, posinf=0, neginf=0)

    return _learn(training, held_out, departure)
