"""How a thread runs PyTorch, so that results depend on neither the number of threads nor the run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def one_thread(device: torch.device) -> Iterator[None]:
    """These networks are too small to share between threads; several run side by side instead."""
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
