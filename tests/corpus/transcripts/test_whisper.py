import json

import pytest
from corpus.builders import spans
from corpus.transcripts.writers import ALL_SPANS, PARTICIPANT_SPANS, TURNS, lines, named, words_of

from ivec.errors import IvecError

NUMBERED = named("SPEAKER_00", "SPEAKER_01")


def whisper():
    segments = [
        {"id": index, "seek": 3000 * int(start // 30), "start": start, "end": stop, "text": f" {text}"}
        | {"tokens": [50364, 1012], "temperature": 0.2 * (index % 2), "avg_logprob": -0.31, "no_speech_prob": 1e-05}
        for index, (start, stop, _, text) in enumerate(TURNS)
    ]
    return {"text": " ".join(turn[3] for turn in TURNS), "segments": segments, "language": "en"}


def timed_words(turns):
    return [{"word": text, "start": start, "end": stop, "speaker": who} for start, stop, who, text in words_of(turns)]


def whisperx():
    segments = [
        {"start": turn[0], "end": turn[1], "text": turn[3], "speaker": turn[2]}
        | {"words": [*timed_words([turn]), {"word": "2014"}]}  # The aligner gives numerals no times.
        for turn in NUMBERED
    ]
    return {"segments": segments, "word_segments": timed_words(NUMBERED), "language": "en"}


SAME_TURNS = {
    "whisperx": json.dumps(whisperx(), indent=2),
    "a bare list": json.dumps(whisperx()["segments"]),
    "speakers as objects": json.dumps([{"start": a, "end": b, "speaker": {"name": who}} for a, b, who, _ in NUMBERED]),
    "transformers with a diarizer": json.dumps(
        {
            "speakers": [
                {"speaker": who, "timestamp": [start, stop], "text": text} for start, stop, who, text in NUMBERED
            ],
            "chunks": [{"timestamp": [start, stop], "text": text} for start, stop, _, text in NUMBERED],
        }
    ),
    "milliseconds": json.dumps(
        {"utterances": [{"speaker": who, "start": round(1e3 * a), "end": round(1e3 * b)} for a, b, who, _ in NUMBERED]}
    ),
    "tsv": lines("start\tend\tspeaker\ttext\n", "{start_ms}\t{stop_ms}\t{who}\t{text}\n", NUMBERED),
    "tsv with names in the text": lines("start\tend\ttext\n", "{start_ms}\t{stop_ms}\t[{who}]: {text}\n", NUMBERED),
    "audacity labels": lines("", "{start}\t{stop}\t[[{who}]]{text}\n", NUMBERED),
}


@pytest.mark.parametrize("form", SAME_TURNS)
def test_diarized_output_gives_the_named_speakers_turns(open_with, form):
    assert spans(open_with(SAME_TURNS[form], "SPEAKER_01")) == PARTICIPANT_SPANS
    with pytest.raises(IvecError, match=r"'SPEAKER_00', 'SPEAKER_01'\. Name one with --participant"):
        open_with(SAME_TURNS[form])


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(whisper()),
        lines("start\tend\ttext\n", "{start_ms}\t{stop_ms}\t{text}\n"),
        json.dumps(
            {"transcription": [{"offsets": {"from": round(1e3 * a), "to": round(1e3 * b)}} for a, b in ALL_SPANS]}
        ),
    ],
)
def test_plain_output_says_only_when_somebody_speaks(open_with, text):
    session = open_with(text)
    assert (spans(session), session.speech_source) == (ALL_SPANS, "unattributed")
    with pytest.raises(IvecError, match=r"does not say who speaks.*leave out --participant"):
        open_with(text, "SPEAKER_01")


def test_a_word_of_the_interviewer_is_cut_from_the_participants_segment(open_with):
    document = whisperx()
    document["segments"][1]["words"].append({"word": "mhm", "start": 4, "end": 4.5, "speaker": "SPEAKER_00"})
    assert spans(open_with(json.dumps(document), "SPEAKER_01")) == [(3.07, 4), (4.5, 7.5), *PARTICIPANT_SPANS[1:]]


def test_a_word_whose_speaker_is_only_spelled_differently_is_not_cut_out(open_with):
    document = whisperx()
    document["segments"][1]["words"][1]["speaker"] = "Speaker 01"
    assert spans(open_with(json.dumps(document), "SPEAKER_01")) == PARTICIPANT_SPANS


def test_speakers_may_stand_on_the_words_alone(open_with):
    document = whisperx()
    for segment in document["segments"]:
        del segment["speaker"]
    assert spans(open_with(json.dumps(document), "SPEAKER_01")) == PARTICIPANT_SPANS


def test_a_segment_with_no_speaker_is_nobodys(open_with):
    document = whisperx()
    document["segments"][2] = {"start": 8.0, "end": 12.125, "text": "Hm.", "words": []}
    assert spans(open_with(json.dumps(document), "SPEAKER_01")) == [PARTICIPANT_SPANS[0], *PARTICIPANT_SPANS[2:]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(whisperx())[:-200], "is not whole JSON"),
        ('{"text": "Hello."}', "holds no segments"),
        ('{"text": "", "segments": []}', "holds no segments"),
        ('[{"start": 1, "end": 2}, {"start": 3, "end": null}]', "segment 2 has no stop time"),
    ],
)
def test_other_json_is_refused_with_the_cause(open_with, text, cause):
    with pytest.raises(IvecError, match=cause):
        open_with(text)
