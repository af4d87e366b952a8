"""The settings that the user chose, which an experiment remembers apart from the defaults around them."""

import shutil
import tomllib
from pathlib import Path

import msgspec

from ivec.config.parsing import build_settings, flattened, read_config, to_toml
from ivec.config.schema import FlatSettings, Settings
from ivec.config.target_defaults import TARGET_SETTINGS
from ivec.errors import IvecError
from ivec.experiment import upgrade
from ivec.experiment.folder import Folder
from ivec.frontends.specs import parse
from ivec.io import atomic


def remembered_choices(folder: Folder) -> FlatSettings:
    """Return the stored choices. A line of `config.toml` that was edited is a choice, and a deleted one is none."""
    if not folder.config.exists():
        return {}
    state = folder.state
    if state.choices is None:
        return upgrade.choices_of_earlier_release(folder)
    if state.replacing_config:
        return state.choices
    config = _as_stored(read_config(folder.config))
    kept = {name: value for name, value in state.choices.items() if name in config or name not in state.written}
    return kept | {name: value for name, value in config.items() if value != state.written.get(name)}


def updated_choices(folder: Folder, changes: FlatSettings) -> FlatSettings:
    """Return the stored choices with a command's changes. What described the old target does not carry over."""
    choices = remembered_choices(folder)
    if table := kept_table(folder, choices):
        choices = choices | {"corpus.path": str(table)}
    old_target = choices.get("corpus.target", "")
    if changes.get("corpus.target", old_target) != old_target:
        choices = {name: value for name, value in choices.items() if name not in TARGET_SETTINGS}
    return choices | changes


def kept_table(folder: Folder, choices: FlatSettings) -> Path | None:
    """Return the experiment's own copy of a DataFrame, which goes with it when it is moved or forked."""
    *_, parent, digest, name = ("", "", "", *Path(choices.get("corpus.path", "")).parts)
    table = folder.tables / digest / name
    return table if parent == folder.tables.name and table.is_file() else None


def local_frontends(folder: Folder) -> list[str]:
    """Return the user's own code, features and weights that the model was trained with, which its file omits."""
    trained_with = folder.state.model_config
    settings = build_settings(flattened(tomllib.loads(trained_with)) if trained_with else read_config(folder.config))
    parts = [str(part) for spec in settings.frontend_specs() for part in parse(spec) if part.local]
    members = [Folder(Path(path)) for path in settings.member_experiments or ()]
    parts += [part for member in members if member.config.exists() for part in local_frontends(member)]
    return list(dict.fromkeys(parts))


def remember(folder: Folder, settings: Settings, choices: FlatSettings) -> None:
    """Store the choices, and write the settings in force to `config.toml` unless it says the same already."""
    written = _as_stored(settings.as_flat())
    differs = not folder.config.exists() or _as_stored(read_config(folder.config)) != written
    with folder.changing_state() as state:
        state.choices, state.written, state.automatic = _as_stored(choices), written, {}
        state.replacing_config = differs
    if differs:
        atomic.write(folder.config, to_toml(settings))
        with folder.changing_state() as state:
            state.replacing_config = False


def _as_stored(values: FlatSettings) -> FlatSettings:
    """JSON gives tuples back as lists, so values are compared in that form."""
    return msgspec.json.decode(msgspec.json.encode(values))


def fork(source: Folder, folder: Folder) -> None:
    """`--from`: start with another experiment's choices, data and cached steps, and leave that one as it is."""
    if folder.config.exists():
        if folder.state.forked_from == str(source.path):
            return
        raise IvecError(f"{folder.path} already holds an experiment, and --from starts a new one. Give a new --exp.")
    source.require()
    # Finished steps never change, so they can be shared. Users edit data directories and turns, so those are copied.
    for name in ("data", "diarization", "table", "store", "folds"):
        copy = atomic.link_or_copy if name in ("store", "folds") else shutil.copy2
        has_own_table = name == "table" and folder.tables.exists()
        if (source.path / name).exists() and not has_own_table:
            with atomic.replacing(folder.path / name) as temporary:
                ignore = shutil.ignore_patterns(f"*{atomic.PARTIAL}")
                shutil.copytree(source.path / name, temporary, copy_function=copy, ignore=ignore)
    with folder.changing_state() as state:
        state.forked_from, state.seconds = str(source.path), source.state.seconds
        state.store_version = source.state.store_version
    choices = remembered_choices(source)
    choices["corpus.path"] = choices.get("corpus.path") or str(source.demo)
    remember(folder, build_settings(read_config(source.config) | choices), choices)
