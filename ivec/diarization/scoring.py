"""Finds the participant in one recording that is to be scored."""

from collections.abc import Sequence

from ivec.audio.source import AudioSource, Channel
from ivec.corpus.session import Session
from ivec.diarization.blocks import cut_blocks
from ivec.diarization.diarize import diarize, diarize_blocks
from ivec.diarization.diarizer import Diarizer
from ivec.diarization.frames import OPENING_SECONDS, read_frames
from ivec.diarization.interviewers import with_clips
from ivec.diarization.sessions import session_roles, with_roles
from ivec.diarization.speech import find_speech
from ivec.diarization.training import train_diarizer
from ivec.errors import IvecError
from ivec.parallel import serial_blas
from ivec.progress import log


def diarize_participant(
    session: Session, diarizer: Diarizer | None, clips: Sequence[AudioSource], channel: Channel, speakers: int
) -> tuple[Session, tuple[tuple[float, float, str], ...]]:
    """Return the session with only its participant's speech, and everybody's turns as (start, stop, name).

    Without a diarizer, one is learned from all of these. Clips take the place of the interviewers that it knows.
    Unclear roles raise `IvecError`.
    """
    diarizer = with_clips(diarizer or train_diarizer([session.audio, *clips], channel), clips)
    diarization = diarize(diarizer, session.audio, channel=channel, speakers=speakers)
    roles = session_roles(diarizer, diarization, session.chosen_voice)
    if found := with_roles(session, roles):
        if roles.is_one_voice and diarizer.expects_interviews:
            log.info("Only one voice was heard in %s, so all of its speech is scored.", session.audio)
        names = roles.names
        return found, tuple((start, stop, names[voice]) for start, stop, voice in roles.diarization.turns)
    if not diarization.num_voices:
        raise IvecError(
            f"No speech was found in {session.audio}. If it is the participant's all the same, as with a sustained "
            "vowel, pass --all-speech."
        )
    raise IvecError(
        f"It is unclear who the participant is in {session.audio}: {roles.reason or 'they never speak alone'}. "
        f"{roles.describe()} Choose one with --participant, give a clip of the interviewer with --interviewer, or "
        "give the turns with --transcript; `ivec diarize` writes them. Pass --all-speech if only one person speaks."
    )


def other_voice_notes(session: Session, diarizer: Diarizer, channel: Channel) -> list[str]:
    """Say so if a recording that is scored as one person's seems to hold several voices in its first minutes."""
    frames = read_frames(session.audio, channel, seconds=OPENING_SECONDS)
    with serial_blas:
        diarization = diarize_blocks(diarizer, cut_blocks(frames, find_speech(frames)), len(frames.pitch))
    if diarization.num_voices < 2 or diarization.is_doubtful:
        return []
    return [
        f"A second voice seems to speak in {session.audio}. With --all-speech it is scored as the participant's. "
        "Leave that option out to score one voice."
    ]
