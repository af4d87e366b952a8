"""Learns what interviewers sound like: from a clip that the user gives, or from the voices that recur in a study."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ivec.audio.source import AudioSource
from ivec.diarization.diarize import profiles_within
from ivec.diarization.diarizer import Diarizer, Interviewer
from ivec.diarization.profiles import Profile, distances, pooled
from ivec.errors import IvecError

# These are distances between profiles.
SAME_VOICE = 0.37
SAME_VOICE_SHARE = 0.4
"""In a study whose voices lie unusually far apart, one voice may vary by this share of the distance between two."""
CLIP_REACH = 1.0
"""A clip is short and may come from another room, and whoever gives it expects that voice to be there."""
LEAST_MARGIN = 0.1
"""The participant must be further from every interviewer than the voice that is taken for one, by this much."""

LEAST_SUPPORT = 0.4
"""Each other session with a like voice adds up to 1 to a voice's support. One distant match may be chance."""
FEWEST_FRAMES_ALONE = 500
"""A voice that only one transcript marks needs this much speech to be told from the participant's."""
SESSIONS_FOR_SPREAD, FEWEST_SESSIONS_APART = 8, 3
MOST_SEEDS = 400
"""Interviewers are looked for among the voices of this many sessions at a time, which bounds the time and memory."""


def interviewer_of_clip(diarizer: Diarizer, clip: AudioSource) -> Interviewer:
    """Return the interviewer who is heard alone in a clip."""
    _, profile = profiles_within(diarizer, clip, "mix")
    if profile is None:
        raise IvecError(f"{clip} has under a second of speech. Give half a minute of the interviewer alone.")
    return Interviewer(profile, CLIP_REACH, is_from_clip=True)


def with_clips(diarizer: Diarizer, clips: Sequence[AudioSource]) -> Diarizer:
    """Return a diarizer that knows the interviewers of the clips in place of its own, if there are any clips."""
    if not clips:
        return diarizer
    interviewers = tuple(interviewer_of_clip(diarizer, clip) for clip in clips)
    return replace(diarizer, interviewers=interviewers, expects_interviews=True)


class SessionVoices(NamedTuple):
    """The voices of one session. `participant` is the voice that a transcript or the user says is the participant's."""

    speaker: str
    profiles: Sequence[Profile]
    participant: int | None = None


