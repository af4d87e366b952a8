"""Gives a session the turns that diarization found. The recipe and `score-session` both go through here."""

from collections.abc import Sequence
from dataclasses import replace

from ivec.corpus.session import Segment, Session
from ivec.corpus.transcripts.cleanup import without_spans
from ivec.corpus.transcripts.turns import Span
from ivec.diarization.diarizer import Diarizer
from ivec.diarization.roles import Roles, assign_roles
from ivec.diarization.turns import Diarization

SHORTEST_SEGMENT_SECONDS = 0.1
CERTAIN_SEPARATION, CERTAIN_TURNS = 4.0, 7


def session_roles(diarizer: Diarizer, diarization: Diarization, chosen: str = "") -> Roles:
    """Assign the roles. In a study of monologues, only what is certainly a conversation counts as several voices."""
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
    alone = without_spans(session.segments, [*between_turns, *others])
    segments = tuple(segment for segment in alone if segment.stop - segment.start >= SHORTEST_SEGMENT_SECONDS)
    if not segments:
        return None
    audio = session.audio if channel is None else session.audio._replace(channel=channel)
    return replace(session, audio=audio, segments=segments, speech_source="diarized", needs_vad=False)
