"""Where a recording is, and its spelling in Kaldi's wav.scp."""

import os
import shlex
from pathlib import Path
from typing import NamedTuple

from ivec.errors import IvecError
from ivec.io.digests import content_digest
from ivec.io.files import StoredFile, file_stamp, is_archive

AUDIO_SUFFIXES = frozenset(
    {
        *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".caf", ".au", ".snd", ".sph", ".nist"),
        *(".flac", ".ogg", ".oga", ".opus", ".spx", ".mp3", ".mp2", ".aac", ".m4a", ".m4b", ".wma", ".amr", ".awb"),
        *(".mp4", ".m4v", ".mov", ".3gp", ".3ga", ".webm", ".weba", ".mkv", ".mka", ".wmv", ".asf", ".avi", ".ogv"),
    }
)
"""The suffixes by which recordings are found in a folder. A file's contents, not its name, say how it is read."""


class AudioSource(NamedTuple):
    """A file, a member of an archive, or a shell command that prints a recording."""

    path: str = ""
    member: str = ""
    command: str = ""
    channel: int | None = None
    """Counted from 0. None leaves the choice to the settings."""

    def __str__(self) -> str:
        return f"the command `{self.command}`" if self.command else str(self.file)

    @property
    def file(self) -> StoredFile:
        return StoredFile(self.path, self.member)

    def stamp(self) -> str:
        """A cheap string that changes when the audio's source does."""
        if self.command:
            inputs = (os.path.abspath(word) for word in _words(self.command) if os.path.isfile(word))  # noqa: PTH100, PTH113
            return "|".join([self.command, *map(file_stamp, inputs), str(self.channel)])
        return f"{file_stamp(self.path)}|{self.member}|{self.channel}"

    def digest(self) -> str:
        """A string that changes with the audio's contents, and not when its file is moved or touched."""
        if self.command:
            words = (
                content_digest(StoredFile(word)) if Path(word).is_file() else word for word in _words(self.command)
            )
            return "|".join([*words, str(self.channel)])
        return f"{content_digest(self.file)}|{self.channel}"

    def to_scp(self) -> str:
        """Archive members are spelled as commands that Kaldi can run, and that `from_scp` reads without running."""
        if any(mark in self.path + self.member + self.command for mark in "\r\n"):
            raise IvecError(f"{str(self)!r} has a line break in its name, which wav.scp cannot hold. Rename it.")
        if self.command:
            return f"{self.command} |"
        if self.member:
            program = "unzip -p" if self.path.lower().endswith(".zip") else "tar -xOf"
            return f"{program} {shlex.join([self.path, self.member])} |"
        if self.path.endswith("|") or self.path != self.path.strip():
            return f"cat {shlex.quote(self.path)} |"
        return self.path

    @classmethod
    def from_scp(cls, entry: str) -> "AudioSource":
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
