"""Lists the matrices that the user has stored in Kaldi's ark and scp files, in HDF5, or in .npy files."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from ivec.errors import IvecError
from ivec.io import hdf5
from ivec.io.digests import content_digest
from ivec.io.files import StoredFile
from ivec.io.kaldi.archives import Archive
from ivec.io.npy import read_npy


class StoredMatrix(NamedTuple):
    """The file that lists a matrix, a function that reads it, and a function that identifies its contents."""

    file: Path
    read: Callable[[], np.ndarray]
    digest: Callable[[], str]


def list_matrices(path: Path) -> Iterator[tuple[str, StoredMatrix]]:
    """Yield each matrix with its name, from a file, a folder of .npy files, or data directories with a feats.scp."""
    for file in _feature_files(path):
        file_digest = partial(content_digest, StoredFile(str(file)))
        if file.suffix == ".npy":
            yield file.stem, StoredMatrix(file, partial(read_npy, file), file_digest)
        elif file.suffix in (".h5", ".hdf5"):
            for name in _dataset_names(file):
                yield name, StoredMatrix(file, partial(_read_hdf5, file, name), file_digest)
        else:
            archive = Archive(file)
            for key in archive:
                yield key, StoredMatrix(file, partial(archive.__getitem__, key), partial(archive.digest, key))


def _feature_files(path: Path) -> list[Path]:
    if not path.exists():
        raise IvecError(f"The features {path} do not exist. Correct the path in --frontend.")
    if not path.is_dir():
        return [path]
    for pattern in ("feats.scp", "*/feats.scp", "[!.]*.npy"):
        if files := sorted(path.glob(pattern)):
            return files
    return []


def _dataset_names(file: Path) -> list[str]:
    try:
        with hdf5.reading(file) as opened:
            return [name for name, node in opened.items() if isinstance(node, h5py.Dataset)]
    except OSError as error:
        raise IvecError(f"{file} is not a whole HDF5 file ({error}). Write it again.") from None


def _read_hdf5(file: Path, name: str) -> np.ndarray:
    with hdf5.reading(file) as opened:
        return opened[name][...]
