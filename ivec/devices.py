"""Where PyTorch works. Like the number of threads, this is no setting: it outdates no result."""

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


def device() -> "torch.device":
    name = _asked.get()
    require("torch", "neural", f"--device {name}" if name else "This")
    import torch

    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    present = ["cpu", *["cuda"] * bool(gpus), *gpus]
    if name not in (None, *present):
        raise IvecError(f"--device {name}: PyTorch finds no such device here. Choose from: {', '.join(present)}.")
    return torch.device(name or ("cuda" if gpus else "cpu"))
