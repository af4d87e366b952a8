"""Reads one Kaldi data directory as sessions, whether Kaldi's scripts, a person or `write_data_dir` made it."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ivec.audio.reading import probe
from ivec.audio.source import AudioInfo, AudioSource
from ivec.corpus.labels import parse_gender, parse_label
from ivec.corpus.session import NOMINAL_SECONDS, Segment, Session, SpeechSource
from ivec.corpus.target import Target
from ivec.errors import IvecError, listed
from ivec.io.kaldi.records import read_records
from ivec.io.text_tables import parse_number

_LEVELS = ("reco", "spk", "utt")
_ATTRIBUTES = ("label", "score", "gender")
FILES = (
    *("wav.scp", "segments", "text", "utt2spk", "spk2utt", "reco2dur", "reco2file_and_channel"),
    *("reco2speech", "reco2channel", "reco2extras"),
    *(f"{level}2{attribute}" for level in _LEVELS for attribute in _ATTRIBUTES),
)
"""The files of a data directory that are read."""

_ABOUT_AUDIO = ("segments", "reco2dur", "reco2file_and_channel", "reco2speech", "reco2channel")
_SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}
_SPEECH: dict[str, tuple[SpeechSource, bool]] = {
    "turns": ("turns", False),
    "turns vad": ("turns", True),
    "diarized": ("diarized", False),
    "diarized vad": ("diarized", True),
    "unattributed": ("unattributed", False),
    "unattributed vad": ("unattributed", True),
    "embedding": ("embedding", False),
}
"""For each value of `reco2speech`, the source of the segments and whether they need a VAD."""
_TO_THE_END = -1


class SessionUtterances(NamedTuple):
    """The ids of a session's recording and of its utterances."""

    recording: str
    utterances: list[str]


def locate(source: AudioSource, folder: Path) -> AudioSource:
    """Make a path of `wav.scp` absolute.

    Kaldi resolves a relative path from the recipe's folder, which is the current one or lies above the data.
    """
    if source.command or source.path.startswith("/"):
        return source
    bases = [folder.absolute(), *folder.absolute().parents[:3], Path.cwd()]
    candidates = [str(base / source.path) for base in bases]
    existing = {os.path.realpath(path): path for path in reversed(candidates) if os.path.isfile(path)}  # noqa: PTH113
    if len(existing) > 1:
        raise IvecError(f"{folder / 'wav.scp'}: {source.path} could be {' or '.join(existing)}. Write the whole path.")
    return source._replace(path=next(iter(existing.values()), candidates[-1]))


