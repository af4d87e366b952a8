"""A full-length session's tables: ivec's front-ends against `pandas.read_csv` with its defaults, on one core.

    python benchmarks/table_reading.py [--minutes 33] [--repeats 3]

It needs pandas, and writes the files itself: random numbers of six significant digits, in DAIC-WOZ's forms.
"""

import argparse
import io
import os
import tarfile
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas

from ivec.audio.source import AudioSource
from ivec.corpus.daic.layout import table_name
from ivec.corpus.session import Segment, Session
from ivec.corpus.settings import AudioSettings
from ivec.corpus.tables.columns import COLUMNS, FACE_RATE, TRACKING, VOICE_COLUMNS, VOICE_RATE
from ivec.corpus.tables.feature_files import attach_beside
from ivec.corpus.tables.matrices import read_matrix
from ivec.frontends import registry
from ivec.frontends.base import SessionReader
from ivec.io.files import StoredFile

NAME = "300"
DISTINCT_ROWS = 3000


def write_table(path: Path, kind: str, seconds: int) -> None:
    voice, block = kind in VOICE_COLUMNS, io.StringIO()
    values = np.random.default_rng(0).normal(size=(DISTINCT_ROWS, len(COLUMNS[kind])))
    np.savetxt(block, values * (100 if "landmarks" in kind else 1), "%.6g", "," if voice else ", ")
    lines = block.getvalue().splitlines(keepends=True)
    with path.open("w") as file:
        file.write("" if voice else ", ".join(TRACKING + COLUMNS[kind]) + "\n")
        for row in range(seconds * (VOICE_RATE if voice else FACE_RATE)):
            file.write(("" if voice else f"{row + 1}, {row / FACE_RATE:.6g}, 0.98, 1, ") + lines[row % DISTINCT_ROWS])


def best_time(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def run_frontends(place: Path, seconds: int, times: int = 1) -> None:
    """Run every front-end on tables, for a participant who speaks throughout."""
    audio = AudioSource(str(place / f"{NAME}_AUDIO.wav"))
    whole = (Segment(0, seconds),)
    session = Session(name=NAME, speaker=NAME, audio=audio, duration=seconds, segments=whole, speech_source="turns")
    reader = SessionReader(attach_beside(session, list(COLUMNS), place), AudioSettings())
    for _ in range(times):
        for name, traits in registry.BUILT_IN.items():
            if traits.tables:
                registry.build(name, "", {}, 16000).pieces(reader)


def count_openings(place: Path, seconds: int) -> Counter[str]:
    with patch.object(StoredFile, "open", autospec=True, side_effect=StoredFile.open) as opening:
        run_frontends(place, seconds, times=2)
    return Counter(call.args[0].name for call in opening.call_args_list)


def compare(path: Path, kind: str, repeats: int) -> np.ndarray:
    file, header = StoredFile(str(path)), None if kind in VOICE_COLUMNS else "infer"
    ours = read_matrix(file).values
    np.testing.assert_allclose(ours, pandas.read_csv(path, header=header), rtol=1e-7)
    return np.array(
        [
            best_time(lambda: pandas.read_csv(path), repeats),
            best_time(lambda: read_matrix(file), repeats),
        ]
    )


def show(name: str, theirs: float, ours: float) -> None:
    print(f"| {name} | {theirs:.3f} s | {ours:.3f} s | {theirs / ours:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=int, default=33)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    seconds = 60 * options.minutes
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        loose, packed = Path(scratch, "loose"), Path(scratch, "packed")
        loose.mkdir()
        packed.mkdir()
        print("| Table | pandas | ivec | Ratio |\n|---|---|---|---|")
        total = np.zeros(2)
        for kind in COLUMNS:
            write_table(path := loose / table_name(kind, NAME), kind, seconds)
            total += (times := compare(path, kind, options.repeats))
            show(f"{kind}, {path.stat().st_size / 1e6:.0f} MB", *times)
        show("All seven", *total)
        frames = best_time(lambda: run_frontends(loose, seconds), options.repeats)
        show("All seven, ivec going on to the front-ends' frames", total[0], frames)
        with tarfile.open(packed / f"{NAME}_P.tar.gz", "w:gz", compresslevel=0) as archive:
            archive.add(loose, f"{NAME}_P")
        print()
        for place in (loose, packed):
            counts = count_openings(place, seconds)
            print(f"Each front-end twice, {place.name}: {counts.total()} opening(s) of {len(counts)} file(s)")


if __name__ == "__main__":
    main()
