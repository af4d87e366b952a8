"""A small synthetic corpus in DAIC-WOZ's layout, so that the recipe runs without a licence."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from ivec.audio.synthesis import RATE, Voice
from ivec.corpus.daic.layout import SYNTHETIC_MARKER
from ivec.parallel import thread_map

FIRST_SESSION = 9001
_DEPRESSED_SHARE = 3 / 8
_HEADERS = {
    "train": ("train_split_Depression_AVEC2017.csv", "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender"),
    "dev": ("dev_split_Depression_AVEC2017.csv", "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender"),
    "test": ("full_test_split.csv", "Participant_ID,PHQ_Binary,PHQ_Score,Gender"),
}
_QUESTIONS = ("how are you", "how was your week", "how do you sleep", "tell me more", "what do you do")
_PHRASES = (  # neutral, cheerful and gloomy
    ("i went to work", "we live in town", "i take the bus", "it was last week", "i made dinner", "i read the news"),
    ("i feel good", "i sleep well", "we had fun", "i love my job", "i saw my friends", "things are great"),
    ("i feel tired", "i can't sleep", "it has been hard", "i stay in bed", "i feel alone", "nothing helps"),
)


class _Person(NamedTuple):
    number: int
    score: int
    female: bool
    flatness: float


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
    """Write that many sessions per split, each with about `seconds` of the participant's speech.

    A voice follows its speaker's score plus an error whose standard deviation, in points, is `overlap`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    _write_lines(
        folder / SYNTHETIC_MARKER, ["These voices and scores are synthetic. They say nothing about depression."]
    )
    rng = np.random.default_rng(seed)
    interviewer = Voice.draw(rng, female=True)
    splits, number = {}, FIRST_SESSION
    for split, count in {"train": train, "dev": dev, "test": test}.items():
        if count:
            splits[split] = _draw_people(number, count, overlap, rng)
            number += count
    everybody = [person for people in splits.values() for person in people]
    list(thread_map(lambda person: _write_interview(folder, person, interviewer, seconds, seed), everybody))
    for split, people in splits.items():
        name, header = _HEADERS[split]
        rows = [f"{p.number},{int(p.score >= 10)},{p.score},{int(not p.female)}" for p in people]
        _write_lines(folder / name, [header, *rows])


def _draw_people(first: int, count: int, overlap: float, rng: np.random.Generator) -> list[_Person]:
    depressed = max(round(count * _DEPRESSED_SHARE), 1)
    scores = np.concatenate([rng.integers(10, 22, depressed), rng.integers(0, 10, count - depressed)])
    flatness = np.clip((scores + rng.normal(0, overlap, count) + 4) / 30, 0, 1)
    return [
        _Person(first + place, int(scores[index]), bool(index % 2), float(flatness[index]))
        for place, index in enumerate(rng.permutation(count))
    ]


def _write_interview(folder: Path, person: _Person, interviewer: Voice, seconds: float, seed: int) -> None:
    rng = np.random.default_rng([seed, person.number])
    voice = Voice.draw(rng, female=person.female, flatness=person.flatness)
    gain = rng.uniform(0.25, 0.6)
    answers = max(round(seconds / 3), 1)
    wording = np.random.default_rng([seed, person.number, 1])
    turns = []
    for number, share in enumerate(rng.dirichlet(np.full(answers, 8.0)) * rng.uniform(0.9, 1.1)):
        if number % 2 == 0:
            turns.append(("Ellie", wording.choice(_QUESTIONS), 0.1 * interviewer.speak(rng.uniform(0.8, 1.6), rng)))
        answer = _answer(person, share * seconds, wording)
        turns.append(("Participant", answer, gain * voice.speak(share * seconds, rng)))
    pauses = rng.integers(RATE // 4, RATE * 3 // 4, len(turns))
    length = int(pauses.sum()) + sum(len(sound) for _, _, sound in turns) + RATE // 4
    audio = (rng.random(length, np.float32) - 0.5) * 0.002
    rows, at = ["start_time\tstop_time\tspeaker\tvalue"], 0
    for pause, (speaker, words, sound) in zip(pauses, turns, strict=True):
        start, at = at + pause, at + pause + len(sound)
        audio[start:at] += sound
        rows.append(f"{start / RATE:.3f}\t{at / RATE:.3f}\t{speaker}\t{words}")
    home = folder / f"{person.number}_P"
    home.mkdir(exist_ok=True)
    soundfile.write(home / f"{person.number}_AUDIO.wav", (audio * 32767).astype(np.int16), RATE)
    _write_lines(home / f"{person.number}_TRANSCRIPT.csv", rows)


def _answer(person: _Person, seconds: float, rng: np.random.Generator) -> str:
    """The words are not those of the audio, which has none."""
    gloom = 0.1 + 0.8 * person.flatness
    kinds = rng.choice(len(_PHRASES), max(round(seconds / 1.5), 1), p=[0.4, 0.6 * (1 - gloom), 0.6 * gloom])
    return " and ".join(rng.choice(_PHRASES[kind]) for kind in kinds)


def _write_lines(path: Path, lines: list[str]) -> None:
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())
