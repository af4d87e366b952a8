"""Arrays, and dataclasses of them, in HDF5. Everything else is JSON in an attribute; nothing is pickled."""

import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import h5py
import msgspec
import numpy as np

from ivec.store import replacing

Kind = TypeVar("Kind")


# HDF5 goes through Python's files. It then takes no locks, which fail on some network file systems and against other
# readers, and a full disk is a plain OSError. Files never change once written.


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    with replacing(path) as temporary, temporary.open("w+b") as stream, h5py.File(stream, "w") as file:
        yield file


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        yield file


def write_arrays(path: Path, **arrays: np.ndarray) -> None:
    with writing(path) as file:
        for name, array in arrays.items():
            file[name] = array


@lru_cache(maxsize=4096)
def _layout(path: Path, _version: tuple[int, int]) -> dict[str, tuple[tuple[int, ...], np.dtype, int]]:
    with reading(path) as file:
        return {name: (array.shape, array.dtype, array.id.get_offset()) for name, array in file.items()}


def read_rows(path: Path, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
    """Rows of an array. The bulk is read outside h5py, whose one lock would make threads wait for each other."""
    with path.open("rb", buffering=0) as stream:
        status = os.fstat(stream.fileno())
        (length, *shape), dtype, offset = _layout(path, (status.st_ino, status.st_mtime_ns))[name]
        row, count = math.prod(shape), (length if stop is None else stop) - start
        return np.fromfile(stream, dtype, count * row, offset=offset + start * row * dtype.itemsize).reshape(
            count, *shape
        )


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


def put(group: h5py.Group, name: str, value: Any) -> None:
    if isinstance(value, np.ndarray):
        group[name] = value
        group[name].attrs["crc32"] = _checksum(value)
    elif is_dataclass(value):
        child = group.create_group(name)
        for field in fields(value):
            put(child, field.name, getattr(value, field.name))
    else:
        group.attrs[name] = msgspec.json.encode(value).decode()


def get(group: h5py.Group, name: str, kind: Any) -> Any:
    """Raises ValueError or KeyError where the file does not hold such a value, whole and within itself."""
    if name in group.attrs:
        optional = type(None) in get_args(kind)
        return None if optional and group.attrs[name] == "null" else msgspec.json.decode(group.attrs[name], type=kind)
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is missing")
    node, kind = group[name], (get_args(kind) or (kind,))[0]
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{field.name: get(node, field.name, hints[field.name]) for field in fields(kind)})  # type: ignore[operator]
    # A filter could load a plug-in, and external or virtual data would read other files.
    plain = isinstance(node, h5py.Dataset) and not (node.chunks or node.external or node.is_virtual)
    if not plain or node.dtype.kind not in "fiu" or node.nbytes != node.id.get_storage_size():
        raise ValueError(f"{name} is not a plain array")
    array = node[...]
    if _checksum(array) != node.attrs["crc32"]:
        raise ValueError(f"{name} does not match its checksum")
    return array


def save(path: Path, content: object, **others: object) -> None:
    with writing(path) as file:
        for name, value in {"content": content, **others}.items():
            put(file, name, value)


def load(path: Path, kind: type[Kind]) -> Kind:
    with reading(path) as file:
        return get(file, "content", kind)
