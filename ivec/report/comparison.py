"""The comparison of several experiments on the same sessions. Each is set against the first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ivec.errors import IvecError
from ivec.evaluation import bootstrap
from ivec.evaluation.labels import (
    ABSENT,
    INTERVALS_NOTE,
    headline,
    in_prose,
    interval_of,
    metric_name,
    split_name,
    with_interval,
)
from ivec.evaluation.measures import RowsByRepeat, metric_keys
from ivec.evaluation.predictions import Predictions, Scored, has_truth
from ivec.report.context import SYNTHETIC, Context
from ivec.report.latex import tabular
from ivec.report.table import Table, csv_text, prose, terminal_text

PAIRED_NOTE = f"{INTERVALS_NOTE} Those of differences are paired."


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`, which can be written as text, CSV or LaTeX."""

    results: Mapping[str, Mapping[str, Mapping[str, Any]]]
    """The metrics and their `intervals`, by split and experiment. All but the first also have a `difference`."""
    settings: Table
    """It has a row for each setting that differs, and a column for each experiment."""
    context: Context

    @property
    def _metrics(self) -> Sequence[str]:
        return headline(self.context.target)

    def text(self) -> str:
        blocks = [table.text() for table in self._tables()]
        blocks.append(self.settings.text() or "No setting differs.")
        blocks.append(prose([PAIRED_NOTE, *self._findings()]))
        return terminal_text(blocks, self.context)

    def csv(self) -> str:
        """Return a row for each split, experiment and metric, with a column for each setting that differs."""
        header = ["split", "experiment", "metric", "value", "low", "high"]
        header += ["difference", "difference_low", "difference_high", "synthetic"]
        header += [row[0] for row in self.settings.rows]
        rows = []
        for split, experiments in self.results.items():
            for column, (name, result) in enumerate(experiments.items(), start=1):
                settings = [row[column] for row in self.settings.rows]
                difference = result.get("difference", {})
                for metric in metric_keys(self.context.target):
                    if result.get(metric) is not None:
                        values = [result[metric], *interval_of(result, metric)]
                        values += [difference.get(metric), *interval_of(difference, metric)]
                        rows.append([split, name, metric, *values, self.context.synthetic, *settings])
        return csv_text(header, rows)

    def latex(self) -> str:
        footnotes = [PAIRED_NOTE, SYNTHETIC] if self.context.synthetic else [PAIRED_NOTE]
        tables = [tabular(table, footnotes) for table in self._tables() if table.rows]
        if self.settings.rows:
            tables.append(tabular(self.settings))
        return "\n\n".join(tables) + "\n"

    def _tables(self) -> Iterator[Table]:
        for split, experiments in self.results.items():
            first = next(iter(experiments))
            rows = []
            for name, result in experiments.items():
                rows.append([name, *(with_interval(result, metric, digits=3) for metric in self._metrics)])
                if name != first:
                    cells = [
                        with_interval(result["difference"], metric, digits=3, sign="+") for metric in self._metrics
                    ]
                    rows.append([f"  minus {first}", *cells])
            yield Table([split_name(split), *map(metric_name, self._metrics)], rows).without_blanks()

    def _findings(self) -> Iterator[str]:
        for split, experiments in self.results.items():
            first, *others = experiments
            for name in others:
                leads = {
                    metric: bootstrap.advantage(experiments[name]["difference"], metric) for metric in self._metrics
                }
                claims = []
                if better := [metric_name(metric) for metric, lead in leads.items() if lead == 1]:
                    claims.append(f"better than {first} in {in_prose(better, 'and')}")
                if worse := [metric_name(metric) for metric, lead in leads.items() if lead == -1]:
                    claims.append(f"worse than {first} in {in_prose(worse, 'and')}")
                claim = ", and ".join(claims) or f"not clearly different from {first}"
                yield f"On {split_name(split)}, {name} is {claim}."


def compare(
    results: Mapping[str, Mapping[str, RowsByRepeat]],
    differences: Mapping[str, Mapping[str, str]],
    context: Context,
) -> Comparison:
    """Compare experiments on every labelled split that all of them have scored.

    Parameters
    ----------
    results : mapping
        The held-out rows of each repeat, by experiment and split. The first experiment is the reference.
    differences : mapping
        The values of the settings that differ, by setting and experiment.
    context : Context
        It says whether the speech is synthetic.
    """
    by_split = {}
    for split in next(iter(results.values())):
        experiments = {}
        for name, splits in results.items():
            experiments[name] = [_with_truth(rows) for rows in splits.get(split, ())]
        if all(any(rows_by_repeat) for rows_by_repeat in experiments.values()):
            by_split[split] = _compare_split(experiments)
    if not by_split:
        raise IvecError(
            f"No labelled split has results in all of {', '.join(results)}. "
            "Score the same split in each experiment, or run `ivec cv` on each."
        )
    settings = []
    for setting, values in differences.items():
        settings.append([setting, *(values.get(name, ABSENT) for name in results)])
    return Comparison(by_split, Table(["setting", *results], settings), context)


def _with_truth(rows: Sequence[Scored]) -> list[Scored]:
    return [row for row in rows if has_truth(row.session)]


def _compare_split(experiments: Mapping[str, RowsByRepeat]) -> dict[str, dict[str, Any]]:
    """A session that one of the models refused is left out for all, so that the differences stay paired."""
    first, *others = experiments
    shared = set.intersection(*({row.session.name for row in rows} for part in experiments.values() for rows in part))
    experiments = {
        name: [[row for row in rows if row.session.name in shared] for rows in rows_by_repeat]
        for name, rows_by_repeat in experiments.items()
    }
    resampler = bootstrap.SpeakerBootstrap((row.session for row in experiments[first][0]), seed=0)
    draws = {}
    for name, rows_by_repeat in experiments.items():
        draws[name] = resampler.measure([Predictions.of_system(rows) for rows in rows_by_repeat])
    results = {name: bootstrap.summarise(draws[name]) for name in experiments}
    for name in others:
        results[name]["difference"] = bootstrap.differences(draws[name], draws[first])
    return results
