"""Says what is predicted for a session, and how many speakers it takes to learn that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ivec.corpus.session import Session
from ivec.errors import IvecError

DEFAULT_FOLDS = 5
"""Cross-validation and calibration have this many folds by default."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """What is predicted: named classes, a number such as a questionnaire's score, or both.

    Attributes
    ----------
    class_names : tuple of str
        A session's `label` is an index into these. There are none where only a number is predicted.
    score_range : tuple of float, or None
        The lowest and the highest value of a session's `score`, or None where only a class is predicted.
    cutoff : float or None
        The lowest score of the second class, where the score decides between two classes.
    """

    class_names: tuple[str, ...] = ()
    score_range: tuple[float, float] | None = None
    cutoff: float | None = None

    def label_of(self, score: float | None) -> int | None:
        """Return the class that a score implies, if any."""
        if score is None or self.cutoff is None:
            return None
        return int(score >= self.cutoff)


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
        Each of its classes is checked.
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
    speakers_of = {
        class_name: {session.speaker for session in splits.get("train", ()) if session.label == label}
        for label, class_name in enumerate(target.class_names)
    }
    for class_name, speakers in sorted(speakers_of.items(), key=lambda item: len(item[1])):
        if not speakers:
            raise IvecError(
                f"The training set has no session of the class {class_name!r}. "
                "Add some, or check the labels and corpus.cutoff."
            )
        count = len({groups[speaker] for speaker in speakers} if groups else speakers)
        if count >= needed:
            continue
        message = f"The training set has {count} speaker(s) of the class {class_name!r}, and needs {needed} or more"
        if needed > needed_with_dev:
            message += ", because a corpus without a dev split is evaluated by cross-validation"
        if count < len(speakers):
            message += ". Speakers who share a recording count as one"
        raise IvecError(f"{message}. Add speakers, or check the labels and corpus.cutoff.")
