"""The device that PyTorch works on. Like the number of threads, it is not a setting, so it outdates no result."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from ivec.errors import IvecError, require
from ivec.progress import log

if TYPE_CHECKING:
    import torch

_DEVICE_NAME = re.compile(r"cpu|cuda(:\d+)?")
# Only PyTorch's own allocator raises torch.OutOfMemoryError. CUDA, cuBLAS and cuDNN give other RuntimeErrors.
_OUT_OF_GPU_MEMORY = re.compile(r"CUDA (\w+ )?(error: )?out of memory|CU(BLAS|DNN|FFT)_\w*ALLOC\w*_FAILED")


class _DeviceChoice(NamedTuple):
    name: str | None
    on_workers: bool


_choice: ContextVar[_DeviceChoice | None] = ContextVar("device", default=None)


@contextmanager
def on_device(name: str | None, *, on_workers: bool = False) -> Iterator[None]:
    """Run the block's networks on `cpu`, `cuda` or `cuda:N`. None takes a GPU if one works.

    With `on_workers`, the name is meant for a cluster's workers, and each of them checks it. Networks that still run
    in this process use that device if it is here too, and otherwise the CPU.
    """
    if name is not None and not _DEVICE_NAME.fullmatch(name):
        raise IvecError(f"--device {name}: there is no such device. Give cpu, cuda or cuda:N.")
    token = _choice.set(_DeviceChoice(name, on_workers))
    try:
        if name not in (None, "cpu") and not on_workers:
            device()  # A missing GPU is refused before any work is done.
        with explain_gpu_memory_errors():
            yield
    finally:
        _choice.reset(token)


def asked_device() -> str | None:
    """Return the name that was given to `on_device`, to pass it on to a worker."""
    choice = _choice.get()
    return choice.name if choice else None


def device() -> torch.device:
    """Return the device for the networks of this process."""
    name, on_workers = _choice.get() or _DeviceChoice(None, on_workers=False)
    require("torch", "neural", f"--device {name}" if name else "A neural network")
    import torch

    if name == "cpu":
        return torch.device("cpu")
    usable = ["cpu"]
    # device_count() also counts GPUs that PyTorch cannot start, as under a driver that is too old.
    if torch.cuda.is_available():
        usable += ["cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if name is None:
        return torch.device("cuda" if "cuda" in usable else "cpu")
    if name in usable:
        return torch.device(name)
    if on_workers:
        _say_once(f"This machine has no {name}, so the networks that do not run on the workers use its CPU.")
        return torch.device("cpu")
    raise IvecError(f"--device {name}: PyTorch finds no such device here. Choose from: {', '.join(usable)}.")


@cache
def _say_once(message: str) -> None:
    log.info(message)


@contextmanager
def explain_gpu_memory_errors() -> Iterator[None]:
    """Turn a failure to allocate GPU memory into an IvecError. Put it inside any handler of other errors."""
    try:
        yield
    except RuntimeError as error:
        if not _OUT_OF_GPU_MEMORY.search(str(error)):
            raise
        raise IvecError(
            "The GPU ran out of memory. Stop other programs that use it, run fewer networks at once with --nj 1 "
            "(on a cluster, with fewer threads for each worker), or give --device cpu."
        ) from None


@contextmanager
def one_thread(device: torch.device) -> Iterator[None]:
    """Run PyTorch on the calling thread only, so that no sum depends on the number of threads."""
    import torch

    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # Without it, cuDNN's LSTM may differ between runs.
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # TF32 would give scores to three digits only.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # Gradients vanish along a sequence, and denormal arithmetic is slow.
    try:
        with explain_gpu_memory_errors():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
