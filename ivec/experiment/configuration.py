"""Settings as users write them: flat `section.key` names, from TOML files and the command line."""

import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from ivec.errors import IvecError, nearest
from ivec.frontends.specs import anchored
from ivec.io.files import StoredFile
from ivec.io.text_tables import read_text
from ivec.systems.settings import Settings

Flat = dict[str, Any]


def _types() -> dict[str, Any]:
    types: dict[str, Any] = {}
    for outer in msgspec.structs.fields(Settings):
        if isinstance(outer.type, type) and issubclass(outer.type, msgspec.Struct):
            types |= {f"{outer.name}.{inner.name}": inner.type for inner in msgspec.structs.fields(outer.type)}
        else:
            types[outer.name] = outer.type
    return types


TYPES = _types()
_OPTION_NAMES = {
    "ivector_dim": "tv.rank",
    "frontend": "frontend.name",
    "corpus": "corpus.path",
    "members": "fusion.members",
}


def _flatten(tree: Mapping[str, Any]) -> Flat:
    flat: Flat = {}
    for name, value in tree.items():
        section = isinstance(value, dict) and name not in TYPES
        flat |= {f"{name}.{key}": inner for key, inner in value.items()} if section else {name: value}
    return flat


def flatten(settings: Settings) -> Flat:
    return _flatten(msgspec.to_builtins(settings))


def to_toml(settings: Settings) -> str:
    return tomli_w.dumps(msgspec.to_builtins(settings.in_force()))


def _known(name: str, where: str) -> str:
    name = name.strip().replace("-", "_")
    if name not in TYPES:
        if name.startswith("frontend.options."):
            raise IvecError(f"{where}: write options as a table, as in 'frontend.options={{cepstra = 20}}'.")
        last = name.rpartition(".")[2]
        meant = [known for known in TYPES if known.endswith(f".{last}")]
        guess = _OPTION_NAMES.get(last) or (meant[0] if len(meant) == 1 else nearest(name, TYPES))
        raise IvecError(f"{where}: there is no setting '{name}'. Did you mean {guess}?")
    return name


def _absolute(paths: Any) -> Any:
    return [_absolute(path) for path in paths] if isinstance(paths, list | tuple) else str(Path(str(paths)).resolve())


def _anchored(name: str, value: Any) -> Any:
    """With paths made absolute, so that an experiment finds them from any folder."""
    match name:
        case "frontend.name":
            return anchored(value)
        case "multitask.streams":
            return tuple(map(anchored, value))
        case "augment.transforms":
            return tuple(
                {key: _absolute(own) if key.endswith("_path") else own for key, own in one.items()} for one in value
            )
        case "fusion.members":
            return tuple(_absolute(value))
        case "tv.extractor":
            return value and _absolute(value)
    return value


def _checked(name: str, readings: list[Any], where: str) -> Any:
    """The first reading of a value that suits the setting."""
    problems = []
    for reading in readings:
        try:
            return _anchored(name, msgspec.to_builtins(msgspec.convert(reading, TYPES[name], strict=False)))
        except msgspec.ValidationError as error:
            problems.append(str(error).replace("`", ""))
    choices = re.findall(r"'(\w+)'", str(TYPES[name])) if "Literal" in str(TYPES[name]) else []
    remedy = f"Choose from: {', '.join(choices)}." if choices else "docs/settings.md lists what each setting takes."
    raise IvecError(f"{where}: {name} cannot be {readings[0]!r}. {problems[0]}. {remedy}")


def parse_value(name: str, text: str, where: str) -> Any:
    """A TOML value, or bare text, or a list with commas alone."""
    readings = [text, [part.strip() for part in text.split(",") if part.strip()]]
    with suppress(tomllib.TOMLDecodeError):
        readings.insert(0, tomllib.loads(f"value = {text}")["value"])
    return _checked(name, readings, where)


def split_assignment(text: str, where: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise IvecError(f"{where}: '{text}' gives no value. Write section.key=value, such as tv.iterations=3.")
    return _known(name, where), value.strip()


def parse_assignment(text: str) -> tuple[str, Any]:
    name, value = split_assignment(text, "--set")
    return name, parse_value(name, value, "--set")


def read_config(path: Path) -> Flat:
    try:
        tree = tomllib.loads(read_text(StoredFile(str(path))))
    except tomllib.TOMLDecodeError as error:
        raise IvecError(f"{path} is not valid TOML: {error}. An experiment's config.toml shows the form.") from None
    named = {_known(name, str(path)): value for name, value in _flatten(tree).items()}
    return {name: _checked(name, [value], str(path)) for name, value in named.items()}


def build(flat: Mapping[str, Any]) -> Settings:
    """Settings not given have their defaults."""
    tree: dict[str, Any] = {}
    # Defaults are converted too, so that 10 and 10.0 give one key.
    for name, value in {**flatten(Settings()), **flat}.items():
        section, _, key = name.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[key] = value
    try:
        return msgspec.convert(tree, Settings)
    except msgspec.ValidationError as error:
        raise IvecError(f"{str(error).partition(' - at `$')[0]}. Correct the setting.") from None
