"""Diarizes many recordings, and learns from them what their interviewers sound like. No label is used."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ivec.audio.source import AudioSource, Channel
from ivec.corpus.session import Session
from ivec.corpus.transcripts.turns import speaker_key
from ivec.diarization.diarize import diarize, profiles_within
from ivec.diarization.diarizer import Diarizer
from ivec.diarization.frames import SAMPLED_RECORDINGS
from ivec.diarization.interviewers import SAME_VOICE, SessionVoices, find_interviewers, interviewer_of_clip
from ivec.diarization.profiles import distances
from ivec.diarization.roles import Roles, assign_roles
from ivec.diarization.training import evenly_spread, train_diarizer
from ivec.diarization.turns import Diarization
from ivec.errors import IvecError
from ivec.parallel import thread_map
from ivec.progress import track

TIMING_SLACK_SECONDS = 0.15


def diarize_all(
    diarizer: Diarizer, recordings: Sequence[AudioSource], channel: Channel, speakers: int
) -> list[Diarization]:
    """Diarize the recordings on all threads."""
    found = thread_map(partial(diarize, diarizer, channel=channel, speakers=speakers), recordings)
    return list(track(found, "Diarization", len(recordings)))


def diarize_recordings(
    recordings: Sequence[AudioSource], diarizer: Diarizer | None, clips: Sequence[AudioSource], speakers: int
) -> list[Roles | IvecError]:
    """Return the turns and roles of each recording, or the reason why it cannot be read.

    Without a diarizer, one is learned from the recordings, each of which is taken to have another participant.
    """
    model = diarizer or train_diarizer([*recordings, *clips])
    interviewers = [interviewer_of_clip(model, clip) for clip in clips]

    def attempt(recording: AudioSource) -> Diarization | IvecError:
        try:
            return diarize(model, recording, speakers=speakers)
        except IvecError as error:
            return error

    found = list(track(thread_map(attempt, recordings), "Diarization", len(recordings)))
    if diarizer is None:
        readable = [diarization for diarization in found if isinstance(diarization, Diarization)]
        interviewers += find_interviewers([SessionVoices(str(at), part.profiles) for at, part in enumerate(readable)])
    known = interviewers or model.interviewers
    return [assign_roles(part, known) if isinstance(part, Diarization) else part for part in found]


def learn_interviewers(
    diarizer: Diarizer,
    sessions: Sequence[Session],
    diarizations: Mapping[str, Diarization],
    clips: Sequence[AudioSource],
    channel: Channel,
) -> Diarizer:
    """Return the diarizer with the study's interviewers.

    Parameters
    ----------
    diarizer : Diarizer
    sessions : sequence of Session
        The training sessions. Where one has speaker turns, the speech outside the participant's is an interviewer's.
    diarizations : mapping
        The voices of the other sessions, by name.
    clips : sequence of AudioSource
        Recordings of an interviewer alone.
    channel : int or "mix"
    """
    transcribed = [session for session in sessions if session.speech_source != "unattributed"]
    sample = evenly_spread(transcribed, SAMPLED_RECORDINGS)
    voices = list(thread_map(lambda session: _transcribed_voices(diarizer, session, channel), sample))
    voices += [_diarized_voices(part, diarizations[part.name]) for part in sessions if part.name in diarizations]

    # Speech that a transcript leaves out can be the participant's own, and their voice must never be stored.
    participants = [session.profiles[session.participant] for session in voices if session.participant is not None]
    interviewers = [interviewer_of_clip(diarizer, clip) for clip in clips]
    for interviewer in find_interviewers(voices):
        if (distances([interviewer.profile], participants) > SAME_VOICE / 3).all():
            interviewers.append(interviewer)

    conversations = sum(found.num_voices > 1 and not found.is_doubtful for found in diarizations.values())
    expects_interviews = (
        bool(interviewers) or len(transcribed) == len(sessions) or 2 * conversations > len(diarizations)
    )
    return replace(diarizer, interviewers=tuple(interviewers), expects_interviews=expects_interviews)


def _transcribed_voices(diarizer: Diarizer, session: Session, channel: Channel) -> SessionVoices:
    spans = [(start - TIMING_SLACK_SECONDS, stop + TIMING_SLACK_SECONDS) for start, stop, _ in session.segments]
    own, others = profiles_within(diarizer, session.audio, channel, spans)
    return SessionVoices(session.speaker, (own, others), participant=0) if own and others else SessionVoices("", ())


def _diarized_voices(session: Session, diarization: Diarization) -> SessionVoices:
    numbers = {f"speaker{voice + 1}": voice for voice in range(diarization.num_voices)}
    chosen = None if diarization.is_doubtful else numbers.get(speaker_key(session.chosen_voice))
    return SessionVoices(session.speaker, diarization.profiles, chosen)
