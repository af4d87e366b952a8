import numpy as np
import pytest
from corpus.builders import AUDIO, ROWS, by_name, conversation, one_session, read, sound, spans, write

from ivec.corpus.session_files import open_session
from ivec.errors import IvecError

LOW_RATE = 4000  # A low rate keeps long recordings small.


def moved(rows, seconds):
    return [(round(start + seconds, 3), round(stop + seconds, 3), *rest) for start, stop, *rest in rows]


def participant_spans(rows):
    return [(start, stop) for start, stop, speaker, _ in rows if speaker == "Participant"]


@pytest.mark.parametrize(
    "text",
    ["<sync>", "<synch>", "[sync]", "[synching]", "<sync.", "<phone rings>", "scrubbed_entry", "[scrubbed_entry]"],
)
def test_rows_that_are_not_speech_are_left_out(tmp_path, text):
    corpus = read(one_session(tmp_path, [*ROWS, (6, 7, "Participant", text)]))
    assert spans(by_name(corpus)["300"]) == participant_spans(ROWS)
    assert any(note.startswith("Left out 1 row(s)") for note in corpus.notes)


@pytest.mark.parametrize("text", ["", "xxx", "<laughter> yes", '"well', "café", "in scrubbed_entry i think"])
def test_unusual_speech_is_kept(tmp_path, text):
    corpus = read(one_session(tmp_path, [(0.1, 0.4, "Participant", text), *ROWS]))
    assert spans(by_name(corpus)["300"]) == [(0.1, 0.4), *participant_spans(ROWS)]


def test_overlap_is_cut_and_no_sample_counts_twice(tmp_path):
    rows = [
        (1, 5, "Participant", "secret words"),
        (2, 2.5, "Ellie", "mhm"),
        (4, 6, "Participant", "more"),
        (5.5, 7, "Ellie", "okay"),
        (9, 8, "Participant", "backwards"),
    ]
    corpus = read(one_session(tmp_path, rows))
    assert spans(by_name(corpus)["300"]) == [(1, 2), (2.5, 5), (5, 5.5)]
    assert "Cut overlap with another speaker out of 2 row(s): 300." in corpus.notes
    assert "secret" not in " ".join(corpus.notes)


def test_rows_of_an_unknown_speaker_are_counted(tmp_path):
    corpus = read(one_session(tmp_path, [*ROWS, (6, 7, "Participnt", "yes"), (8, 9, "", "no")]))
    assert "Left out 2 row(s) of a third, misspelt or unnamed speaker: 300." in corpus.notes


def test_a_transcript_without_the_interviewer_is_used(tmp_path):
    session = by_name(read(one_session(tmp_path, ROWS[1:], sound(), name="451")))["451"]
    assert (spans(session), session.speech_source) == (participant_spans(ROWS), "turns")


def test_a_transcript_without_the_participant_is_refused(tmp_path):
    with pytest.raises(IvecError, match="no turns of 'Participant'"):
        read(one_session(tmp_path, ROWS[:1]))


@pytest.mark.parametrize(("official", "expected"), [(True, [(285, 290), (307, 310)]), (False, [(285, 310)])])
def test_an_interruption_is_cut_in_daic_woz_only(tmp_path, official, expected):
    one_session(tmp_path, [(285, 310, "Participant", "words")], name="306", official=official, rate=LOW_RATE)
    assert spans(by_name(read(tmp_path))["306"]) == expected
    assert spans(open_session(tmp_path / "306_P", transcript=None, all_speech=False, audio=AUDIO)) == expected


def test_foreign_session_numbers_make_a_corpus_unofficial(tmp_path):
    assert not read(one_session(tmp_path, ROWS, name="342")).official


@pytest.mark.parametrize(("name", "shift"), [("318", 34.319917), ("321", 3.8379167), ("300", 6.2), ("300", -16.9)])
def test_a_shifted_transcript_is_moved_back(tmp_path, name, shift):
    true_rows = moved(conversation(50), 40)
    one_session(tmp_path, moved(true_rows, -shift), sound(true_rows, rate=LOW_RATE), name=name, rate=LOW_RATE)
    corpus = read(tmp_path)
    np.testing.assert_allclose(
        spans(by_name(corpus)[name]), participant_spans(true_rows), atol=0.002 if name != "300" else 0.05
    )
    assert any(note.startswith(f"Moved the transcript of {name}") for note in corpus.notes)


@pytest.mark.parametrize("interviewer", [0, 0.03, 0.8])
@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("turns", [8, 60])
def test_an_aligned_or_corrected_transcript_is_never_moved(tmp_path, interviewer, marked, turns):
    rows = conversation(turns, seed=turns)
    written = [row for row in rows if marked or row[2] == "Participant"]
    one_session(tmp_path, written, sound(rows, rate=LOW_RATE, interviewer=interviewer), name="318", rate=LOW_RATE)
    assert spans(by_name(read(tmp_path))["318"]) == participant_spans(rows)


def test_a_shift_that_is_needed_but_ambiguous_is_refused(tmp_path):
    rows = [row for at in range(0, 120, 10) for row in moved([(0, 1, "Ellie", ""), (2, 4, "Participant", "")], at)]
    samples = sound(moved(rows, 3), rate=LOW_RATE, interviewer=0)
    with pytest.raises(IvecError, match="out of step"):
        read(one_session(tmp_path, rows, samples, rate=LOW_RATE))


def test_a_transcript_that_the_audio_cannot_confirm_is_pointed_out(tmp_path):
    rows = conversation(30)
    steady = np.random.default_rng(0).normal(0, 0.05, round((rows[-1][1] + 1) * LOW_RATE))
    corpus = read(one_session(tmp_path, rows, steady, rate=LOW_RATE))
    assert spans(by_name(corpus)["300"]) == participant_spans(rows)
    assert any("neither confirms nor corrects" in note for note in corpus.notes)


def test_a_small_overrun_is_cut_at_the_end(tmp_path):
    session = by_name(read(one_session(tmp_path, ROWS, sound(seconds=5))))["300"]
    assert spans(session) == [(2, 4), (4.5, 5)]


def test_a_row_without_a_time_is_refused_with_its_line(tmp_path):
    text = "start_time\tstop_time\tspeaker\tvalue\n\n2\t\tParticipant\thello\n"
    write(one_session(tmp_path, ROWS) / "300_P", {"300_TRANSCRIPT.csv": text})
    with pytest.raises(IvecError, match="line 3 has no stop time"):
        read(tmp_path)
