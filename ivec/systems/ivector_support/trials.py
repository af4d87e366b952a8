"""Speaker verification: reading the trials of `dev/trials`, and scoring them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.io.kaldi.trials import Trials, read_trials
from ivec.models.calibration import LinearModel
from ivec.models.plda import TwoCovariancePlda
from ivec.models.vectors import length_normalise, paired_products
from ivec.models.verification import trial_factors


class TrialScores(NamedTuple):
    raw: np.ndarray
    calibration: LinearModel | None

    @property
    def calibrated(self) -> np.ndarray | None:
        return self.calibration(self.raw[:, None]) if self.calibration else None


def _enrolments(sessions: Sequence[Session]) -> dict[str, list[int]]:
    """Map each name to its sessions. A name is an utterance or, failing that, a speaker with all their utterances.

    The utterances come first, in their own order.
    """
    speakers = defaultdict(list)
    for index, session in enumerate(sessions):
        speakers[session.speaker].append(index)
    utterances = {session.name: [index] for index, session in enumerate(sessions)}
    return utterances | {name: rows for name, rows in speakers.items() if name not in utterances}


def read_dev_trials(path: Path, sessions: Sequence[Session]) -> Trials:
    names = list(_enrolments(sessions))
    trials = read_trials(path, names)
    enrolled, tested = trials.pairs.T
    if tested.max() >= len(sessions):
        raise IvecError(
            f"{path}: {names[tested.max()]} is a speaker. The second field of a trial must be an utterance."
        )
    number_of = {name: number for number, name in enumerate(names)}
    speakers = np.array([number_of[session.speaker] for session in sessions])
    if (is_own := (enrolled >= len(sessions)) & (speakers[tested] == enrolled)).any():
        speaker, test = (names[number] for number in trials.pairs[is_own.argmax()])
        raise IvecError(
            f"{path}: {test} is tested against the speaker {speaker}, whose enrolment includes it. "
            "In dev/utt2spk, give test utterances another speaker than the enrolled ones, such as their own name."
        )
    return trials


def score_trials(
    trials: Trials, sessions: Sequence[Session], ivectors: np.ndarray, plda: TwoCovariancePlda | None
) -> np.ndarray:
    """Return each trial's PLDA log-likelihood ratio or, without `plda`, its cosine. Each session has one i-vector."""
    ivectors = length_normalise(ivectors)
    enrolments = _enrolments(sessions).values()
    means = np.array([ivectors[rows].mean(axis=0) for rows in enrolments])
    counts = np.array([len(rows) for rows in enrolments])
    return paired_products(*trial_factors(plda, means, counts, ivectors), trials.pairs)
