"""The speed of each front-end that reads audio or words, on one core, beside other programs for the same feature."""

import argparse
import shlex
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import kaldi_native_fbank
import librosa
import numpy as np
import soundfile
from processes import run_together
from threadpoolctl import threadpool_limits

from ivec.corpus.discover import read_corpus
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.frontends.base import SessionReader
from ivec.frontends.registry import build
from ivec.parallel import using
from ivec.parallel.devices import on_device

AUDIO = AudioSettings()
RATE = AUDIO.rate
SECONDS = {
    "mfcc": 3600,
    "fbank": 3600,
    "tecc": 3600,
    "prosody": 600,
    "opensmile": 200,
    "opensmile=egemaps": 200,
    "egemaps": 200,
    "phones": 200,
    "encoder": 200,
    "encoder=facebook/wav2vec2-base-960h": 40,
    "words": 600,
}
PYIN_SHARE = 0.1
KALDI = {
    "mfcc": "compute-mfcc-feats --dither=0",
    "fbank": "compute-fbank-feats --dither=0",
    "prosody": "compute-kaldi-pitch-feats --min-f0=60 --max-f0=500",
}
NATIVE = {
    "mfcc": (kaldi_native_fbank.MfccOptions, kaldi_native_fbank.OnlineMfcc),
    "fbank": (kaldi_native_fbank.FbankOptions, kaldi_native_fbank.OnlineFbank),
}
MELS = {"sr": RATE, "n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 23}
LIBROSA = {
    "mfcc": lambda samples: librosa.feature.mfcc(y=samples, n_mfcc=13, **MELS),
    "fbank": lambda samples: librosa.power_to_db(librosa.feature.melspectrogram(y=samples, **MELS)),
    "prosody": lambda samples: librosa.pyin(samples, fmin=60, fmax=500, sr=RATE, frame_length=800, hop_length=160),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", type=Path, help="with English speech and its words")
parser.add_argument("--kaldi", type=Path, metavar="BIN", help="the folder of Kaldi's programs")
parser.add_argument("--scale", type=float, default=1, help="multiplies the amounts of speech")
options = parser.parse_args()
sessions = read_corpus(CorpusSettings(path=str(options.corpus)), AUDIO).splits["train"]


def readers_of(seconds: float) -> list[SessionReader]:
    """Return readers of the corpus's first segments, whose speech has been read already."""
    readers = []
    for session in sessions:
        ends = np.cumsum([segment.stop - segment.start for segment in session.segments])
        readers.append(
            SessionReader(replace(session, segments=session.segments[: np.searchsorted(ends, seconds) + 1]), AUDIO)
        )
        seconds -= readers[-1].speech.seconds
        if seconds <= 0:
            break
    return readers


def segments_of(readers: Iterable[SessionReader]) -> list[np.ndarray]:
    return [samples for reader in readers for samples in reader.speech.segments]


def best_seconds(work: Callable[[SessionReader], object], readers: list[SessionReader]) -> float:
    """Return the seconds of the better of two runs, after a run that loads and compiles."""
    work(readers_of(5)[0])
    runs = []
    for _ in range(2):
        started = time.perf_counter()
        for reader in readers:
            work(reader)
        runs.append(time.perf_counter() - started)
    return min(runs)


def speed(work: Callable[[SessionReader], object], readers: list[SessionReader]) -> float:
    return sum(reader.speech.seconds for reader in readers) / best_seconds(work, readers)


def each_segment(function: Callable[[np.ndarray], object], reader: SessionReader) -> list[object]:
    return list(map(function, reader.speech.segments))


def native(name: str, samples: np.ndarray) -> np.ndarray:
    settings = NATIVE[name][0]()
    settings.frame_opts.dither = 0
    computer = NATIVE[name][1](settings)
    computer.accept_waveform(RATE, (samples * 32768).tolist())  # It converts a list faster than an array.
    computer.input_finished()
    return np.array([computer.get_frame(index) for index in range(computer.num_frames_ready)])


def kaldi_speed(name: str, readers: list[SessionReader]) -> float:
    """The time that the program takes to start is left out."""
    with tempfile.TemporaryDirectory() as folder:
        work, segments = Path(folder), segments_of(readers)
        for number, samples in enumerate(segments):
            soundfile.write(work / f"{number}.wav", samples, RATE, "PCM_16")
        (work / "all.scp").write_text("".join(f"{number} {number}.wav\n" for number in range(len(segments))))
        (work / "first.scp").write_text("0 0.wav\n")
        program = f"cd {shlex.quote(folder)} && {shlex.quote(str(options.kaldi.absolute()))}/{KALDI[name]}"

        def seconds(listing: str) -> float:
            command = f"{program} scp:{listing} ark:/dev/null"
            return min(run_together([command], work / "log", OPENBLAS_NUM_THREADS="1").seconds for _ in range(2))

        return sum(map(len, segments[1:])) / RATE / (seconds("all.scp") - seconds("first.scp"))


print("Times real time, on one core.\n")
print("| Front-end | Speech (s) | ivec | Kaldi | kaldi-native-fbank | librosa |\n|---|---|---|---|---|---|")
with using(1), threadpool_limits(1), on_device("cpu"):
    for spec, seconds in SECONDS.items():
        name, _, argument = spec.partition("=")
        readers = readers_of(seconds * options.scale)
        librosa_readers = readers_of(seconds * options.scale * PYIN_SHARE) if name == "prosody" else readers
        figures = [
            sum(reader.speech.seconds for reader in readers),
            speed(build(name, argument, {}, RATE).pieces, readers),
            kaldi_speed(name, readers) if options.kaldi and name in KALDI else None,
            speed(partial(each_segment, partial(native, name)), readers) if name in NATIVE else None,
            speed(partial(each_segment, LIBROSA[name]), librosa_readers) if name in LIBROSA else None,
        ]
        print(f"| `{spec}` |", *("|" if figure is None else f"{figure:,.0f} |" for figure in figures), flush=True)
