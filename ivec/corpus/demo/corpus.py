"""Writes a small synthetic corpus in DAIC-WOZ's layout, so that the recipe runs without a licence."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from ivec.audio.synthesis import RATE, Voice
from ivec.corpus.daic.layout import SYNTHETIC_MARKER, table_name
from ivec.parallel import thread_map

FIRST_SESSION = 9001
_POSITIVE_SHARE = 3 / 8
_CUTOFF, _HIGHEST_SCORE = 10, 21
_SECONDS_PER_ANSWER, _SECONDS_PER_PHRASE = 3, 1.5
_INTERVIEWER_GAIN, _NOISE_RANGE = 0.1, 0.002
_SPLIT_FILES = {
    "train": ("train_split_Depression_AVEC2017.csv", "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender"),
    "dev": ("dev_split_Depression_AVEC2017.csv", "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender"),
    "test": ("full_test_split.csv", "Participant_ID,PHQ_Binary,PHQ_Score,Gender"),
}
_QUESTIONS = ("how are you", "how was your week", "how do you sleep", "tell me more", "what do you do")
_PHRASES = (  # The first row is neutral, the second cheerful and the third sad.
    ("i went to work", "we live in town", "i take the bus", "it was last week", "i made dinner", "i read the news"),
    ("i feel good", "i sleep well", "we had fun", "i love my job", "i saw my friends", "things are great"),
    ("i feel tired", "i can't sleep", "it has been hard", "i stay in bed", "i feel alone", "nothing helps"),
)


class _Participant(NamedTuple):
    number: int
    score: int
    female: bool
    flatness: float
    """The voice is lively at 0 and monotonous at 1."""


class _Turn(NamedTuple):
    speaker: str
    words: str
    samples: np.ndarray


def write_demo_corpus(
    folder: Path,
    *,
    train: int = 32,
    dev: int = 16,
    test: int = 8,
    seconds: float = 25,
    overlap: float = 6.0,
    seed: int = 0,
) -> None:
    """Write synthetic interviews, their transcripts and the split files.

    Parameters
    ----------
    folder : Path
        The corpus's folder, which is made if need be.
    train, dev, test : int
        The number of sessions in each split.
    seconds : float
        The approximate length of each participant's speech.
    overlap : float
        A voice follows its speaker's score plus an error with this standard deviation, in points of the score.
    seed : int
        The same seed gives the same files.
    """
    folder.mkdir(parents=True, exist_ok=True)
    disclaimer = "These voices and scores are synthetic. They say nothing about depression."
    _write_lines(folder / SYNTHETIC_MARKER, [disclaimer])
    rng = np.random.default_rng(seed)
    interviewer = Voice.draw(rng, female=True)
    splits, next_number = {}, FIRST_SESSION
    for split, count in {"train": train, "dev": dev, "test": test}.items():
        if count:
            splits[split] = _draw_participants(next_number, count, overlap, rng)
            next_number += count

    def write(participant: _Participant) -> None:
        _write_interview(folder, participant, interviewer, seconds, seed)

    list(thread_map(write, [participant for participants in splits.values() for participant in participants]))
    for split, participants in splits.items():
        file_name, header = _SPLIT_FILES[split]
        _write_lines(folder / file_name, [header, *map(_split_file_row, participants)])


def _draw_participants(first_number: int, count: int, overlap: float, rng: np.random.Generator) -> list[_Participant]:
    positives = max(round(count * _POSITIVE_SHARE), 1)
    high_scores = rng.integers(_CUTOFF, _HIGHEST_SCORE + 1, positives)
    low_scores = rng.integers(0, _CUTOFF, count - positives)
    scores = np.concatenate([high_scores, low_scores])
    flatness = np.clip((scores + rng.normal(0, overlap, count) + 4) / 30, 0, 1)
    # Genders alternate before the shuffle, so that each class has as many women as men.
    return [
        _Participant(number, int(scores[index]), female=bool(index % 2), flatness=float(flatness[index]))
        for number, index in enumerate(rng.permutation(count), first_number)
    ]


def _split_file_row(participant: _Participant) -> str:
    label, gender_code = int(participant.score >= _CUTOFF), 0 if participant.female else 1
    return f"{participant.number},{label},{participant.score},{gender_code}"


def _write_interview(folder: Path, participant: _Participant, interviewer: Voice, seconds: float, seed: int) -> None:
    """Lay the turns over faint noise, with a pause before each."""
    rng = np.random.default_rng([seed, participant.number])
    wording_rng = np.random.default_rng([seed, participant.number, 1])
    turns = _draw_turns(participant, interviewer, seconds, rng, wording_rng)
    pauses = rng.integers(RATE // 4, RATE * 3 // 4, len(turns))
    length = int(pauses.sum()) + sum(len(turn.samples) for turn in turns) + RATE // 4
    audio = (rng.random(length, np.float32) - 0.5) * _NOISE_RANGE
    rows, stop = ["start_time\tstop_time\tspeaker\tvalue"], 0
    for pause, turn in zip(pauses, turns, strict=True):
        start = stop + pause
        stop = start + len(turn.samples)
        audio[start:stop] += turn.samples
        rows.append(f"{start / RATE:.3f}\t{stop / RATE:.3f}\t{turn.speaker}\t{turn.words}")
    name = str(participant.number)
    session_folder = folder / f"{name}_P"
    session_folder.mkdir(exist_ok=True)
    soundfile.write(session_folder / table_name("audio", name), (audio * 32767).astype(np.int16), RATE)
    _write_lines(session_folder / table_name("transcript", name), rows)


def _draw_turns(
    participant: _Participant,
    interviewer: Voice,
    seconds: float,
    rng: np.random.Generator,
    wording_rng: np.random.Generator,
) -> list[_Turn]:
    """Divide the participant's time into answers. The interviewer asks a question before every other one."""
    voice = Voice.draw(rng, female=participant.female, flatness=participant.flatness)
    gain = rng.uniform(0.25, 0.6)
    answer_count = max(round(seconds / _SECONDS_PER_ANSWER), 1)
    answer_lengths = rng.dirichlet(np.full(answer_count, 8.0)) * rng.uniform(0.9, 1.1) * seconds
    turns = []
    for index, answer_seconds in enumerate(answer_lengths):
        if index % 2 == 0:
            question = _INTERVIEWER_GAIN * interviewer.speak(rng.uniform(0.8, 1.6), rng)
            turns.append(_Turn("Ellie", wording_rng.choice(_QUESTIONS), question))
        words = _draw_words(participant, answer_seconds, wording_rng)
        turns.append(_Turn("Participant", words, gain * voice.speak(answer_seconds, rng)))
    return turns


def _draw_words(participant: _Participant, seconds: float, rng: np.random.Generator) -> str:
    """Make up the text of an answer, whose audio has no words. A flatter voice goes with sadder phrases."""
    sadness = 0.1 + 0.8 * participant.flatness
    phrase_count = max(round(seconds / _SECONDS_PER_PHRASE), 1)
    moods = rng.choice(len(_PHRASES), phrase_count, p=[0.4, 0.6 * (1 - sadness), 0.6 * sadness])
    return " and ".join(rng.choice(_PHRASES[mood]) for mood in moods)


def _write_lines(path: Path, lines: list[str]) -> None:
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())
