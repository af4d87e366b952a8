"""The syntax of `--frontend`: parts joined by `+`, each a built-in `name` or `name=value`, or the user's code."""

import re
from pathlib import Path
from typing import NamedTuple

from ivec.frontends.registry import BUILT_IN, USER_CODE, Traits

_FEATURE_FILES = (".scp", ".ark", ".h5", ".hdf5", ".npy")
_HIDDEN_FOLDER = ".../"  # A model file has this in place of a path's folder.
_WHOLE_PART = re.compile(r"[\w-]+|.+:[\w.]+")
_NEXT_PART = re.compile(r"[\w-]+(=.*)?|.+:[\w.]+")


class Part(NamedTuple):
    """One front-end of a spec. The name of the user's code is `file.py:name`, `module:name` or an entry point."""

    name: str
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.name}={self.argument}" if self.argument else self.name

    @property
    def built_in(self) -> Traits | None:
        return BUILT_IN.get(self.name)

    @property
    def traits(self) -> Traits:
        return BUILT_IN.get(self.name, USER_CODE)

    @property
    def short_name(self) -> str:
        """The name under which its options are nested when it is joined to others."""
        return self.name.rpartition(":")[2]

    @property
    def local(self) -> bool:
        """Whether it lies on the user's machine. Only the user may name such a part, and never a model file."""
        return not self.built_in or self.traits.argument == "path" or self.argument.startswith(("/", "."))

    def anchored(self) -> Part:
        """Return it with its path made absolute, so that an experiment finds it from any folder."""
        source, colon, function = self.name.rpartition(":")
        if colon and source.endswith(".py"):
            return Part(f"{Path(source).resolve()}:{function}")
        is_path = self.local or (self.traits.argument == "model" and Path(self.argument).is_dir())
        if self.argument and is_path and not self.argument.startswith(_HIDDEN_FOLDER):
            return Part(self.name, str(Path(self.argument).resolve()))
        return self

    def portable(self) -> Part:
        """Return it without the folder of its path, as a model file records it."""
        if not self.argument:
            return Part(self.name.rpartition("/")[2])
        return Part(self.name, _HIDDEN_FOLDER + Path(self.argument).name) if self.local else self

    def without_path(self) -> str:
        """Spell it for a cache key, in which digests of their contents stand for features and weights."""
        return self.name if self.built_in and self.local else str(self.portable())


def parse(spec: str) -> list[Part]:
    """Split a spec such as `mfcc+prosody` into its parts."""
    first, *rest = spec.split("+")
    texts = [first]
    for text in rest:
        if _plus_separates(texts[-1], text):
            texts.append(text)
        else:
            texts[-1] += f"+{text}"
    return [_parse_part(text.strip()) for text in texts]


def _parse_part(text: str) -> Part:
    name, _, argument = text.partition("=")
    if name in BUILT_IN:
        return Part(name, argument)
    if text.endswith(_FEATURE_FILES):
        return Part("file", text.removeprefix("scp:").removeprefix("ark:"))
    return Part(text)


def _plus_separates(before: str, after: str) -> bool:
    """Tell whether the `+` between two texts separates parts, since it may also stand within a path."""
    if argument := _parse_part(before).argument:
        return Path(argument).exists() or bool(_NEXT_PART.fullmatch(after))
    within_a_path = ":" in after and Path(f"{before}+{after}".rpartition(":")[0]).is_file()
    return bool(_WHOLE_PART.fullmatch(before)) and not within_a_path


def is_spectral(spec: str) -> bool:
    """Tell whether the front-end gets deltas and sliding mean normalisation by default."""
    deciding = [part.traits for part in parse(spec) if not part.traits.joins_spectral]
    return bool(deciding) and all(traits.spectral for traits in deciding)


def anchored(spec: str) -> str:
    """Make every path in a spec absolute."""
    return "+".join(str(part.anchored()) for part in parse(spec))


def portable(spec: str) -> str:
    """Hide the folder of every path in a spec."""
    return "+".join(str(part.portable()) for part in parse(spec))
