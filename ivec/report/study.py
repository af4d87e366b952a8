"""Who took part in a study, and how much a model was trained on."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ivec.corpus.columns import categories_of, cell_of, further_columns, natural_order, number_in
from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.evaluation.labels import ABSENT, GENDERS, counted, number
from ivec.io.text_tables import simplified
from ivec.report.table import Table

if TYPE_CHECKING:
    from ivec.systems.base import System

_AGE_HEADINGS = {simplified(heading) for heading in ("age", "age years", "age in years", "age yrs", "age y")}
_SITE_HEADINGS = {"site", "centre", "center"}
MOST_SITES = 12


@dataclass(frozen=True)
class Study:
    """What the table of participants and the methods are written from.

    Attributes
    ----------
    system : System
        It holds the settings in force.
    splits : mapping of str to sequence of Session
        The sessions that were trained on or scored. A model that is judged on another corpus has no `train`.
    seconds : mapping of str to float
        The speech that was read of each session, by its name.
    copy_seconds : sequence of float
        The speech of each augmented copy in the training set.
    earlier_sessions : int
        For a model that is judged on another corpus, the number of sessions that it was trained on.
    adapted : bool
        Whether that model was adapted to the corpus.
    """

    system: System
    splits: Mapping[str, Sequence[Session]]
    seconds: Mapping[str, float] = field(default_factory=dict)
    copy_seconds: Sequence[float] = ()
    earlier_sessions: int = 0
    adapted: bool = False

    @cached_property
    def is_of_embeddings(self) -> bool:
        return any(part.speech_source == "embedding" for sessions in self.splits.values() for part in sessions)

    def speech_of(self, sessions: Iterable[Session]) -> list[float]:
        """Return the seconds of each session for which they are known. Those of an embedding are not."""
        if self.is_of_embeddings:
            return []
        return [seconds for session in sessions if (seconds := self.seconds.get(session.name))]

    def size_of(self, split: str) -> str:
        """Return a phrase such as `107 sessions of 107 speakers (2.1 h of speech)`."""
        sessions = self.splits[split]
        speech = f" ({duration(sum(known))} of speech)" if (known := self.speech_of(sessions)) else ""
        return f"{counted(len(sessions), 'session')} of {counted(_people(sessions), 'speaker')}{speech}"

    def training_size(self) -> str:
        """Say in a sentence what the model was trained on."""
        if "train" not in self.splits:
            return f"The model was trained on {counted(self.earlier_sessions, 'session')} of another corpus."
        copies = ""
        if count := len(self.copy_seconds):
            kind = "copy" if count == 1 else "copies"
            copies = f", and {count:,} augmented {kind} of them ({duration(sum(self.copy_seconds))})"
        return f"The training set had {self.size_of('train')}{copies}."


def duration(seconds: float) -> str:
    unit, name = _unit(seconds)
    return f"{seconds / unit:,.1f} {name}"


def _unit(seconds: float) -> tuple[int, str]:
    return (3600, "h") if seconds >= 3600 else (60, "min") if seconds >= 120 else (1, "s")


def _people(sessions: Iterable[Session]) -> int:
    return len({session.speaker for session in sessions})


def participants_table(study: Study) -> Table:
    """Describe the people and the sessions of each split and, where there are several, of all together."""
    settings, groups = study.system.settings, dict(study.splits)
    target, group_by = settings.target, settings.cv.group_by
    everybody = [session for sessions in groups.values() for session in sessions]
    if len(groups) > 1:
        groups["all"] = everybody
    columns = further_columns(everybody)
    age = next((column for column in columns if simplified(column) in _AGE_HEADINGS), "")
    sites = {
        column: values
        for column in columns
        if simplified(column) in {*_SITE_HEADINGS, simplified(group_by)}
        and len(values := sorted(set(categories_of(everybody, column)) - {""}, key=natural_order)) <= MOST_SITES
    }
    unit = _unit(statistics.fmean(study.speech_of(everybody) or [0]))
    scores = [session.score for session in everybody if session.score is not None] or [0]
    digits = max(1, 1 - math.floor(math.log10(max(scores) - min(scores) or 1)))
    described = [
        [
            *_people_rows(sessions, age, sites),
            *_session_rows(sessions, target, digits),
            *_speech_rows(study, sessions, unit),
        ]
        for sessions in groups.values()
    ]
    rows = [[cells[0][0], *(cell for _, cell in cells)] for cells in zip(*described, strict=True)]
    return Table(["characteristic", *groups], rows).without_blanks()


Row = tuple[str, str]


def _people_rows(sessions: Sequence[Session], age: str, sites: Mapping[str, Sequence[str]]) -> Iterator[Row]:
    people = _people(sessions)
    yield "speakers", f"{people:,}"
    with_gender = _people(session for session in sessions if session.gender)
    for gender, name in GENDERS.items():
        count = _people(session for session in sessions if session.gender == gender)
        yield f"  {name}", _share(count, people) if with_gender else ABSENT
    yield "  gender not given", _share(people - with_gender, people) if 0 < with_gender < people else ABSENT
    for column, values in sites.items():
        for value in values:
            count = _people(part for part in sessions if cell_of(part, column).casefold() == value.casefold())
            yield f"  {column}: {value}", _share(count, people)
    ages = defaultdict(list)
    for session in sessions if age else ():
        if (years := number_in(cell_of(session, age))) is not None:
            ages[session.speaker].append(years)
    yield from _spread_rows("age", [statistics.fmean(years) for years in ages.values()], people)


def _session_rows(sessions: Sequence[Session], target: Target, digits: int) -> Iterator[Row]:
    yield "sessions", f"{len(sessions):,}"
    labelled = sum(session.label is not None for session in sessions)
    has_repeats = _people(sessions) < len(sessions)
    for label, name in enumerate(target.class_names):
        members = [session for session in sessions if session.label == label]
        speakers = f", from {counted(_people(members), 'speaker')}" if has_repeats else ""
        yield f"  {name}", _share(len(members), len(sessions)) + speakers if labelled else ABSENT
    lacking = len(sessions) - labelled
    yield "  no label", _share(lacking, len(sessions)) if labelled and lacking else ABSENT
    scores = [session.score for session in sessions if session.score is not None]
    yield from _spread_rows(target.score_name, scores, len(sessions), digits)


def _speech_rows(study: Study, sessions: Sequence[Session], unit: tuple[int, str]) -> Iterator[Row]:
    speech = study.speech_of(sessions)
    yield from _spread_rows(f"speech per session ({unit[1]})", [part / unit[0] for part in speech], len(sessions))
    yield "speech in all", duration(sum(speech)) if speech else ABSENT


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.0%})"


def _spread_rows(name: str, values: Sequence[float], expected: int, digits: int = 1) -> Iterator[Row]:
    mean = number(statistics.fmean(values), digits) if values else ABSENT
    yield f"{name}, mean ± SD", f"{mean} ± {number(statistics.stdev(values), digits)}" if len(values) > 1 else mean
    yield "  range", f"{round(min(values), digits):zg} to {round(max(values), digits):zg}" if values else ABSENT
    yield "  not known for", f"{expected - len(values):,}" if 0 < len(values) < expected else ABSENT
