"""Diarization error and speed of `ivec diarize`, beside Senko's on the same recordings in the same run.

Each corpus is a folder of recordings at 16 kHz, with an RTTM file of the same name for each, anywhere below it. Run
this script in an environment of its own that has `senko` and `pyannote.metrics`, and name ivec's command with --ivec.
Both systems get one core. ivec's time is that of the whole command, in which it also learns its diarizer. Senko's
leaves out its start and the loading of its models.
"""

import argparse
import os
import shlex
import tempfile
import time
from pathlib import Path

import soundfile
from processes import run_together
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

COLLAR_SECONDS = 0.25


def annotation(turns: list[tuple[float, float, str]]) -> Annotation:
    result = Annotation()
    for number, (start, stop, speaker) in enumerate(turns):
        result[Segment(start, stop), number] = speaker
    return result


def read_rttm(path: Path) -> Annotation:
    lines = [line.split() for line in path.read_text().splitlines()]
    return annotation([(float(line[3]), float(line[3]) + float(line[4]), line[7]) for line in lines])


def run_ivec(command: str, recordings: list[Path], work: Path) -> tuple[list[Annotation], float]:
    words = [command, "diarize", "--out", str(work), *map(str, recordings)]
    cost = run_together([shlex.join(words)], work / "log")
    return [read_rttm(work / f"{recording.stem}.rttm") for recording in recordings], cost.seconds


def run_senko(recordings: list[Path], work: Path) -> tuple[list[Annotation], float]:
    import senko
    import torch

    torch.set_num_threads(1)
    diarizer, found, seconds = senko.Diarizer(device="cpu", warmup=False, quiet=True), [], 0.0
    for number, recording in enumerate([recordings[0], *recordings]):  # The first call compiles, and is not counted.
        soundfile.write(work / "input.wav", *soundfile.read(recording, dtype="int16"))
        started = time.perf_counter()
        result = diarizer.diarize(str(work / "input.wav"))
        if number:
            seconds += time.perf_counter() - started
            segments = result["raw_segments"] if result else []
            found.append(annotation([(part["start"], part["end"], part["speaker"]) for part in segments]))
    return found, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--ivec", default="ivec", help="the path of the ivec command")
    parser.add_argument("--most", type=int, help="take only this many recordings of each corpus")
    parser.add_argument("--no-senko", action="store_true")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    print("| Corpus | System | DER | Missed | False alarm | Confusion | Times real time |\n" + "|---" * 7 + "|")
    for corpus in options.corpora:
        recordings = sorted([*corpus.rglob("*.wav"), *corpus.rglob("*.flac")])[: options.most]
        durations = [soundfile.info(recording).duration for recording in recordings]
        with tempfile.TemporaryDirectory() as work:
            results = {"ivec": run_ivec(options.ivec, recordings, Path(work))}
            if not options.no_senko:
                results["Senko"] = run_senko(recordings, Path(work))
        for system, (found, seconds) in results.items():
            metric = DiarizationErrorRate(collar=2 * COLLAR_SECONDS)  # pyannote's collar is the width of both sides.
            for recording, duration, turns in zip(recordings, durations, found, strict=True):
                truth = read_rttm(next(corpus.rglob(f"{recording.stem}.rttm")))
                metric(truth, turns, uem=Timeline([Segment(0, duration)]))
            parts = [metric[name] / metric["total"] for name in ("missed detection", "false alarm", "confusion")]
            shares = " | ".join(f"{share:.1%}" for share in (abs(metric), *parts))
            print(f"| {corpus.name} | {system} | {shares} | {sum(durations) / seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
