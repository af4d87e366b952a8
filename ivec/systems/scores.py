"""What any system says about one session."""

from dataclasses import dataclass, field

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
)


@dataclass(frozen=True, kw_only=True)
class SessionScore:
    """A row of the results. A field that a system does not have is None."""

    session: str
    speech_seconds: float
    splices: int | None
    speech_source: str
    llr: float
    calibrated_llr: float | None = None
    probability: float | None = None
    decision: int
    severity: float | None = None
    prior: float | None = None
    """The share of positive sessions that `probability` assumes."""
    splice_llrs: tuple[float, ...] = field(default=(), repr=False)
    splice_times: tuple[float, ...] = field(default=(), repr=False)
    """The middle of each splice, in seconds of the recording."""
    turns: tuple[tuple[float, float, str], ...] = field(default=(), repr=False)
    """The start, stop and speaker of each turn that diarization found."""
    embedding: tuple[float, ...] = field(default=(), repr=False)
    """The session as one vector, such as its mean i-vector."""
    details: dict[str, float] = field(default_factory=dict, repr=False, hash=False)
    """Further figures of the system's own, such as the attention that each stream got."""

    def row(self) -> dict[str, str | float | None]:
        return {name: getattr(self, name) for name in FIELDS}
