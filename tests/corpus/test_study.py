import os

import numpy as np
import pytest
from corpus.builders import AUDIO, ROWS, by_name, read, sound, spans, wav, write
from corpus.transcripts.writers import workbook

from ivec.corpus.discover import corpus_stamp
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.speech import read_speech
from ivec.errors import IvecError


@pytest.fixture
def study(tmp_path):
    write(tmp_path, {"audio/a.wav": wav(sound()), "audio/b b.wav": wav(sound(seed=1))})
    return lambda table, **settings: read(write(tmp_path, {"sessions.csv": table}) / "sessions.csv", **settings)


def test_a_study_with_every_column(tmp_path, study):
    write(tmp_path, {"a.rttm": "SPEAKER a 1 0.5 1 <NA> <NA> s0\nSPEAKER a 1 2 2 <NA> <NA> s1\n"})
    corpus = study(
        "session,audio,split,label,score,speaker_id,gender,transcript,transcript_speaker,Site\n"
        "=a/1,audio/a.wav,Train,0,15,p1,Female,a.rttm,s1,north\n"
        "b,audio\\b b.wav,test,,,p2,other,,,south\n"
    )
    (first,), (second,) = corpus.splits.values()
    assert (first.name, first.speaker, first.label, first.score, first.gender) == ("=a/1", "p1", 0, 15, "f")
    assert (spans(first), first.speech_source, first.extras) == ([(2, 4)], "turns", {"Site": "north"})
    assert (second.label, second.gender, second.speech_source, second.needs_vad) == (None, None, "unattributed", True)
    assert any(note.startswith("Kept 1 label(s)") for note in corpus.notes)


def test_a_study_and_its_turns_in_one_workbook(tmp_path, study):
    sessions = [["Session", "Audio", "Score", "Transcript"], [301, "audio/a.wav", 14, "study.xlsx"]]
    turns = [["file", "start", "end", "speaker"], ["other", 0, 5, "Participant"], *([301, *row[:3]] for row in ROWS)]
    write(tmp_path, {"study.xlsx": workbook({"Sessions": sessions, "Turns": turns})})
    session = by_name(read(tmp_path / "study.xlsx"))["301"]
    assert (session.score, spans(session)) == (14, [(2, 4), (4.5, 5.5)])


def test_each_row_names_its_own_participant_and_may_list_a_file_per_speaker(tmp_path, study):
    first, second = "start,end,speaker\n0.5,1.5,SPEAKER_00\n", "start,end,speaker\n2,4,SPEAKER_01\n"
    write(tmp_path, {"1.csv": first, "2.csv": second})
    table = "session,audio,label,transcript,transcript_speaker\na,audio/a.wav,0,1.csv; 2.csv,SPEAKER_00\n"
    sessions = by_name(study(table + "b,audio/b b.wav,1,1.csv;2.csv,SPEAKER_01"))
    assert (spans(sessions["a"]), spans(sessions["b"])) == ([(0.5, 1.5)], [(2, 4)])
    with pytest.raises(IvecError, match=r"'SPEAKER_00', 'SPEAKER_01'\. Name one with .*transcript_speaker"):
        study(table + "b,audio/b b.wav,1,1.csv;2.csv,")


def test_numbers_and_accents_as_other_programs_spell_them(tmp_path, study):
    write(tmp_path, {"zo\u00eb.wav": wav(sound())})
    assert by_name(study("session,audio,label\na,zoe\u0308.wav,1.00E+00"))["a"].label == 1
    assert list(by_name(study("session,audio,label\n301.0,audio/a.wav,1"))) == ["301"]
    assert list(by_name(study("session,audio,label\n1.0,audio/a.wav,1\n1.1,audio/b b.wav,0"))) == ["1.0", "1.1"]


