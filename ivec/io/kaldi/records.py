"""Kaldi's text files: one record a line, key first."""

from collections import Counter, defaultdict
from pathlib import Path

from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.text_tables import MAX_BYTES


def read_lines(path: Path) -> list[str]:
    """Kaldi's files are bytes, so a path in any encoding passes through unchanged."""
    data = StoredFile(str(path)).read(MAX_BYTES)
    if b"\0" in data:
        raise IvecError(f"{path} is not plain text, as Kaldi's files must be. Save it as UTF-8.")
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def read_records(path: Path, *, required: bool = False) -> dict[str, str]:
    """The rest of each line by its key. The lines may be in any order."""
    if not required and not path.exists():
        return {}
    lines = [fields for line in read_lines(path) if (fields := line.split(None, 1))]
    records = {fields[0]: fields[1].rstrip() if len(fields) > 1 else "" for fields in lines}
    if len(records) < len(lines):
        key = Counter(fields[0] for fields in lines).most_common(1)[0][0]
        raise IvecError(f"{path} has more than one line for {key}. Keep one.")
    return records


def by_speaker(speakers: dict[str, str]) -> dict[str, str]:
    """From utt2spk to spk2utt."""
    keys = defaultdict(list)
    for key in sorted(speakers):
        keys[speakers[key]].append(key)
    return {speaker: " ".join(own) for speaker, own in keys.items()}


def write_records(path: Path, records: dict[str, str]) -> None:
    """Sorted as in the C locale. With no records there is no file."""
    if not records:
        path.unlink(missing_ok=True)
        return
    text = "".join(f"{key} {value}\n" if value else f"{key}\n" for key, value in sorted(records.items()))
    path.write_bytes(text.encode(errors="surrogateescape"))
