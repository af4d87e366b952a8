"""Parallel work over shards of the data, on threads or on a Dask cluster.

Shards are cut by the data and never by the number of threads, and their results are combined in order. So no result
depends on `--nj`.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController


class Cluster(Protocol):
    """A cluster runs `map_shards` and `sum_shards` in other processes."""

    def map[Result](
        self, function: Callable[[Any, Any], Result], shared: Any, shards: Sequence[Any]
    ) -> Iterator[Result]: ...

    def sum[Result](self, function: Callable[[Any, Any], Result], shared: Any, shards: Sequence[Any]) -> Result: ...


_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def allowed_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """Return the number of threads that parallel work may use here."""
    return _threads.get() or allowed_cores()


@contextmanager
def using(threads: int | None, cluster: Cluster | None = None) -> Iterator[None]:
    """Choose where the block's parallel work runs.

    Parameters
    ----------
    threads : int or None
        The number of threads. None takes all the cores that are allowed.
    cluster : Cluster, optional
        `map_shards` and `sum_shards` run on it, while `thread_map` stays in this process.
    """
    threads_token, cluster_token = _threads.set(threads), _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(cluster_token)
        _threads.reset(threads_token)


class _SerialBlas:
    """A context that limits BLAS to one thread, for as long as any thread is inside it.

    The threads of BLAS would compete with ours for the cores, and would change the order of sums.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads_inside = 0
        self._modules_seen = 0
        self._limits = ExitStack()
        self._limited = False

    def __enter__(self) -> None:
        with self._lock:
            if self._modules_seen != len(sys.modules):  # A late import may have brought another BLAS.
                self._modules_seen = len(sys.modules)
                self._libraries = ThreadpoolController()
                self._limited = False
            if not self._limited:
                self._limits.enter_context(self._libraries.limit(limits=1, user_api="blas"))
                self._limited = True
            self._threads_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads_inside -= 1
            if self._threads_inside == 0:
                self._limits.close()
                self._limited = False


serial_blas = _SerialBlas()


def _call_serially[Shard, Result](function: Callable[[Shard], Result], item: Shard) -> Result:
    with using(1):
        return function(item)


def thread_map[Shard, Result](function: Callable[[Shard], Result], items: Iterable[Shard]) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, computed on threads.

    Only a few results are held at a time. A map inside a mapped function runs serially.
    """
    items = list(items)
    threads = min(thread_count(), len(items))
    with serial_blas:
        if threads <= 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(threads)
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, _call_serially, function, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def for_slices(function: Callable[[slice], object], length: int, step: int) -> None:
    """Cut `range(length)` into slices of `step` items, and call `function` on each of them, on threads."""
    slices = [slice(start, min(start + step, length)) for start in range(0, length, step)]
    for _ in thread_map(function, slices):
        pass


def map_shards[Shared, Shard, Result](
    function: Callable[[Shared, Shard], Result],
    shared: Shared,
    shards: Sequence[Shard],
    local_map: Callable[..., Iterator[Result]] = thread_map,
) -> Iterator[Result]:
    """Yield `function(shared, shard)` for each shard, in order, computed on the cluster or on threads.

    Parameters
    ----------
    function : callable
        It must be importable by name, so that a worker can run it.
    shared : object
        What all shards need, such as a model. It is sent to each worker once.
    shards : sequence
        The pieces of work.
    local_map : callable
        This runs them where there is no cluster.
    """
    if cluster := _cluster.get():
        return cluster.map(function, shared, shards)
    return local_map(lambda shard: function(shared, shard), shards)


def sum_shards[Shared, Shard, Result](
    function: Callable[[Shared, Sequence[Shard]], Result], shared: Shared, shards: Sequence[Shard]
) -> Result:
    """Divide the shards into one group for each process, and return the sum of `function(shared, group)`.

    This is for accumulators that are too large to copy for each shard, so `function` uses the threads itself. The
    parameters are otherwise those of `map_shards`.
    """
    if cluster := _cluster.get():
        return cluster.sum(function, shared, shards)
    with serial_blas:
        return function(shared, shards)
