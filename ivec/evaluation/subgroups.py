"""The result in each subgroup that a column of the study's table makes, and within those subgroups together."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ivec import metrics
from ivec.corpus.columns import categories_of, further_columns, is_numeric, natural_order, number_in
from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.evaluation.bootstrap import SpeakerBootstrap, summarise
from ivec.evaluation.labels import GENDERS
from ivec.evaluation.measures import RowsByRepeat, measure_rows
from ivec.evaluation.predictions import Predictions

MAX_SUBGROUPS = 100
FEWEST_PER_SUBGROUP = 2  # on average; a column of names or dates makes no subgroups
MAX_BANDS, SESSIONS_PER_BAND = 5, 20

Subgroups = dict[str, set[str]]
"""The names of the sessions in each subgroup."""


def subgroup_results(rows: RowsByRepeat, target: Target, bootstrap: SpeakerBootstrap, seed: int) -> dict[str, Any]:
    """Return the keys `by_gender`, `by_column` and `within_strata` of `metrics.json`."""
    sessions = list({row.session.name: row.session for repeat in rows for row in repeat}.values())
    by_column, within = {}, {}
    for column in ("gender", *further_columns(sessions)):
        subgroups = _subgroups(sessions, column)
        if column != "gender" and not 2 <= len(subgroups) <= min(MAX_SUBGROUPS, len(sessions) / FEWEST_PER_SUBGROUP):
            continue
        parts = {
            name: [[row for row in repeat if row.session.name in members] for repeat in rows]
            for name, members in subgroups.items()
        }
        parts = {name: part for name, part in parts.items() if all(part)}
        by_column[column] = {name: measure_rows(part, target, seed) for name, part in parts.items()}
        if len(parts) > 1:
            by_repeat = [_within(strata, bootstrap) for strata in zip(*parts.values(), strict=True)]
            within[column] = summarise({"pearson" if target.is_regression else "auc": np.mean(by_repeat, axis=0)})
    by_gender = by_column.pop("gender")
    return {
        "by_gender": {gender: by_gender[gender] for gender in GENDERS if gender in by_gender},
        "by_column": by_column,
        "within_strata": within,
    }


def _subgroups(sessions: Sequence[Session], column: str) -> Subgroups:
    """A quantity, such as age, is cut into bands with about as many sessions each. A blank cell is in no subgroup."""
    cells = categories_of(sessions, column)
    if is_numeric(cells):
        numbers = np.array([number_in(cell) for cell in cells], float)
        known = numbers[np.isfinite(numbers)]
        count = int(np.clip(len(known) // SESSIONS_PER_BAND, 2, MAX_BANDS))
        bands = np.searchsorted(np.quantile(known, np.arange(1, count) / count), numbers)
        subgroups = {}
        for band in np.unique(bands[np.isfinite(numbers)]):
            places = np.flatnonzero((bands == band) & np.isfinite(numbers))
            low, high = numbers[places].min(), numbers[places].max()
            subgroups[f"{low:g} to {high:g}" if low < high else f"{low:g}"] = {
                sessions[at].name for at in places.tolist()
            }
        return subgroups
    members: Subgroups = defaultdict(set)
    for session, cell in zip(sessions, cells, strict=True):
        members[cell].add(session.name)
    return {cell: members[cell] for cell in sorted(members, key=natural_order) if cell}


def _within(strata: RowsByRepeat, bootstrap: SpeakerBootstrap) -> np.ndarray:
    """Return the AUC over those pairs of sessions that share a stratum, or else the correlation within the strata."""
    parts = [(predictions := Predictions.of_system(rows), *predictions.truth_and_output()) for rows in strata]
    sums = np.zeros(())
    for predictions, truths, outputs in parts:
        known = ~np.isnan(truths[:, 0])
        weights, terms = bootstrap.weights(predictions.sessions)[:, known], []
        for truth, output in zip(truths[known].T, outputs[known].T, strict=True):
            if predictions.ranking is None:
                pairs = ((truth, output), (truth, truth), (output, output))
                terms.append([weights.sum(axis=1) * metrics.covariance(*pair, weights) for pair in pairs])
            else:
                count = (weights @ truth) * (weights @ (1 - truth))
                terms.append([count * metrics.auc(truth, output, weights), count])
        sums = sums + np.nan_to_num(terms)
    if parts[0][0].ranking is None:
        ((covariance, *variances),) = sums
        return metrics.ratio_or_nan(covariance, np.sqrt(np.maximum(np.prod(variances, axis=0), 0)))
    return metrics.mean_where_defined(metrics.ratio_or_nan(sums[:, 0], sums[:, 1]))
