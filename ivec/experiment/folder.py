"""The experiment folder: its lock, its settings, and the record of what its outputs were made from."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from ivec.errors import IvecError
from ivec.experiment.configuration import Flat, build, read_config, to_toml
from ivec.io import atomic
from ivec.systems.settings import Settings

MARKER = ".ivec-experiment"
"""Marks the folder as ours to write in, and is what a run locks."""
DEMO = "demo-corpus"


class Made(msgspec.Struct):
    key: str
    files: list[str]


class State(msgspec.Struct):
    automatic: dict[str, Any] = {}
    """The settings that follow the corpus, with the values that config.toml was given."""
    outputs: dict[str, Made] = {}
    """What each visible output was made from."""
    seconds: dict[str, float] = {}
    forked_from: str = ""
    tested: str = ""
    """A digest of the model and the test features that --evaluate-test was last given for."""


def refuse_unless_ours(path: Path, marker: str, corpus: str | None) -> None:
    """A command writes only in a new or empty folder, or in one that it has marked before."""
    if corpus and path.resolve().is_relative_to(corpus):
        raise IvecError(f"{path} lies in the corpus, which is never written to. Name a folder outside it.")
    if path.exists() and not (path / marker).exists() and (not path.is_dir() or any(path.iterdir())):
        raise IvecError(f"{path} exists and is not an {marker[1:].replace('-', ' ')}. Name a new or empty folder.")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.config, self.data, self.demo = self.path / "config.toml", self.path / "data", self.path / DEMO
        self.store, self.logs, self.results = self.path / "store", self.path / "log", self.path / "results"
        self.folds = self.path / "folds"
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
        yield state
        atomic.write_json(self._state, state)

    def require(self) -> None:
        if not ((self.path / MARKER).exists() and self.config.exists()):
            raise IvecError(f"{self.path} holds no experiment. Give a folder that run.sh or `ivec run` has written.")

    def lock(self, corpus: str | None) -> int:
        """A descriptor that keeps other runs out until every process that has it has closed it or died."""
        refuse_unless_ours(self.path, MARKER, corpus)
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path / MARKER, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise IvecError(f"Another run is at work in {self.path}. Wait for it, or give another --exp.") from None
        os.set_inheritable(descriptor, True)
        for leftover in list(self.path.rglob(f".*{atomic.PARTIAL}")):
            atomic.remove(leftover)
        return descriptor

    @contextmanager
    def locked(self, corpus: str | None) -> Iterator[None]:
        descriptor = self.lock(corpus)
        try:
            yield
        finally:
            os.close(descriptor)

    def _remembered(self) -> tuple[Flat, Flat]:
        """The settings in config.toml, and those of them that follow the corpus."""
        config, automatic = read_config(self.config), self.state.automatic
        if not {"frontend.pca", "frontend.vtln"} & (config.keys() | automatic.keys()):
            # 0.1.0 wrote it, and had no PCA. A wide front-end must not get one now, or its model would be outdated.
            config["frontend.pca"] = 0
            automatic |= {"frontend.pca": 0} if config.get("frontend.name", "mfcc") == "mfcc" else {}
        return config, automatic

    def chosen(self) -> Flat:
        """The remembered settings, less those that follow the corpus and that the user has not edited."""
        if not self.config.exists():
            return {}
        config, automatic = self._remembered()
        return {name: value for name, value in config.items() if automatic.get(name) != _as_stored(value)}

    def remember(self, settings: Settings, automatic: Flat) -> None:
        if not self.config.exists() or to_toml(build(read_config(self.config))) != to_toml(settings):
            atomic.write(self.config, to_toml(settings))
        if self.state.automatic != _as_stored(automatic):
            with self.changing_state() as state:
                state.automatic = automatic

    def fork(self, source: "Folder") -> None:
        """Start from another experiment's settings, data and products, and leave it as it is."""
        if self.config.exists():
            if self.state.forked_from == str(source.path):
                return
            raise IvecError(f"{self.path} already holds an experiment, and --from starts a new one. Give a new --exp.")
        source.require()
        for name in ("data", "store", "folds"):
            atomic.remove(self.path / name)
            if (source.path / name).exists():
                # Products never change once written, so they can be shared. Users edit data directories.
                copy = shutil.copy2 if name == "data" else _link
                ignore = shutil.ignore_patterns(f"*{atomic.PARTIAL}")
                shutil.copytree(source.path / name, self.path / name, copy_function=copy, ignore=ignore)
        inherited, automatic = source._remembered()
        with self.changing_state() as state:
            state.automatic, state.seconds, state.forked_from = automatic, source.state.seconds, str(source.path)
        atomic.write(
            self.config, to_toml(build(inherited | {"corpus.path": inherited.get("corpus.path") or str(source.demo)}))
        )


def _as_stored(value: object) -> object:
    """JSON gives tuples back as lists."""
    return msgspec.json.decode(msgspec.json.encode(value))


def link_product(source: Path, target: Path) -> None:
    if not target.exists():
        with atomic.replacing(target) as temporary:
            shutil.copytree(source, temporary, copy_function=_link)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system
        shutil.copy2(source, target)
