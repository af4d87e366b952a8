"""Results on disk: written whole or not at all, and kept under a key made of all that produced them."""

import hashlib
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from ivec.progress import log

PARTIAL = ".partial"
_RECORD = "done.json"


def digest(*things: object) -> str:
    return hashlib.sha256(msgspec.json.encode(things, order="deterministic")).hexdigest()[:20]


def _temporary(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name beside `path`, which takes its place only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary(path)
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        error.filename = error.filename if error.filename not in (None, str(temporary)) else str(path)
        raise
    finally:
        remove(temporary)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, content: object) -> None:
    write(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def read_json(path: Path) -> Any:
    return msgspec.json.decode(path.read_bytes())


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Remove a folder so that no part of it stays under its name."""
    if path.exists():
        remove(path.rename(_temporary(path)))


def is_done(product: Path) -> bool:
    return (product / _RECORD).exists()


class Product:
    """A folder of results that is made when first needed.

    `make` fills the folder and returns a record, whose writing marks the product as done. After a kill it is called
    again, and finds the files that it had finished.
    """

    def __init__(self, store: Path, name: str, inputs: Iterable[object], make: Callable[[Path], Any]) -> None:
        self.key = f"{name}-{digest(*inputs)}"
        self.folder = store / self.key
        self._make = make

    @property
    def done(self) -> bool:
        return is_done(self.folder)

    def make(self) -> None:
        if not self.done:
            self.folder.mkdir(parents=True, exist_ok=True)
            started = time.perf_counter()
            write_json(self.folder / _RECORD, self._make(self.folder))
            log.debug("Made %s in %.3f s", self.key, time.perf_counter() - started)

    @cached_property
    def record(self) -> Any:
        self.make()
        return read_json(self.folder / _RECORD)

    def path(self, name: str) -> Path:
        """A file of the finished product."""
        self.make()
        return self.folder / name

    def discard(self) -> None:
        discard(self.folder)
        self.__dict__.pop("record", None)


def keep_only(store: Path, products: Iterable[Product]) -> None:
    kept = {product.key for product in products}
    for folder in list(store.glob("*")):
        if folder.name not in kept:
            discard(folder)
