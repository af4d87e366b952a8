"""Results on disk: written whole or not at all, and kept under a key made of all that produced them."""

import hashlib
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from ivec.io.atomic import discard, read_json, write_json
from ivec.progress import log

_RECORD = "done.json"


def digest(*things: object) -> str:
    return hashlib.sha256(msgspec.json.encode(things, order="deterministic")).hexdigest()[:20]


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
