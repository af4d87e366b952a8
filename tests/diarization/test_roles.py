"""Roles, from made-up profiles that differ only in pitch."""

from dataclasses import replace

import numpy as np
import pytest
from diarization.conversations import converse, person, save

from ivec.audio.source import AudioSource
from ivec.corpus.session import Segment, Session
from ivec.corpus.speech import recording_hash
from ivec.diarization.diarizer import Interviewer
from ivec.diarization.profiles import Profile
from ivec.diarization.roles import assign_roles
from ivec.diarization.sessions import with_turns
from ivec.diarization.turns import Diarization


def voice(number):
    """Voices with the same number are alike, and all others are far apart."""
    variances = np.exp(np.random.default_rng(number).normal(size=29))
    return Profile(np.ones(1), np.zeros((1, 30)), np.array([np.diag(variances)] * 2), np.full(2, 10**6), 7.0)


def heard(seconds_by_voice, **facts):
    stops = np.cumsum(list(seconds_by_voice.values()), dtype=float)
    spans = np.column_stack([np.append(0, stops[:-1]), stops])
    return Diarization(spans, np.arange(len(spans)), tuple(map(voice, seconds_by_voice)), **facts)


STAFF = [Interviewer(voice(100), 0.4), Interviewer(voice(101), 0.4)]


@pytest.mark.parametrize(
    ("seconds_by_voice", "names"),
    [
        ({100: 5, 1: 95}, ["Interviewer", "Participant"]),
        ({1: 5, 100: 95}, ["Participant", "Interviewer"]),
        ({100: 30, 1: 30, 101: 30}, ["Interviewer", "Participant", "Interviewer2"]),
        ({100: 30, 1: 60, 2: 3}, ["Interviewer", "Participant", "Speaker3"]),
        ({100: 30, 1: 60, 2: 20}, None),
        ({100: 30, 101: 60, 2: 3}, None),  # Somebody at the door is not the participant.
        ({100: 30, 101: 30}, None),
        ({1: 30, 2: 30}, None),
        ({100: 30}, None),
    ],
)
def test_the_participant_is_the_one_voice_that_is_left(seconds_by_voice, names):
    roles = assign_roles(heard(seconds_by_voice), STAFF)
    assert (roles.names if roles.participant is not None else None) == names


def test_doubtful_voices_are_one_unless_an_interviewer_or_a_choice_tells_them_apart():
    assert assign_roles(heard({1: 30, 2: 30}, is_doubtful=True), STAFF).is_one_voice
    assert assign_roles(heard({100: 30, 2: 30}, is_doubtful=True), STAFF).participant == 1
    assert assign_roles(heard({1: 30, 2: 30}, is_doubtful=True), STAFF, "speaker 2").participant == 1


SESSION = Session(name="a", speaker="a", audio=AudioSource("a"), duration=30, segments=(), speech_source="unattributed")


def test_a_row_keeps_its_words_only_if_they_are_the_participants():
    rows = (Segment(0, 6, "how are you sleeping badly"), Segment(10, 20, "i wake up early"), Segment(22, 25, "i see"))
    found = with_turns(replace(SESSION, segments=rows), [(4, 6), (10, 11), (12, 20)], [(0, 4), (22, 25)], None)
    assert found.segments == (Segment(4, 6), Segment(10, 11), Segment(12, 20, "i wake up early"))


def test_the_channel_that_diarization_picks_does_not_disguise_a_recording(tmp_path):
    tracks, _ = converse({"A": person(1), "B": person(2)}, seconds=10)
    session = replace(SESSION, audio=save(tmp_path / "stereo.wav", tracks.T), segments=(Segment(0, 10),))
    assert recording_hash(with_turns(session, [(1, 3)], [], channel=1)) == recording_hash(session)
