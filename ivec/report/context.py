"""What a table or a page says about an experiment, apart from its metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ivec.corpus.target import TWO_CLASSES, Target

if TYPE_CHECKING:
    from ivec.report.study import Study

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
    target : Target
        What is predicted, in the study's own words.
    synthetic : bool
        Whether the speech is synthetic. Every table, plot and page then says so.
    official : bool
        Whether the corpus is DAIC-WOZ itself, so that the published results are worth showing.
    notes : sequence of str
        Sentences about what was repaired in the corpus, and what the system chose.
    diarized : sequence of DiarizedSession
        The sessions whose turns diarization looked for.
    group_by : str
        The column of which cross-validation holds out one value at a time, if any.
    curves : mapping
        The training objective at each iteration, by model. Higher is better.
    stage_seconds : mapping
        The time that each stage took.
    settings_toml : str
        The settings, in a form that `--config` reads.
    versions : mapping
        The versions of ivec and its libraries, by name.
    study : Study, optional
        With this, the report describes the participants and the methods.
    """

    title: str = "ivec"
    target: Target = TWO_CLASSES
    synthetic: bool = False
    official: bool = False
    notes: Sequence[str] = ()
    diarized: Sequence[DiarizedSession] = ()
    group_by: str = ""
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    stage_seconds: Mapping[str, float] = field(default_factory=dict)
    settings_toml: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)
    study: Study | None = None
