"""Small corpora in the forms in which DAIC-WOZ, E-DAIC and Kaldi recipes come."""

import io
import tarfile
import zipfile

import numpy as np
import soundfile

from ivec.audio.source import AudioSource
from ivec.corpus.discover import read_corpus
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings, CorpusSettings

RATE = 16000
AUDIO = AudioSettings(vad_max_pause=0.3, vad_padding=0.1)  # The fixtures' pauses last half a second.
SHORT_HEADER = "Participant_ID,PHQ8_Binary,PHQ8_Score,Gender"
ITEMS = ["NoInterest", "Depressed", "Sleep", "Tired", "Appetite", "Failure", "Concentrating", "Moving"]
ROWS = [(0.5, 1.5, "Ellie", "how are you"), (2.0, 4.0, "Participant", "fine"), (4.5, 5.5, "Participant", "thanks")]


def read(path, audio=AUDIO, **settings):
    return read_corpus(CorpusSettings(path=str(path), **settings), audio)


def by_name(corpus):
    return {session.name: session for sessions in corpus.splits.values() for session in sessions}


def spans(session):
    return [(segment.start, segment.stop) for segment in session.segments]


def bare_session(name, *, speaker=None, **facts):
    """Make a session that has no audio."""
    return Session(
        name=name, speaker=speaker or name, audio=AudioSource(), duration=1, segments=(), speech_source="turns", **facts
    )


def conversation(turns, seed=0):
    rng, rows, at = np.random.default_rng(seed), [], 1.0
    for number in range(turns):
        stop = round(at + rng.uniform(0.8, 4), 3)
        rows.append((at, stop, "Ellie" if number % 3 == 0 else "Participant", "some words"))
        at = round(stop + rng.uniform(0.3, 1.5), 3)
    return rows


def sound(rows=ROWS, *, seconds=None, rate=RATE, interviewer=0.03, level=0.1, seed=0):
    """Make a faint background, with noise that swells like syllables wherever a row says that somebody speaks."""
    seconds = seconds or max(row[1] for row in rows) + 0.5
    samples = np.random.default_rng(seed).random(round(seconds * rate), np.float32) * 2 - 1
    gain = np.full(len(samples), 0.001, np.float32)
    for start, stop, speaker, _ in rows:
        turn = gain[round(start * rate) : round(stop * rate)]
        swell = 0.15 + np.sin(np.arange(len(turn), dtype=np.float32) * (12 / rate)) ** 2
        turn += (interviewer if speaker == "Ellie" else level) * swell
    return samples * gain


def wav(samples, rate=RATE, subtype="PCM_16"):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype, format="WAV")
    return buffer.getvalue()


def transcript(rows=ROWS):
    lines = ["start_time\tstop_time\tspeaker\tvalue", *("\t".join(map(str, row)) for row in rows), ""]
    return "\r\n".join(lines).encode("cp1252")


def session_files(name, rows=ROWS, samples=None, rate=RATE):
    samples = sound(rows, seed=int(name), rate=rate) if samples is None else samples
    return {f"{name}_AUDIO.wav": wav(samples, rate), f"{name}_TRANSCRIPT.csv": transcript(rows)}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def write_zip(target, files):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def write_tar(path, files):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def split_file(split, scores, *, official=True):
    header = ",".join([SHORT_HEADER, *(f"PHQ8_{item}" for item in ITEMS if official)])
    items = ",1,,0,0,0,0,0,0" if official else ""
    rows = [f"{name},{int(score >= 10)},{score},{int(name) % 2}{items}" for name, score in scores.items()]
    return {f"{split}_split_Depression_AVEC2017.csv": "\r\n".join([header, *rows, ""])}


def daic(root, train, dev=None, *, official=True):
    for split, scores in {"train": train, "dev": dev}.items():
        if scores:
            write(root, split_file(split, scores, official=official))
            for name in scores:
                write(root / f"{name}_P", session_files(name))
    return root


def one_session(root, rows, samples=None, *, name="300", official=True, rate=RATE):
    write(root, split_file("train", {name: 3}, official=official))
    write(root / f"{name}_P", session_files(name, rows, samples, rate))
    return root
