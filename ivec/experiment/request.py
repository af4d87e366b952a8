"""What a command asks of an experiment."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ivec.errors import IvecError

STAGES = {
    "prepare": "Read the corpus and write Kaldi data directories.",
    "augment": "Plan the warped and noisy copies of the training speech.",
    "features": "Run the front-end over originals and copies.",
    "train-ubm": "Train the GMM-UBM.",
    "train-tv": "Train the total-variability matrix.",
    "extract": "Extract one length-normalised i-vector per splice.",
    "train-plda": "Train G-PLDA, calibration and severity, and write model.h5.",
    "score": "Score the sessions, and write the results and the report.",
}
NAMES = list(STAGES)
LAST = len(STAGES) - 1


@dataclass(frozen=True, kw_only=True)
class Request:
    exp: Path
    changes: dict[str, Any] = field(default_factory=dict)
    """Settings by their flat names, over those that the experiment remembers."""
    source: Path | None = None
    """The experiment to start from."""
    stage: int | None = None
    """Redo this stage and those after it. None does only what is missing or out of date."""
    stop_stage: int = LAST
    evaluate_test: bool = False
    threads: int | None = None
    device: str | None = None
    scheduler: str | None = None
    launcher: str | None = None
    locked: bool = False
    """The process that started this one holds the experiment's lock."""

    def __post_init__(self) -> None:
        if self.stop_stage < (self.stage or 0):
            raise IvecError(f"--stop-stage {self.stop_stage} comes before --stage {self.stage}. Swap them.")

    @property
    def stages(self) -> range:
        return range(self.stage or 0, self.stop_stage + 1)