def test_class_names_range_and_cutoff_are_settings(tmp_path, study):
    table = "session,audio,label,score\nb,audio/b b.wav,,40\na,audio/a.wav,Control,\n"
    settings = {"class_names": ("control", "patient"), "score_range": (0, 63), "cutoff": 20}
    corpus = study(table, **settings)
    assert [(session.name, session.label) for session in corpus.splits["train"]] == [("a", 0), ("b", 1)]
    assert read(tmp_path, **settings) == corpus


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("session,audio\na,audio/a.wav", "neither a label nor a score"),
        ("session,audio,label\na,audio/a.wav,2", "corpus.class_names"),
        ("session,audio,score\na,audio/a.wav,40", "corpus.score_range"),
        ("session,audio,label\na,audio/c.wav,1", "c.wav does not exist"),
        ("session,audio,label\na,audio/a.wav,1\na,audio/b b.wav,0", "repeats line 2"),
        ("session,audio,label,split\na,audio/a.wav,1,trian", "Did you mean train"),
        ("session,audio,label,gender\na,audio/a.wav,1,1", "Write f or m"),
        ("session,audio,label,channel\na,audio/a.wav,1,1", "no channel 1"),
        ("session,audio,label,transcipt\na,audio/a.wav,1,a.rttm", "none named 'transcript'"),
        ("session,audio,label,subject\na,x,1,p\nb,x,1,p\nc,x,1,q\nd,x,0,r", "none named 'speaker'"),
        ("session,audio,label,speaker,split\na,audio/a.wav,1,p,train\nb,audio/b b.wav,1,p,dev", "p is in two splits"),
    ],
)
def test_bad_studies_are_refused(study, table, cause):
    with pytest.raises(IvecError, match=cause):
        study(table)


def test_mixed_rates_and_channels_are_converted_and_said_once(tmp_path, study):
    for rate in (44100, 48000):
        write(tmp_path, {f"{rate}.wav": wav(np.stack([sound(rate=rate)] * 2, axis=1), rate)})
    corpus = study("session,audio,label\na,audio/a.wav,0\nb,44100.wav,1\nc,48000.wav,1")
    seconds = [read_speech(session, AUDIO).seconds for session in corpus.splits["train"]]
    assert seconds == pytest.approx([seconds[0]] * 3, abs=0.05)
    assert sum("1 at 44100 Hz, 1 at 48000 Hz" in note for note in corpus.notes) == 1
    assert sum("several channels" in note for note in corpus.notes) == 1


def test_the_channel_column_wins_over_the_setting(tmp_path, study):
    write(tmp_path, {"s.wav": wav(np.stack([sound(level=0.01, interviewer=0), sound(level=0.5)], axis=1))})
    audio = AudioSettings(channel=1)
    sessions = by_name(study("session,audio,label,channel\na,s.wav,0,left\nb,s.wav,1,", audio=audio))
    peaks = [np.concatenate(read_speech(sessions[name], audio).segments).max() for name in "ab"]
    assert peaks[0] < 0.02 < 0.4 < peaks[1]


def test_non_finite_samples_are_found_before_a_run(tmp_path, study):
    samples = sound()
    samples[-5] = np.nan
    write(tmp_path, {"nan.wav": wav(samples, subtype="FLOAT")})
    with pytest.raises(IvecError, match=r"Session a: .*non-finite"):
        study("session,audio,label\na,nan.wav,1")


def test_the_stamp_follows_the_listed_audio(tmp_path, study):
    study("session,audio,label\na,audio/a.wav,1")
    settings = CorpusSettings(path=str(tmp_path / "sessions.csv"))
    before = corpus_stamp(settings)
    os.utime(tmp_path / "audio" / "b b.wav", ns=(1, 1))
    assert corpus_stamp(settings) == before
    os.utime(tmp_path / "audio" / "a.wav", ns=(1, 1))
    assert corpus_stamp(settings) != before


def test_a_cutoff_outside_the_range_is_refused():
    with pytest.raises(IvecError, match="must lie within"):
        CorpusSettings(cutoff=30).target_of("depression")
