"""A folder of RTTM files that ivec writes and users correct. A corrected file is never overwritten."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from ivec.io import atomic

_RECORD = ".written.json"
_UNSAFE_IN_NAME = re.compile(r"[/\\%\x00-\x1f]|^\.")


class TurnFiles:
    """The folder keeps a record of what ivec wrote into each file. Any other contents are the user's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        record = folder / _RECORD
        self._written: dict[str, list[str]] = atomic.read_json(record) if record.exists() else {}

    def path(self, session: str) -> Path:
        name = _UNSAFE_IN_NAME.sub(lambda match: quote(match[0], safe="").replace(".", "%2E"), session)
        return self.folder / f"{name}.rttm"

    def is_edited(self, path: Path) -> bool:
        return path.exists() and _digest(path.read_bytes()) not in self._written.get(_key(path), ())

    def edited_paths(self) -> list[Path]:
        """Return the files that the user has changed or added."""
        return [path for path in sorted(self.folder.glob("[!.]*.rttm")) if self.is_edited(path)]

    def edits(self) -> list[tuple[str, str]]:
        """Return the name and the digest of each of those files."""
        return [(_key(path), _digest(path.read_bytes())) for path in self.edited_paths()]

    def write(self, texts: Mapping[str, str], *, remove_others: bool = False) -> None:
        """Write each session's RTTM text, unless the user has edited its file."""
        contents = {self.path(session): text.encode(errors="replace") for session, text in texts.items()}
        changed = {
            path: content
            for path, content in contents.items()
            if not path.exists() or (path.read_bytes() != content and not self.is_edited(path))
        }
        if changed:
            # The record comes first and keeps the earlier digest, so that no kill makes a file of ours look edited.
            for path, content in changed.items():
                self._written[_key(path)] = [*([_digest(path.read_bytes())] if path.exists() else []), _digest(content)]
            atomic.write_json(self.folder / _RECORD, self._written)
        for path, content in changed.items():
            atomic.write(path, content)
        if changed:
            self._written |= {_key(path): [_digest(content)] for path, content in changed.items()}
            atomic.write_json(self.folder / _RECORD, self._written)
        for path in list(self.folder.glob("[!.]*.rttm")) if remove_others else ():
            if path not in contents and not self.is_edited(path):
                path.unlink()


def _key(path: Path) -> str:
    return quote(path.name, errors="surrogateescape")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
