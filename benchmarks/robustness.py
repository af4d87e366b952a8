"""How far a change of channel moves `probability`, and how often altered sessions are refused.

Each scorer is a whole command, such as "bin/score-session --model exp/model.h5", so that releases can be compared.
The sessions are folders in DAIC-WOZ's layout, of speakers whom no model was trained on.
"""

import argparse
import csv
import json
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import soundfile
from scipy import signal

RATE = 16000
rng = np.random.default_rng(0)


def reverberant(samples: np.ndarray, seconds: float = 0.8, direct_db: float = -6) -> np.ndarray:
    length = round(seconds * RATE)
    tail = rng.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    response = np.concatenate([[1], np.zeros(40), tail * 10 ** (-direct_db / 20) / np.linalg.norm(tail)])
    return signal.oaconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


def noisy(samples: np.ndarray, snr: float) -> np.ndarray:
    return samples + rng.standard_normal(len(samples)) * samples.std() * 10 ** (-snr / 20)


def write_mp3(path: Path, samples: np.ndarray) -> None:
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), format="fltp", layout="mono")
    frame.sample_rate = RATE
    with av.open(path, "w") as container:
        stream = container.add_stream("libmp3lame", rate=RATE, layout="mono", bit_rate=24000)
        container.mux([*stream.encode(frame), *stream.encode(None)])


ALTERED_AUDIO: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "noise at 10 dB": lambda samples: noisy(samples, 10),
    "strong reverberation": reverberant,
    "upsampled telephone": lambda samples: signal.resample_poly(signal.resample_poly(samples, 1, 2), 2, 1),
}
MP3, OTHER_TRANSCRIPT, DRIFT = "MP3 at 24 kbit/s", "another session's transcript", "a transcript that drifts by 3%"


def write_session(folder: Path, session: Path, other: Path, change: str) -> Path:
    samples, _ = soundfile.read(next(session.glob("*_AUDIO.wav")))
    with next((other if change == OTHER_TRANSCRIPT else session).glob("*_TRANSCRIPT.csv")).open() as file:
        header, *turns = csv.reader(file, delimiter="\t")
    stretch = 0.97 if change == DRIFT else 1
    turns = [[float(start) * stretch, float(stop) * stretch, *rest] for start, stop, *rest in turns]
    path = folder / f"s{session.name}.{'mp3' if change == MP3 else 'wav'}"
    with path.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *(turn for turn in turns if turn[1] <= len(samples) / RATE)])
    if change == MP3:
        write_mp3(path, samples)
    else:
        soundfile.write(path, np.clip(ALTERED_AUDIO.get(change, np.asarray)(samples), -1, 1), RATE)
    return path


def probabilities(scorer: str, recordings: list[Path]) -> dict[str, float]:
    done = subprocess.run([*shlex.split(scorer), "--json", *recordings], capture_output=True, text=True, check=False)
    return {row["session"]: row["probability"] for row in map(json.loads, done.stdout.splitlines())}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--scorer", action="append", required=True, metavar="COMMAND")
parser.add_argument("sessions", type=Path, nargs="+")
options = parser.parse_args()
sessions, clean = options.sessions, {}
for change in ("none", MP3, *ALTERED_AUDIO, OTHER_TRANSCRIPT, DRIFT):
    with tempfile.TemporaryDirectory() as folder:
        pairs = zip(sessions, [*sessions[1:], sessions[0]], strict=True)
        recordings = [write_session(Path(folder), session, other, change) for session, other in pairs]
        for number, scorer in enumerate(options.scorer, 1):
            scored = probabilities(scorer, recordings)
            original = clean.setdefault(scorer, scored)
            moves = [abs(scored[name] - original[name]) for name in scored.keys() & original.keys()] or [np.nan]
            print(
                f"{change:32} scorer {number}: {len(sessions) - len(scored)} of {len(sessions)} refused; "
                f"probability moves by {np.mean(moves):.3f}, and by up to {np.max(moves):.3f}",
                flush=True,
            )
