"""Matrices that the user has computed, by name: Kaldi's ark and scp, HDF5, or .npy files."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from ivec.errors import IvecError
from ivec.io import hdf5
from ivec.io.files import file_stamp
from ivec.io.kaldi.archives import Archive


class Matrix(NamedTuple):
    file: Path
    read: Callable[[], np.ndarray]
    stamp: Callable[[], str]


def matrices(path: Path) -> Iterator[tuple[str, Matrix]]:
    """Of one file, of a folder of .npy files, or of data directories that each have a feats.scp."""
    if not path.exists():
        raise IvecError(f"The features {path} do not exist. Correct the path in --frontend.")
    files = [path]
    if path.is_dir():
        patterns = ("feats.scp", "*/feats.scp", "[!.]*.npy")
        files = next(filter(None, (sorted(path.glob(pattern)) for pattern in patterns)), [])
    for file in files:
        stamp = partial(file_stamp, str(file))
        if file.suffix == ".npy":
            yield file.stem, Matrix(file, partial(_read_npy, file), stamp)
        elif file.suffix in (".h5", ".hdf5"):
            yield from ((name, Matrix(file, partial(_read_hdf5, file, name), stamp)) for name in _datasets(file))
        else:
            archive = Archive(file)
            for key in archive:
                yield key, Matrix(file, partial(archive.__getitem__, key), partial(archive.stamp, key))


def _read_npy(file: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(file, "r")
    except (ValueError, EOFError) as error:
        raise IvecError(f"{file} is not a whole array of numbers ({error}). Write it with numpy.save.") from None


def _datasets(file: Path) -> list[str]:
    try:
        with hdf5.reading(file) as opened:
            return [name for name, node in opened.items() if isinstance(node, h5py.Dataset)]
    except OSError as error:
        raise IvecError(f"{file} is not a whole HDF5 file ({error}). Write it again.") from None


def _read_hdf5(file: Path, name: str) -> np.ndarray:
    with hdf5.reading(file) as opened:
        return opened[name][...]
