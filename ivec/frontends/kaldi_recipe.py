"""The front-end settings that reproduce the features on which Kaldi trained an i-vector extractor.

Kaldi's `sid` scripts run `compute-mfcc-feats`, `add-deltas`, `apply-cmvn-sliding --center=true --cmn-window=300`
and `select-voiced-frames`, in that order. Their options are in `mfcc.conf`, `delta_opts` and `vad.conf`.
"""

import math
from pathlib import Path
from typing import Any

import msgspec

from ivec.corpus.settings import AudioSettings
from ivec.errors import IvecError
from ivec.frontends.pipeline import FeaturePipeline
from ivec.frontends.settings import FrontendSettings

# Each of these maps Kaldi's name of an option to ours, and to Kaldi's default.
_MFCC_OPTIONS = {
    "sample-frequency": ("rate", 16000),
    "num-ceps": ("cepstra", 13),
    "num-mel-bins": ("mel_bins", 23),
    "low-freq": ("low_hz", 20.0),
    "high-freq": ("high_hz", 0.0),
    "use-energy": ("energy", True),
    "frame-length": ("frame_ms", 25.0),
    "snip-edges": ("snip_edges", True),
}
_DELTA_OPTIONS = {"delta-order": ("frontend.deltas", 2), "delta-window": ("frontend.delta_window", 2)}
_VAD_OPTIONS = {
    "vad-energy-threshold": ("frontend.vad_energy_threshold", 5.0),
    "vad-energy-mean-scale": ("frontend.vad_energy_mean_scale", 0.5),
    "vad-frames-context": ("frontend.vad_frames_context", 0),
    "vad-proportion-threshold": ("frontend.vad_proportion_threshold", 0.6),
}
# Our MFCCs have these options at Kaldi's defaults only.
_FIXED_OPTIONS = {
    "frame-shift": 10.0,
    "preemphasis-coefficient": 0.97,
    "window-type": "povey",
    "cepstral-lifter": 22.0,
    "energy-floor": 0.0,
    "vtln-warp": 1.0,
    "remove-dc-offset": True,
    "round-to-power-of-two": True,
    "raw-energy": True,
    "htk-compat": False,
    "subtract-mean": False,
}
# Dither changes little but digital silence, which is cut out. The others do not change a frame's values.
_IGNORED_OPTIONS = {
    "dither",
    "allow-downsample",
    "allow-upsample",
    "blackman-coeff",
    "channel",
    "min-duration",
    "verbose",
    "vtln-low",
    "vtln-high",
}
_USE_STORED_FEATURES = "Compute the features with Kaldi, and give them with --frontend feats.scp."


def extractor_settings(folder: Path, dims: int, chosen: dict[str, Any]) -> dict[str, Any]:
    """Return the settings under which the front-end gives the frames that a Kaldi extractor expects.

    Parameters
    ----------
    folder
        The folder of `final.ie`. `mfcc.conf` and `vad.conf` are in it, or in a `conf` folder in or above it.
    dims
        The dimension of the extractor's features, deltas included.
    chosen
        The user's own settings, by flat name. They replace what the files say, and `frontend.options` does so
        option by option. Stored features of the extractor's full dimension are taken as they are.
    """
    name = chosen.get("frontend.name", "mfcc")
    settings = _mfcc_settings(folder, chosen) if name == "mfcc" else {}
    options = settings.get("frontend.options", chosen.get("frontend.options", {}))
    rate = chosen.get("audio.rate", settings.get("audio.rate", AudioSettings().rate))
    static_dims = FeaturePipeline(FrontendSettings(name=name, options=options, deltas=0), rate).dims

    if name != "mfcc" and static_dims == dims:
        settings |= {"frontend.deltas": 0, "frontend.cmn": "none"}
    else:
        settings |= _postprocessing_settings(folder, chosen)
    settings |= {key: chosen[key] for key in settings if key in chosen and key != "frontend.options"}

    order = settings["frontend.deltas"]
    if static_dims * (1 + order) != dims:
        raise IvecError(
            f"{folder} takes {dims} dimensions, but {name} has {static_dims}, which deltas to order {order} make "
            f"{static_dims * (1 + order)}. Use the mfcc.conf and delta_opts that it was trained with, or give "
            "Kaldi's features with --frontend feats.scp."
        )
    return settings


