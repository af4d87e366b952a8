"""A permutation test of how often chance alone ranks the sessions as well as the system does."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ivec.corpus.session import Session
from ivec.evaluation.predictions import Predictions, float_array
from ivec.metrics import auc

PERMUTATIONS = 1999
SIGNIFICANCE = 0.05
_TIE_TOLERANCE = 1e-12  # Sums of equal AUCs can differ by rounding.


def beats_chance(test: Mapping[str, Any]) -> bool:
    """Return whether the result of `permutation_test` is significant."""
    return test["p_value"] is not None and test["p_value"] < SIGNIFICANCE


def permutation_test(repeats: Sequence[Predictions], seed: int) -> dict[str, Any]:
    """Test the AUC against chance. The scores stay fixed, and the labels are permuted among the speakers.

    Parameters
    ----------
    repeats : sequence of Predictions
        The AUC is averaged over these, with the same permutations in each.
    seed : int
        Seeds the permutations.

    Returns
    -------
    dict
        Its `p_value` is one-sided, and is None unless there are sessions of both classes.
    """
    labelled: dict[str, Session] = {}
    for repeat in repeats:
        labelled.update((session.name, session) for session in repeat.sessions if session.label is not None)
    p_value = None
    if len({session.label for session in labelled.values()}) > 1:
        column_of = {name: column for column, name in enumerate(sorted(labelled))}
        labellings = _permute_labels([labelled[name] for name in column_of], np.random.default_rng(seed))
        summed_aucs = np.zeros(len(labellings))
        for repeat in repeats:
            assert repeat.ranking is not None
            columns = [column_of[session.name] for session in repeat.sessions if session.label is not None]
            summed_aucs += np.nan_to_num(auc(labellings[:, columns], repeat.ranking[~np.isnan(repeat.labels)]))
        p_value = float(np.mean(summed_aucs >= summed_aucs[0] - _TIE_TOLERANCE))
    return {"metric": "auc", "p_value": p_value, "permutations": PERMUTATIONS}


def _permute_labels(sessions: Sequence[Session], rng: np.random.Generator) -> np.ndarray:
    """Return the true labels in the first row, followed by a row for each permutation.

    Speakers of one class exchange their labels whole. A speaker with both labels has them shuffled among their own
    sessions.
    """
    truth = float_array(session.label for session in sessions).astype(bool)
    columns_of_speaker = defaultdict(list)
    for column, session in enumerate(sessions):
        columns_of_speaker[session.speaker].append(column)
    labellings = np.tile(truth, (PERMUTATIONS + 1, 1))
    permuted = labellings[1:]
    one_class_speakers = []
    for columns in columns_of_speaker.values():
        if len(set(truth[columns])) > 1:
            permuted[:, columns] = rng.permuted(permuted[:, columns], axis=1)
        else:
            one_class_speakers.append(columns)
    speaker_labels = rng.permuted(permuted[:, [columns[0] for columns in one_class_speakers]], axis=1)
    for speaker, columns in enumerate(one_class_speakers):
        permuted[:, columns] = speaker_labels[:, speaker, None]
    return labellings
