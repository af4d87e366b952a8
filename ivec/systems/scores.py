"""What any system says about one session, before and after calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ivec import notebook

FIELDS = (
    "session",
    "speech_seconds",
    "splices",
    "speech_source",
    "llr",
    "calibrated_llr",
    "probability",
    "decision",
    "severity",
    "severity_low",
    "severity_high",
)
SEVERITY_COVERAGE = 0.9

_NOTHING = np.zeros(0)


class RawScore(NamedTuple):
    """A system's score of one session, before calibration.

    The three kinds of `llr` are None in a regression. With more than two classes, they hold a log-likelihood for each.
    """

    llr: Any = None
    """The log-likelihood ratio of the session, or the system's nearest equivalent. Its sign is the paper's decision."""
    mean_llr: Any = None
    """The figure that is calibrated. Unlike `llr`, it does not grow with the length of the session."""
    severity: float | None = None
    splice_llrs: np.ndarray | None = None
    splice_times: np.ndarray = _NOTHING
    embedding: np.ndarray = _NOTHING
    """The session as one vector, for the report's map."""
    details: Mapping[str, float] = MappingProxyType({})
    """Further figures of the system's own, for the report."""


@dataclass(frozen=True, kw_only=True)
class SessionScore:
    """A row of the results. A field that the system or the task does not have is None.

    Attributes
    ----------
    session : str
        The session's name.
    speech_seconds : float
        The amount of the participant's speech that was scored.
    splices : int or None
        The number of splices that it was cut into.
    speech_source : {"turns", "diarized", "unattributed"}
        Whether a transcript or diarization said who speaks, or the recording was taken whole.
    llr : float or None
        With two classes, the raw log-likelihood ratio of the second. It is no probability.
    calibrated_llr : float or None
        The same evidence, on a scale that holds for unseen speakers.
    probability : float or None
        With two classes, the probability of the second.
    decision : int, str or None
        With two classes, 0 or 1. With more, the name of the likeliest.
    severity : float or None
        The estimate of the score, or of whichever number the model predicts.
    severity_low, severity_high : float or None
        A 90% interval for that number.
    probabilities : dict of str to float
        With more than two classes, the probability of each, where all are equally common.
    class_llrs, calibrated_class_llrs : dict of str to float
        With more than two classes, the log-likelihood of each less their mean, before and after calibration.
    prior : float or None
        The share of the second class that `probability` assumes.
    splice_llrs : tuple of float
        Each splice's llr. With more than two classes, it is that of `decision` against the likeliest other class.
    splice_times : tuple of float
        The middle of each splice, in seconds of the recording.
    turns : tuple of (float, float, str)
        The start, stop and speaker of each turn that diarization found.
    embedding : tuple of float
        The session as one vector, such as its mean i-vector.
    details : dict of str to float
        Further figures of the system's own, such as the attention that each stream got.
    """

    session: str
    speech_seconds: float
    splices: int | None
    speech_source: str
    llr: float | None = None
    calibrated_llr: float | None = None
    probability: float | None = None
    decision: int | str | None = None
    severity: float | None = None
    severity_low: float | None = None
    severity_high: float | None = None
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    class_llrs: dict[str, float] = field(default_factory=dict, repr=False, hash=False)
    calibrated_class_llrs: dict[str, float] = field(default_factory=dict, repr=False, hash=False)
    prior: float | None = None
    splice_llrs: tuple[float, ...] = field(default=(), repr=False)
    splice_times: tuple[float, ...] = field(default=(), repr=False)
    turns: tuple[tuple[float, float, str], ...] = field(default=(), repr=False)
    embedding: tuple[float, ...] = field(default=(), repr=False)
    details: dict[str, float] = field(default_factory=dict, repr=False, hash=False)

    @property
    def class_index(self) -> int | None:
        """The place of `decision` among the classes."""
        return list(self.class_llrs).index(self.decision) if isinstance(self.decision, str) else self.decision

    def row(self) -> dict[str, str | float | None]:
        """Return the fields of a results file, which are also those of `score-session --json`.

        Returns
        -------
        dict
            The values by name. `pd.DataFrame` takes a list of these.
        """
        return (
            {name: getattr(self, name) for name in FIELDS}
            | {f"probability_{name}": self.probabilities.get(name) for name in self.class_llrs}
            | {f"llr_{name}": llr for name, llr in self.class_llrs.items()}
        )

    def _repr_html_(self) -> str:
        shown = self.row() | {"prior": self.prior}
        rows = [(name, value) for name, value in shown.items() if value is not None and name != "session"]
        return notebook.heading(f"Score of {self.session}") + notebook.table((), rows)