def _mfcc_settings(folder: Path, chosen: dict[str, Any]) -> dict[str, Any]:
    _refuse_online_extractor(folder)
    # Kaldi's mean and VAD threshold take in the pauses, so the VAD on the waveform must leave them in.
    settings: dict[str, Any] = {"frontend.name": "mfcc", "audio.vad_max_pause": 10.0, "audio.vad_padding": 10.0}
    path = _find_config(folder, "mfcc.conf")
    if path is None:
        if "frontend.name" in chosen or "frontend.options" in chosen:
            return settings
        raise IvecError(
            f"There is no mfcc.conf in {folder}, or in a conf folder in or above it, so the extractor's MFCCs are "
            "not known. Copy conf/mfcc.conf of its recipe there, or give Kaldi's features with --frontend feats.scp."
        )
    options = _translate_options(path, _MFCC_OPTIONS)
    settings["audio.rate"] = options.pop("rate")
    settings["frontend.options"] = options | chosen.get("frontend.options", {})
    return settings


def _postprocessing_settings(folder: Path, chosen: dict[str, Any]) -> dict[str, Any]:
    _refuse_online_extractor(folder)
    settings: dict[str, Any] = {"frontend.cmn": "sliding", "frontend.cmn_seconds": 3.0, "frontend.energy_vad": True}
    if (folder / "delta_opts").is_file():
        settings |= _translate_options(folder / "delta_opts", _DELTA_OPTIONS)
    elif "frontend.deltas" in chosen or "frontend.delta_window" in chosen:
        settings |= {"frontend.deltas": 2, "frontend.delta_window": 3}
    else:
        raise IvecError(
            f"{folder} has no delta_opts, so the extractor's deltas are not known. Copy that file from where it was "
            "trained. If Kaldi's sid scripts ran with their defaults, --set frontend.delta_window=3 will do."
        )
    # Without the file, our defaults hold, which are the values of Kaldi's SRE recipes.
    if path := _find_config(folder, "vad.conf"):
        settings |= _translate_options(path, _VAD_OPTIONS)
    return settings


def _refuse_online_extractor(folder: Path) -> None:
    if (folder / "final.mat").exists() and (folder / "splice_opts").exists():
        raise IvecError(
            f"{folder} is an extractor for online speech recognition. Its frames are spliced and projected by "
            f"final.mat, which ivec does not do. {_USE_STORED_FEATURES}"
        )


def _find_config(folder: Path, name: str) -> Path | None:
    """Look in the extractor's folder, and then upwards as far as the recipe's, which holds `exp/extractor`."""
    candidates = [folder / name]
    # A recipe's `exp` is often a link to another disk, so the path is tried as written before it is resolved.
    for start in (folder.absolute(), folder.resolve()):
        candidates += [parent / "conf" / name for parent in (start, *start.parents[:3])]
    return next((path for path in candidates if path.is_file()), None)


def _translate_options(path: Path, known: dict[str, Any]) -> dict[str, Any]:
    """Return the value of each known option under our name for it, and refuse options that we cannot follow."""
    values = dict(known.values())
    for option, text in _read_options(path).items():
        if option in known:
            name, default = known[option]
            values[name] = _parse_value(text, type(default), path, option)
        elif option in _FIXED_OPTIONS:
            default = _FIXED_OPTIONS[option]
            if _parse_value(text, type(default), path, option) != default:
                raise IvecError(
                    f"{path} sets --{option}={text}, and ivec computes MFCCs only with Kaldi's default for it. "
                    f"{_USE_STORED_FEATURES}"
                )
        elif option not in _IGNORED_OPTIONS:
            raise IvecError(f"{path} sets --{option}, which ivec cannot reproduce. {_USE_STORED_FEATURES}")
    return values


def _read_options(path: Path) -> dict[str, str]:
    """Read `--name=value` options as Kaldi does: `#` starts a comment, and a name alone means true."""
    options = {}
    for line in path.read_text("utf-8-sig", errors="replace").splitlines():
        for word in line.partition("#")[0].split():
            if not word.startswith("--"):
                raise IvecError(f"{path} holds '{word}', which is not an option. Write each one as --name=value.")
            name, _, text = word.removeprefix("--").partition("=")
            options[name.lower().replace("_", "-")] = text or "true"
    return options


def _parse_value(text: str, kind: type, path: Path, option: str) -> Any:
    try:
        if kind is bool:
            return {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}[text.lower()]
        if kind is str:
            return text
        if math.isfinite(float(text)):
            return msgspec.convert(float(text), kind, strict=False)
    except KeyError, ValueError:
        pass
    expected = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
    raise IvecError(f"{path} sets --{option}={text}. Make it {expected}.")
