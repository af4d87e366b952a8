"""Gives a session the turns that diarization found. The recipe and `score-session` both go through here."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ivec.corpus.session import Segment, Session
from ivec.corpus.transcripts.cleanup import without_spans
from ivec.corpus.transcripts.turns import Span
from ivec.diarization.diarizer import Diarizer
from ivec.diarization.roles import Roles, assign_roles
from ivec.diarization.turns import Diarization

SHORTEST_SEGMENT_SECONDS = 0.1
MOST_SHARE_OF_OTHERS = 0.2
CERTAIN_SEPARATION, CERTAIN_TURNS = 4.0, 7


def session_roles(diarizer: Diarizer, diarization: Diarization, chosen: str = "") -> Roles:
    """Assign the roles. In a study of monologues, only what is certainly a conversation counts as several voices."""
    if diarizer.withholds_interviewers and not diarizer.interviewers:  # Only they could have settled the doubt.
        diarization = replace(diarization, is_doubtful=False)
    roles = assign_roles(diarization, diarizer.interviewers, chosen)
    if roles.participant is not None or chosen or diarizer.expects_interviews or _is_conversation(diarization):
        return roles
    return Roles(diarization.as_one_voice(), participant=0)


def _is_conversation(diarization: Diarization) -> bool:
    is_separate = diarization.channels or (diarization.separation or 0) >= CERTAIN_SEPARATION
    changes = sum(diarization.voices[1:] != diarization.voices[:-1])
    return bool(is_separate and changes + 1 >= CERTAIN_TURNS and not diarization.is_doubtful)


def with_roles(session: Session, roles: Roles) -> Session | None:
    """Return the session with only its participant's speech, or None if there is none or the roles are unclear.

    A recording of one voice stays as it is.
    """
    if roles.participant is None:
        return None
    if roles.is_one_voice:
        return session
    turns, channels = roles.diarization.turns, roles.diarization.channels
    own = [(start, stop) for start, stop, voice in turns if voice == roles.participant]
    others = [(start, stop) for start, stop, voice in turns if voice != roles.participant]
    return with_turns(session, own, others, channels[roles.participant] if channels else None)


def with_turns(session: Session, own: Sequence[Span], others: Sequence[Span], channel: int | None) -> Session | None:
    """Keep of a session's segments, and of their words, what lies in the participant's turns and in nobody else's."""
    between_turns = [(start, stop) for start, stop, _ in without_spans([Segment(0.0, session.duration)], own)]
    alone = without_spans([segment._replace(text="") for segment in session.segments], [*between_turns, *others])
    segments = _with_words(
        [part for part in alone if part.stop - part.start >= SHORTEST_SEGMENT_SECONDS], session, others
    )
    if not segments:
        return None
    audio = session.audio if channel is None else session.audio._replace(channel=channel)
    return replace(session, audio=audio, segments=tuple(segments), speech_source="diarized", needs_vad=False)


def _with_words(parts: list[Segment], session: Session, others: Sequence[Span]) -> list[Segment]:
    """Give each transcript row's words to its longest part, unless another voice has much of the row too."""
    starts = [part.start for part in parts]
    other_starts, other_stops = np.reshape(others, (-1, 2)).T
    for start, stop, text in session.segments:
        inside = range(bisect_left(starts, start), bisect_left(starts, stop))
        lengths = [parts[index].stop - parts[index].start for index in inside]
        by_others = np.maximum(np.minimum(other_stops, stop) - np.maximum(other_starts, start), 0).sum()
        if text and lengths and by_others <= MOST_SHARE_OF_OTHERS * (by_others + sum(lengths)):
            longest = inside[int(np.argmax(lengths))]
            parts[longest] = parts[longest]._replace(text=text)
    return parts