class DataDir:
    """A Kaldi data directory whose files agree with each other.

    Parameters
    ----------
    folder
        The directory.
    target
        It names the classes.
    allow_pipes
        Whether `wav.scp` may hold shell commands.
    per_utterance
        Whether each utterance is a session, as in speaker verification. Otherwise a session is all of one speaker's
        utterances in one recording.
    find_vector
        For a corpus of embeddings, it returns the place of an utterance's vector. No `wav.scp` is then needed.

    Attributes
    ----------
    session_utterances : dict of str to SessionUtterances
        Each session's recording and utterances, by the session's name.
    """

    def __init__(
        self,
        folder: Path,
        target: Target,
        *,
        allow_pipes: bool,
        per_utterance: bool = False,
        find_vector: Callable[[str], AudioSource] | None = None,
    ) -> None:
        self.folder, self._target, self._per_utterance = folder, target, per_utterance
        required = ("utt2spk",) if find_vector else ("wav.scp", "utt2spk")
        self._files = {name: read_records(folder / name, required=name in required) for name in FILES}
        self._find_vector = find_vector
        if find_vector:  # Each utterance is a recording of its own, and what is said of the audio does not apply.
            self._files |= {name: {} for name in _ABOUT_AUDIO} | {"wav.scp": dict.fromkeys(self._files["utt2spk"], "")}
        self._folder_name = str(folder)
        self._written_by_ivec = bool(self._files["reco2speech"])
        self._segmented = (folder / "segments").exists() and not find_vector
        self._speakers = self._files["utt2spk"]
        self._segments = {utterance: line.split() for utterance, line in self._files["segments"].items()}
        if not allow_pipes:
            self._refuse_commands()
        recordings = self._recordings()
        self._check_speakers(recordings)
        self.session_utterances = self._group(recordings)
        if not self.session_utterances:
            raise IvecError(f"{folder} holds no utterances. Restore its wav.scp, segments and utt2spk.")

    def audio(self, name: str) -> AudioSource:
        """Return a session's recording, with the channel that `segments` or `reco2channel` gives it."""
        recording, utterances = self.session_utterances[name]
        if self._find_vector:
            return self._find_vector(recording)
        entry = self._files["wav.scp"][recording]
        if not entry:
            raise IvecError(f"{self.folder / 'wav.scp'} gives no path for {recording}. Add it.")
        source = locate(AudioSource.from_scp(entry), self.folder)
        channels: set[str] = set()
        for utterance in utterances:
            channels.update(self._segments.get(utterance, [])[3:])
        if recording in self._files["reco2channel"]:
            channels.add(self._files["reco2channel"][recording])
        if not channels:
            return source
        if len(channels) > 1 or not (channel := channels.pop()).isdecimal():
            raise IvecError(
                f"{self.folder}: {name} needs one channel, counted from 0. Correct segments or reco2channel."
            )
        return source._replace(channel=int(channel))

    def side(self, name: str) -> int | None:
        """Return the channel of the side of a call, A or B, that `reco2file_and_channel` gives a session."""
        sides, recording = self._files["reco2file_and_channel"], self.session_utterances[name].recording
        if recording not in sides:
            if sides and not self._written_by_ivec:
                self._require([recording], "wav.scp", "reco2file_and_channel")
            return None
        fields = sides[recording].upper().split()
        if len(fields) != 2 or fields[1] not in _SIDES:
            raise IvecError(f"{self.folder / 'reco2file_and_channel'}: write {recording} as: recording file A (or B)")
        return _SIDES[fields[1]]

    def session(self, name: str, info: AudioInfo | None = None) -> Session:
        """Return a session. Without the `info` of its recording, that is opened only if the files do not suffice."""
        recording, utterances = self.session_utterances[name]
        speaker, audio = self._speakers[utterances[0]], self.audio(name)
        if audio.channel is None and (side := self.side(name)) is not None:
            info = info or probe(audio, side)
            if info.channels > 1:  # Otherwise wav.scp has picked the side already, as `sph2pipe -c` does.
                audio = audio._replace(channel=side)
        if self._find_vector:
            duration = NOMINAL_SECONDS
        elif info is None and recording in self._files["reco2dur"]:
            duration = self._seconds(self._files["reco2dur"][recording], "reco2dur", recording)
        else:
            duration = (info or probe(audio)).duration
        source, needs_vad = self._speech(recording)
        keys = {"reco": [recording], "spk": [speaker], "utt": utterances}
        return Session(
            name=name,
            speaker=self._unescaped(speaker),
            audio=audio,
            duration=duration,
            segments=tuple(sorted([self._segment(utterance, duration) for utterance in utterances])),
            speech_source=source,
            needs_vad=needs_vad,
            label=self._attribute("label", keys, self._label),
            score=self._attribute("score", keys, parse_number),
            gender=self._attribute("gender", keys, parse_gender),
            extras=self._extras(recording),
        )

    def _refuse_commands(self) -> None:
        entries = self._files["wav.scp"].items()
        if piped := [key for key, entry in entries if entry.endswith("|") and AudioSource.from_scp(entry).command]:
            raise IvecError(
                f"{self.folder / 'wav.scp'} has shell commands in place of files, for {listed(piped, 3)}. "
                "Read them and, if you trust them, add --allow-pipes."
            )

    def _recordings(self) -> dict[str, str]:
        """Return each utterance's recording."""
        scp = self._files["wav.scp"]
        for utterance, fields in self._segments.items():
            if len(fields) not in (3, 4):
                raise IvecError(f"{self.folder / 'segments'}: write {utterance} as: utterance recording start end")
        if self._segmented:
            listing, recordings = "segments", {utterance: fields[0] for utterance, fields in self._segments.items()}
        else:
            listing, recordings = "wav.scp", {recording: recording for recording in scp}
        if self._written_by_ivec and self._segmented:
            # What was written here and is now missing from one file was deleted on purpose.
            written, spoken = self._files["reco2speech"], self._files["text"]
            recordings = {
                utterance: recording
                for utterance, recording in recordings.items()
                if (recording in scp or recording not in written)
                and (utterance in self._speakers or utterance not in spoken)
            }
        else:
            self._require(self._speakers.keys() - recordings.keys(), "utt2spk", listing)
            self._require(scp.keys() - set(recordings.values()), "wav.scp", "segments")
        self._require(recordings.keys() - self._speakers.keys(), listing, "utt2spk")
        self._require(set(recordings.values()) - scp.keys(), "segments", "wav.scp")
        return recordings

    def _require(self, missing: Collection[str], present_in: str, missing_from: str) -> None:
        if missing:
            raise IvecError(
                f"{self.folder / present_in} has {listed(missing, 5)}, which {missing_from} lacks. "
                "Add them there, or remove them from both."
            )

    def _check_speakers(self, utterances: Collection[str]) -> None:
        if bad := [utterance for utterance in utterances if len(self._speakers[utterance].split()) != 1]:
            raise IvecError(f"{self.folder / 'utt2spk'} needs exactly one speaker for {listed(bad, 5)}. Correct it.")
        listed_speakers: dict[str, str] = {}
        for speaker, spoken in self._files["spk2utt"].items():
            listed_speakers.update(dict.fromkeys(spoken.split(), speaker))
        bad = [utterance for utterance in utterances if listed_speakers.get(utterance) != self._speakers[utterance]]
        if listed_speakers and bad:
            raise IvecError(
                f"{self.folder / 'spk2utt'} and utt2spk disagree on {listed(bad, 5)}. "
                "Correct utt2spk if need be, and delete spk2utt."
            )

    def _group(self, recordings: dict[str, str]) -> dict[str, SessionUtterances]:
        if self._per_utterance and not self._written_by_ivec:
            return {utterance: SessionUtterances(recording, [utterance]) for utterance, recording in recordings.items()}
        by_recording: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for utterance, recording in recordings.items():
            by_recording[recording].setdefault(self._speakers[utterance], []).append(utterance)
        sessions = {}
        for recording, by_speaker in by_recording.items():
            for speaker, utterances in by_speaker.items():
                name = self._unescaped(recording if len(by_speaker) == 1 else f"{recording}-{speaker}")
                if name in sessions:
                    raise IvecError(f"{self.folder / 'wav.scp'}: two sessions would be named {name}. Rename one.")
                sessions[name] = SessionUtterances(recording, utterances)
        return sessions

    def _unescaped(self, text: str) -> str:
        return unquote(text, errors="surrogateescape") if self._written_by_ivec and "%" in text else text

    def _seconds(self, text: str, file: str, key: str) -> float:
        try:
            if math.isfinite(seconds := float(text)):
                return seconds
        except ValueError:
            pass
        raise IvecError(f"{self.folder / file}: {key} has {text[:40]!r} for a time. Write seconds, such as 12.5.")

    def _segment(self, utterance: str, duration: float) -> Segment:
        if not self._segmented:
            return Segment(0.0, duration, self._files["text"].get(utterance, ""))
        fields = self._segments[utterance]
        start, stop = self._seconds(fields[1], "segments", utterance), self._seconds(fields[2], "segments", utterance)
        if stop == _TO_THE_END:
            if start >= duration:
                raise IvecError(
                    f"{self.folder / 'segments'}: {utterance} starts at {fields[1]} s, when its recording is over. "
                    "Correct it."
                )
            stop = duration
        if not 0 <= start < stop:
            raise IvecError(
                f"{self.folder / 'segments'}: {utterance} runs from {fields[1]} to {fields[2]} s. Correct it."
            )
        return Segment(start, stop, self._unescaped(self._files["text"].get(utterance, "")))

    def _speech(self, recording: str) -> tuple[SpeechSource, bool]:
        written = "embedding" if self._find_vector else self._files["reco2speech"].get(recording)
        if written is None:
            return ("turns", self._per_utterance) if self._segmented else ("unattributed", True)
        if written not in _SPEECH:
            raise IvecError(f"{self.folder / 'reco2speech'}: {recording} must be one of: {', '.join(_SPEECH)}.")
        return _SPEECH[written]

    def _label(self, text: str, where: str) -> int | None:
        """ivec writes a class's index, which keeps that meaning even if the classes' names are numbers."""
        if self._target.is_regression:
            return None
        if self._written_by_ivec and text.isdecimal() and int(text) < len(self._target.class_names):
            return int(text)
        return parse_label(text, self._target, where)

    def _attribute[Value](
        self, attribute: str, keys: dict[str, list[str]], parse: Callable[[str, str], Value | None]
    ) -> Value | None:
        """Return a label, score or gender. It may be given per recording, speaker or utterance, but must agree."""
        places: dict[Value, str] = {}
        for level in _LEVELS:
            file = f"{level}2{attribute}"
            if not (records := self._files[file]):
                continue
            for key in keys[level]:
                if key in records and (value := parse(records[key], f"{self._folder_name}/{file}, {key}")) is not None:
                    places[value] = f"{file} ({key})"
        if len(places) > 1:
            raise IvecError(
                f"{self.folder}: {' and '.join(places.values())} give one session different {attribute}s. Keep one."
            )
        return next(iter(places), None)

    def _extras(self, recording: str) -> dict[str, str]:
        if recording not in self._files["reco2extras"]:
            return {}
        try:
            return {column: str(cell) for column, cell in json.loads(self._files["reco2extras"][recording]).items()}
        except ValueError, AttributeError:
            raise IvecError(f"{self.folder / 'reco2extras'}: {recording} needs a JSON object. Correct it.") from None
