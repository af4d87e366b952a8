"""`ivec.compare`, which sets experiments beside the first."""

import os
from dataclasses import dataclass

from ivec import notebook
from ivec.api.experiment import Experiment
from ivec.api.options import request_from
from ivec.api.reporting import reporting
from ivec.api.rows import Rows
from ivec.experiment.comparison import comparison
from ivec.report import comparison as report
from ivec.report.context import SYNTHETIC


@dataclass(frozen=True, repr=False)
class Comparison(report.Comparison):
    """Experiments on the same sessions and folds, each with its paired difference from the first.

    Jupyter shows it as tables. `text()`, `csv()` and `latex()` return the three formats of `ivec compare`.

    Attributes
    ----------
    results : dict
        The metrics and their `intervals`, by split and experiment. All but the first also have a `difference`.
    """

    @property
    def rows(self) -> Rows:
        """A row for each split, experiment and metric, with the settings that differ. `pd.DataFrame` takes them."""
        return Rows.from_csv(self.csv(), ["experiment"])

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<ivec.Comparison of {', '.join(self.settings.header[1:])}>"

    def _repr_html_(self) -> str:
        tables = [notebook.table(table.header, table.rows) for table in (*self._tables(), self.settings)]
        warning = notebook.paragraphs([SYNTHETIC] if self.context.synthetic else [])
        return warning + "".join(tables) + notebook.paragraphs([report.PAIRED_NOTE, *self._findings()])


def compare(
    *experiments: Experiment | str | os.PathLike[str],
    cv: bool = True,
    nj: int | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Comparison:
    """Set experiments beside the first, on dev and on out-of-fold scores, as `ivec compare` does.

    Parameters
    ----------
    *experiments : Experiment or path
        Two or more finished experiments on the same sessions, or one list of them.
    cv : bool
        Cross-validate each on the first one's folds, unless that was done before. False compares on dev alone.
    nj, device, scheduler, quiet : optional
        As for `ivec.train`.

    Returns
    -------
    Comparison
        Each experiment's metrics, and the differences with their intervals.

    Raises
    ------
    IvecError
        If an experiment is unfinished, or their sessions differ.

    Examples
    --------
    >>> mine = ivec.train(exp="exp/mine", from_="exp/study", frontend="my.py:features")
    >>> print(ivec.compare("exp/study", mine).latex())
    """
    with reporting(quiet):
        listed = [one for given in experiments for one in (given if isinstance(given, list | tuple) else [given])]
        for experiment in listed:
            Experiment(experiment)  # This refuses a folder that holds none.
        where = {"nj": nj, "device": device, "scheduler": scheduler}
        requests = [request_from(where | {"exp": experiment}) for experiment in listed]
        return Comparison(**vars(comparison(requests, with_cv=cv)))
