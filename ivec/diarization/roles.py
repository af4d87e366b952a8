"""Tells the participant from the interviewers, whose voices `interviewers.py` has learned.

The participant is the one voice that is left. Who talks more says nothing about the roles, and is not used.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ivec.corpus.transcripts.turns import speaker_key
from ivec.diarization.diarizer import Interviewer
from ivec.diarization.interviewers import LEAST_MARGIN, SAME_VOICE
from ivec.diarization.profiles import distances
from ivec.diarization.turns import Diarization, describe_voices

PARTICIPANT, INTERVIEWER = "Participant", "Interviewer"

LEAST_MARGIN_SHARE = 0.35
"""The margin between participant and interviewer must also be this share of the interviewer's distance."""
PASSER_BY_SHARE = 0.1
"""A third voice with less than this share of what the interviewers do not say is left out, and blocks nothing."""


@dataclass(frozen=True)
class Roles:
    """The turns of a recording, with what is known of each voice.

    Attributes
    ----------
    diarization : Diarization
        Doubtful voices have been merged here, unless one of them is an interviewer's.
    participant : int or None
        The participant's voice, or None where that is unclear.
    interviewers : tuple of int
    confidence : float or None
        How much better the interviewer's voice matches than the participant's, from 0 to 1. It is not calibrated,
        and it is None where no voice was matched.
    reason : str
        Why the roles are unclear, as a clause.
    """

    diarization: Diarization
    participant: int | None = None
    interviewers: tuple[int, ...] = ()
    confidence: float | None = None
    reason: str = ""

    @property
    def is_one_voice(self) -> bool:
        return self.participant is not None and self.diarization.num_voices <= 1

    @property
    def numbered_names(self) -> list[str]:
        return [f"Speaker{voice + 1}" for voice in range(self.diarization.num_voices)]

    @property
    def names(self) -> list[str]:
        """The name of each voice: its role where that is known, and otherwise its number in order of appearance."""
        names = self.numbered_names
        if self.participant is not None and not self.is_one_voice:
            names[self.participant] = PARTICIPANT
            for number, voice in enumerate(self.interviewers, 1):
                names[voice] = INTERVIEWER if number == 1 else f"{INTERVIEWER}{number}"
        return names

    def describe(self) -> str:
        return describe_voices(self.diarization, self.names)


def assign_roles(diarization: Diarization, interviewers: Sequence[Interviewer], chosen: str = "") -> Roles:
    """Decide which voice is the participant's.

    Parameters
    ----------
    diarization : Diarization
    interviewers : sequence of Interviewer
    chosen : str
        The user's own choice, such as `Speaker2`. It also settles that doubtful voices are two.
    """
    if not chosen or speaker_key(chosen) == speaker_key(PARTICIPANT):
        return _by_interviewers(diarization, interviewers)
    roles = _by_interviewers(replace(diarization, is_doubtful=False), interviewers)
    for names in (roles.names, roles.numbered_names):
        if speaker_key(chosen) in (keys := [speaker_key(name) for name in names]):
            participant = keys.index(speaker_key(chosen))
            others = tuple(voice for voice in range(len(names)) if voice != participant)
            return Roles(roles.diarization, participant, others if len(others) == 1 else ())
    return Roles(roles.diarization, reason=f"none of its voices is {chosen}")


def _by_interviewers(diarization: Diarization, interviewers: Sequence[Interviewer]) -> Roles:
    if not diarization.num_voices:
        return Roles(diarization, reason="it holds no speech")
    to_each = distances(diarization.profiles, [interviewer.profile for interviewer in interviewers])
    nearest = to_each.min(axis=1, initial=np.inf)
    is_clip = np.array([interviewer.is_from_clip for interviewer in interviewers], bool)
    reaches = np.array([interviewer.reach for interviewer in interviewers])
    if diarization.num_voices == 1:
        if (to_each < np.where(is_clip, SAME_VOICE, reaches) / 2).any():
            return Roles(diarization, reason="its only voice is an interviewer's")
        return Roles(diarization, participant=0)

    reaches = np.where(is_clip, np.maximum(reaches, to_each.max(axis=0) / 2), reaches)
    matched = [voice for voice in np.argsort(nearest).tolist() if (to_each[voice] < reaches).any()]
    others = [voice for voice in range(diarization.num_voices) if voice not in matched[:1]]
    seconds = diarization.seconds
    candidates = [voice for voice in others if seconds[voice] >= PASSER_BY_SHARE * seconds[others].sum()]
    found = matched[:1]
    if len(candidates) > 1:  # There may be a second interviewer.
        found += [voice for voice in matched if voice in candidates and nearest[voice] < SAME_VOICE]
        candidates = [voice for voice in candidates if voice not in found]
    if not matched:
        reason = "none of its voices is a known interviewer's"
    elif len(candidates) > 1:
        reason = "it has several voices besides the interviewer's"
    else:
        interviewer_distance = nearest[found].max()
        participant_distance = nearest[candidates[0]] if candidates else 0.0
        margin = max(LEAST_MARGIN, LEAST_MARGIN_SHARE * interviewer_distance)
        if participant_distance - interviewer_distance >= margin:
            confidence = float(1 - interviewer_distance / participant_distance)
            return Roles(diarization, candidates[0], tuple(found), confidence)
        reason = "its voices are about equally like an interviewer's"
    if diarization.is_doubtful:
        return _by_interviewers(diarization.as_one_voice(), interviewers)
    return Roles(diarization, reason=reason)
