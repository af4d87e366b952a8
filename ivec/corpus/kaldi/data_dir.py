"""One Kaldi data directory as sessions, whether Kaldi's scripts, a person or `write_data_dir` made it."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from ivec.audio.reading import probe
from ivec.audio.source import AudioSource
from ivec.corpus.labels import parse_gender, parse_label
from ivec.corpus.session import Segment, Session, SpeechSource
from ivec.corpus.settings import CorpusSettings
from ivec.errors import IvecError, listed
from ivec.io.kaldi.records import read_records
from ivec.io.text_tables import parse_number

Fact = TypeVar("Fact")

_LEVELS = ("reco", "spk", "utt")
_FACTS = ("label", "score", "gender")
FILES = (
    *("wav.scp", "segments", "text", "utt2spk", "spk2utt", "reco2dur", "reco2speech", "reco2channel", "reco2extras"),
    *(f"{level}2{fact}" for level in _LEVELS for fact in _FACTS),
)
_SPEECH: dict[str, tuple[SpeechSource, bool]] = {
    "turns": ("turns", False),
    "turns vad": ("turns", True),
    "unattributed": ("unattributed", False),
    "unattributed vad": ("unattributed", True),
}
_TO_THE_END = -1


def locate(source: AudioSource, folder: Path) -> AudioSource:
    """Kaldi resolves a relative path from the recipe's folder, which is the current one or above the data."""
    if source.command or source.path.startswith("/"):
        return source
    bases = [folder.absolute(), *folder.absolute().parents[:3], Path.cwd()]
    candidates = [str(base / source.path) for base in bases]
    found = {os.path.realpath(path): path for path in reversed(candidates) if os.path.isfile(path)}  # noqa: PTH113
    if len(found) > 1:
        raise IvecError(f"{folder / 'wav.scp'}: {source.path} could be {' or '.join(found)}. Write the whole path.")
    return source._replace(path=next(iter(found.values()), candidates[-1]))


