"""What the checks of a study's recordings mean for its evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ivec.corpus.leakage import Splits
from ivec.corpus.target import Target
from ivec.evaluation.controls import Conditions
from ivec.evaluation.predictions import Repeat, Scored, has_truth, select_rows
from ivec.screening.screen import Screening
from ivec.screening.warnings import study_warnings


@dataclass(frozen=True)
class Checks:
    """What the checks of the recordings found, as far as it bears on a result.

    Attributes
    ----------
    conditions : mapping
        Each session's measurements of its room and channel, by its name.
    people : mapping
        For each speaker whose voice was found under several names, the one name that stands for all of them.
    heard_in_training : mapping
        For each held-out session whose voice is also in the training set, the training speaker who has it.
    warnings : sequence of str
        What `ivec check` would warn of.
    voices_recur_widely : bool
        So many training voices have several names that a cross-validation cannot be trusted.
    """

    conditions: Conditions = field(default_factory=dict)
    people: Mapping[str, str] = field(default_factory=dict)
    heard_in_training: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    voices_recur_widely: bool = False

    @classmethod
    def of(cls, screening: Screening, splits: Splits, target: Target) -> Checks:
        people: dict[str, str] = {}
        known = screening.voices_in_training
        for sessions in splits.values():
            people |= {speaker: person for speaker, person in screening.people(sessions).items() if speaker != person}
        heard = {
            part.name: known[part.speaker] for sessions in splits.values() for part in sessions if part.speaker in known
        }
        warnings = study_warnings(splits, screening, target)
        return cls(screening.conditions, people, heard, warnings, screening.voices_recur_widely)

    def applied_to(self, repeat: Repeat) -> Repeat:
        """Return the rows that count in the metrics, with one speaker's name for each voice."""

        def renamed(rows: Sequence[Scored]) -> list[Scored]:
            return [
                Scored(replace(session, speaker=self.people[session.speaker]), score)
                if session.speaker in self.people
                else Scored(session, score)
                for session, score in rows
            ]

        counted = select_rows(repeat, lambda session: has_truth(session) and session.name not in self.heard_in_training)
        return [fold._replace(scored=renamed(fold.scored), people=renamed(fold.people)) for fold in counted]
