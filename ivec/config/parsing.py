"""Settings as users write them: flat `section.key` names and their values, from TOML files and the command line."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec
import tomli_w

from ivec.config.schema import FlatSettings, Settings
from ivec.errors import IvecError, nearest
from ivec.io.files import StoredFile
from ivec.io.text_tables import read_text
from ivec.systems.registry import SYSTEMS, system_class

_SETTING_OF_OPTION = {
    "ivector_dim": "tv.rank",
    "frontend": "frontend.name",
    "corpus": "corpus.path",
    "target": "corpus.target",
    "members": "fusion.members",
}
_FOR_EMBEDDINGS = {"system": "embedding", "frontend.name": "embedding"}


@cache
def _types_in(settings_class: type[Settings]) -> dict[str, Any]:
    types: dict[str, Any] = {}
    for outer in msgspec.structs.fields(settings_class):
        if isinstance(outer.type, type) and issubclass(outer.type, msgspec.Struct):
            types |= {f"{outer.name}.{inner.name}": inner.type for inner in msgspec.structs.fields(outer.type)}
        else:
            types[outer.name] = outer.type
    return types


def _settings_classes() -> Iterator[type[Settings]]:
    """Systems are imported one by one, so a search that ends early does not import them all."""
    yield Settings
    for name in SYSTEMS:
        yield system_class(name).settings_class


def _declaring_class(name: str) -> type[Settings] | None:
    return next((settings_class for settings_class in _settings_classes() if name in _types_in(settings_class)), None)


def is_setting(name: str) -> bool:
    return _declaring_class(name) is not None


def setting_names() -> list[str]:
    """Return the name of every setting of every system."""
    return list(dict.fromkeys(name for settings_class in _settings_classes() for name in _types_in(settings_class)))


def _known_name(name: str, where: str) -> str:
    name = name.strip().replace("-", "_")
    if _declaring_class(name):
        return name
    if name.startswith("frontend.options."):
        raise IvecError(f"{where}: write options as a table, as in 'frontend.options={{cepstra = 20}}'.")
    key = name.rpartition(".")[2]
    same_key = [known for known in setting_names() if known.endswith(f".{key}")]
    guess = _SETTING_OF_OPTION.get(key) or (same_key[0] if len(same_key) == 1 else nearest(name, setting_names()))
    raise IvecError(f"{where}: there is no setting '{name}'. Did you mean {guess}?")


def _first_valid(name: str, readings: list[Any], where: str) -> Any:
    """Return the first reading of a value that suits the setting, with any paths in it made absolute."""
    settings_class = _declaring_class(name) or Settings
    kind: Any = Literal[tuple(SYSTEMS)] if name == "system" else _types_in(settings_class)[name]
    problems = []
    for reading in readings:
        try:
            value = msgspec.to_builtins(msgspec.convert(reading, kind, strict=False))
        except msgspec.ValidationError as error:
            problems.append(str(error).replace("`", ""))
        else:
            return settings_class.path_settings[name](value) if name in settings_class.path_settings else value
    words = _allowed_words(kind)
    remedy = f"Choose from: {', '.join(words)}." if words else "docs/settings.md lists what each setting takes."
    raise IvecError(f"{where}: {name} cannot be {readings[0]!r}. {problems[0]}. {remedy}")


def _allowed_words(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [word for inner in get_args(kind) for word in _allowed_words(inner)]


def parse_value(name: str, text: str, where: str) -> Any:
    """Read a TOML value, bare text, or a list that has commas and no brackets."""
    readings = [text, [part.strip() for part in text.split(",") if part.strip()]]
    with suppress(tomllib.TOMLDecodeError):
        readings.insert(0, tomllib.loads(f"value = {text}")["value"])
    return _first_valid(name, readings, where)


def checked_setting(name: str, value: Any, where: str) -> tuple[str, Any]:
    """Check a setting that a program gives. Text is read as it is on the command line."""
    name = _known_name(name, where)
    return name, parse_value(name, value, where) if isinstance(value, str) else _first_valid(name, [value], where)


def split_assignment(text: str, where: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise IvecError(f"{where}: '{text}' gives no value. Write section.key=value, such as tv.iterations=3.")
    return _known_name(name, where), value.strip()


def parse_assignment(text: str) -> tuple[str, Any]:
    name, value = split_assignment(text, "--set")
    return name, parse_value(name, value, "--set")


def read_config(path: Path) -> FlatSettings:
    try:
        tree = tomllib.loads(read_text(StoredFile(str(path))))
    except tomllib.TOMLDecodeError as error:
        raise IvecError(f"{path} is not valid TOML: {error}. An experiment's config.toml shows the form.") from None
    named = {_known_name(name, str(path)): value for name, value in flattened(tree).items()}
    return {name: _first_valid(name, [value], str(path)) for name, value in named.items()}


def flattened(tree: Mapping[str, Any]) -> FlatSettings:
    flat: FlatSettings = {}
    for name, value in tree.items():
        is_section = isinstance(value, dict) and not ("." in name or _types_in(Settings).get(name))
        flat |= {f"{name}.{key}": inner for key, inner in value.items()} if is_section else {name: value}
    return flat


def to_toml(settings: Settings) -> str:
    return tomli_w.dumps(settings.as_tree())


def build_settings(values: Mapping[str, Any], settings_class: type[Settings] | None = None) -> Settings:
    """Return the settings of the system that `values` names. Values that it has no use for are left out.

    With `settings_class`, only that class's settings are built, and no system is imported.
    """
    if values.get("corpus.embeddings"):
        values = _FOR_EMBEDDINGS | dict(values)
        if values["frontend.name"] != "embedding" or not system_class(values["system"]).settings_class.takes_embeddings:
            raise IvecError(
                "--embeddings go straight into the back end, with --system embedding and --frontend embedding. "
                "Leave other systems and front-ends out, and start a new experiment."
            )
    settings_class = settings_class or system_class(values.get("system", Settings().system)).settings_class
    # The defaults are converted too, so that 10 and 10.0 give the same key.
    tree = msgspec.to_builtins(settings_class())
    for name, value in values.items():
        section, _, key = name.rpartition(".")
        if name in _types_in(settings_class) and section not in settings_class.unused_sections:
            (tree[section] if section else tree)[key] = value
    try:
        return msgspec.convert(tree, settings_class)
    except msgspec.ValidationError as error:
        raise IvecError(f"{str(error).partition(' - at `$')[0]}. Correct the setting.") from None