class DataDir:
    """A session is one speaker's utterances in one recording or, with `per_utterance`, a single utterance."""

    def __init__(self, folder: Path, corpus: CorpusSettings, *, per_utterance: bool = False) -> None:
        self.folder, self._corpus, self._per_utterance = folder, corpus, per_utterance
        self._files = {name: read_records(folder / name, required=name in ("wav.scp", "utt2spk")) for name in FILES}
        self._place = str(folder)
        self._ours = bool(self._files["reco2speech"])
        self._segmented = (folder / "segments").exists()
        self._speakers = self._files["utt2spk"]
        self._segments = {utterance: line.split() for utterance, line in self._files["segments"].items()}
        self._sources = {fact: [lv for lv in _LEVELS if self._files[f"{lv}2{fact}"]] for fact in _FACTS}
        if not corpus.allow_pipes:
            self._refuse_commands()
        recordings = self._recordings()
        self._check_speakers(recordings)
        self.groups = self._group(recordings)
        """Each session's recording and utterances, by its name."""
        if not self.groups:
            raise IvecError(f"{folder} holds no utterances. Restore its wav.scp, segments and utt2spk.")

    def audio(self, name: str) -> AudioSource:
        recording, utterances = self.groups[name]
        entry = self._files["wav.scp"][recording]
        if not entry:
            raise IvecError(f"{self.folder / 'wav.scp'} gives no path for {recording}. Add it.")
        source = locate(AudioSource.from_scp(entry), self.folder)
        channels = {fields[3] for u in utterances if len(fields := self._segments.get(u, [])) == 4}
        if recording in self._files["reco2channel"]:
            channels.add(self._files["reco2channel"][recording])
        if not channels:
            return source
        if len(channels) > 1 or not (channel := channels.pop()).isdecimal():
            raise IvecError(
                f"{self.folder}: {name} needs one channel, counted from 0. Correct segments or reco2channel."
            )
        return source._replace(channel=int(channel))

    def session(self, name: str, duration: float | None = None) -> Session:
        recording, utterances = self.groups[name]
        speaker, audio = self._speakers[utterances[0]], self.audio(name)
        if duration is None:
            written = self._files["reco2dur"].get(recording)
            duration = probe(audio).duration if written is None else self._seconds(written, "reco2dur", recording)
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
            label=self._fact("label", keys, self._label),
            score=self._fact("score", keys, parse_number),
            gender=self._fact("gender", keys, parse_gender),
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
        """Each utterance's recording."""
        scp = self._files["wav.scp"]
        for utterance, fields in self._segments.items():
            if len(fields) not in (3, 4):
                raise IvecError(f"{self.folder / 'segments'}: write {utterance} as: utterance recording start end")
        listing = "segments" if self._segmented else "wav.scp"
        recordings = {u: fields[0] for u, fields in self._segments.items()} if self._segmented else {k: k for k in scp}
        if self._ours and self._segmented:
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
        inverse = {u: speaker for speaker, spoken in self._files["spk2utt"].items() for u in spoken.split()}
        if inverse and (bad := [u for u in utterances if inverse.get(u) != self._speakers[u]]):
            raise IvecError(
                f"{self.folder / 'spk2utt'} and utt2spk disagree on {listed(bad, 5)}. "
                "Correct utt2spk if need be, and delete spk2utt."
            )

    def _group(self, recordings: dict[str, str]) -> dict[str, tuple[str, list[str]]]:
        if self._per_utterance and not self._ours:
            return {utterance: (recording, [utterance]) for utterance, recording in recordings.items()}
        voices: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for utterance, recording in recordings.items():
            voices[recording].setdefault(self._speakers[utterance], []).append(utterance)
        groups = {
            self._unescaped(recording if len(spoken) == 1 else f"{recording}-{speaker}"): (recording, utterances)
            for recording, spoken in voices.items()
            for speaker, utterances in spoken.items()
        }
        if len(groups) < sum(map(len, voices.values())):
            raise IvecError(f"{self.folder / 'wav.scp'}: two sessions would have one name. Rename the recordings.")
        return groups

    def _unescaped(self, text: str) -> str:
        return unquote(text, errors="surrogateescape") if self._ours and "%" in text else text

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
            stop = duration
        if not 0 <= start < stop:
            raise IvecError(f"{self.folder / 'segments'}: {utterance} runs from {start:g} to {stop:g} s. Correct it.")
        return Segment(start, stop, self._unescaped(self._files["text"].get(utterance, "")))

    def _speech(self, recording: str) -> tuple[SpeechSource, bool]:
        written = self._files["reco2speech"].get(recording)
        if written is None:
            return ("turns", self._per_utterance) if self._segmented else ("unattributed", True)
        if written not in _SPEECH:
            raise IvecError(f"{self.folder / 'reco2speech'}: {recording} must be one of: {', '.join(_SPEECH)}.")
        return _SPEECH[written]

    def _label(self, text: str, where: str) -> int | None:
        return parse_label(text, CorpusSettings() if self._ours else self._corpus, where)

    def _fact(self, fact: str, keys: dict[str, list[str]], parse: Callable[[str, str], Fact | None]) -> Fact | None:
        """A fact may be given per recording, speaker or utterance, but must be the same wherever it is given."""
        if not self._sources[fact]:
            return None
        found: dict[Fact, str] = {}
        for level in self._sources[fact]:
            file = f"{level}2{fact}"
            for key in keys[level]:
                text = self._files[file].get(key)
                if text is not None and (value := parse(text, f"{self._place}/{file}, {key}")) is not None:
                    found[value] = f"{file} ({key})"
        if len(found) > 1:
            raise IvecError(
                f"{self.folder}: {' and '.join(found.values())} give one session different {fact}s. Keep one."
            )
        return next(iter(found), None)

    def _extras(self, recording: str) -> dict[str, str]:
        if recording not in self._files["reco2extras"]:
            return {}
        try:
            return {column: str(cell) for column, cell in json.loads(self._files["reco2extras"][recording]).items()}
        except (ValueError, AttributeError):
            raise IvecError(f"{self.folder / 'reco2extras'}: {recording} needs a JSON object. Correct it.") from None
