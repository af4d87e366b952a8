"""Speaker verification: reading the trials of `dev/trials`, and scoring them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.io.kaldi.trials import Trial, read_trials
from ivec.models.plda import TwoCovariancePlda
from ivec.models.vectors import length_normalise, paired_products


def _enrolments(sessions: Sequence[Session]) -> dict[str, list[int]]:
    """Map each name to its sessions. A name is an utterance or, failing that, a speaker with all their utterances."""
    speakers = defaultdict(list)
    for index, session in enumerate(sessions):
        speakers[session.speaker].append(index)
    return speakers | {session.name: [index] for index, session in enumerate(sessions)}


def read_dev_trials(path: Path, sessions: Sequence[Session]) -> list[Trial]:
    trials = read_trials(path, _enrolments(sessions))
    speaker_of = {session.name: session.speaker for session in sessions}
    for trial in trials:
        if trial.test not in speaker_of:
            raise IvecError(f"{path}: {trial.test} is a speaker. The second field of a trial must be an utterance.")
        if trial.enrol not in speaker_of and speaker_of[trial.test] == trial.enrol:
            raise IvecError(
                f"{path}: {trial.test} is tested against the speaker {trial.enrol}, whose enrolment includes it. "
                "In dev/utt2spk, give test utterances another speaker than the enrolled ones, such as their own name."
            )
    return trials


def score_trials(
    trials: Sequence[Trial], sessions: Sequence[Session], ivectors: np.ndarray, plda: TwoCovariancePlda | None
) -> np.ndarray:
    """Return each trial's PLDA log-likelihood ratio or, without `plda`, its cosine. Each session has one i-vector."""
    ivectors = length_normalise(ivectors)
    enrolments = _enrolments(sessions)
    number_of = {name: number for number, name in enumerate(enrolments)}
    means = np.array([ivectors[rows].mean(axis=0) for rows in enrolments.values()])
    pairs = np.array([(number_of[trial.enrol], enrolments[trial.test][0]) for trial in trials])
    if plda is None:
        return paired_products(length_normalise(means), ivectors, pairs) / ivectors.shape[1]
    counts = np.array([len(rows) for rows in enrolments.values()])
    return plda.trial_scores(means, counts, ivectors, pairs)
