"""The experiment's folder: where things lie in it, its locks, and the record of what its files were made from."""

import errno
import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from ivec.errors import IvecError
from ivec.io import atomic
from ivec.progress import log

MARKER = ".ivec-experiment"
"""This file marks the folder as one that ivec may write in. A run also locks it."""
DEMO = "demo-corpus"


class Record(msgspec.Struct):
    """What some of the files that users see were made from."""

    key: str
    """The key of the step that wrote them. It is empty where the next run must write them again."""
    files: list[str]
    basis: str = ""
    """A digest of the training and the data that they rest on. They are out of date once that changes."""


class State(msgspec.Struct, omit_defaults=True):
    """The contents of `state.json`."""

    store_version: int = 0
    choices: dict[str, Any] | None = None
    """The settings that the user chose. All others are defaults, which follow the corpus and the system."""
    written: dict[str, Any] = {}
    """The values that `config.toml` was given. Any that differ there have been edited."""
    replacing_config: bool = False
    """If true, a run was killed while it rewrote `config.toml`, so that file may be older than `written`."""
    outputs: dict[str, Record] = {}
    model_config: str = ""
    """The `config.toml` that `model.h5` was trained with."""
    model_is_archived: bool = False
    rebuilding: bool = False
    """If true, the caches are those of an earlier release, and stages are rebuilt even where `--stage` skips them."""
    seconds: dict[str, float] = {}
    forked_from: str = ""
    automatic: dict[str, Any] = {}
    """Releases up to 0.2.0 stored this in place of `choices`; see `upgrade.py`."""


def refuse_unless_ours(path: Path, marker: str, corpus: str | None) -> None:
    """A command writes only in a new or empty folder, or in one that it has marked before."""
    if corpus and path.resolve().is_relative_to(corpus):
        raise IvecError(f"{path} lies in the corpus, which is never written to. Name a folder outside it.")
    if path.exists() and not (path / marker).exists() and (not path.is_dir() or any(path.iterdir())):
        raise IvecError(f"{path} exists and is not an {marker[1:].replace('-', ' ')}. Name a new or empty folder.")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.config = self.path / "config.toml"
        self.data = self.path / "data"
        self.diarization = self.path / "diarization"
        self.demo = self.path / DEMO
        self.tables = self.path / "table"
        self.store = self.path / "store"
        self.folds = self.path / "folds"
        self.logs = self.path / "log"
        self.model = self.path / "model.h5"
        self.results = self.path / "results"
        self.previous = self.path / "previous"
        self.file_digests = self.store / "digests.json"
        self.diarization_store = self.store / "diarization"
        self.job_lock = self.logs / ".job-lock"
        self._state = self.path / "state.json"

    @property
    def state(self) -> State:
        try:
            return msgspec.json.decode(self._state.read_bytes(), type=State) if self._state.exists() else State()
        except msgspec.DecodeError:
            raise IvecError(f"{self._state} is damaged. Delete it; the next run writes it again.") from None

    @contextmanager
    def changing_state(self) -> Iterator[State]:
        state = self.state
        before = msgspec.json.encode(state)
        yield state
        if msgspec.json.encode(state) != before:
            atomic.write_json(self._state, state)

    def require(self) -> None:
        if not ((self.path / MARKER).exists() and self.config.exists()):
            raise IvecError(f"{self.path} holds no experiment. Give a folder that run.sh or `ivec run` has written.")

    def lock(self, corpus: str | None) -> int:
        """Return a descriptor that keeps other runs out until every process that has it has closed it or died."""
        refuse_unless_ours(self.path, MARKER, corpus)
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path / MARKER, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            if self._take(descriptor):
                with self.working():
                    atomic.remove_leftovers(self.path)
            else:
                log.info("The file system of %s has no locks. Do not start a second run in it meanwhile.", self.path)
        except IvecError:
            os.close(descriptor)
            raise
        os.set_inheritable(descriptor, True)
        return descriptor

    @contextmanager
    def locked(self, corpus: str | None) -> Iterator[None]:
        descriptor = self.lock(corpus)
        try:
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hold the lock of the process that does the work. A cluster's job can outlive the run that submitted it."""
        if not self.job_lock.exists():  # No job was ever submitted.
            yield
            return
        with self.job_lock.open("r+b") as file:
            self._take(file.fileno())
            yield

    def _take(self, descriptor: int) -> bool:
        """Lock the file. Return False on a file system that has no locks."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise IvecError(f"Another run is at work in {self.path}. Wait for it, or give another --exp.") from None
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                return False
            raise
        return True

    @contextmanager
    def logging_to(self, name: str) -> Iterator[None]:
        self.logs.mkdir(exist_ok=True)
        handler = logging.FileHandler(self.logs / f"{name}.log", encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        log.addHandler(handler)
        try:
            yield
        except BaseException as error:
            log.debug("Stopped: %s", error, exc_info=not isinstance(error, IvecError))
            raise
        finally:
            log.removeHandler(handler)
            handler.close()