def find_interviewers(sessions: Sequence[SessionVoices]) -> list[Interviewer]:
    """Return the interviewers of a study's sessions, each with a profile that is pooled over their own."""
    sessions = [session for session in sessions if len(session.profiles) > 1]
    apart = [distances(session.profiles[:1], session.profiles[1:]).min() for session in sessions]
    limit = max(SAME_VOICE, SAME_VOICE_SHARE * float(np.median(apart or [0])))
    profiles: list[Profile] = []
    unexplained = sessions
    while unexplained and (profile := _most_recurring(unexplained[:: 1 + len(unexplained) // MOST_SEEDS], limit)):
        profiles.append(profile)
        heard = _matches(unexplained, [profile], limit)
        if not heard:
            break
        unexplained = [session for number, session in enumerate(unexplained) if number not in heard]

    # A voice may have gone to a similar interviewer who was found earlier, so each now goes to the nearest of all.
    matches, interviewers = _matches(sessions, profiles, limit), []
    for number in range(len(profiles)):
        alike = [sessions[at].profiles[match.voice] for at, match in matches.items() if match.profile == number]
        for voices in _by_person(alike) if alike else ():
            # The reach follows how much the voice varies, once enough sessions show that.
            spread = np.percentile(distances(voices, [profile := pooled(voices)]), 75)
            shortest = 0.8 * limit if len(voices) >= SESSIONS_FOR_SPREAD else limit
            interviewers.append(Interviewer(profile, float(np.clip(2.5 * spread, shortest, 1.5 * limit))))
    return interviewers


def _by_person(voices: list[Profile]) -> list[list[Profile]]:
    """Divide voices that fall into distinct groups. A blend of two interviewers would be too near to everybody."""
    if len(voices) < 2 * FEWEST_SESSIONS_APART:
        return [voices]
    from_all = distances(voices, [pooled(voices)])[:, 0]
    outlying = voices[np.argsort(from_all)[-FEWEST_SESSIONS_APART]]
    from_outlying = distances(voices, [outlying])[:, 0]
    sides = from_outlying > np.median(from_outlying)
    for _ in range(5):
        groups = [[voice for voice, side in zip(voices, sides, strict=True) if side == wanted] for wanted in (0, 1)]
        if min(map(len, groups)) < FEWEST_SESSIONS_APART:
            return [voices]
        to_groups = distances(voices, list(map(pooled, groups)))
        sides = to_groups.argmin(axis=1)
    own, other = np.median(np.sort(to_groups, axis=1), axis=0)
    return [*_by_person(groups[0]), *_by_person(groups[1])] if other > 2 * own + LEAST_MARGIN else [voices]


class _Match(NamedTuple):
    voice: int
    profile: int


def _matches(sessions: Sequence[SessionVoices], profiles: Sequence[Profile], limit: float) -> dict[int, _Match]:
    """Return, by the session's index, the voice that is clearly the nearest to one of the profiles."""
    if not profiles:
        return {}
    found = distances([voice for session in sessions for voice in session.profiles], profiles)
    by_session = np.split(found, np.cumsum([len(session.profiles) for session in sessions])[:-1])
    matches = {number: _match(*pair, limit) for number, pair in enumerate(zip(sessions, by_session, strict=True))}
    return {number: match for number, match in matches.items() if match}


def _match(session: SessionVoices, to_profiles: np.ndarray, limit: float) -> _Match | None:
    nearest = to_profiles.min(axis=1)
    voice, runner_up = np.argsort(nearest)[:2].tolist()
    if voice == session.participant or nearest[voice] > min(limit, nearest[runner_up] - LEAST_MARGIN):
        return None
    return _Match(voice, int(to_profiles[voice].argmin()))


def _most_recurring(sessions: Sequence[SessionVoices], limit: float) -> Profile | None:
    """Return the profile of the voice that is heard with the most participants, if there is such a voice."""
    voices = [(number, voice) for number, session in enumerate(sessions) for voice in range(len(session.profiles))]
    profiles = [sessions[number].profiles[voice] for number, voice in voices]
    between = distances(profiles, profiles)
    of_session = np.array([number for number, _ in voices])
    speakers = np.unique([session.speaker for session in sessions], return_inverse=True)[1][of_session]
    is_participant = np.array([voice == sessions[number].participant for number, voice in voices])
    is_marked = np.array([sessions[number].participant is not None for number, _ in voices]) & ~is_participant

    # Two voices are linked if they are nearer to each other than either is to another voice of its own session.
    is_sibling = (of_session[:, None] == of_session) & ~np.eye(len(voices), dtype=bool)
    to_sibling = np.where(is_sibling, between, np.inf).min(axis=1)
    limits = np.where(is_participant, -1, np.minimum(to_sibling - LEAST_MARGIN / 2, limit))
    linked = (between < np.minimum(limits[:, None], limits)) & (speakers[:, None] != speakers)
    support = (linked * (1 - between / limit)).sum(axis=1)
    is_heard_enough = np.array([profile.frames.max() >= FEWEST_FRAMES_ALONE for profile in profiles])
    is_vouched_for = is_marked & is_heard_enough & (to_sibling > limit)
    for seed in np.argsort(-support, kind="stable"):
        group = linked[seed] | (np.arange(len(voices)) == seed)
        if not is_vouched_for[seed]:
            if support[seed] < LEAST_SUPPORT:
                continue
            # The other voices of those sessions must differ far more. They do not in several visits of one person,
            # or where everybody's monologue has parts that sound alike, such as a whisper.
            others = np.flatnonzero(np.isin(of_session, of_session[group]) & ~group)
            among_others = between[np.ix_(others, others)][of_session[others, None] != of_session[others]]
            if not len(among_others) or 2 * np.median(between[seed, linked[seed]]) > np.percentile(among_others, 35):
                continue
        return pooled([profiles[index] for index in np.flatnonzero(group)])
    return None
