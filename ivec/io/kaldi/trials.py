"""Reads Kaldi's lists of speaker-verification trials."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ivec.errors import IvecError, listed
from ivec.io.kaldi.records import read_lines

_ANSWERS = {"target": True, "nontarget": False, "": None}


class Trial(NamedTuple):
    """One question of whether two names belong to the same speaker.

    Attributes
    ----------
    enrol
        The enrolled speaker or utterance.
    test
        The test utterance.
    target
        The right answer, or None if the list gives none.
    """

    enrol: str
    test: str
    target: bool | None


def read_trials(path: Path, known_names: Iterable[str]) -> list[Trial]:
    """Return all trials in the file's order.

    Parameters
    ----------
    path
        The list, with a line `enrol test [target|nontarget]` for each trial.
    known_names
        The utterances and speakers that exist. A trial of any other name is refused, and never dropped.
    """
    trials = []
    for number, line in enumerate(read_lines(path), 1):
        if fields := line.split():
            answer = fields[2].lower() if len(fields) == 3 else ""
            if len(fields) not in (2, 3) or answer not in _ANSWERS:
                raise IvecError(f"{path}, line {number} is {line[:80]!r}. Write: enrol test target (or nontarget)")
            trials.append(tuple.__new__(Trial, (fields[0], fields[1], _ANSWERS[answer])))  # Trial() is twice as slow.
    if not trials:
        raise IvecError(f"{path} holds no trials. Write a line for each: enrol test target (or nontarget)")
    names = {trial.enrol for trial in trials} | {trial.test for trial in trials}
    if missing := names.difference(known_names):
        raise IvecError(
            f"{path} names {len(missing)} utterance(s) that are missing or excluded: {listed(missing)}. "
            "Add them to the data directory, or remove their trials."
        )
    return trials
