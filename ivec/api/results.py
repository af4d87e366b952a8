"""The scores, metrics and figures that a command has written, as objects."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ivec import notebook
from ivec.api.rows import Rows
from ivec.errors import IvecError, as_path, explaining, listed
from ivec.io import atomic
from ivec.report.context import SYNTHETIC
from ivec.report.files import FIGURE_FORMATS, PAGE

_SPLITS = ("dev", "cv", "test")
_TRIAL_FILES = {"scores": "score", "calibrated_scores": "calibrated_llr"}
_NAME_COLUMNS = ("session", "speaker")


@dataclass(frozen=True)
class Figure:
    """One figure of a report. Jupyter shows it.

    Attributes
    ----------
    name : str
        The name of its files, without their suffix.
    formats : dict of str to bytes
        The contents of its files, by suffix: `png` and, for the figures of a report, a vector format.
    """

    name: str
    formats: dict[str, bytes] = field(repr=False, hash=False)

    @classmethod
    def from_png(cls, path: Path) -> Figure:
        files = (file for suffix in FIGURE_FORMATS if (file := path.with_suffix(f".{suffix}")).exists())
        return cls(path.stem, {file.suffix[1:]: file.read_bytes() for file in files})

    @explaining()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the figure to a file.

        Parameters
        ----------
        path : path
            Its suffix chooses among the `formats`.
        """
        file = as_path(path, "path")
        if (suffix := file.suffix[1:].lower()) not in self.formats:
            raise IvecError(f"{file} must end in {' or '.join(f'.{known}' for known in self.formats)}.")
        atomic.write(file, self.formats[suffix])

    def _repr_png_(self) -> bytes:
        return self.formats["png"]


class Results:
    """What a cross-validation or an evaluation found. It keeps its values when a later run replaces the files.

    Attributes
    ----------
    path : Path
        The folder that holds the files.
    metrics : dict
        The contents of `metrics.json`: for each split, its metrics with their `intervals`, `controls` and `verdict`.
    summary : str
        What the command prints. `print(results)` shows it too.
    figures : dict of str to Figure
        The figures of the report, by name.
    methods : str
        A methods paragraph for a paper, written from the settings in force.
    latex : str
        The report's tables in LaTeX.
    report : Path
        The report, as one HTML file.
    """

    def __init__(self, path: Path, tables: Path, integer_ids: tuple[str, ...] = (), summary: str = "") -> None:
        self.path, self.report, self._integer_ids = path, path / PAGE, integer_ids
        self.summary = summary or (tables / "summary.txt").read_text(encoding="utf-8")
        self.metrics: dict[str, Any] = _read_metrics(tables / "metrics.json")
        self.methods, self.latex = (_read_text(tables / name) for name in ("methods.txt", "tables.tex"))
        self.figures = {png.stem: Figure.from_png(png) for png in sorted(path.glob("figures/*.png"))}
        names = [f"{split}{level}.csv" for split in _SPLITS for level in ("", "_speakers")]
        self._files = {
            name: (tables / name).read_bytes() for name in (*names, *_TRIAL_FILES) if (tables / name).exists()
        }

    def results(self, split: str | None = None, *, by: Literal["session", "speaker"] = "session") -> Rows:
        """Return the score of each session, with what the study's table says of it.

        Parameters
        ----------
        split : {"dev", "cv", "test"}, optional
            By default, the first of these that was scored.
        by : {"session", "speaker"}
            With "speaker", a person's sessions of one class are pooled into one row.

        Returns
        -------
        list of dict
            The rows, which `pd.DataFrame` takes. Numbers are numbers, and a missing value is None. In speaker
            verification, each row is a trial with its `enrol`, `test`, `score` and `calibrated_llr`.

        Raises
        ------
        IvecError
            If that split was not scored.
        """
        if by not in _NAME_COLUMNS:
            raise IvecError(f'by is {by!r}. Give "session" or "speaker".')
        if "scores" in self._files and split in (None, "dev"):
            return self._trials()
        scored = [name for name in _SPLITS if f"{name}.csv" in self._files]
        split = split or next(iter(scored), "dev")
        if split not in scored:
            raise IvecError(f"{self.path} has no results of {split}. {_how_to_score(split, scored)}")
        # Where nobody has several sessions, a row for each session is already a row for each person.
        pooled = self._files.get(f"{split}_speakers.csv") if by == "speaker" else None
        names = [column for column in _NAME_COLUMNS if column not in self._integer_ids]
        return Rows.from_csv((pooled or self._files[f"{split}.csv"]).decode(errors="replace"), names)

    def _trials(self) -> Rows:
        lines = {
            column: [line.split() for line in self._files[name].decode(errors="replace").splitlines()]
            for name, column in _TRIAL_FILES.items()
            if name in self._files
        }
        return Rows(
            {"enrol": enrol, "test": test} | {column: float(its[number][2]) for column, its in lines.items()}
            for number, (enrol, test, _) in enumerate(lines["score"])
        )

    def __str__(self) -> str:
        return self.summary

    def __repr__(self) -> str:
        return f"<ivec.Results in {self.path}>"

    def _repr_html_(self) -> str:
        from ivec.evaluation.labels import INTERVALS_NOTE, split_name
        from ivec.report.tables import is_verification, metric_table, trial_table

        parts = [notebook.paragraphs([SYNTHETIC] if self.metrics.get("synthetic") else [])]
        for split in (split for split in _SPLITS if split in self.metrics):
            result = self.metrics[split]
            table = trial_table(result) if is_verification(result) else metric_table(result)
            parts += [notebook.heading(f"Results on {split_name(split)}"), notebook.table(table.header, table.rows)]
            parts.append(notebook.paragraphs([INTERVALS_NOTE, *result["verdict"]] if "verdict" in result else []))
        parts.append(notebook.folded("Notes", notebook.paragraphs(self.metrics.get("notes", ()))))
        parts.append(notebook.folded("The whole summary", notebook.preformatted(self.summary)))
        return "".join(parts)


