"""Loads and runs a pretrained model. This module is slow to import."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from ivec.errors import IvecError
from ivec.frontends.neural.pretrained import Checkpoint, first_line, quietly
from ivec.parallel.devices import device, one_thread

LOCAL_DATA: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_UNUSED = ("masked_spec_embed", "pooler.", "decoder.")

_loaded: dict[Hashable, Any] = {}
_lock = threading.Lock()


def load_once[Network](network_class: Callable[..., Network], checkpoint: Checkpoint, *options: Hashable) -> Network:
    """Return `network_class(checkpoint, device, *options)`, which is built once in a process."""
    key = network_class, checkpoint.folder, checkpoint.digest, device(), options
    with _lock:
        if key not in _loaded:
            had_bars = transformers.logging.is_progress_bar_enabled()
            with quietly():
                transformers.logging.disable_progress_bar()
                try:
                    _loaded[key] = network_class(checkpoint, device(), *options)
                except IvecError:
                    raise
                except Exception as error:  # A damaged file can fail in any of several libraries.
                    raise checkpoint.damaged(first_line(error)) from None
                finally:
                    if had_bars:
                        transformers.logging.enable_progress_bar()
        return _loaded[key]


def load_model(checkpoint: Checkpoint, **changes: Any) -> Any:
    """Load the model with `changes` to its configuration, which can leave layers out."""
    model, report = transformers.AutoModel.from_pretrained(
        checkpoint.folder, dtype=torch.float32, weights_only=True, output_loading_info=True, **LOCAL_DATA, **changes
    )
    # transformers would fill these with random numbers.
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith(_UNUSED)):
        raise checkpoint.damaged(f"its weights lack {missing[0]}")
    return model.eval()


@contextmanager
def inference(device: torch.device) -> Iterator[None]:
    """Run a network without gradients and on one thread, so that its result does not depend on the thread count."""
    with one_thread(device), torch.inference_mode():
        yield
