"""Writes the synthetic study of the tutorial: a folder of recordings, and a spreadsheet that lists them."""

import csv
import shutil
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from scipy.signal import lfilter

from ivec.audio.synthesis import RATE
from ivec.corpus.daic.layout import SYNTHETIC_MARKER, table_name
from ivec.corpus.demo.corpus import write_demo_corpus
from ivec.corpus.study import TABLE_NAME
from ivec.errors import IvecError

_HEADER = ("session", "audio", "transcript", "speaker", "gender", "site", "diagnosis", "grade", "rating")
_SITES = ("north", "south", "west")
_GRADES = ("mild", "moderate", "severe")
_SNR_RANGE = (12, 26)
_NEW_RECORDING = "new-interview.m4a"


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
    with TemporaryDirectory() as temporary:
        corpus = Path(temporary)
        write_demo_corpus(corpus, train=people, dev=1, test=0, seconds=seconds, overlap=3)
        for subfolder in ("audio", "turns"):
            (folder / subfolder).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(corpus / SYNTHETIC_MARKER, folder / SYNTHETIC_MARKER)
        participants, rows = _participants(corpus, "train"), []
        ranks = np.argsort(np.argsort([int(rating) for _, _, rating, _ in participants], kind="stable"))
        for number, ((source, is_patient, rating, is_male), rank) in enumerate(
            zip(participants, ranks, strict=True), 1
        ):
            audio, turns = f"audio/s{number:02}.wav", f"turns/s{number:02}.tsv"
            soundfile.write(folder / audio, _in_a_room(corpus, source), RATE)
            transcript = _file_of(corpus, source, "transcript").read_text(encoding="utf-8")
            (folder / turns).write_text(transcript.replace("\tEllie\t", "\tInterviewer\t"), encoding="utf-8")
            person = f"p{number:02}", "fm"[int(is_male)], _SITES[rank % len(_SITES)]
            outcomes = ("control", "patient")[int(is_patient)], _GRADES[len(_GRADES) * rank // people], rating
            rows.append((f"s{number:02}", audio, turns, *person, *outcomes))
        _write_m4a(_in_a_room(corpus, _participants(corpus, "dev")[0][0]), folder / _NEW_RECORDING)
    with (folder / TABLE_NAME).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([_HEADER, *rows])
    return folder / TABLE_NAME


def _participants(corpus: Path, split: str) -> list[list[str]]:
    """Return the number, label, score and gender code of each participant in a split of the demo corpus."""
    _, *lines = next(corpus.glob(f"{split}_split*")).read_text(encoding="utf-8").split()
    return [line.split(",") for line in lines]


def _file_of(corpus: Path, session: str, kind: str) -> Path:
    return corpus / f"{session}_P" / table_name(kind, session)


def _in_a_room(corpus: Path, session: str) -> np.ndarray:
    """Return a session's samples over noise of its own level and colour, which say nothing about its rating."""
    samples, _ = soundfile.read(_file_of(corpus, session, "audio"), dtype="float32")
    rng = np.random.default_rng(int(session))
    noise = lfilter([1], [1, -rng.uniform(0, 0.7)], rng.standard_normal(len(samples)))
    noise *= samples.std() / noise.std() * 10 ** (-rng.uniform(*_SNR_RANGE) / 20)
    return (samples + noise).astype(np.float32)


def _write_m4a(samples: np.ndarray, destination: Path) -> None:
    import av  # This import is slow.

    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(str(destination), "w") as output:
        stream = output.add_stream("aac", rate=RATE, layout="mono")
        output.mux([*stream.encode(frame), *stream.encode(None)])
