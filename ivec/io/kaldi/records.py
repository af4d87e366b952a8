"""Reads and writes Kaldi's text files, which have one record on each line, with its key first."""

from collections import Counter, defaultdict
from pathlib import Path

from ivec.errors import IvecError
from ivec.io.files import StoredFile
from ivec.io.text_tables import MAX_BYTES


def read_lines(path: Path) -> list[str]:
    """Return a file's lines. Kaldi's files are bytes, so a path in any encoding passes through unchanged."""
    data = StoredFile(str(path)).read(MAX_BYTES)
    if b"\0" in data:
        raise IvecError(f"{path} is not plain text, as Kaldi's files must be. Save it as UTF-8.")
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def read_records(path: Path, *, required: bool = False) -> dict[str, str]:
    """Return the rest of each line by its key. The lines may be in any order.

    Parameters
    ----------
    path
        A file such as `utt2spk`.
    required
        Whether a missing file is refused. Otherwise it has no records.
    """
    if not required and not path.exists():
        return {}
    lines = [fields for line in read_lines(path) if (fields := line.split(None, 1))]
    records = {fields[0]: fields[1].rstrip() if len(fields) > 1 else "" for fields in lines}
    if len(records) < len(lines):
        key = Counter(fields[0] for fields in lines).most_common(1)[0][0]
        raise IvecError(f"{path} has more than one line for {key}. Keep one.")
    return records


def by_speaker(speakers: dict[str, str]) -> dict[str, str]:
    """Turn the records of `utt2spk` into those of `spk2utt`."""
    spoken = defaultdict(list)
    for utterance in sorted(speakers):
        spoken[speakers[utterance]].append(utterance)
    return {speaker: " ".join(utterances) for speaker, utterances in spoken.items()}


def write_records(path: Path, records: dict[str, str]) -> None:
    """Write the records sorted as in the C locale. If there are none, remove the file."""
    if not records:
        path.unlink(missing_ok=True)
        return
    text = "".join(f"{key} {value}\n" if value else f"{key}\n" for key, value in sorted(records.items()))
    path.write_bytes(text.encode(errors="surrogateescape"))
