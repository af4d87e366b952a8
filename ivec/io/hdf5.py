"""Arrays, and dataclasses, lists and dicts of them, in HDF5.

Everything else is JSON in an attribute; nothing is pickled.
"""

import math
import mmap
import os
import traceback
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, fields, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, get_args, get_origin, get_type_hints

import h5py
import msgspec
import numpy as np

from ivec.io.atomic import replacing

# HDF5 goes through Python's files. It then takes no locks, which fail on some network file systems and against other
# readers, and a full disk is a plain OSError. Files never change once written.


def _open(stream: IO[bytes], mode: str) -> h5py.File:
    try:
        return h5py.File(stream, mode, alignment_interval=64)
    except OSError as error:
        traceback.clear_frames(error.__traceback__)  # they hold a handle to the stream, which at exit crashes HDF5
        raise


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    with replacing(path) as temporary, temporary.open("w+b") as stream, _open(stream, "w") as file:
        yield file


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    with path.open("rb") as stream, _open(stream, "r") as file:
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


def mapped(path: Path, *names: str) -> list[np.ndarray]:
    """Map whole arrays into memory, so that only the rows which are used are read. Changes never reach the file."""
    with path.open("rb", buffering=0) as stream:
        status = os.fstat(stream.fileno())
        layout = _layout(path, (status.st_ino, status.st_mtime_ns))
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
    return [np.ndarray(shape, dtype, content, offset) for shape, dtype, offset in map(layout.__getitem__, names)]


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


def _holds_arrays(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_arrays, value.values() if isinstance(value, dict) else value))
    return isinstance(value, np.ndarray) or is_dataclass(value)


def put(group: h5py.Group, name: str, value: Any) -> None:
    if isinstance(value, np.ndarray):
        group[name] = value
        group[name].attrs["crc32"] = _checksum(value)
    elif is_dataclass(value):
        node = group.create_group(name)
        for field in fields(value):
            put(node, field.name, getattr(value, field.name))
    elif _holds_arrays(value):
        node = group.create_group(name)
        put(node, "keys", list(value) if isinstance(value, dict) else len(value))
        for number, inner in enumerate(value.values() if isinstance(value, dict) else value):
            put(node, str(number), inner)
    else:
        group.attrs[name] = msgspec.json.encode(value).decode()


def child(group: h5py.Group, name: str) -> Any:
    """Return a member of the group. A link is refused, since it could lead into another file."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is missing")
    return group[name]


def get(group: h5py.Group, name: str, kind: Any) -> Any:
    """Read a value of the given type. Raise ValueError or KeyError if the file does not hold all of one."""
    if name in group.attrs:
        optional = type(None) in get_args(kind)
        return None if optional and group.attrs[name] == "null" else msgspec.json.decode(group.attrs[name], type=kind)
    node, kind = child(group, name), get_args(kind)[0] if type(None) in get_args(kind) else kind
    if is_dataclass(kind):
        # A field with a default may be newer than the file.
        hints, stored = get_type_hints(kind), {*node, *node.attrs}
        names = [field.name for field in fields(kind) if field.name in stored or field.default is MISSING]
        return kind(**{name: get(node, name, hints[name]) for name in names})  # type: ignore[operator]
    if get_origin(kind) is dict:
        return {key: get(node, str(at), get_args(kind)[1]) for at, key in enumerate(get(node, "keys", list[str]))}
    if get_origin(kind) is tuple and Ellipsis not in get_args(kind):
        return tuple(get(node, str(at), element) for at, element in enumerate(get_args(kind)))
    if (sequence := get_origin(kind)) in (list, tuple):
        return sequence(get(node, str(at), get_args(kind)[0]) for at in range(get(node, "keys", int)))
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


def load[Kind](path: Path, kind: type[Kind]) -> Kind:
    with reading(path) as file:
        return get(file, "content", kind)
