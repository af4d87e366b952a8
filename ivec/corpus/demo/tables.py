"""Synthetic COVAREP, formant and CLNF files for the demo corpus, in DAIC-WOZ's forms."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ivec.audio.reading import open_recording
from ivec.audio.source import AudioSource
from ivec.corpus.daic.layout import Layout, SessionFiles, table_name
from ivec.corpus.daic.split_files import read_split_files
from ivec.corpus.demo.face import Face, drift
from ivec.corpus.tables.columns import COLUMNS, FACE_COLUMNS, FACE_RATE, TRACKING, VOICE_RATE, VOICED_ONLY, VUV
from ivec.corpus.tables.numeric_csv import write_rows
from ivec.corpus.transcripts.reading import read_transcript
from ivec.io import atomic
from ivec.parallel import thread_map

_MIDDLE_SCORE, _SCORE_SPREAD = 9, 6
_GLOOM_ERROR, _MOST_GLOOM = 0.7, 4
_VOICE, _FACE, _COVAREP, _FORMANT = range(4)
_CREAK, _CONSTANT_PHASES, _CEPSTRUM = 10, slice(36, 40), slice(11, 36)


def write_demo_tables(corpus: Path, kinds: Sequence[str], target: Path, *, strength: float = 1) -> None:
    """Write those kinds into `target/NNN_P/` for each session of a corpus that `write_demo_corpus` made.

    Voice and face each follow the session's score, with an error of their own. `strength` scales the score's part.
    """
    layout = Layout.scan(corpus)
    tables = read_split_files(layout)
    people = {
        row.get("session"): (table.number(row, "score"), row.get("gender")) for table in tables for row in table.rows
    }

    def write(name: str) -> None:
        score, gender = people[name]
        signal = 0 if score is None else strength * (score - _MIDDLE_SCORE) / _SCORE_SPREAD
        for kind, text in _Interview(name, layout.files_of(name), signal, female=gender == "0").files(kinds):
            atomic.write(target / f"{name}_P" / table_name(kind, name), text)

    list(thread_map(write, sorted(people.keys() & layout.sessions)))


class _Interview:
    def __init__(self, name: str, files: SessionFiles, signal: float, *, female: bool) -> None:
        self._number, self._signal, self._female = int(name), signal, female
        with open_recording(AudioSource(*files.by_kind["audio"])) as recording:
            self._seconds = recording.info.duration
        turns = read_transcript(files.by_kind["transcript"], [name])
        self._edges = [time for turn in turns if turn.speaker == "participant" for time in turn[:2]]

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._number, purpose])

    def _gloom(self, rng: np.random.Generator) -> float:
        return _MOST_GLOOM * np.tanh(rng.normal(self._signal, _GLOOM_ERROR) / _MOST_GLOOM)

    def _speaking(self, rate: int) -> np.ndarray:
        return np.searchsorted(self._edges, np.arange(int(self._seconds * rate)) / rate, side="right") % 2 == 1

    def files(self, kinds: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        for kind, make in {"covarep": self._covarep, "formant": self._formant}.items():
            if kind in kinds:
                yield kind, _text(make(self._gloom(self._rng(_VOICE))), b",")
        if faces := [kind for kind in FACE_COLUMNS if kind in kinds]:
            yield from self._faces(faces)

    def _covarep(self, gloom: float) -> np.ndarray:
        rng, speaking = self._rng(_COVAREP), self._speaking(VOICE_RATE)
        rows, width = len(speaking), len(COLUMNS["covarep"])
        values = rng.normal(0, 0.03, width) + rng.random((rows, width)) - 0.5
        sounds, liveliness = drift(rng, rows, 8, 10), np.exp(-0.2 * gloom)
        values[:, 0] = (200 if self._female else 115) * np.exp(rng.normal(0, 0.08) + 0.1 * liveliness * sounds[:, 0])
        values[:, VUV] = speaking & (sounds[:, 1] > -0.6)
        values[:, 2:_CREAK] = 0.5 + 0.2 * values[:, 2:_CREAK] + 0.02 * gloom
        values[:, _CEPSTRUM][:, :6] += 0.4 * liveliness * sounds[:, 2:] - 0.1 * gloom
        values[:, _CREAK] = values[:, _CONSTANT_PHASES] = 0
        values[np.ix_(values[:, VUV] == 0, VOICED_ONLY)] = 0
        return values.round(3)

    def _formant(self, gloom: float) -> np.ndarray:
        rng, rows = self._rng(_FORMANT), int(self._seconds * VOICE_RATE) + self._number % 3 - 1
        centres = np.arange(500, 5000, 1000) * (1.1 if self._female else 1) + rng.normal(0, 15, 5)
        return (centres - [25 * gloom, 40 * gloom, 0, 0, 0] + 70 * np.exp(-0.2 * gloom) * drift(rng, rows, 5, 8)).round(
            1
        )

    def _faces(self, kinds: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        rng, speaking = self._rng(_FACE), self._speaking(FACE_RATE)
        face, frames = Face(rng, speaking, self._gloom(rng)), np.arange(len(speaking))
        tracked = ~np.isin(frames // 4, rng.integers(len(frames) // 4 + 1, size=2))
        tracking = np.c_[frames + 1, frames / FACE_RATE, tracked * rng.uniform(0.9, 0.99, len(frames)), tracked]
        for kind in kinds:
            values = np.where(tracked[:, None], getattr(face, kind), -100 if kind == "action_units" else 0)
            header = ", ".join(TRACKING + COLUMNS[kind]) + "\n"
            yield kind, header.encode() + _text(np.hstack([tracking, values]), b", ")


def _text(values: np.ndarray, separator: bytes) -> bytes:
    return write_rows(values, np.frombuffer(separator, np.uint8)).tobytes()
