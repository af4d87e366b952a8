"""Several experiments on the same sessions, each set against the first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ivec.errors import IvecError
from ivec.evaluation import bootstrap
from ivec.evaluation.evaluate import METRICS
from ivec.evaluation.labels import ABSENT, BRACKETS, HEADLINE, in_prose, metric_name, split_name, with_interval
from ivec.evaluation.predictions import Predictions, Scored, has_truth
from ivec.report.context import SYNTHETIC, Context
from ivec.report.table import Table, csv_text, prose, terminal_text

Repeats = Sequence[Sequence[Scored]]

KEY = f"{BRACKETS} Those of differences are paired."


@dataclass(frozen=True)
class Comparison:
    figures: Mapping[str, Mapping[str, Mapping[str, Any]]]
    """By split and experiment: metrics and `intervals`; after the first experiment, also its `difference`."""
    settings: Table
    context: Context

    def text(self) -> str:
        blocks = [table.text() for table in self._tables()]
        blocks.append(self.settings.text() or "No setting differs.")
        return terminal_text([*blocks, prose([KEY, *self._findings()])], self.context)

    def csv(self) -> str:
        """One row per split, experiment and metric, with a column for each setting that differs."""
        header = ["split", "experiment", "metric", "value", "low", "high"]
        header += ["difference", "difference_low", "difference_high", "synthetic"]
        rows = []
        for split, experiments in self.figures.items():
            for place, (name, own) in enumerate(experiments.items(), start=1):
                about = [self.context.synthetic, *(row[place] for row in self.settings.rows)]
                rows += [
                    [split, name, metric, *_cells(own, metric), *_cells(own.get("difference", {}), metric), *about]
                    for metric in METRICS
                    if own.get(metric) is not None
                ]
        return csv_text([*header, *(row[0] for row in self.settings.rows)], rows)

    def latex(self) -> str:
        footnotes = [KEY, SYNTHETIC] if self.context.synthetic else [KEY]
        tables = [table.latex(footnotes) for table in self._tables() if table.rows]
        if self.settings.rows:
            tables.append(self.settings.latex())
        return "\n\n".join(tables) + "\n"

    def _tables(self) -> Iterator[Table]:
        for split, experiments in self.figures.items():
            rows = []
            for name, own in experiments.items():
                rows.append([name, *(with_interval(own, metric, 3) for metric in HEADLINE)])
                if "difference" in own:
                    cells = (with_interval(own["difference"], metric, 3, "+") for metric in HEADLINE)
                    rows.append([f"  minus {next(iter(experiments))}", *cells])
            yield Table([split_name(split), *map(metric_name, HEADLINE)], rows).without_blanks()

    def _findings(self) -> Iterator[str]:
        for split, experiments in self.figures.items():
            first, *others = experiments
            for name in others:
                leads = {metric: bootstrap.advantage(experiments[name]["difference"], metric) for metric in HEADLINE}
                claims = [
                    f"{word} than {first} in {in_prose(names, 'and')}"
                    for sign, word in ((1, "better"), (-1, "worse"))
                    if (names := [metric_name(metric) for metric, lead in leads.items() if lead == sign])
                ]
                claim = ", and ".join(claims) or f"not clearly different from {first}"
                yield f"On {split_name(split)}, {name} is {claim}."


def _cells(result: Mapping[str, Any], metric: str) -> list[float | None]:
    return [result.get(metric), *(result.get("intervals", {}).get(metric) or (None, None))]


def compare(
    results: Mapping[str, Mapping[str, Repeats]],
    differences: Mapping[str, Mapping[str, str]],
    context: Context,
) -> Comparison:
    """`results` maps experiment, then split, to rows by repeat; `differences` setting, then experiment, to a value."""
    splits = dict.fromkeys(
        split
        for own in results.values()
        for split, repeats in own.items()
        if any(has_truth(row.session) for rows in repeats for row in rows)
    )
    shared = [split for split in splits if all(any(own.get(split, ())) for own in results.values())]
    if not shared:
        raise IvecError(
            f"No labelled split has results in all of {', '.join(results)}. "
            "Score the same split in each experiment, or run `ivec cv` on each."
        )
    figures = {split: _compare_split({name: own[split] for name, own in results.items()}) for split in shared}
    settings = [[setting, *(values.get(name, ABSENT) for name in results)] for setting, values in differences.items()]
    return Comparison(figures, Table(["setting", *results], settings), context)


def _compare_split(experiments: Mapping[str, Repeats]) -> dict[str, dict[str, Any]]:
    first, *others = experiments
    reference = experiments[first][0]
    resampler = bootstrap.SpeakerBootstrap((row.session for row in reference if has_truth(row.session)), 0)
    draws = {
        name: resampler.measure([Predictions.of_system([r for r in rows if has_truth(r.session)]) for rows in repeats])
        for name, repeats in experiments.items()
    }
    figures = {name: bootstrap.summarise(own) for name, own in draws.items()}
    for name in others:
        figures[name]["difference"] = bootstrap.differences(draws[name], draws[first])
    return figures
