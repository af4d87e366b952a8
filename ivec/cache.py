"""Cached steps. Each result is kept in a folder that is named by a digest of everything that produced it."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from pathlib import Path
from typing import get_type_hints

import msgspec

from ivec.io import atomic, hdf5
from ivec.progress import log

STORE_VERSION = 3
"""This is part of every key. Raise it when a change to the code changes what any step computes or how it is stored."""
RESULT_FILE = "result.h5"


_running_in: ContextVar[Path] = ContextVar("step_folder")


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:20]


def _key_of(value: object) -> object:
    """An input that has a `key`, such as an earlier step, counts by that key. Any other counts by its value."""
    if isinstance(value, list | tuple):
        return [_key_of(element) for element in value]
    return getattr(value, "key", value)


class Step[Result]:
    """A call of a function whose result is kept on disk. Building a step does no work; `make` and `load` do.

    The function receives only the inputs given here, and the key is a digest of those same inputs, so the key cannot
    miss a setting. The function's return annotation tells how to read the result back. It may also write files into
    `step_folder()`. After a kill it is called again, and finds the files that it had finished.
    """

    def __init__[**Inputs](
        self, store: Path, name: str, function: Callable[Inputs, Result], *inputs: Inputs.args, **named: Inputs.kwargs
    ) -> None:
        self.name = name
        named_keys = {parameter: _key_of(value) for parameter, value in named.items()}
        self.key = f"{name}-{digest(STORE_VERSION, _key_of(inputs), named_keys)}"
        self.folder = store / self.key
        self._function: Callable[..., Result] = function
        self._inputs, self._named = inputs, named

    @property
    def done(self) -> bool:
        return is_done(self.folder)

    def call(self) -> Result:
        """Compute the result without keeping it."""
        return self._function(*self._inputs, **self._named)

    def keep(self, result: Result) -> None:
        hdf5.save(self.folder / RESULT_FILE, result)

    def make(self) -> None:
        """Compute the result and keep it, unless that has been done."""
        if self.done:
            return
        started = time.perf_counter()
        self.folder.mkdir(parents=True, exist_ok=True)
        token = _running_in.set(self.folder)
        try:
            self.keep(self.call())
        finally:
            _running_in.reset(token)
        atomic.remove(_checkpoint_in(self.folder))
        log.debug("Made %s in %.3f s", self.key, time.perf_counter() - started)

    def load(self) -> Result:
        self.make()
        return hdf5.load(self.folder / RESULT_FILE, get_type_hints(self._function)["return"])

    def path(self, name: str) -> Path:
        """Return the path of a file that the function wrote."""
        self.make()
        return self.folder / name

    def discard(self) -> None:
        atomic.discard(self.folder)


def step_folder() -> Path:
    """Return the folder of the step that is running."""
    return _running_in.get()


def step_checkpoint() -> Path:
    """Return a path at which the running step may keep its progress. It is removed once the step is done."""
    return _checkpoint_in(step_folder())


def _checkpoint_in(folder: Path) -> Path:
    return folder / "checkpoint"


def is_done(folder: Path) -> bool:
    return (folder / RESULT_FILE).exists()


def link_step(source: Path, target: Path) -> None:
    """Give one store a finished step of another. Its files never change, so they can be shared."""
    if is_done(source) and not is_done(target):
        with atomic.replacing(target) as temporary:
            shutil.copytree(source, temporary, copy_function=atomic.link_or_copy)


def keep_only(store: Path, steps: Iterable[Step], spared: Iterable[Path] = ()) -> None:
    """Remove the folders of all other steps. `spared` are folders that hold stores of their own."""
    kept = {step.key for step in steps} | {folder.name for folder in spared}
    for folder in list(store.glob("*")):
        if folder.is_dir() and folder.name not in kept:
            atomic.discard(folder)
