"""The one way to go parallel: work over shards, on threads or on a Dask cluster.

Shards are cut by the data and never by the number of threads, and results are combined in order.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

Shard = TypeVar("Shard")
Shared = TypeVar("Shared")
Result = TypeVar("Result")


class Cluster(Protocol):
    def map(self, function: Callable[[Any, Any], Result], shared: Any, shards: Sequence[Any]) -> Iterator[Result]: ...

    def sum(self, function: Callable[[Any, Any], Result], shared: Any, shards: Sequence[Any]) -> Result: ...


_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def using(threads: int | None, cluster: Cluster | None = None) -> Iterator[None]:
    """Run the block's work on this many threads (None: the cores allowed), and its shards on `cluster`."""
    with ExitStack() as stack:
        stack.callback(_threads.reset, _threads.set(threads))
        stack.callback(_cluster.reset, _cluster.set(cluster))
        yield


class _SerialBlas:
    """Holds BLAS to one thread while any thread is inside: its own threads would fight ours and reorder sums."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = self._modules = 0
        self._limits, self._limited = ExitStack(), False

    def __enter__(self) -> None:
        with self._lock:
            if self._modules != len(sys.modules):  # a late import may have brought a BLAS of its own
                self._modules, self._libraries = len(sys.modules), ThreadpoolController()
                self._limited = False
            if not self._limited:
                self._limits.enter_context(self._libraries.limit(limits=1, user_api="blas"))
                self._limited = True
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.close()
                self._limited = False


serial_blas = _SerialBlas()


def _alone(function: Callable[[Shard], Result], item: Shard) -> Result:
    with using(1):
        return function(item)


def thread_map(function: Callable[[Shard], Result], items: Iterable[Shard]) -> Iterator[Result]:
    """Results in order, with only a few held at a time. A map inside a mapped function runs serially."""
    items = list(items)
    threads = min(_threads.get() or allowed_cores(), len(items))
    with serial_blas:
        if threads <= 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(threads)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, _alone, function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def for_slices(function: Callable[[slice], object], length: int, step: int) -> None:
    """Call `function` on each slice of `step` items, on threads."""
    deque(thread_map(function, (slice(at, min(at + step, length)) for at in range(0, length, step))), maxlen=0)


def map_shards(
    function: Callable[[Shared, Shard], Result], shared: Shared, shards: Sequence[Shard]
) -> Iterator[Result]:
    """`function(shared, shard)` for each shard, in order."""
    if cluster := _cluster.get():
        return cluster.map(function, shared, shards)
    return thread_map(lambda shard: function(shared, shard), shards)


def sum_shards(
    function: Callable[[Shared, Sequence[Shard]], Result], shared: Shared, shards: Sequence[Shard]
) -> Result:
    """The sum of `function(shared, group)` over one group of shards per process.

    This is for accumulators too large to copy per shard; `function` uses the threads itself.
    """
    if cluster := _cluster.get():
        return cluster.sum(function, shared, shards)
    with serial_blas:
        return function(shared, shards)
