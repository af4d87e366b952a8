import zipfile

import pytest
import soundfile
from corpus.builders import AUDIO, RATE, ROWS, session_files, sound, spans, transcript, wav, write, write_tar, write_zip
from corpus.transcripts.writers import lines

from ivec.corpus.session_files import open_session
from ivec.errors import IvecError

ANSWERS, QUESTIONS = [(2, 4), (4.5, 5.5)], [(0.5, 1.5)]
ANONYMOUS = [(start, stop, f"SPEAKER_0{int(speaker != 'Ellie')}", text) for start, stop, speaker, text in ROWS]
WITHOUT_SPEAKERS = "start,end,text\n2,4,fine\n"
WEBVTT = lines("WEBVTT\n\n", "{vtt}\n{who}: {text}\n\n", ROWS)


def opened(path, *, transcript=None, all_speech=False, **options):
    return open_session(path, transcript=transcript, all_speech=all_speech, audio=AUDIO, **options)


@pytest.fixture
def recording(tmp_path):
    return write(tmp_path, {"visit.wav": wav(sound())}) / "visit.wav"


@pytest.mark.parametrize(("participant", "expected"), [("SPEAKER_01", ANSWERS), ("speaker 00", QUESTIONS)])
def test_the_named_participant_is_scored(recording, participant, expected):
    write(recording.parent, {"visit_transcript.csv": transcript(ANONYMOUS)})
    assert spans(opened(recording, participant=participant)) == expected


def test_anonymous_speakers_are_listed_as_written_with_an_option_that_the_command_has(recording):
    write(recording.parent, {"visit_transcript.csv": transcript(ANONYMOUS)})
    with pytest.raises(IvecError, match=r"SPEAKER_00.*SPEAKER_01.*--participant") as refusal:
        opened(recording)
    assert "corpus.participant" not in str(refusal.value)
    assert "transcript_speaker" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (None, {"participant": "Ann"}, "no transcript in which to find the speaker 'Ann'"),
        (WITHOUT_SPEAKERS, {"participant": "Ann"}, "does not say who speaks.*leave out --participant"),
        (WEBVTT, {"participant": "Ann"}, "no turns of 'Ann'.*Ellie"),
        (WEBVTT, {"participant": " "}, "--participant is empty"),
        (None, {"participant": "Ann", "all_speech": True}, "Give one of them"),
    ],
)
def test_a_session_whose_participant_cannot_be_found_is_refused_with_the_cause(recording, text, options, cause):
    given = write(recording.parent, {"turns": text}) / "turns" if text else None
    with pytest.raises(IvecError, match=cause):
        opened(recording, transcript=given, **options)


def test_a_voice_of_diarization_can_be_chosen_without_a_transcript(recording):
    session = opened(recording, participant="Speaker2")
    assert (session.speech_source, session.chosen_voice) == ("unattributed", "Speaker2")


def test_a_transcript_may_be_one_file_per_speaker(recording):
    files = write(recording.parent, {"first.csv": transcript(ROWS[:1]), "second.csv": transcript(ROWS[1:])})
    assert spans(opened(recording, transcript=[files / "first.csv", files / "second.csv"])) == ANSWERS


def test_a_calls_folder_gives_its_sound_and_not_its_video(tmp_path):
    soundfile.write(tmp_path / "visit.flac", sound(), RATE)
    write(tmp_path, {"visit.mp3": "a lossy copy", "video1.mp4": "pictures", "._visit.flac": "", "visit.vtt": WEBVTT})
    session = opened(tmp_path)
    assert (session.name, session.audio.file.name, spans(session)) == ("visit", "visit.flac", ANSWERS)


@pytest.mark.parametrize(("name", "pack"), [("9001_P.zip", write_zip), ("9001_P.tar.gz", write_tar)])
def test_an_unpacked_transcript_wins_over_the_archives(tmp_path, name, pack):
    pack(tmp_path / name, session_files(9001))
    assert spans(opened(tmp_path / name)) == ANSWERS
    write(tmp_path, {"9001_TRANSCRIPT.csv": transcript(ROWS[:2])})
    assert spans(opened(tmp_path / name)) == ANSWERS[:1]


def test_a_transcript_lost_from_a_truncated_archive_is_not_taken_for_none(tmp_path):
    archive = tmp_path / "9001_P.zip"
    write_zip(archive, session_files(9001))
    with zipfile.ZipFile(archive) as whole:
        transcript_offset = whole.getinfo("9001_TRANSCRIPT.csv").header_offset
    archive.write_bytes(archive.read_bytes()[: transcript_offset + 10])
    with pytest.raises(IvecError, match="is truncated, and has lost its transcript"):
        opened(archive)


def test_repairs_are_noted(recording):
    write(recording.parent, {"visit.csv": transcript([*ROWS, (5.9, 5.6, "Participant", "backwards")])})
    notes = []
    opened(recording, notes=notes)
    assert "Left out 1 transcript row(s) that end before they start: visit." in notes
