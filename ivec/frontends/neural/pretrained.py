"""The files of a pretrained model, in a folder or on Hugging Face. Nothing here imports PyTorch."""

import hashlib
import json
import logging
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ivec import cache
from ivec.errors import IvecError
from ivec.io import atomic
from ivec.progress import log

PREPROCESSOR = "preprocessor_config.json"
_PROCESSOR = "processor_config.json"
_SETTINGS = ("config.json", PREPROCESSOR, "modules.json", "sentence_bert_config.json", "*/config.json")
_TOKENIZER = ("tokenizer*", "vocab.*", "merges.txt", "special_tokens_map.json", "added_tokens.json", "s*piece*.model")
_WEIGHTS = (
    ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json"),
    ("pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"),
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_PROBES, _PROBE_BYTES = 1024, 512

_lock = threading.RLock()


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the libraries' bars, notices and warnings. Their switches are global, so one thread enters at a time."""
    from huggingface_hub import utils

    with _lock, warnings.catch_warnings(action="ignore"):
        levels = {logger: logger.level for logger in map(logging.getLogger, ("huggingface_hub", "transformers"))}
        had_bars = not utils.are_progress_bars_disabled()
        utils.disable_progress_bars()
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)
            if had_bars:
                utils.enable_progress_bars()


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())


def _download(name: str, patterns: Sequence[str], revision: str | None) -> Path:
    from huggingface_hub import errors, snapshot_download

    try:
        with quietly():
            return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # The hub's client, its HTTP library and the disk each raise their own kinds.
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            raise IvecError(
                f"The model {name} is no folder, and Hugging Face offers none of that name. Check its spelling; "
                "for a private or gated model, set HF_TOKEN."
            ) from None
        raise IvecError(
            f"The model {name} cannot be fetched from Hugging Face ({first_line(error.__cause__ or error)}). "
            "Run once with a network, or give a folder that holds the model."
        ) from None


def _fetched(name: str, patterns: Sequence[str], revision: str | None = None) -> Path:
    """Return the folder of these files of a model, and fetch them if that has not been done.

    Offline, the hub's cache cannot tell a file that was never fetched from one that the model lacks. So a receipt
    lists what each fetch brought.
    """
    from huggingface_hub import constants

    key = cache.digest(str(constants.HF_HUB_CACHE), name, patterns, revision)
    receipt = Path(constants.HF_ASSETS_CACHE) / "ivec" / f"{key}.json"
    with suppress(OSError, ValueError):
        folder, files = json.loads(receipt.read_text())
        if Path(folder).is_dir() and all(Path(file).is_file() for file in files):
            return Path(folder)
    if patterns in _WEIGHTS:
        log.info(f"Fetching the weights of {name} from Hugging Face.")
    folder = _download(name, patterns, revision)
    with suppress(OSError), atomic.replacing(receipt) as temporary:
        temporary.write_text(json.dumps([str(folder), list(map(str, _matching(folder, patterns)))]))
    return folder


@dataclass(frozen=True)
class Checkpoint:
    """A pretrained model, by its folder or its name on Hugging Face.

    The weights are fetched only when they are asked for, so that a model of the wrong kind is refused before that.
    """

    name: str

    @cached_property
    def _on_hub(self) -> bool:
        if Path(self.name).is_dir():
            return False
        if not _HUB_NAME.fullmatch(self.name):
            raise IvecError(f"The model {self.name} is no folder. Give its folder, or its name on Hugging Face.")
        return True

    @cached_property
    def folder(self) -> Path:
        return _fetched(self.name, _SETTINGS + _TOKENIZER) if self._on_hub else Path(self.name)

    def read(self, file: str, default: Any) -> Any:
        """Return the contents of a JSON file, which must have the type of `default`, or `default` if it is absent."""
        path = self.folder / file
        try:
            value = json.loads(path.read_bytes()) if path.is_file() else default
        except (OSError, ValueError) as error:
            raise self.damaged(f"{file}: {first_line(error)}") from None
        if not isinstance(value, type(default)):
            raise self.damaged(f"{file} has the wrong form")
        return value

    def damaged(self, cause: str) -> IvecError:
        return IvecError(
            f"The model {self.name} cannot be loaded ({cause}). Give a whole model, as transformers saves it, "
            "of a kind that needs no code of its own."
        )

    @cached_property
    def config(self) -> dict[str, Any]:
        if "model_type" not in (config := self.read("config.json", {})):
            raise self.damaged("it has no config.json with a model_type")
        return config

    @cached_property
    def feature_extractor(self) -> dict[str, Any]:
        """The settings of a speech model's feature extractor, such as its sample rate."""
        folder = _fetched(self.name, [_PROCESSOR], self.folder.name) if self._on_hub else self.folder
        if not (folder / _PROCESSOR).is_file():
            return self.read(PREPROCESSOR, {})  # This spares every command the seconds that transformers takes to load.
        with quietly():
            from transformers import FeatureExtractionMixin

            try:
                settings, _ = FeatureExtractionMixin.get_feature_extractor_dict(folder, local_files_only=True)
            except (OSError, TypeError) as error:
                raise self.damaged(first_line(error)) from None
        return settings

    def size(self, *names: str) -> int:
        """Return the first of these sizes that config.json has."""
        value = next((self.config[name] for name in names if name in self.config), None)
        if not isinstance(value, int) or value < 1:
            raise self.damaged(f"config.json has no {names[0]}")
        return value

    @cached_property
    def weights(self) -> list[Path]:
        for patterns in _WEIGHTS:
            folder = _fetched(self.name, patterns, self.folder.name) if self._on_hub else self.folder
            if files := _matching(folder, patterns):
                return files
        raise self.damaged("it has neither model.safetensors nor pytorch_model.bin")

    @cached_property
    def digest(self) -> str:
        """A digest of the settings, and of samples of the weights and vocabulary. To read all would be slow."""
        sampled = hashlib.sha256()
        try:
            for path in (*self.weights, *_matching(self.folder, _TOKENIZER)):
                size = path.stat().st_size
                sampled.update(str(size).encode())
                with path.open("rb", buffering=0) as file:
                    for offset in range(0, size, max(size // _PROBES, _PROBE_BYTES)):
                        file.seek(offset)
                        sampled.update(file.read(_PROBE_BYTES))
        except OSError as error:
            raise self.damaged(first_line(error)) from None
        return cache.digest(sampled.hexdigest(), self.config, self.read(PREPROCESSOR, {}))
