"""What a command asks of an experiment."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ivec.errors import IvecError
from ivec.systems.stages import Stage

RANKING_METRICS = ("auc", "uar", "macro_f1", "cllr", "rmse", "mae", "ccc", "pearson", "spearman", "r2")
"""What a sweep can be asked to rank its points by."""


@dataclass(frozen=True, kw_only=True)
class Request:
    exp: Path
    changes: dict[str, Any] = field(default_factory=dict)
    """Settings by their flat names. They override the choices that the experiment remembers."""
    source: Path | None = None
    """The experiment to start from."""
    stage: int | None = None
    """Redo this stage and those after it. None does only what is missing or out of date."""
    stop_stage: int = Stage.SCORE
    evaluate_test: bool = False
    threads: int | None = None
    device: str | None = None
    scheduler: str | None = None
    launcher: str | None = None
    locked: bool = False
    """If true, the process that started this one holds the experiment's lock."""

    def __post_init__(self) -> None:
        if self.stop_stage < (self.stage or 0):
            raise IvecError(f"--stop-stage {self.stop_stage} comes before --stage {self.stage}. Swap them.")

    @property
    def stages(self) -> list[Stage]:
        return list(Stage)[self.stage or 0 : self.stop_stage + 1]
