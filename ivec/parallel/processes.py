"""Parallel work on many short clips, in forked processes.

A clip of a few seconds spends most of its time in Python, where threads must take turns.
"""

import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import batched, chain
from typing import Any

from ivec.parallel import serial_blas, thread_count, thread_map, using

FEWEST_CLIPS = 400
LONGEST_CLIP_SECONDS = 20
_CLIPS_PER_TASK = 64

_job: dict[str, Any] = {}
"""In a forked process, the function and its items. They are inherited, and so need not be pickled."""


def are_many_clips(count: int, seconds: float) -> bool:
    """Tell whether so many recordings, with so many seconds in all, repay the start of processes."""
    return count >= FEWEST_CLIPS and seconds < LONGEST_CLIP_SECONDS * count


def process_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order. Whatever else the function changes in memory may be lost.

    Only Linux forks safely, so threads do the work elsewhere. The function must not use PyTorch or a user's code.
    """
    workers = min(thread_count(), len(items) - 1)
    if workers <= 1 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield from thread_map(function, items)
        return
    with serial_blas:
        with using(1):
            first = function(items[0])  # This loads the kernels, which the processes then inherit.
        yield first
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (function, items))
        try:
            # Python warns of any thread that is alive at a fork, such as those that BLAS keeps idle.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                results = pool.map(_call, range(1, len(items)))
            yield from results
        finally:
            pool.shutdown(cancel_futures=True)


def map_recordings[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], seconds: float
) -> Iterator[Result]:
    """Map over recordings that last so many `seconds` in all, in processes or on threads, whichever is quicker."""
    if not are_many_clips(len(items), seconds):
        return thread_map(function, items)
    batches = list(batched(items, _CLIPS_PER_TASK, strict=False))
    return chain.from_iterable(process_map(lambda batch: list(map(function, batch)), batches))


def _start(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    _job.update(function=function, items=items)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A process that outlived a killed run would keep its experiment locked."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _call(place: int) -> Any:
    with using(1):
        return _job["function"](_job["items"][place])
