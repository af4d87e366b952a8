"""Scores of speaker-verification trials."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from ivec.corpus.session import Session
from ivec.errors import IvecError
from ivec.frontends.store import Features
from ivec.io.kaldi.trials import Trial, read_trials
from ivec.models.vectors import length_normalise, paired_products
from ivec.systems.ivector.trainer import IVectorTrainer
from ivec.systems.training import Training


def _enrolments(sessions: Sequence[Session]) -> dict[str, list[int]]:
    """A name is an utterance or, failing that, a speaker with all of their utterances."""
    speakers = defaultdict(list)
    for index, session in enumerate(sessions):
        speakers[session.speaker].append(index)
    return speakers | {session.name: [index] for index, session in enumerate(sessions)}


def read_dev_trials(path: Path, sessions: Sequence[Session]) -> list[Trial]:
    enrolments, utterances = _enrolments(sessions), {session.name for session in sessions}
    trials = read_trials(path, enrolments)
    speaker_of = {session.name: session.speaker for session in sessions}
    for trial in trials:
        if trial.test not in utterances:
            raise IvecError(f"{path}: {trial.test} is a speaker. The second field of a trial must be an utterance.")
        if trial.enrol not in utterances and speaker_of[trial.test] == trial.enrol:
            raise IvecError(
                f"{path}: {trial.test} is tested against the speaker {trial.enrol}, whose enrolment includes it. "
                "In dev/utt2spk, give test utterances another speaker than the enrolled ones, such as their own name."
            )
    return trials


def score_trials(training: Training, features: Features, trials: Sequence[Trial]) -> np.ndarray:
    vectors = length_normalise(
        np.array([found.embedding for _, found in training.evidence(features, features.sessions)])
    )
    enrolments = _enrolments(features.sessions)
    number = {name: index for index, name in enumerate(enrolments)}
    means = np.array([vectors[own].mean(axis=0) for own in enrolments.values()])
    pairs = np.array([(number[trial.enrol], enrolments[trial.test][0]) for trial in trials])
    if training.settings.plda.scoring == "cosine":
        return paired_products(length_normalise(means), vectors, pairs) / vectors.shape[1]
    counts = np.array([len(own) for own in enrolments.values()])
    return cast(IVectorTrainer, training.trainer).plda().trial_scores(means, counts, vectors, pairs)
