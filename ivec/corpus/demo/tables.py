"""Writes synthetic COVAREP, formant and CLNF files for the demo corpus, in DAIC-WOZ's forms."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ivec.audio.reading import open_recording
from ivec.audio.source import AudioSource
from ivec.corpus.daic.layout import Layout, SessionFiles, table_name
from ivec.corpus.daic.split_files import read_split_files
from ivec.corpus.demo.csv_text import csv_text
from ivec.corpus.demo.face import Face, smooth_noise
from ivec.corpus.tables.columns import COLUMNS, FACE_COLUMNS, FACE_RATE, TRACKING, VOICE_RATE, VOICED_ONLY, VUV
from ivec.corpus.transcripts.reading import read_transcript
from ivec.io import atomic
from ivec.parallel import thread_map

_MIDDLE_SCORE, _SCORE_SPREAD = 9, 6
_SEVERITY_ERROR, _GREATEST_SEVERITY = 0.7, 4
# Each of these has its own random numbers, so that a file does not depend on which others are written.
_VOICE_STREAM, _FACE_STREAM, _COVAREP_STREAM, _FORMANT_STREAM = range(4)
# These are columns of COVAREP's table.
_F0, _GLOTTAL, _CREAK, _FIRST_CEPSTRA, _CONSTANT_PHASES = 0, slice(2, 10), 10, slice(11, 17), slice(36, 40)
_FRAMES_PER_DROPOUT = 4
_UNTRACKED_ACTION_UNIT = -100


def write_demo_tables(corpus: Path, kinds: Sequence[str], destination: Path, *, strength: float = 1) -> None:
    """Write tables of measurements for each session of a demo corpus.

    Parameters
    ----------
    corpus : Path
        A folder that `write_demo_corpus` has written.
    kinds : sequence of str
        The kinds of table to write, from `columns.COLUMNS`.
    destination : Path
        Each session's tables go into `NNN_P/` in this folder.
    strength : float
        Voice and face each follow the session's score times this, plus an error of their own.
    """
    layout = Layout.scan(corpus)
    scores_and_genders = {}
    for table in read_split_files(layout):
        for row in table.rows:
            scores_and_genders[row.get("session")] = table.number(row, "score"), row.get("gender")

    def write(name: str) -> None:
        score, gender_code = scores_and_genders[name]
        standard_score = 0 if score is None else strength * (score - _MIDDLE_SCORE) / _SCORE_SPREAD
        interview = _Interview(layout.files_of(name), standard_score, female=gender_code == "0")
        for kind, text in interview.tables(kinds):
            atomic.write(destination / f"{name}_P" / table_name(kind, name), text)

    list(thread_map(write, sorted(scores_and_genders.keys() & layout.sessions)))


class _Interview:
    """Makes one session's tables, in step with its transcript."""

    def __init__(self, files: SessionFiles, standard_score: float, *, female: bool) -> None:
        self._number, self._standard_score, self._female = int(files.name), standard_score, female
        with open_recording(AudioSource(*files.by_kind["audio"])) as recording:
            self._seconds = recording.info.duration
        turns = read_transcript(files.by_kind["transcript"], [files.name])
        self._turn_edges = np.ravel([(turn.start, turn.stop) for turn in turns if turn.speaker == "participant"])

    def tables(self, kinds: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each kind with the text of its file."""
        voice_severity = self._draw_severity(self._rng(_VOICE_STREAM))
        if "covarep" in kinds:
            yield "covarep", csv_text(self._covarep(voice_severity), b",")
        if "formant" in kinds:
            yield "formant", csv_text(self._formants(voice_severity), b",")
        if face_kinds := [kind for kind in FACE_COLUMNS if kind in kinds]:
            yield from self._face_tables(face_kinds)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._number, stream])

    def _draw_severity(self, rng: np.random.Generator) -> float:
        """Return how strongly the voice or the face shows the score. The value is bounded, and 0 is average."""
        return _GREATEST_SEVERITY * np.tanh(rng.normal(self._standard_score, _SEVERITY_ERROR) / _GREATEST_SEVERITY)

    def _is_speaking(self, rate: int) -> np.ndarray:
        """A frame lies within one of the participant's turns if an odd number of their edges come before it."""
        times = np.arange(int(self._seconds * rate)) / rate
        return np.searchsorted(self._turn_edges, times, side="right") % 2 == 1

    def _covarep(self, severity: float) -> np.ndarray:
        """Severity narrows the range of the pitch, and shifts the glottal measures and the first cepstra."""
        rng, is_speaking = self._rng(_COVAREP_STREAM), self._is_speaking(VOICE_RATE)
        rows, width = len(is_speaking), len(COLUMNS["covarep"])
        values = rng.normal(0, 0.03, width) + rng.random((rows, width)) - 0.5
        contours = smooth_noise(rng, rows, columns=8, span=10)
        pitch, voicing, cepstra = contours[:, 0], contours[:, 1], contours[:, 2:]
        liveliness, typical_f0 = np.exp(-0.2 * severity), 200 if self._female else 115
        values[:, _F0] = typical_f0 * np.exp(rng.normal(0, 0.08) + 0.1 * liveliness * pitch)
        values[:, VUV] = is_speaking & (voicing > -0.6)
        values[:, _GLOTTAL] = 0.5 + 0.2 * values[:, _GLOTTAL] + 0.02 * severity
        values[:, _FIRST_CEPSTRA] += 0.4 * liveliness * cepstra - 0.1 * severity
        values[:, _CREAK] = values[:, _CONSTANT_PHASES] = 0
        values[np.ix_(values[:, VUV] == 0, VOICED_ONLY)] = 0
        return values.round(3)

    def _formants(self, severity: float) -> np.ndarray:
        """Severity lowers the first two formants, and narrows the range of all five."""
        rng = self._rng(_FORMANT_STREAM)
        # The length may differ from that of COVAREP's table by a row, which front-ends have to allow for.
        rows = int(self._seconds * VOICE_RATE) + self._number % 3 - 1
        centres = np.arange(500, 5000, 1000) * (1.1 if self._female else 1) + rng.normal(0, 15, 5)
        centres -= [25 * severity, 40 * severity, 0, 0, 0]
        movement = 70 * np.exp(-0.2 * severity) * smooth_noise(rng, rows, columns=5, span=8)
        return (centres + movement).round(1)

    def _face_tables(self, kinds: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """The tracker loses the face twice, for a few frames."""
        rng, is_speaking = self._rng(_FACE_STREAM), self._is_speaking(FACE_RATE)
        face = Face(rng, is_speaking, self._draw_severity(rng))
        frames = np.arange(len(is_speaking))
        dropouts = rng.integers(len(frames) // _FRAMES_PER_DROPOUT + 1, size=2)
        tracked = ~np.isin(frames // _FRAMES_PER_DROPOUT, dropouts)
        confidence = tracked * rng.uniform(0.9, 0.99, len(frames))
        tracking = np.column_stack([frames + 1, frames / FACE_RATE, confidence, tracked])
        for kind in kinds:
            filler = _UNTRACKED_ACTION_UNIT if kind == "action_units" else 0
            values = np.where(tracked[:, None], getattr(face, kind), filler)
            header = ", ".join(TRACKING + COLUMNS[kind]) + "\n"
            yield kind, header.encode() + csv_text(np.hstack([tracking, values]), b", ")
