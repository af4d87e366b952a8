"""What a table or a page tells besides the figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

SYNTHETIC = "Results from synthetic speech: they say nothing about real people."


@dataclass(frozen=True)
class Context:
    title: str = "ivec"
    class_names: tuple[str, str] = ("not depressed", "depressed")
    """Negative, then positive."""
    score_range: tuple[float, float] | None = (0, 24)
    synthetic: bool = False
    """Every table, plot and page then says so."""
    official: bool = False
    """The corpus is DAIC-WOZ itself, so the published figures are worth showing."""
    notes: Sequence[str] = ()
    """What was mended in the corpus, and what the system chose."""
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """The objective at each iteration, by model. Higher is better."""
    stage_seconds: Mapping[str, float] = field(default_factory=dict)
    settings_toml: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
