"""Where a recording is, what it holds, and how Kaldi's wav.scp spells its place."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from ivec.errors import IvecError
from ivec.io.digests import content_digest
from ivec.io.files import StoredFile, file_stamp, is_archive

if TYPE_CHECKING:
    from ivec.audio.arrays import AudioArray

AUDIO_SUFFIXES = frozenset(
    {
        *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".caf", ".au", ".snd", ".sph", ".nist"),
        *(".flac", ".ogg", ".oga", ".opus", ".spx", ".mp3", ".mp2", ".aac", ".m4a", ".m4b", ".wma", ".amr", ".awb"),
        *(".mp4", ".m4v", ".mov", ".3gp", ".3ga", ".webm", ".weba", ".mkv", ".mka", ".wmv", ".asf", ".avi", ".ogv"),
    }
)
"""The suffixes by which recordings are found in a folder. A file's contents, not its name, say how it is read."""

MAX_HOURS = 24
RATES = range(4000, 768001)

Channel = int | Literal["mix"]

_ARK_ENTRY = re.compile(r"(.+):([1-9][0-9]{0,17})")


class AudioInfo(NamedTuple):
    """The rate, channels and length of a recording."""

    rate: int
    channels: int
    length: int
    """The number of samples in each channel."""
    plain: bool = True
    """Whether this is 16-bit WAV, whose samples are always finite and within full scale."""
    floating: bool = False
    """Whether the file stores floating-point samples, which can be NaN or infinite."""

    @property
    def duration(self) -> float:
        return self.length / self.rate


class AudioSource(NamedTuple):
    """A file, a member of an archive, a shell command that prints a recording, or an array.

    Parameters
    ----------
    path
        The file or archive.
    member
        The recording's name inside a zip or tar archive.
    command
        The shell command, in place of a path.
    channel
        The channel to read, counted from 0. None leaves the choice to the settings.
    offset
        The byte at which the recording begins in a Kaldi archive, as in `wav.ark:2`.
    array
        The samples themselves, in place of a path. Such a recording can be scored, but not put into an experiment.
    """

    path: str = ""
    member: str = ""
    command: str = ""
    channel: int | None = None
    offset: int = 0
    array: AudioArray | None = None

    def __str__(self) -> str:
        if self.array:
            return "the array"
        return f"the command `{self.command}`" if self.command else f"{self.file}{self._offset_suffix}"

    @property
    def _offset_suffix(self) -> str:
        return f":{self.offset}" if self.offset else ""

    @property
    def file(self) -> StoredFile:
        return StoredFile(self.path, self.member)

    def stamp(self) -> str:
        """Return a cheap string that changes when the audio's source does."""
        if self.command:
            inputs = (os.path.abspath(word) for word in _words(self.command) if os.path.isfile(word))  # noqa: PTH100, PTH113
            return "|".join([self.command, *map(file_stamp, inputs), str(self.channel)])
        return f"{file_stamp(self.path)}{self._offset_suffix}|{self.member}|{self.channel}"

    def digest(self) -> str:
        """Return a string that changes with the audio's contents, and not when its file is moved or touched."""
        if self.command:
            words = (
                content_digest(StoredFile(word)) if Path(word).is_file() else word for word in _words(self.command)
            )
            return "|".join([*words, str(self.channel)])
        return f"{content_digest(self.file)}{self._offset_suffix}|{self.channel}"

    def to_scp(self) -> str:
        """Return the entry for wav.scp.

        A member of an archive is spelled as a command that Kaldi can run, and that `from_scp` reads without running.
        """
        if any(mark in self.path + self.member + self.command for mark in "\r\n"):
            raise IvecError(f"{str(self)!r} has a line break in its name, which wav.scp cannot hold. Rename it.")
        if self.command:
            return f"{self.command} |"
        if self.member:
            program = "unzip -p" if self.path.lower().endswith(".zip") else "tar -xOf"
            return f"{program} {shlex.join([self.path, self.member])} |"
        if self.offset:
            return f"{self.path}:{self.offset}"
        if self.path.endswith("|") or self.path != self.path.strip() or _ARK_ENTRY.fullmatch(self.path):
            return f"cat {shlex.quote(self.path)} |"
        return self.path

    @classmethod
    def from_scp(cls, entry: str) -> AudioSource:
        """Parse an entry of wav.scp: a path, a Kaldi archive with an offset, or a command that ends in `|`."""
        if ark_entry := _ARK_ENTRY.fullmatch(entry):
            return cls(ark_entry[1], offset=int(ark_entry[2]))
        if not entry.endswith("|"):
            return cls(entry)
        command = entry[:-1].strip()
        words = _words(command)
        if shlex.join(words) == command:  # so the shell would expand nothing
            match words:
                case ["unzip", "-p", path, member] | ["tar", "-xOf", path, member] if is_archive(path):
                    return cls(path, member)
                case ["cat", path]:
                    return cls(path)
        return cls(command=command or entry)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()
