"""`ivec.Experiment`: a folder that the recipe has written, and what the commands can do with it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ivec import notebook
from ivec.api.options import checked_splits, request_from, setting_named, setting_value
from ivec.api.reporting import reporting
from ivec.errors import IvecError, as_path, checked_count, explaining
from ivec.experiment.folder import Folder
from ivec.experiment.request import Request
from ivec.io.files import file_stamp
from ivec.progress import log

if TYPE_CHECKING:
    import numpy as np

    from ivec.api.results import Figure, Results, Sweep
    from ivec.api.rows import Rows
    from ivec.systems.model import Model


class Experiment:
    """An experiment's folder, with its model and results. `ivec.train` returns one.

    Everything is read from the folder when it is asked for, so it follows what commands have done there meanwhile.
    An experiment can be given wherever its path can.

    Parameters
    ----------
    path : path
        A folder that `ivec.train`, `ivec run` or `run.sh` has written.

    Attributes
    ----------
    path : Path
        The folder.

    Raises
    ------
    IvecError
        If the folder holds no experiment.

    Examples
    --------
    >>> experiment = ivec.Experiment("exp/study")
    >>> experiment.metrics["dev"]["auc"]
    >>> pd.DataFrame(experiment.results("dev"))
    """

    @explaining()
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = Folder(as_path(path, "An experiment"))
        self._folder.require()
        self.path = self._folder.path
        self._loaded: tuple[str, Model] | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def settings(self) -> dict[str, Any]:
        """The settings in force, by names such as `tv.rank`. They are those of `config.toml`."""
        from ivec.config.parsing import read_config

        with explaining():
            return read_config(self._folder.config)

    @property
    def model(self) -> Model:
        """The trained model, which scores new recordings. A front-end of your own is found where it was in training."""
        from ivec.systems.model_file import load

        path = self._folder.model
        if not path.exists():
            raise self._unfinished("model")
        if self._loaded is None or self._loaded[0] != file_stamp(str(path)):
            self._loaded = file_stamp(str(path)), load(path, frontend=self.own_frontends())
        return self._loaded[1]

    def own_frontends(self) -> str | None:
        """Return your own front-ends, features or weights that the model needs, as `ivec.load` takes them."""
        from ivec.experiment.choices import local_frontends

        with explaining():
            return "+".join(local_frontends(self._folder)) or None

    @property
    def metrics(self) -> dict[str, Any]:
        """For each scored split, its metrics with their `intervals`, `controls` and `verdict`, as in `metrics.json`."""
        return self._results().metrics

    @property
    def summary(self) -> str:
        """What `ivec run` prints at its end. `print(experiment)` shows it too."""
        return self._results().summary

    @property
    def figures(self) -> dict[str, Figure]:
        """The figures of the report, by name."""
        return self._results().figures

    @property
    def methods(self) -> str:
        """A methods paragraph for a paper, written from the settings in force."""
        return self._results().methods

    @property
    def latex(self) -> str:
        """The report's tables in LaTeX."""
        return self._results().latex

    @property
    def report(self) -> Path:
        """The report, as one HTML file."""
        return self._results().report

    def results(self, split: str | None = None, *, by: Literal["session", "speaker"] = "session") -> Rows:
        """Return the score of each session, with what the study's table says of it.

        Parameters
        ----------
        split : {"dev", "cv", "test"}, optional
            By default dev or, where the study has none, its cross-validation.
        by : {"session", "speaker"}
            With "speaker", a person's sessions of one class are pooled into one row.

        Returns
        -------
        list of dict
            The rows, which `pd.DataFrame` takes. Numbers are numbers, and a missing value is None. Sessions and
            speakers are named by text, unless a DataFrame gave them as integers. In speaker verification, each row is
            a trial with its `enrol`, `test`, `score` and `calibrated_llr`.

        Raises
        ------
        IvecError
            If that split was not scored.
        """
        cv = self.path / "cv"
        is_only_in_cv = split == "cv" and (cv / "cv.csv").exists() and not (self._folder.results / "cv.csv").exists()
        return self._results(cv if is_only_in_cv else None).results(split, by=by)

    def ivectors(
        self, split: str = "train", *, splices: bool = False, nj: int | None = None, device: str | None = None
    ) -> dict[Any, np.ndarray]:
        """Return the i-vectors of a split as the back end sees them, after their normalisation.

        Parameters
        ----------
        split : {"train", "dev", "test"}
            The sessions, without their augmented copies.
        splices : bool
            Give each splice's i-vector, in place of their mean at unit length.
        nj, device : optional
            As for `ivec.train`.

        Returns
        -------
        dict
            By session, an array of the shape (dims,), or (splices, dims). `pd.DataFrame(ivectors).T` has a row for
            each session.

        Raises
        ------
        IvecError
            If the system has no i-vectors, or they are not extracted yet.
        """
        from ivec.experiment.export import read_ivectors

        with reporting(quiet=True):
            ivectors = read_ivectors(self._request(nj=nj, device=device), checked_splits([split])[0], splices=splices)
            has_integers = "session" in self._integer_ids()
        return {int(name) if has_integers else name: vectors for name, vectors in ivectors.items()}

    def cross_validate(
        self,
        *,
        folds: int | None = None,
        repeats: int | None = None,
        fold_seed: int | None = None,
        group_by: str | None = None,
        seeds: int = 1,
        nj: int | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        quiet: bool = False,
    ) -> Results:
        """Cross-validate by speaker on the training set, refitting everything, as `ivec cv` does.

        The experiment remembers the first four parameters, and its own results gain the split "cv".

        Parameters
        ----------
        folds, repeats, fold_seed : int, optional
            The number of folds, how often they are drawn anew, and the seed that draws them.
        group_by : str, optional
            A column, such as "site", of which each fold holds out one value. With "", folds are of speakers again.
        seeds : int
            Train with so many seeds, to show how much the metrics depend on that.
        nj, device, scheduler, quiet : optional
            As for `ivec.train`.

        Returns
        -------
        Results
            Its one split is "cv".

        Raises
        ------
        IvecError
            If there are too few speakers, or the column cannot divide them.

        Examples
        --------
        >>> experiment.cross_validate(group_by="site").metrics["cv"]["auc"]
        """
        from ivec.api.results import Results
        from ivec.experiment.cv_command import cross_validation

        with reporting(quiet):
            folding = {"folds": folds, "repeats": repeats, "fold_seed": fold_seed, "group_by": group_by}
            request = self._request(**folding, nj=nj, device=device, scheduler=scheduler)
            summary = cross_validation(request, checked_count(seeds, "seeds", 1, 100))
            return Results(self.path / "cv", self.path / "cv", self._integer_ids(), summary)

    def sweep(
        self,
        grid: Mapping[str, Iterable[Any]] | Sequence[str],
        *,
        rank_by: str | None = None,
        nested: bool = False,
        folds: int | None = None,
        repeats: int | None = None,
        fold_seed: int | None = None,
        group_by: str | None = None,
        nj: int | None = None,
        device: str | None = None,
        scheduler: str | None = None,
        quiet: bool = False,
    ) -> Sweep:
        """Rank a grid of settings by cross-validation on the training set, as `ivec sweep` does.

        The experiment keeps its own settings, model and results.

        Parameters
        ----------
        grid : dict or list of str
            The values to try for each setting, as ``{"tv.rank": [50, 100]}`` or as ``["tv.rank=50,100"]``.
        rank_by : str, optional
            The metric. By default it is "auc" for two classes, "uar" for more, and "rmse" for a regression.
        nested : bool
            Also choose anew within each fold. That gives the figure to publish, since the winner's is optimistic.
        folds, repeats, fold_seed, group_by : optional
            As for `cross_validate`.
        nj, device, scheduler, quiet : optional
            As for `ivec.train`.

        Returns
        -------
        Sweep
            Every point's metrics, and the best point's settings.

        Raises
        ------
        IvecError
            If a setting does not exist or cannot be swept, or a value does not suit it.

        Examples
        --------
        >>> sweep = experiment.sweep({"tv.rank": [50, 100, 200]}, nested=True)
        >>> ivec.train(exp="exp/tuned", from_=experiment, set=sweep.best)
        """
        from ivec.api.results import Sweep
        from ivec.experiment.sweep import grid_points, parse_grid, run_sweep

        with reporting(quiet):
            if isinstance(grid, Mapping):
                axes = [_axis(keyword, values) for keyword, values in grid.items()]
            else:
                axes = parse_grid([str(axis) for axis in grid] if isinstance(grid, list | tuple) else [str(grid)])
            folding = {"folds": folds, "repeats": repeats, "fold_seed": fold_seed, "group_by": group_by}
            request = self._request(**folding, nj=nj, device=device, scheduler=scheduler)
            run_sweep(request, grid_points(axes), rank_by, nested=nested)
            return Sweep(self.path / "sweep")

    def evaluate(self, corpus: Any, **options: Any) -> Results:
        """Judge the model on another study, with no training.

        Parameters
        ----------
        corpus : path or DataFrame
            The other study.
        **options
            Those of `ivec.evaluate`, such as `out` and `adapt`.

        Returns
        -------
        Results
            The other study's train and dev sessions stand together under "dev".
        """
        from ivec.api.evaluating import evaluate

        return evaluate(self, corpus, **options)

    def export(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        splits: Sequence[str] = ("train", "dev"),
        nj: int | None = None,
        quiet: bool = False,
    ) -> Path:
        """Write features and i-vectors as ark and scp files in Kaldi data directories, as `ivec export` does.

        Parameters
        ----------
        out : path, optional
            A new folder, or that of an earlier export. By default it is `export` in the experiment.
        splits : list of str
            Any of "train", "dev" and "test".
        nj, quiet : optional
            As for `ivec.train`.

        Returns
        -------
        Path
            The folder, which has a data directory for each split.
        """
        from ivec.experiment.export import export

        with reporting(quiet):
            folder = as_path(out, "out") if out else self.path / "export"
            export(self._request(nj=nj), folder, checked_splits(splits))
            return folder

    def _request(self, **options: Any) -> Request:
        return request_from(options | {"exp": self.path})

    def _unfinished(self, missing: str) -> IvecError:
        return IvecError(f"{self.path} has no {missing} yet. Finish it with ivec.train(exp={str(self.path)!r}).")

    def _integer_ids(self) -> tuple[str, ...]:
        from ivec.api.study_table import integer_ids_of
        from ivec.experiment.choices import kept_table, remembered_choices

        table = kept_table(self._folder, remembered_choices(self._folder))
        return integer_ids_of(table) if table else ()

    @property
    def _has_results(self) -> bool:
        return (self._folder.results / "summary.txt").exists()

    @explaining()
    def _results(self, cv: Path | None = None) -> Results:
        from ivec.api.results import Results

        if not (cv or self._has_results):
            raise self._unfinished("results")
        if note := self._out_of_date_note(cv or self._folder.results):
            log.warning("%s", note)
        return Results(cv or self.path, cv or self._folder.results, self._integer_ids())

    def _out_of_date_note(self, folder: Path) -> str:
        from ivec.systems.model_file import OUT_OF_DATE_FILE

        note = folder / OUT_OF_DATE_FILE
        return note.read_text(encoding="utf-8").strip() if note.exists() else ""

    def __repr__(self) -> str:
        return f"ivec.Experiment({str(self.path)!r})"

    def __str__(self) -> str:
        return self.summary if self._has_results else repr(self)

    def _repr_html_(self) -> str:
        results = (
            self._results()._repr_html_() if self._has_results else notebook.paragraphs(["It has no results yet."])
        )
        note = self._out_of_date_note(self._folder.results)
        return (
            notebook.heading(f"Experiment {self.path.name}")
            + notebook.paragraphs([note] if note else [])
            + results
            + notebook.folded("Settings", notebook.table((), self.settings.items()))
        )


def _axis(keyword: str, values: Any) -> tuple[str, list[Any]]:
    name = setting_named(keyword)
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise IvecError(f"sweep: give the values of {name} as a list, even if there is only one.")
    return name, [setting_value(name, value, "sweep") for value in values]
