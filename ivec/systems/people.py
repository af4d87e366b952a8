"""Pooling the evidence of a person's several recordings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ivec.corpus.session import Session
from ivec.systems.scores import RawScore


class RawRow(NamedTuple):
    """A session with the amount of its speech, and its score before calibration."""

    session: Session
    seconds: float
    raw: RawScore


def by_person(sessions: Sequence[Session]) -> list[list[int]]:
    """Return the places of each person's sessions of one class or, in a regression, of one score."""
    places = defaultdict(list)
    for place, session in enumerate(sessions):
        places[session.speaker, session.score if session.label is None else session.label].append(place)
    return list(places.values())


def pooled_sessions(sessions: Sequence[Session]) -> list[Session]:
    """Return one session for each group of `by_person`. It has their mean score, and the columns that they share."""
    pooled = []
    for places in by_person(sessions):
        first, *others = group = [sessions[place] for place in places]
        scores = [session.score for session in group if session.score is not None]
        shared = {
            column: cell
            for column, cell in first.extras.items()
            if all(cell == other.extras.get(column) for other in others)
        }
        segments = tuple(chain.from_iterable(session.segments for session in group))
        pooled.append(replace(first, segments=segments, score=fmean(scores) if scores else None, extras=shared))
    return pooled


def pooled_rows(rows: Sequence[RawRow]) -> list[RawRow]:
    """Score each of `pooled_sessions` as if its recordings were one: sums add up, and means are weighted by time."""
    sessions = [row.session for row in rows]
    return [
        RawRow(session, sum(rows[place].seconds for place in places), _pooled_score([rows[place] for place in places]))
        for session, places in zip(pooled_sessions(sessions), by_person(sessions), strict=True)
    ]


def _pooled_score(rows: Sequence[RawRow]) -> RawScore:
    def mean(values: list[Any]) -> Any:
        if any(value is None for value in values):
            return None
        return np.average(values, axis=0, weights=[row.seconds + 1e-6 for row in rows])

    raws = [row.raw for row in rows]
    return RawScore(
        llr=None if raws[0].llr is None else np.sum([raw.llr for raw in raws], axis=0),
        mean_llr=mean([raw.mean_llr for raw in raws]),
        severity=mean([raw.severity for raw in raws]),
        splice_times=np.concatenate([raw.splice_times for raw in raws]),
    )
