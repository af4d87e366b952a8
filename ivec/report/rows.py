"""The rows of the results files, such as `dev.csv` and `dev_speakers.csv`."""

from collections.abc import Sequence
from typing import Any

from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.evaluation.predictions import Repeat
from ivec.report.context import Context
from ivec.report.table import csv_text
from ivec.systems.people import by_person

Row = dict[str, Any]


def session_rows(folds: Repeat, target: Target) -> list[Row]:
    """Return each session's score, with what the study's table says of it and any fold that held it out."""
    rows = [score.row() | _truth(session, target, fold.name) for fold in folds for session, score in fold.scored]
    return sorted(rows, key=lambda row: row["session"])


def person_rows(folds: Repeat, target: Target) -> list[Row]:
    """Return a row for each person and class, which counts its `sessions` in place of naming one."""
    rows = []
    for fold in folds:
        for (session, score), places in zip(fold.people, by_person(fold.held_out), strict=True):
            fields = {name: value for name, value in score.row().items() if name != "session"}
            rows.append({"speaker": None, "sessions": len(places)} | fields | _truth(session, target, fold.name))
    return sorted(rows, key=lambda row: (row["speaker"], str(row["label"])))


def _truth(session: Session, target: Target, fold: str) -> Row:
    """Where a cut-off defines the classes, a label is 0 or 1, as `decision` is. Elsewhere it is the class's name."""
    label: int | str | None = session.label
    if session.label is not None and target.cutoff is None:
        label = target.class_names[session.label]
    return {"speaker": session.speaker, "label": label, "score": session.score} | ({"fold": fold} if fold else {})


def results_csv(rows: Sequence[Row], context: Context) -> str:
    """Return the text of a results file. If the speech is synthetic, a last column says so in every row."""
    marker = {"synthetic": True} if context.synthetic else {}
    return csv_text([*rows[0], *marker], ([*row.values(), *marker.values()] for row in rows))
