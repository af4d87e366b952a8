"""Turns the options of `run.sh`, as a command or a program gives them, into settings and a request."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ivec.errors import IvecError, as_path, checked_count, nearest
from ivec.experiment.request import Request
from ivec.systems.stages import Stage

Options = Mapping[str, Any]
"""Values by the options' names, with `_` for `-`. An option that is None was not given."""

MAX_THREADS = 4096
LAST_STAGE = int(Stage.SCORE)
SHORTHANDS = {
    "seed": "seed",
    "num_gauss": "ubm.num_gauss",
    "ivector_dim": "tv.rank",
    "frontend": "frontend.name",
    "system": "system",
    "extractor": "tv.extractor",
    "members": "fusion.members",
    "exclude": "corpus.exclude",
    "target": "corpus.target",
    "embeddings": "corpus.embeddings",
    "allow_pipes": "corpus.allow_pipes",
    "folds": "cv.folds",
    "repeats": "cv.repeats",
    "fold_seed": "cv.seed",
    "group_by": "cv.group_by",
}
"""The options that stand for one setting each."""

_RUN_OPTIONS = ("exp", "from_", "stage", "stop_stage", "evaluate_test", "nj", "device", "scheduler", "cmd", "locked")
_LISTS_OF_PATHS = ("corpus.embeddings", "diarization.interviewers", "fusion.members")
_SOURCES_OF_SETTINGS = ("corpus", "config", "set")


def changed_settings(options: Options) -> dict[str, Any]:
    """Return the settings that the options give. `set` wins over `config`, and a setting's own option over both."""
    from ivec.config.parsing import read_config

    given = {name: value for name, value in options.items() if value is not None}
    changes = read_config(as_path(given["config"], "config")) if "config" in given else {}
    changes |= _assigned(given.get("set", ()))
    for option, value in given.items():
        if option not in (*_RUN_OPTIONS, *_SOURCES_OF_SETTINGS):
            name = setting_named(option)
            where = "--" + option.replace("_", "-") if option in SHORTHANDS else option
            changes[name] = setting_value(name, value, where)
    if corpus := given.get("corpus") or changes.get("corpus.path"):
        changes["corpus.path"] = str(as_path(corpus, "The corpus").resolve())
    return changes


def setting_named(keyword: str) -> str:
    """Return the setting that a keyword means: `ivector_dim`, `tv_rank` and `tv.rank` are the same."""
    from ivec.config.parsing import is_setting, setting_names

    if keyword in SHORTHANDS:
        return SHORTHANDS[keyword]
    if is_setting(name := str(keyword) if "." in str(keyword) else str(keyword).replace("_", ".", 1)):
        return name
    if keyword in ("settings", "from"):
        meant = "set" if keyword == "settings" else "from_"
    else:
        keywords = [name if "." in str(keyword) else name.replace(".", "_") for name in setting_names()]
        meant = nearest(str(keyword), [*_RUN_OPTIONS, *_SOURCES_OF_SETTINGS, *SHORTHANDS, *keywords])
    raise IvecError(f"There is no option or setting '{keyword}'. Did you mean {meant}?")


def setting_value(name: str, value: Any, where: str) -> Any:
    from ivec.config.parsing import checked_setting

    if name == "frontend.name" and callable(value):
        value = _spec_of(value)
    if name in _LISTS_OF_PATHS and isinstance(value, os.PathLike):  # As text, it would be split at its commas.
        value = [value]
    value = _plain(value)
    if name == "corpus.exclude" and not isinstance(value, str):  # A DataFrame's sessions may be numbers.
        value = [str(session) for session in (value if isinstance(value, list) else [value])]
    return checked_setting(name, value, where)[1]


def _assigned(assignments: Mapping[str, Any] | Iterable[str] | str) -> dict[str, Any]:
    from ivec.config.parsing import parse_assignment

    if isinstance(assignments, Mapping):
        named = {setting_named(keyword): value for keyword, value in assignments.items()}
        return {name: setting_value(name, value, "set") for name, value in named.items()}
    texts = assignments if isinstance(assignments, list | tuple) else [assignments]
    return dict(parse_assignment(str(text)) for text in texts)


def _plain(value: Any) -> Any:
    """Return numpy's and pandas' values, paths and experiments as what a TOML file could hold."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(inner) for name, inner in value.items()}
    return [_plain(inner) for inner in value] if isinstance(value, list | tuple | set | range) else value


def _spec_of(function: Any) -> str:
    """An experiment records its front-end's code, and so needs a file in which to find it again."""
    name, module = getattr(function, "__name__", ""), sys.modules.get(getattr(function, "__module__", "__main__"))
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not function:
        raise IvecError(
            "To train with your own front-end, put it in a file of its own, so that the experiment can find it again. "
            'In a notebook, begin its cell with %%writefile my.py. Then give frontend="my.py:features".'
        )
    return f"{module.__name__ if module.__package__ else module.__file__}:{name}"


def threads_of(nj: int | None) -> int | None:
    return None if nj is None else checked_count(nj, "nj", 1, MAX_THREADS)


def checked_splits(splits: Sequence[str]) -> list[str]:
    from ivec.corpus.session import SPLITS

    given = list(splits) if isinstance(splits, list | tuple) else [splits]
    if not given or any(split not in SPLITS for split in given):
        raise IvecError(f"There is no split {', '.join(map(repr, given))}. Choose from: {', '.join(SPLITS)}.")
    return [str(split) for split in given]


def request_from(options: Options) -> Request:
    changes = changed_settings(options)
    exp, source, stage, stop_stage, launcher = map(options.get, ("exp", "from_", "stage", "stop_stage", "cmd"))
    if launcher is not None:
        _check_launcher(str(launcher))
    if source and not exp:
        raise IvecError("--from starts a new experiment. Name its folder with --exp.")
    device = options.get("device")
    return Request(
        exp=as_path(exp, "exp") if exp else _default_exp(changes.get("corpus.path", "")),
        changes=changes,
        source=as_path(source, "from_") if source else None,
        stage=None if stage is None else checked_count(stage, "stage", 0, LAST_STAGE),
        stop_stage=LAST_STAGE if stop_stage is None else checked_count(stop_stage, "stop_stage", 0, LAST_STAGE),
        evaluate_test=bool(options.get("evaluate_test")),
        threads=threads_of(options.get("nj")),
        device=None if device is None else str(device),
        scheduler=options.get("scheduler"),
        launcher=None if launcher is None else str(launcher),
        locked=bool(options.get("locked")),
    )


def _default_exp(corpus: str) -> Path:
    from ivec.config.parsing import read_config
    from ivec.experiment.folder import Folder

    exp = Path("exp", Path(corpus or "demo").stem)
    folder = Folder(exp)
    if corpus and folder.config.exists() and (other := read_config(folder.config).get("corpus.path", corpus)) != corpus:
        raise IvecError(f"{exp} holds an experiment on {other or 'the demo corpus'}. Name a folder with --exp.")
    return exp


def _check_launcher(command: str) -> None:
    try:
        program, *_ = shlex.split(command)
    except ValueError:
        raise IvecError(
            "--cmd is empty or has an open quote. Give a launcher, such as --cmd 'slurm.pl --mem 4G'."
        ) from None
    if shutil.which(program) is None:
        raise IvecError(f"--cmd: there is no program {program}. Give the path of Kaldi's run.pl, slurm.pl or queue.pl.")
