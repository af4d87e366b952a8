"""Writes the synthetic study of the tutorial: a folder of recordings, and a spreadsheet that lists them."""

import csv
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import soundfile

from ivec.audio.synthesis import RATE, Voice
from ivec.corpus.daic.layout import SYNTHETIC_MARKER
from ivec.corpus.study import TABLE_NAME
from ivec.errors import IvecError

_HEADER = ("session", "audio", "transcript", "speaker", "gender", "site", "diagnosis", "grade", "rating")
_SITES = ("north", "south", "west")
_GRADES = ("mild", "moderate", "severe")
_HIGHEST_RATING, _CUTOFF, _RATING_ERROR = 20, 12, 4
_PHRASE_SECONDS, _PAUSE_SECONDS = 2.3, 0.4
_SNR_RANGE = (18, 28)
_NEW_RECORDING, _NEW_SECONDS = "new-interview.m4a", 30

Turn = tuple[float, float, str]


def write_demo_study(folder: str | PathLike[str], *, people: int = 48, seconds: float = 25) -> Path:
    """Write a study of synthetic interviews, to try ivec on. The voices say nothing about any real condition.

    A voice gets flatter and breathier as its `rating` rises. The columns `diagnosis` and `grade` divide that rating
    into two and three classes. One more person is in `new-interview.m4a`, which has no transcript and no row.

    Parameters
    ----------
    folder : path
        A new or empty folder, or one that holds an earlier synthetic study.
    people : int
        The number of participants, each of whom is interviewed once.
    seconds : float
        The approximate length of each participant's speech.

    Returns
    -------
    Path
        The spreadsheet, `sessions.csv`.
    """
    folder = Path(folder)
    if folder.is_dir() and any(folder.iterdir()) and not (folder / SYNTHETIC_MARKER).exists():
        raise IvecError(f"{folder} already holds other files. Name a new folder for the synthetic study.")
    for subfolder in ("audio", "turns"):
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    (folder / SYNTHETIC_MARKER).write_text("These voices and ratings are synthetic.\n", encoding="utf-8")

    rng = np.random.default_rng(0)
    interviewer = Voice.draw(rng, female=True)
    # The synthesiser has few voices, so the newcomer is a man, who cannot sound like the interviewer.
    newcomer = Voice.draw(rng, female=False, flatness=0.8)
    _write_m4a(folder / _NEW_RECORDING, _interview(interviewer, newcomer, _NEW_SECONDS, rng)[0])

    rows = []
    for number, rank in enumerate(rng.permutation(people).tolist(), 1):
        # Genders and sites take turns along the ratings, so that neither is a confound.
        rating, gender, site = rank * (_HIGHEST_RATING + 1) // people, "fm"[rank % 2], _SITES[rank % len(_SITES)]
        flatness = float(np.clip(rng.normal(rating, _RATING_ERROR) / _HIGHEST_RATING, 0, 1))
        voice = Voice.draw(rng, female=gender == "f", flatness=flatness)
        samples, turns = _interview(interviewer, voice, seconds, rng)
        session = f"s{number:02}"
        audio, transcript = f"audio/{session}.wav", f"turns/{session}.csv"
        soundfile.write(folder / audio, samples, RATE)
        _write_table(folder / transcript, ("start", "end", "speaker"), turns)
        diagnosis, grade = "patient" if rating >= _CUTOFF else "control", _GRADES[rank * len(_GRADES) // people]
        rows.append((session, audio, transcript, f"p{number:02}", gender, site, diagnosis, grade, rating))
    _write_table(folder / TABLE_NAME, _HEADER, rows)
    return folder / TABLE_NAME


def _interview(
    interviewer: Voice, participant: Voice, seconds: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[Turn]]:
    """Return questions and answers over noise, whose level and colour say nothing about the participant.

    An answer has a pause in it, as real ones do. The recording control hears the background there.
    """
    pause = np.zeros(round(_PAUSE_SECONDS * RATE), np.float32)
    parts, turns = [pause], []
    answers = max(round(seconds / (2 * _PHRASE_SECONDS + _PAUSE_SECONDS)), 1)
    for name, voice, phrases in [("Interviewer", interviewer, 1), ("Participant", participant, 2)] * answers:
        start = sum(map(len, parts))
        for _ in range(phrases):
            parts += [0.4 * voice.speak(_PHRASE_SECONDS * rng.uniform(0.8, 1.2), rng), pause]
        turns.append((round(start / RATE, 3), round(sum(map(len, parts[:-1])) / RATE, 3), name))
    samples = np.concatenate(parts)
    noise = np.convolve(rng.standard_normal(len(samples)), [1, rng.uniform(-0.3, 0.9)], "same")
    noise *= samples.std() / noise.std() * 10 ** (-rng.uniform(*_SNR_RANGE) / 20)
    return (samples + noise).astype(np.float32), turns


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def _write_m4a(path: Path, samples: np.ndarray) -> None:
    import av  # This import is slow.

    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(str(path), "w") as output:
        stream = output.add_stream("aac", rate=RATE, layout="mono")
        output.mux([*stream.encode(frame), *stream.encode(None)])
