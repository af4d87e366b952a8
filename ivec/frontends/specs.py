"""What `--frontend` takes: parts joined by `+`, each a built-in `name` or `name=value`, or the user's code."""

import re
from pathlib import Path
from typing import NamedTuple

from ivec.frontends.registry import BUILT_IN, BuiltIn

_FEATURE_FILES = (".scp", ".ark", ".h5", ".hdf5", ".npy")
_ELSEWHERE = ".../"
"""Stands for the folder of a path that a model does not tell."""
_WHOLE_PART = re.compile(r"[\w-]+|.+:[\w.]+")
_NEXT_PART = re.compile(r"[\w-]+(=.*)?|.+:[\w.]+")


class Part(NamedTuple):
    name: str
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.name}={self.argument}" if self.argument else self.name

    @property
    def built_in(self) -> BuiltIn | None:
        return BUILT_IN.get(self.name)

    @property
    def local(self) -> bool:
        """It lies on the user's machine, so only the user may name it, never a model file."""
        return not self.built_in or self.name == "file" or self.argument.startswith(("/", "."))

    def anchored(self) -> "Part":
        """With a path made absolute, so that an experiment finds it from any folder."""
        source, colon, name = self.name.rpartition(":")
        if colon and source.endswith(".py"):
            return Part(f"{Path(source).resolve()}:{name}")
        is_path = self.local or (self.name != "opensmile" and Path(self.argument).is_dir())
        if self.argument and is_path and not self.argument.startswith(_ELSEWHERE):
            return Part(self.name, str(Path(self.argument).resolve()))
        return self

    def portable(self) -> "Part":
        if self.argument:
            return Part(self.name, _ELSEWHERE + Path(self.argument).name) if self.local else self
        return Part(self.name.rpartition("/")[2])


def _part(text: str) -> Part:
    name, _, argument = text.partition("=")
    if name in BUILT_IN:
        return Part(name, argument)
    if text.endswith(_FEATURE_FILES):
        return Part("file", text.removeprefix("scp:").removeprefix("ark:"))
    return Part(text)


def _ends_a_part(before: str, after: str) -> bool:
    """A `+` may also stand in a path."""
    if _part(before).argument:
        return Path(_part(before).argument).exists() or bool(_NEXT_PART.fullmatch(after))
    in_a_path = ":" in after and Path(f"{before}+{after}".rpartition(":")[0]).is_file()
    return bool(_WHOLE_PART.fullmatch(before)) and not in_a_path


def parse(spec: str) -> list[Part]:
    first, *rest = spec.split("+")
    texts = [first]
    for text in rest:
        if _ends_a_part(texts[-1], text):
            texts.append(text)
        else:
            texts[-1] += f"+{text}"
    return [_part(text.strip()) for text in texts]


def is_spectral(spec: str) -> bool:
    """Such front-ends get deltas and sliding mean normalisation by default, also with pitch beside them."""
    parts = [part for part in parse(spec) if part.name != "prosody"]
    return bool(parts) and all(part.built_in and part.built_in.spectral for part in parts)


def anchored(spec: str) -> str:
    return "+".join(str(part.anchored()) for part in parse(spec))


def portable(spec: str) -> str:
    return "+".join(str(part.portable()) for part in parse(spec))
