"""`reproduce.sh`: an experiment for each row of a paper's tables, beside the published figures."""

import textwrap
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from ivec.cache import link_step
from ivec.config.parsing import parse_assignment
from ivec.config.schema import FlatSettings
from ivec.errors import IvecError, UnavailableError
from ivec.evaluation.labels import ABSENT, number
from ivec.experiment.experiment import working_in
from ivec.experiment.folder import refuse_unless_ours
from ivec.experiment.request import Request
from ivec.experiment.run import run
from ivec.io import atomic
from ivec.io.files import StoredFile
from ivec.io.text_tables import read_text
from ivec.progress import log
from ivec.report.context import SYNTHETIC
from ivec.report.table import PROSE_WIDTH, Table
from ivec.systems.stages import Stage

_MARKER = ".ivec-reproduction"
_MEMBERS = "fusion.members="
CAVEAT = (
    "Published figures are on DAIC-WOZ's dev set, and both papers chose settings on it. Nasir et al. used the labels "
    "of 2016, so their F1 cannot be compared directly with one on today's."
)


class Row(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    published: list[str]
    exp: str = ""
    set: list[str] = []


class PaperTable(msgspec.Struct, forbid_unknown_fields=True):
    number: int
    title: str
    figures: dict[str, list[str]]
    rows: list[Row]


def read_tables(path: Path) -> list[PaperTable]:
    try:
        return msgspec.convert(tomllib.loads(read_text(StoredFile(str(path)))).get("table"), list[PaperTable])
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise IvecError(f"{path}: {error}. Undo the edit.") from None


@dataclass
class Reproduction:
    request: Request
    """Its folder holds the rows' experiments, and its changes apply to each."""
    tables: Sequence[PaperTable]
    outcomes: dict[str, dict[str, Any] | IvecError] = field(default_factory=dict)

    def __post_init__(self) -> None:
        refuse_unless_ours(self.request.exp, _MARKER, self.request.changes.get("corpus.path"))
        atomic.write(self.request.exp / _MARKER, "")
        # The corpus is read first, so that a fault in it stops everything and the demo corpus is made only once.
        self.request = replace(self.request, changes=self.request.changes | {"corpus.path": self._corpus()})

    def _corpus(self) -> str:
        shared = {name: value for name, value in self.request.changes.items() if name.startswith(("corpus.", "audio."))}
        request = Request(exp=self.request.exp / "corpus", changes=shared, stop_stage=0)
        with working_in(request) as folder:
            return run(folder, request, [Stage.PREPARE]).plan.settings.corpus.path or str(folder.demo)

    @property
    def failed(self) -> bool:
        errors = [outcome for outcome in self.outcomes.values() if isinstance(outcome, IvecError)]
        return not all(isinstance(error, UnavailableError) for error in errors)

    def _changes(self, exp: str) -> FlatSettings:
        changes = {}
        for text in (text for table in self.tables for row in table.rows if row.exp == exp for text in row.set):
            if text.startswith(_MEMBERS):
                members = text.removeprefix(_MEMBERS).split(",")
                if missing := [member for member in members if isinstance(self._outcome(member), IvecError)]:
                    raise UnavailableError(f"It needs the experiment '{missing[0]}', which did not run.")
                changes["fusion.members"] = tuple(str((self.request.exp / name).resolve()) for name in members)
            else:
                changes.update([parse_assignment(text)])
        return self.request.changes | changes

    def _run(self, exp: str) -> dict[str, Any]:
        request = replace(self.request, exp=self.request.exp / exp, changes=self._changes(exp))
        log.info("\n%s", request.exp)
        with working_in(request) as folder:
            plan = run(folder, request, [Stage.PREPARE]).plan
            for features in plan.features.values():  # Rows that have the same front-end share its features.
                for other in list(self.request.exp.glob(f"*/store/{features.step.key}")):
                    link_step(other, features.step.folder)
            run(folder, request, list(Stage)[Stage.AUGMENT :])
        return atomic.read_json(folder.results / "metrics.json")

    def _outcome(self, exp: str) -> dict[str, Any] | IvecError:
        if exp not in self.outcomes:
            try:
                self.outcomes[exp] = self._run(exp)
            except IvecError as error:
                self.outcomes[exp] = error
        return self.outcomes[exp]

    def text(self, numbers: Sequence[int]) -> str:
        """Run the rows of these tables, or of all, and return the tables."""
        known = [table.number for table in self.tables]
        if unknown := set(numbers) - set(known):
            raise IvecError(f"There is no table {min(unknown)}. Choose from: {', '.join(map(str, known))}.")
        parts = [self._table(table) for table in self.tables if table.number in (numbers or known)]
        done = [outcome for outcome in self.outcomes.values() if isinstance(outcome, dict)]
        split = "its dev set" if all("dev" in metrics for metrics in done) else "cross-validation"
        source = f"Ours are from {self.request.changes['corpus.path']}, on {split}."
        synthetic = [SYNTHETIC] if any(metrics["synthetic"] for metrics in done) else []
        closing = [textwrap.fill(paragraph, PROSE_WIDTH) for paragraph in (source, CAVEAT, *synthetic)]
        text = "\n\n".join([*synthetic, *parts, *closing])
        atomic.write(self.request.exp / "summary.txt", text + "\n")
        return text

    def _table(self, table: PaperTable) -> str:
        lines, rows_by_reason = [], dict[tuple[str, str], list[str]]()
        for row in table.rows:
            outcome = self._outcome(row.exp) if row.exp else None
            ours = list(_figures(table, outcome)) if isinstance(outcome, dict) else [ABSENT] * len(table.figures)
            if isinstance(outcome, IvecError):
                reason = (
                    ("Skipped", outcome.cause) if isinstance(outcome, UnavailableError) else ("FAILED", str(outcome))
                )
                rows_by_reason.setdefault(reason, []).append(row.name)
            name = row.name if row.exp else f"{row.name} (quoted)"
            lines.append([name, *(cell for pair in zip(ours, row.published, strict=True) for cell in pair)])
        header = ["row", *(cell for figure in table.figures for cell in (figure, "published"))]
        notes = [f"{verdict}: {', '.join(names)}. {cause}" for (verdict, cause), names in rows_by_reason.items()]
        return "\n".join([table.title, Table(header, lines).text(), *notes])


def _value_at(tree: Any, path: str) -> float | None:
    for key in path.split("."):
        tree = (tree or {}).get(key)
    return tree


def _figures(table: PaperTable, metrics: dict[str, Any]) -> Iterator[str]:
    split = metrics.get("dev") or metrics.get("cv") or {}
    for paths in table.figures.values():
        first, *second = (_value_at(split, path) for path in paths)
        yield number(first) + "".join(f" ({number(value)})" for value in second if value is not None)
