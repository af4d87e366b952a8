"""Opens one session from its own files, and reads it exactly as its corpus would."""

import re
from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from ivec.audio.arrays import AudioArray
from ivec.audio.source import AUDIO_SUFFIXES, AudioSource
from ivec.corpus.daic.errata import ERRATA
from ivec.corpus.daic.layout import Layout, SessionFiles, best_formats, is_video, session_and_kind
from ivec.corpus.daic.split_files import is_official_session
from ivec.corpus.loading import Entry, load
from ivec.corpus.session import Session
from ivec.corpus.settings import AudioSettings, CorpusSettings
from ivec.corpus.transcripts.finding import transcripts_beside
from ivec.corpus.transcripts.speakers import is_diarized_voice
from ivec.corpus.transcripts.turns import Turn
from ivec.errors import IvecError, as_path, listed
from ivec.io.files import StoredFile, is_archive, members

ARRAY_SESSION = "samples"
"""The name of a session whose recording is an array."""


def path_or_array(recording: str | PathLike[str] | ArrayLike, rate: float | None) -> Path | AudioArray:
    """Tell what a caller has given as a recording."""
    if not isinstance(recording, str | PathLike):
        return AudioArray(recording, rate)
    if rate is not None:
        raise IvecError(f"{recording} states its own sample rate. Give a rate only with an array.")
    return as_path(recording, "recording").absolute()


def open_session(
    path: Path | AudioArray,
    *,
    turns: tuple[Turn, ...] = (),
    transcript: Path | Sequence[Path] | None,
    all_speech: bool,
    audio: AudioSettings,
    corpus: CorpusSettings | None = None,
    participant: str | None = None,
    notes: list[str] | None = None,
) -> Session:
    """Open one session, and find the participant's segments in it.

    Parameters
    ----------
    path : Path or AudioArray
        An audio file, a session's folder or its archive, or the samples themselves.
    turns : tuple of Turn
        Who speaks when, in place of a transcript.
    transcript : Path, sequence of Path, or None
        One file, or one file per speaker. Without it, the transcript is looked for beside the recording.
    all_speech : bool
        Only the participant is heard, so no transcript is looked for.
    audio : AudioSettings
        How the recording is read.
    corpus : CorpusSettings, optional
        The training corpus's settings, which say what transcripts usually call the participant.
    participant : str, optional
        The speaker of the transcript, or the voice of diarization, who is to be scored. Nobody else is ever taken.
    notes : list of str, optional
        A sentence on each repair of the transcript is added to this list.
    """
    if turns and (transcript or all_speech):
        raise IvecError("turns, transcript and all_speech each say who speaks. Give one of them.")
    if participant is not None and all_speech:
        raise IvecError("--participant picks a speaker of a transcript, and --all-speech reads none. Give one of them.")
    if participant is not None and not participant.strip():
        raise IvecError("--participant is empty. Give the name that the transcript has for the person to be scored.")

    given = [transcript] if isinstance(transcript, Path) else transcript or ()
    transcripts = tuple(StoredFile(str(file.absolute())) for file in given)
    if isinstance(path, AudioArray):
        name, recording, official = ARRAY_SESSION, AudioSource(array=path), False
    else:
        path = path.absolute()
        files = _find_recording(path)
        name, recording = files.name, AudioSource(*files.by_kind["audio"])
        official = name in ERRATA and _has_daic_name(recording.file) and is_official_session(name, path)
        if not (transcripts or turns or all_speech):
            transcripts = _find_transcripts(path, files)
    if not (transcripts or turns) and participant is not None and not is_diarized_voice(participant):
        raise IvecError(
            f"{recording} has no transcript in which to find the speaker {participant!r}. Give one with --transcript, "
            "or name a voice that diarization finds, such as Speaker2."
        )

    entry = Entry(
        name=name,
        speaker=name,
        audio=recording,
        transcripts=transcripts,
        turns=turns,
        transcript_speaker=participant or "",
        participant_option="--participant",
        thorough=True,
        official=official,
    )
    session, _, repairs = load(entry, corpus or CorpusSettings(), audio)
    if notes is not None:
        notes += repairs.sentences(session.name)
    return session


def recordings_in(path: Path) -> list[tuple[str, AudioSource]]:
    """Return the name and the audio of a recording, of a session's folder or archive, or of each file in a folder."""
    path = path.absolute()
    loose = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in AUDIO_SUFFIXES)
    sounds = [file for file in loose if not is_video(file.name)] or loose
    places = sounds if len({file.stem for file in sounds}) > 1 else [path]
    return [(files.name, AudioSource(*files.by_kind["audio"])) for files in map(_find_recording, places)]


def _find_recording(path: Path) -> SessionFiles:
    """Find the recording, and any other files of the session that its folder or archive holds."""
    if not path.exists():
        raise IvecError(f"{path} does not exist. Correct the path.")
    if path.is_dir():
        files = _in_folder(path)
    elif is_archive(path.name):
        files = _in_archive(path)
    else:
        files = _lone_recording(path)
    files.require(["audio"], path)
    return files


def _in_folder(folder: Path) -> SessionFiles:
    """A recording that is named as in DAIC-WOZ wins. Otherwise the folder must hold just one recording."""
    layout = Layout.scan(folder, depth=1)
    names = [file.name for file in folder.glob("[!.]*") if file.suffix.lower() in AUDIO_SUFFIXES]
    has_daic_recording = layout.archives or any("audio" in by_kind for by_kind in layout.unpacked.values())
    if has_daic_recording or (layout.sessions and not names):
        return layout.files_of(_single_name(folder, layout.sessions))
    # A video call leaves its video beside its sound, under another name.
    names = [name for name in names if not is_video(name)] or names
    if len({Path(name).stem for name in names}) == 1:
        names = best_formats(names)
    return _lone_recording(folder / _single_name(folder, names))


def _in_archive(archive: Path) -> SessionFiles:
    """The archive's name gives the session's number, or else the names of its members do."""
    if numbered := re.match(r"(\d+)_P\b", archive.name):
        sessions = {numbered[1]}
    else:
        sessions = {session_and_kind(member)[0] for member in members(str(archive))} - {""}
    if not sessions:
        raise IvecError(f"{archive} holds no recording with a name like 301_AUDIO.wav. Unpack it, and give that.")
    files = SessionFiles(_single_name(archive, sessions))
    files.add_archive(str(archive))
    return files


def _lone_recording(path: Path) -> SessionFiles:
    session, kind = session_and_kind(path.name)
    return SessionFiles(session if kind == "audio" else path.stem, {"audio": StoredFile(str(path))})


def _single_name(place: Path, names: Collection[str]) -> str:
    if not names:
        raise IvecError(f"{place} holds no recording. Give an audio file, or one session's folder or archive.")
    if len(names) > 1:
        raise IvecError(
            f"{place} holds {len(names)} recordings ({listed(names, 3)}). Give each as an input of its own."
        )
    (name,) = names
    return name


def _find_transcripts(path: Path, files: SessionFiles) -> tuple[StoredFile, ...]:
    recording = files.by_kind["audio"]
    if _has_daic_name(recording):
        # As in a corpus, an unpacked transcript wins over the archive's.
        unpacked = Layout.around(path, files.name).unpacked_file(files.name, "transcript")
        if transcript := unpacked or files.by_kind.get("transcript"):
            return (transcript,)
    if files.damage:
        files.require(["transcript"], path)
    return transcripts_beside(Path(recording.path))


def _has_daic_name(recording: StoredFile) -> bool:
    _, kind = session_and_kind(recording.name)
    return kind == "audio"
