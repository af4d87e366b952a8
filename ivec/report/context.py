"""What a table or a page says about an experiment, apart from its metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

SYNTHETIC = "Results from synthetic speech: they say nothing about real people."


class DiarizedSession(NamedTuple):
    """How sure diarization is of one session. `ivec.diarization` describes the figures, none of which is calibrated."""

    session: str
    split: str
    outcome: str
    """This is one of found, chosen, edited, one voice and unclear."""
    voices: int | None = None
    participant_seconds: float | None = None
    separation: float | None = None
    turn_confidence: float | None = None
    role_confidence: float | None = None


@dataclass(frozen=True)
class Context:
    """The facts about an experiment that its tables, plots and page show.

    Parameters
    ----------
    title : str
        The heading of the page.
    class_names : (str, str)
        The study's names for its negative and its positive class.
    score_range : (float, float) or None
        The lowest and the highest possible score, which a plot's axes span.
    synthetic : bool
        Whether the speech is synthetic. Every table, plot and page then says so.
    official : bool
        Whether the corpus is DAIC-WOZ itself, so that the published results are worth showing.
    notes : sequence of str
        Sentences about what was repaired in the corpus, and what the system chose.
    diarized : sequence of DiarizedSession
        The sessions whose turns diarization looked for.
    curves : mapping
        The training objective at each iteration, by model. Higher is better.
    stage_seconds : mapping
        The time that each stage took.
    settings_toml : str
        The settings, in a form that `--config` reads.
    versions : mapping
        The versions of ivec and its libraries, by name.
    """

    title: str = "ivec"
    class_names: tuple[str, str] = ("negative", "positive")
    score_range: tuple[float, float] | None = (0, 24)
    synthetic: bool = False
    official: bool = False
    notes: Sequence[str] = ()
    diarized: Sequence[DiarizedSession] = ()
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    stage_seconds: Mapping[str, float] = field(default_factory=dict)
    settings_toml: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
