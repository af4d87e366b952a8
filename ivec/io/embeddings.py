"""Reads embeddings, which are one vector for each name, from .npy files, tables and Kaldi's archives."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ivec.errors import IvecError
from ivec.io.files import StoredFile, file_stamp
from ivec.io.kaldi.archives import array_at, read_entries
from ivec.io.npy import read_npy

_TABLE_SUFFIXES = (".csv", ".tsv")
_NOT_VALUES = {"label", "class", "target", "score", "split", "fold", "speaker", "gender", "sex", "age", "site"}
_PATTERNS = ("[xi]vector.scp", "*/[xi]vector.scp", "**/[!.]*.npy", "**/[!.]*.[ct]sv", "[!.]*.ark")
"""A folder stands for the files of the first of these patterns that it has."""


class Embedding(NamedTuple):
    """A named vector, and the place from which `read_vector` reads it again."""

    name: str
    vector: np.ndarray
    file: str
    offset: int = 0
    """This is a byte of an archive, or a row of a table from 1. It is 0 where the file holds this vector alone."""


def read_embeddings(paths: Iterable[str | Path]) -> dict[str, Embedding]:
    """Return the vectors of some files or folders by name. All are finite, and have one size."""
    embeddings: dict[str, Embedding] = {}
    for path in map(Path, paths):
        found = [embedding for file in _files(path.absolute()) for embedding in _embeddings_in(file)]
        if not found:
            raise IvecError(
                f"{path} holds no embeddings. Give an .ark, .scp or .csv file, or a folder with a .npy file for each."
            )
        for embedding in found:
            if (other := embeddings.setdefault(embedding.name, embedding)) is not embedding:
                raise IvecError(f"{other.file} and {embedding.file} both have a vector named {other.name}. Keep one.")
    first = next(iter(embeddings.values()))
    for name, vector, file, _ in embeddings.values():
        if len(vector) != len(first.vector):
            raise IvecError(
                f"{file}: {name} has {len(vector)} values, and {first.name} has {len(first.vector)}. "
                "Give embeddings of one kind."
            )
    is_finite = np.isfinite(as_matrix(embeddings)).all(axis=1)
    if not is_finite.all():
        name, _, file, _ = list(embeddings.values())[is_finite.argmin()]
        raise IvecError(f"{file}: {name} has a value that is missing or not finite. Compute it again, or remove it.")
    return embeddings


def embedding_files(paths: Iterable[str]) -> Iterator[str]:
    """Yield the files that list the vectors. The contents of an scp file's archives count in the features' key."""
    return (str(file) for path in paths for file in _files(Path(path)))


def as_matrix(embeddings: dict[str, Embedding]) -> np.ndarray:
    return np.array([embedding.vector for embedding in embeddings.values()])


def read_vector(file: str, offset: int) -> np.ndarray:
    """Return the vector at the place of an `Embedding`."""
    if file.lower().endswith(".npy"):
        return as_vector(np.array(read_npy(Path(file))), file)
    if file.lower().endswith(_TABLE_SUFFIXES):
        return _read_table(file, file_stamp(file))[max(offset - 1, 0)].vector
    return as_vector(array_at(Path(file), offset), file)


def as_vector(array: np.ndarray, where: str) -> np.ndarray:
    """Drop the axes of length 1 that neural networks leave, and refuse anything but one vector of numbers."""
    if array.dtype.kind not in "fiu" or array.size < 2 or array.size != max(array.shape):
        raise IvecError(
            f"{where} holds {array.dtype} of the shape {array.shape}, and not one vector of numbers. Give one "
            "embedding for each recording. Frames of features go to --frontend instead."
        )
    return array.reshape(-1)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise IvecError(f"The embeddings {path} do not exist. Correct the path.")
    if not path.is_dir():
        return [path]
    return next((files for pattern in _PATTERNS if (files := sorted(path.glob(pattern)))), [])


def _embeddings_in(file: Path) -> Iterator[Embedding]:
    if file.suffix.lower() == ".npy":
        yield Embedding(file.stem, read_vector(str(file), 0), str(file))
    elif file.suffix.lower() in _TABLE_SUFFIXES:
        yield from _read_table(str(file), file_stamp(str(file)))
    else:
        for name, array, archive, offset in read_entries(file):
            is_plain = array.ndim == 1 and len(array) > 1
            yield Embedding(name, array if is_plain else as_vector(array, f"{file}: {name}"), archive, offset)


@lru_cache(maxsize=16)
def _read_table(file: str, _stamp: str) -> list[Embedding]:
    """Read a name and its values from each row. A single row or column of numbers is the vector of the file's name."""
    from ivec.io.text_tables import decode, split_records  # The encoding detector is slow to import.

    stored = StoredFile(file)
    lines = decode(stored, stored.read(os.path.getsize(file))).split("\n")  # noqa: PTH202
    last_line = next((line for line in reversed(lines) if line.strip(" \t;,")), "")
    delimiter = next((mark for mark in "\t;," if mark in last_line), ",")
    rows = [(line, _trimmed(cells)) for line, cells in split_records(stored, lines, 0, delimiter) if any(cells)]
    with suppress(ValueError):
        is_bare = len(rows) == 1 or all(len(cells) == 1 for _, cells in rows)
        if rows and is_bare:
            vector = _numbers([cell for _, cells in rows for cell in cells])
            return [Embedding(Path(file).stem, as_vector(vector, file), file)]
    if len(rows) > 1 and _is_header(rows[0][1]):
        _, (_, *headings) = rows.pop(0)
        if others := [heading for heading in headings if heading.casefold() in _NOT_VALUES]:
            raise IvecError(
                f"{file} has a column {others[0]!r}, which would be taken for a value of the vectors. "
                "Keep only the names and the vectors there, and the rest in the study's table."
            )
    embeddings = []
    for number, (line, (name, *cells)) in enumerate(rows, 1):
        try:
            embeddings.append(Embedding(name, as_vector(_numbers(cells), f"{file}, line {line}"), file, number))
        except ValueError:
            raise IvecError(
                f"{file}, line {line}: not every cell after {name[:40]!r} is a number. "
                "Write the name in the first column, and the vector's values in all the others."
            ) from None
    return embeddings


def _trimmed(cells: list[str]) -> list[str]:
    """A spreadsheet may add empty columns."""
    while not cells[-1]:
        cells.pop()
    return cells


def _numbers(cells: list[str]) -> np.ndarray:
    return np.array([float(cell.replace(",", ".")) for cell in cells])


def _is_header(cells: list[str]) -> bool:
    """Headings are words, or count the columns as pandas does."""
    numbers = []
    for cell in cells[1:]:
        with suppress(ValueError):
            numbers += _numbers([cell]).tolist()
    return not numbers or (numbers[0] in (0, 1) and len(numbers) > 1 and bool(np.all(np.diff(numbers) == 1)))
