"""What the checks of a study's recordings mean for its evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ivec.evaluation.controls import Conditions
from ivec.evaluation.predictions import Repeat, Scored, has_truth, select_rows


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
        For each held-out session whose voice is also in the training set, a training session that has it.
    warnings : sequence of str
        What `ivec check` would warn of.
    """

    conditions: Conditions = field(default_factory=dict)
    people: Mapping[str, str] = field(default_factory=dict)
    heard_in_training: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()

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
