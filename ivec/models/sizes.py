"""Checks that a model fits its training data and the memory."""

import os
from collections.abc import Iterator
from pathlib import Path

from ivec.errors import IvecError

BATCH_SPLICES = 512  # The statistics of this many splices are held at once.
MIN_FRAMES_PER_GAUSSIAN = 20
MAX_GAUSSIANS = 16384

_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def power_of_two_within(limit: int) -> int:
    """Return the largest power of two that is at most `limit`, or else 1."""
    return 1 << max(limit.bit_length() - 1, 0)


def check_gaussians(size: int, frames: int, setting: str) -> None:
    """Refuse a GMM with too many Gaussians for its frames. `setting` is the user's name for the size."""
    largest = min(frames // MIN_FRAMES_PER_GAUSSIAN, MAX_GAUSSIANS)
    if not 1 <= size <= largest:
        raise IvecError(
            f"{setting} = {size} does not fit {frames} frames of training data: each Gaussian needs "
            f"{MIN_FRAMES_PER_GAUSSIAN} frames, and the limit is {MAX_GAUSSIANS} Gaussians. "
            f"Use {power_of_two_within(largest)} or fewer, or add data."
        )


def check_rank(rank: int, splices: int, supervector: int, setting: str) -> None:
    """Refuse a rank of T that the data cannot support. `setting` is the user's name for the rank."""
    largest = min(splices - 1, supervector)
    if not 1 <= rank <= largest:
        raise IvecError(
            f"{setting} = {rank} does not fit: the rank must be below the number of splices or utterances that T is "
            f"trained on ({splices}), and at most Gaussians times dimensions ({supervector}). "
            f"Use {max(largest, 1)} or less, or add data."
        )


def memory_bytes() -> int:
    """Return the machine's memory, or the limit of a container or a cluster job where that is lower."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = [file.read_text().strip() for file in _cgroup_limit_files() if os.access(file, os.R_OK)]
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def _cgroup_limit_files() -> Iterator[Path]:
    """Yield the file that may limit the memory of this process's control group, and that of each group above it."""
    if not _PROCESS_CGROUPS.exists():
        return
    for line in os.fsdecode(_PROCESS_CGROUPS.read_bytes()).splitlines():
        _, controllers, group_name = line.split(":", 2)
        if not controllers:  # This is cgroup v2.
            mount, file_name = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):  # This is cgroup v1.
            mount, file_name = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(group_name.lstrip("/"))
        for folder in (group, *group.parents):
            yield mount / folder / file_name


def check_memory(components: int, dims: int, rank: int) -> None:
    """Refuse a T whose training would not fit. Two triangular matrices per component take most of the memory."""
    triangles = (2 * components + BATCH_SPLICES) * rank * (rank + 1) // 2
    needed = 4 * (triangles + components * dims * (3 * rank + BATCH_SPLICES + 5 * dims))
    if needed > memory_bytes():
        raise IvecError(
            f"Training {components} Gaussians of {dims} dimensions at rank {rank} needs about {needed / 1e9:.1f} GB of "
            f"memory, and there are {memory_bytes() / 1e9:.1f} GB. Lower the rank, whose square sets the need, "
            "or the number of Gaussians."
        )


def check_full_memory(components: int, dims: int) -> None:
    """Refuse a full-covariance GMM whose training would not fit. It holds ten float64 copies of the covariances."""
    if (needed := 80 * components * dims**2) > memory_bytes():
        raise IvecError(
            f"Training {components} full-covariance Gaussians of {dims} dimensions needs about {needed / 1e9:.1f} GB "
            f"of memory, and there are {memory_bytes() / 1e9:.1f} GB. Use fewer of either, or diagonal covariances."
        )
