"""Kaldi's lists of speaker-verification trials."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ivec.errors import IvecError, listed
from ivec.io.kaldi.records import read_lines

_ANSWERS = {"target": True, "nontarget": False, "": None}


class Trial(NamedTuple):
    enrol: str
    test: str
    target: bool | None


def read_trials(path: Path, known_names: Iterable[str]) -> list[Trial]:
    """The trials in the file's order. None is ever dropped."""
    trials = []
    for number, line in enumerate(read_lines(path), 1):
        if fields := line.split():
            answer = fields[2].lower() if len(fields) == 3 else ""
            if len(fields) not in (2, 3) or answer not in _ANSWERS:
                raise IvecError(f"{path}, line {number} is {line[:80]!r}. Write: enrol test target (or nontarget)")
            trials.append(tuple.__new__(Trial, (fields[0], fields[1], _ANSWERS[answer])))  # twice as fast as Trial()
    if not trials:
        raise IvecError(f"{path} holds no trials. Write a line for each: enrol test target (or nontarget)")
    if missing := {trial[0] for trial in trials}.union([trial[1] for trial in trials]).difference(known_names):
        raise IvecError(
            f"{path} names {len(missing)} utterance(s) that are missing or excluded: {listed(missing)}. "
            "Add them to the data directory, or remove their trials."
        )
    return trials
