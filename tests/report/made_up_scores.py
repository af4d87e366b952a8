"""Sessions and scores with a planted effect, for the tests of the report."""

from dataclasses import replace

import numpy as np

from ivec.corpus.session import Segment, Session
from ivec.evaluation.predictions import Round, Scored
from ivec.models.folds import speaker_folds
from ivec.systems.scores import SessionScore


def made_up(speakers=40, *, separation=2.0, seed=0, prefix="s"):
    """Every third speaker is positive. The classes' scores are `separation` standard deviations apart."""
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(speakers):
        label = int(index % 3 == 0)
        evidence = separation * (label - 0.5) + rng.normal()
        splices = evidence + 2 * rng.normal(size=9)
        session = Session(
            name=f"{prefix}{index}",
            speaker=f"{prefix}{index}",
            audio=None,
            duration=900,
            segments=(Segment(5, rng.uniform(100, 600), "words that stay private"),),
            speech_source="turns",
            label=label,
            score=float(10 * label + rng.integers(10)),
            gender="fm"[rng.integers(2)],
        )
        score = SessionScore(
            session=session.name,
            speech_seconds=50.0,
            splices=len(splices),
            speech_source="turns",
            llr=float(splices.sum()),
            calibrated_llr=2 * evidence,
            probability=float(1 / (1 + 2 * np.exp(-2 * evidence))),
            prior=1 / 3,
            decision=int(evidence > 0),
            severity=float(np.clip(9 + 3 * evidence, 0, 24)),
            splice_llrs=tuple(splices),
            splice_times=tuple(range(10, 100, 10)),
            embedding=tuple(rng.normal(size=6) + evidence),
        )
        rows.append(Scored(session, score))
    return rows


def held_out(rows, training=None):
    """Return the rows as a dev split, in the form that `evaluate` takes."""
    training = made_up(60, seed=99, prefix="t") if training is None else training
    return [[Round([row.session for row in training], rows)]]


def in_folds(rows, seed=0):
    """Return the rows as one repeat of a five-fold cross-validation."""
    folds = speaker_folds([r.session.speaker for r in rows], [r.session.label for r in rows], n_folds=5, seed=seed)
    placed = list(zip(rows, folds, strict=True))
    return [
        Round([row.session for row, fold in placed if fold != held], [row for row, fold in placed if fold == held])
        for held in range(5)
    ]


def with_sessions(rows, **fields):
    """Return the rows with these fields of their sessions replaced. A callable is given the row."""
    return [Scored(replace(row.session, **_values(fields, row)), row.score) for row in rows]


def with_scores(rows, **fields):
    return [Scored(row.session, replace(row.score, **_values(fields, row))) for row in rows]


def bare(rows):
    """Return the rows as a system would score them that has only a raw score and a decision."""
    absent = dict.fromkeys(("calibrated_llr", "probability", "prior", "severity"))
    return with_scores(rows, **absent, splice_llrs=(), splice_times=(), embedding=())


def _values(fields, row):
    return {name: value(row) if callable(value) else value for name, value in fields.items()}
