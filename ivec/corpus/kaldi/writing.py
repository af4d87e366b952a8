"""Writes sessions as a Kaldi data directory, and reads them back."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from ivec.corpus.kaldi.data_dir import DataDir
from ivec.corpus.session import Session
from ivec.corpus.target import Target
from ivec.errors import IvecError
from ivec.io.kaldi.records import by_speaker, write_records

_FILES = (
    *("wav.scp", "segments", "text", "utt2spk", "spk2utt", "spk2gender", "reco2dur"),
    *("reco2speech", "reco2channel", "reco2label", "reco2score", "reco2gender", "reco2extras"),
)
_PLAIN_ID = re.compile(r"[\w.-]+", re.ASCII)
# This matches what Kaldi's validator forbids in `text`, spaces that a reader would strip, and the escape itself.
_UNSAFE_TEXT = re.compile(r"[^ -~]|%|<(?=/?s>)|#(?=0)|^ | \Z")


def write_data_dir(folder: Path, sessions: Iterable[Session]) -> None:
    """Write a recording for each session and an utterance for each segment.

    What Kaldi has no file for, such as a session's label, goes into further files named `reco2*`.

    Parameters
    ----------
    folder
        The data directory, which is made if need be.
    sessions
        The sessions, in any order.
    """
    sessions = sorted(sessions, key=lambda session: session.name)
    speakers = [kaldi_id(session.speaker) for session in sessions]
    # Utterances sort as their speakers do only if the separator sorts before every character of a speaker's id.
    separator = "#" if any("-" in speaker or "%" in speaker for speaker in speakers) else "-"
    files: dict[str, dict[str, str]] = {name: {} for name in _FILES}
    genders = defaultdict(set)
    for session, speaker in zip(sessions, speakers, strict=True):
        recording = kaldi_id(session.name)
        if recording in files["wav.scp"] or not session.segments:
            raise IvecError(f"Session {session.name} is repeated or has no segments, so {folder} cannot hold it.")
        for name, value in _recording_records(session).items():
            if value is not None:
                files[name][recording] = str(value)
        genders[speaker].add(session.gender)
        prefix = speaker if speaker == recording else f"{speaker}{separator}{recording}"
        for number, (start, stop, text) in enumerate(session.segments):
            utterance = f"{prefix}{separator}{number:05d}"
            files["segments"][utterance] = f"{recording} {float(start)!r} {float(stop)!r}"
            files["utt2spk"][utterance] = speaker
            files["text"][utterance] = _UNSAFE_TEXT.sub(_escape_text, text) if text else ""
    files["spk2utt"] = by_speaker(files["utt2spk"])
    if all(given in ({"f"}, {"m"}) for given in genders.values()):  # Kaldi wants every speaker's gender, or no file.
        files["spk2gender"] = {speaker: str(given.pop()) for speaker, given in genders.items()}
        files["reco2gender"] = {}
    folder.mkdir(parents=True, exist_ok=True)
    for name, records in files.items():
        write_records(folder / name, records)


def read_data_dir(folder: Path, target: Target, *, allow_pipes: bool) -> list[Session]:
    """Return the sessions of a data directory, sorted by name.

    Parameters
    ----------
    folder
        The data directory.
    target
        It names the classes.
    allow_pipes
        Whether `wav.scp` may hold shell commands.
    """
    directory = DataDir(folder, target, allow_pipes=allow_pipes)
    return [directory.session(name) for name in sorted(directory.session_utterances)]


def _recording_records(session: Session) -> dict[str, object]:
    return {
        "wav.scp": session.audio.to_scp(),
        "reco2dur": float(session.duration),
        "reco2speech": session.speech_source + (" vad" if session.needs_vad else ""),
        "reco2channel": session.audio.channel,
        "reco2label": None if session.label is None else int(session.label),
        "reco2score": None if session.score is None else float(session.score),
        "reco2gender": session.gender,
        "reco2extras": json.dumps(dict(session.extras), sort_keys=True) if session.extras else None,
    }


def kaldi_id(name: str) -> str:
    """Return a name with every character that does not suit a Kaldi id written as %XX."""
    return name if _PLAIN_ID.fullmatch(name) else quote(name, safe="", errors="surrogateescape")


def _escape_text(match: re.Match[str]) -> str:
    return match[0] if match[0].isalpha() else quote(match[0], safe="", errors="surrogateescape")
