"""Which model sizes the data and the memory allow."""

import os
from pathlib import Path

from ivec.errors import IvecError

BATCH_SPLICES = 512
MIN_FRAMES_PER_GAUSSIAN = 20
MAX_GAUSSIANS = 16384
_GROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


def power_of_two_within(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)


def check_gaussians(size: int, frames: int, setting: str) -> None:
    fitting = min(frames // MIN_FRAMES_PER_GAUSSIAN, MAX_GAUSSIANS)
    if not 1 <= size <= fitting:
        raise IvecError(
            f"{setting} = {size} does not fit {frames} frames of training data: each Gaussian needs "
            f"{MIN_FRAMES_PER_GAUSSIAN} frames, and the limit is {MAX_GAUSSIANS} Gaussians. "
            f"Use {power_of_two_within(fitting)} or fewer, or add data."
        )


def check_rank(rank: int, splices: int, supervector: int, setting: str) -> None:
    fitting = min(splices - 1, supervector)
    if not 1 <= rank <= fitting:
        raise IvecError(
            f"{setting} = {rank} does not fit: the rank must be below the number of splices or utterances that T is "
            f"trained on ({splices}), and at most Gaussians times dimensions ({supervector}). "
            f"Use {max(fitting, 1)} or less, or add data."
        )


def memory_bytes() -> int:
    """The machine's memory, or a container's limit where that is lower."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _GROUP_LIMIT.read_text().strip() if _GROUP_LIMIT.exists() else ""
    return min(physical, int(limit)) if limit.isdigit() else physical


def check_memory(components: int, dims: int, rank: int) -> None:
    """Refuse a model whose training would not fit: two triangles per component dominate."""
    triangles = (2 * components + BATCH_SPLICES) * rank * (rank + 1) // 2
    needed = 4 * (triangles + components * dims * (3 * rank + BATCH_SPLICES + 5 * dims))
    if needed > memory_bytes():
        raise IvecError(
            f"Training {components} Gaussians of {dims} dimensions at rank {rank} needs about {needed / 1e9:.1f} GB of "
            f"memory, and there are {memory_bytes() / 1e9:.1f} GB. Lower the rank, whose square sets the need, "
            "or the number of Gaussians."
        )


def check_full_memory(components: int, dims: int) -> None:
    """Training a full-covariance GMM holds about ten float64 copies of its covariances."""
    if (needed := 80 * components * dims**2) > memory_bytes():
        raise IvecError(
            f"Training {components} full-covariance Gaussians of {dims} dimensions needs about {needed / 1e9:.1f} GB "
            f"of memory, and there are {memory_bytes() / 1e9:.1f} GB. Use fewer of either, or diagonal covariances."
        )
