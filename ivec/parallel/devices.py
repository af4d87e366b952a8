"""Where PyTorch works. Like the number of threads, this is no setting: it outdates no result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ivec.errors import IvecError, require

if TYPE_CHECKING:
    import torch

_asked: ContextVar[str | None] = ContextVar("device", default=None)


@contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """`cpu`, `cuda` or `cuda:N`; None is a GPU where there is one."""
    token = _asked.set(name)
    try:
        if name not in (None, "cpu"):
            device()
        yield
    finally:
        _asked.reset(token)


def asked_device() -> str | None:
    return _asked.get()


def device() -> "torch.device":
    name = _asked.get()
    require("torch", "neural", f"--device {name}" if name else "This")
    import torch

    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present = ["cpu", *["cuda"] * bool(gpus), *gpus]
    if name not in (None, *present):
        raise IvecError(f"--device {name}: PyTorch finds no such device here. Choose from: {', '.join(present)}.")
    return torch.device(name or ("cuda" if gpus else "cpu"))


@contextmanager
def one_thread(device: "torch.device") -> Iterator[None]:
    """Networks run side by side, each on its calling thread, so that no sum depends on the number of threads."""
    import torch

    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # without it, cuDNN's LSTM may differ between runs
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # or a GPU would score to three digits only
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # gradients fade along a sequence, and denormal arithmetic is slow
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
