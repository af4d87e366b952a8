import json

import pytest
from corpus.builders import spans, write
from corpus.transcripts.writers import ANSWERS, PARTICIPANT_SPANS, QUESTIONS, lines, textgrid

from ivec.corpus.transcripts.finding import transcripts_beside
from ivec.errors import IvecError

CAPTIONS = lines("WEBVTT\n\n", "{vtt}\n{who}: {text}\n\n")
NO_SPEAKERS = lines("start\tend\ttext\n", "{start_ms}\t{stop_ms}\t{text}\n")
TABLE = lines("start,end,speaker\n", "{start},{stop},{who}\n")


def names_beside(folder, recording, files):
    write(folder, {recording: b"", **files})
    return [file.name for file in transcripts_beside(folder / recording)]


@pytest.mark.parametrize(
    ("recording", "transcript"),
    [
        ("visit.wav", "Visit.VTT"),
        ("visit.wav", "visit.wav.vtt"),
        ("visit.wav", "visit.en.vtt"),
        ("GMT20240501-101500_Recording.m4a", "GMT20240501-101500_Recording.transcript.vtt"),
        ("GMT20240501-101500_Recording_1920x1080.mp4", "GMT20240501-101500_Recording.transcript.vtt"),
        ("Visit-20240501_101500-Meeting Recording.mp4", "Visit.vtt"),
    ],
)
def test_a_transcript_is_found_under_the_name_that_its_tool_gives_it(tmp_path, recording, transcript):
    assert names_beside(tmp_path, recording, {transcript: CAPTIONS, "visit2.vtt": CAPTIONS}) == [transcript]


def test_of_whisperxs_files_the_one_with_speakers_is_taken(tmp_path):
    files = {"visit.tsv": NO_SPEAKERS, "visit.txt": "Hello.", "visit.vtt": CAPTIONS}
    assert names_beside(tmp_path, "visit.wav", files) == ["visit.vtt"]


def test_other_documents_are_not_taken_for_transcripts(tmp_path):
    files = {"visit.json": json.dumps({"device": "H4n"}), "visit.txt": "The door was open."}
    assert names_beside(tmp_path, "visit.wav", files) == []


def test_a_damaged_transcript_is_not_passed_over(tmp_path):
    files = {"visit.TextGrid": textgrid({"Participant": ANSWERS})[:-20], "visit.vtt": CAPTIONS}
    assert names_beside(tmp_path, "visit.wav", files) == ["visit.TextGrid"]


def test_two_equally_likely_transcripts_are_refused(tmp_path):
    files = {"visit.TextGrid": textgrid({"Participant": ANSWERS}), "visit_transcript.csv": TABLE}
    with pytest.raises(IvecError, match="could each be the transcript"):
        names_beside(tmp_path, "visit.wav", files)


def test_the_files_of_other_recordings_are_not_taken_for_speakers(tmp_path):
    grid = textgrid({"Participant": ANSWERS})
    files = {"visit_a.TextGrid": grid, "visit_a.wav": b"", "visit_b.TextGrid": grid, "visit_b.wav": b""}
    assert names_beside(tmp_path, "visit.wav", files) == []


def test_a_file_per_speaker_is_found(open_with):
    files = {"visit_anna.TextGrid": textgrid({"text": QUESTIONS}), "visit_ben.TextGrid": textgrid({"text": ANSWERS})}
    assert spans(open_with(files, "Ben", beside=True)) == PARTICIPANT_SPANS
