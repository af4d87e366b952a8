"""Says what is predicted for a session, and how many speakers it takes to learn that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ivec.corpus.session import Session
from ivec.errors import IvecError

Task = Literal["depression", "classification", "regression", "verification"]

DEFAULT_FOLDS = 5
"""Cross-validation and calibration have this many folds by default."""
MAX_CLASSES = 100
FEWEST_SPEAKERS_FOR_REGRESSION = 4


@dataclass(frozen=True, kw_only=True)
class Target:
    """What is predicted: named classes, a number such as a questionnaire's score, or both.

    Attributes
    ----------
    class_names : tuple of str
        A session's `label` is an index into these. There are none where only a number is predicted.
    score_range : tuple of float, or None
        The lowest and the highest value that a session's `score` can have, or None where there is no limit.
    cutoff : float or None
        The lowest score of the second class, where the score decides between two classes.
    column : str
        The column of the study's table that is predicted. It is empty for the columns `label` and `score`.
    """

    class_names: tuple[str, ...] = ()
    score_range: tuple[float, float] | None = None
    cutoff: float | None = None
    column: str = ""

    @property
    def is_regression(self) -> bool:
        return not self.class_names

    @property
    def is_multiclass(self) -> bool:
        return len(self.class_names) > 2

    @property
    def score_name(self) -> str:
        """What the study calls the number that is predicted."""
        return self.column or "score"

    def label_of(self, score: float | None) -> int | None:
        """Return the class that a score implies, if any."""
        if score is None or self.cutoff is None:
            return None
        return int(score >= self.cutoff)

    def is_known_for(self, session: Session) -> bool:
        """Tell whether a session has the label, or in a regression the score, that training needs."""
        return (session.score if self.is_regression else session.label) is not None


TWO_CLASSES = Target(class_names=("negative", "positive"))


def fewest_speakers_per_class(nested_folds: Sequence[int]) -> int:
    """Return how many training speakers each class needs, if they are divided into folds, and folds within those.

    `nested_folds` has the number of folds at each level, from the outermost. The innermost model needs one speaker
    of each class. A level has no more folds than the smallest class has speakers, and divides each class evenly.
    """
    needed = 1
    for folds in reversed(nested_folds):
        speakers = needed + 1
        while speakers - math.ceil(speakers / min(folds, speakers)) < needed:
            speakers += 1
        needed = speakers
    return max(needed, 2)  # With one speaker, a model would learn the voice and not the class.


def check_enough_speakers(
    splits: Mapping[str, Sequence[Session]],
    target: Target,
    *,
    cv_folds: int = DEFAULT_FOLDS,
    training_folds: Sequence[int] = (DEFAULT_FOLDS,),
    groups: Mapping[str, str] | None = None,
) -> None:
    """Refuse a training set that a run would fail on. By default a class needs 2 speakers, or 3 without a dev split.

    Parameters
    ----------
    splits : mapping of str to sequence of Session
        The corpus's sessions, by split.
    target : Target
        Each of its classes is checked. A regression needs 4 speakers, or 8 without a dev split.
    cv_folds : int
        A corpus without a dev split is evaluated by cross-validation with this many folds.
    training_folds : sequence of int
        The nested folds that one training makes: those of calibration, if it is used, and then any that the system
        cannot do without.
    groups : mapping of str to str, optional
        The result of `leakage.speaker_groups`. The speakers of one group count as one.
    """
    needed_with_dev = fewest_speakers_per_class(training_folds)
    needed = needed_with_dev if splits.get("dev") else fewest_speakers_per_class([cv_folds, *training_folds])
    training = splits.get("train", ())
    if target.is_regression:
        needed_with_dev = FEWEST_SPEAKERS_FOR_REGRESSION
        needed = needed_with_dev if splits.get("dev") else 2 * needed_with_dev
        speakers_of = {f"with a {target.score_name}": {part.speaker for part in training if part.score is not None}}
        if len({session.score for session in training}) == 1:
            raise IvecError(f"Every training session has the same {target.score_name}. Check that column.")
    else:
        speakers_of = {
            f"of the class {name!r}": {session.speaker for session in training if session.label == label}
            for label, name in enumerate(target.class_names)
        }
    check = "the labels and corpus.cutoff" if target.cutoff is not None else "the table"
    for which, speakers in sorted(speakers_of.items(), key=lambda item: len(item[1])):
        if not speakers:
            raise IvecError(f"The training set has no session {which}. Add some, or check {check}.")
        count = len({groups[speaker] for speaker in speakers} if groups else speakers)
        if count >= needed:
            continue
        message = f"The training set has {count} speaker(s) {which}, and needs {needed} or more"
        if needed > needed_with_dev:
            message += ", because a corpus without a dev split is evaluated by cross-validation"
        if count < len(speakers):
            message += ". Speakers who share a recording count as one"
        raise IvecError(f"{message}. Add speakers, or check {check}.")
