"""Opening a folder that an earlier release wrote. It keeps its settings, data, model and results, but no cache."""

from typing import TYPE_CHECKING

import msgspec

from ivec.config.parsing import build_settings, read_config, to_toml
from ivec.config.resolve import build_system
from ivec.config.schema import FlatSettings, Settings
from ivec.corpus.leakage import hash_recordings
from ivec.errors import IvecError
from ivec.experiment.folder import Folder
from ivec.systems import model_file

if TYPE_CHECKING:
    from ivec.experiment.plan import Plan

_ALWAYS_AUTOMATIC = {
    *("splice.seconds", "augment.enabled", "tv.iterations", "frontend.deltas", "frontend.cmn"),
    *("frontend.pca", "ubm.num_gauss", "tv.frame_step", "tv.rank"),
    *("tv.shortlist", "tv.min_posterior", "tv.posterior_covariance"),
}
"""Unless the user had chosen them, these settings were always listed as automatic, or did not exist yet."""
_CHANGED_DEFAULTS = (
    *("tv.iterations", "tv.rank", "tv.frame_step", "ubm.num_gauss", "splice.seconds", "splice.shift"),
    *("frontend.name", "frontend.cmn", "augment.enabled"),
)


def choices_of_earlier_release(folder: Folder) -> FlatSettings:
    """Up to 0.2.0, `state.json` listed the values that were automatic, and `config.toml` had those and all others."""
    config, automatic = read_config(folder.config), folder.state.automatic
    system = build_system(config)
    if "frontend.pca" not in config and system.trains_ivectors and system.settings.frontend.name != "mfcc":
        config["frontend.pca"] = 0  # 0.1.0 had no PCA, so a wide front-end must not get one now.
    config.setdefault("diarization.enabled", False)  # Its model and results rest on whole recordings.
    in_force = system.settings.as_flat()
    config = {name: value for name, value in model_file.BEFORE_FORMAT_4.items() if name in in_force} | config
    plain = build_settings({"system": system.settings.system}).as_flat()
    # Elsewhere, a value that is the schema's default cannot be told from no choice.
    could_differ = _ALWAYS_AUTOMATIC | system.defaults(config).keys()
    if system.settings.system != Settings().system:
        could_differ |= {"system", "frontend.name"}
    return {
        name: value
        for name, value in config.items()
        if not _same(value, automatic.get(name)) and (name in could_differ or not _same(value, plain.get(name)))
    }


def values_to_keep(folder: Folder, settings: Settings, changes: FlatSettings) -> FlatSettings:
    """Return the values of an earlier release's experiment that today's defaults would otherwise change."""
    if not folder.config.exists() or folder.state.choices is not None or changes.keys() & {"system", "frontend.name"}:
        return {}
    config, today = read_config(folder.config), settings.as_flat()
    differing = [name for name in _CHANGED_DEFAULTS if name in config and config[name] != today.get(name)]
    return {name: config[name] for name in differing if name not in changes}


def _same(first: object, second: object) -> bool:
    return msgspec.json.decode(msgspec.json.encode(first)) == msgspec.json.decode(msgspec.json.encode(second))


def model_still_holds(plan: Plan) -> bool:
    """Its key is that of another release, so compare what the model says of itself with today's settings and data."""
    try:
        settings, training = model_file.read_header(plan.folder.model)
    except IvecError:
        return False
    if settings != plan.settings.portable() or plan.data.has_changed:
        return False
    recordings = hash_recordings(plan.sessions)
    return not training.recordings or set(recordings.values()) <= set(training.recordings)


def config_of_model(folder: Folder) -> str:
    """Return `config.toml`, less any edit that was made to it after the model was trained."""
    config = {"diarization.enabled": False} | model_file.BEFORE_FORMAT_4 | read_config(folder.config)
    try:
        stored = model_file.read_header(folder.model)[0].as_flat()
    except IvecError:
        stored = {}
    portable = build_settings(config).portable().as_flat()
    undone = {name: value for name, value in stored.items() if value != portable.get(name)}
    return to_toml(build_settings(config | undone))