def _read_text(path: Path) -> str:
    """An earlier release did not write every file."""
    return path.read_text(encoding="utf-8") if path.exists() else ""


def _read_metrics(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        raise IvecError(f"{path} is damaged. Delete it, and run the same command again.") from None


def _how_to_score(split: object, scored: list[str]) -> str:
    remedies = {
        "test": "Score it with evaluate_test=True, once all choices are made.",
        "train": 'The model has heard those sessions; cross_validate() scores them as the split "cv".',
        "cv": "Call cross_validate() first.",
    }
    return remedies.get(str(split)) or f"It has those of: {listed(scored) or 'no split'}."


class Sweep:
    """A grid of settings, ranked by cross-validation on the training set.

    Attributes
    ----------
    path : Path
        The folder that holds its files.
    best : dict
        The settings of the best point, which `ivec.train` takes as `set`.
    rows : list of dict
        Each point's settings and metrics, with the best first. `pd.DataFrame` takes them.
    metrics : dict
        The contents of `metrics.json`. After a nested sweep, `nested` holds the figures to publish.
    figure : Figure
        Each point's metric with its interval.
    summary : str
        What `ivec sweep` prints.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.metrics = path, _read_metrics(path / "metrics.json")
        self.best: dict[str, Any] = self.metrics["points"][0]["settings"]
        self.rows = Rows.from_csv((path / "sweep.csv").read_text(encoding="utf-8"))
        self.figure = Figure.from_png(path / "sweep.png")
        self.summary = (path / "summary.txt").read_text(encoding="utf-8")

    def __str__(self) -> str:
        return self.summary

    def __repr__(self) -> str:
        return f"<ivec.Sweep of {len(self.rows)} points, of which the best is {self.best}>"

    def _repr_html_(self) -> str:
        return notebook.preformatted(self.summary)
