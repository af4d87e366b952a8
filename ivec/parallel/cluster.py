"""`map_shards` and `sum_shards` on a Dask cluster, whose workers must see the same files under the same paths."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from operator import add
from typing import TYPE_CHECKING, Any

from ivec.errors import IvecError, require
from ivec.parallel import serial_blas, using
from ivec.parallel.devices import asked_device, on_device

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 3600  # Workers may have to wait in a batch queue.
TASKS_AHEAD_PER_THREAD = 4


class _Box:
    """A wrapper that keeps Dask from searching a value for tasks, which would rebuild its tuples and lists."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _identity(box: _Box) -> _Box:
    return box


def _run_on_worker[Result](
    function: Callable[[Any, Any], Result], shared: _Box, work: _Box, *, all_threads: bool, device: str | None
) -> Result:
    from distributed import get_worker

    threads = get_worker().state.nthreads if all_threads else 1
    with using(threads), on_device(device), serial_blas:
        return function(shared.value, work.value)


class DaskCluster:
    """The `parallel.Cluster` behind a Dask client. Get one from `connect`."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def _wait_for_workers(self) -> list[str]:
        """Return the addresses of the workers, as soon as there is one."""
        try:
            self._client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise IvecError("No worker joined the scheduler within an hour. Start workers, and run again.") from None
        return sorted(self._client.nthreads())

    def _submit(self, function: Callable[..., Any], *arguments: object, **options: object) -> Future:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False, **options)

    def _share(self, shared: object) -> Future:
        # Each worker fetches a task's result once. Unlike scattered data, it can be remade when a worker dies.
        return self._submit(_identity, _Box(shared))

    def map[Result](
        self, function: Callable[[Any, Any], Result], shared: Any, shards: Sequence[Any]
    ) -> Iterator[Result]:
        threads = sum(self._client.nthreads(self._wait_for_workers()).values())
        submit = partial(self._submit, _run_on_worker, function, self._share(shared), device=asked_device())
        pending: deque[Future] = deque()
        for shard in shards:
            pending.append(submit(_Box(shard), all_threads=False))
            if len(pending) > TASKS_AHEAD_PER_THREAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def sum[Result](self, function: Callable[[Any, Any], Result], shared: Any, shards: Sequence[Any]) -> Result:
        from distributed import as_completed

        workers = self._wait_for_workers()[: len(shards)]
        submit = partial(self._submit, _run_on_worker, function, self._share(shared), device=asked_device())
        bounds = [len(shards) * index // len(workers) for index in range(len(workers) + 1)]
        partial_sums = [
            submit(_Box(shards[start:stop]), all_threads=True, workers=worker, allow_other_workers=True)
            for worker, (start, stop) in zip(workers, pairwise(bounds), strict=True)
        ]
        # An addition whose input has failed may never answer, so failures are raised first.
        for future in as_completed(partial_sums, loop=self._client.loop):
            if future.status == "error":
                future.result()
        # The workers add the partial sums in pairs, so that only the total comes back to the client.
        while len(partial_sums) > 1:
            pairs = [partial_sums[start : start + 2] for start in range(0, len(partial_sums), 2)]
            partial_sums = [self._submit(add, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
        return partial_sums[0].result()


@contextmanager
def connect(address: str) -> Iterator[DaskCluster]:
    """Connect to the Dask scheduler at `address`, such as `tcp://host:8786`, for the length of the block."""
    require("distributed", "cluster", "--scheduler")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise IvecError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        try:
            yield DaskCluster(client)
        except KilledWorker as error:
            raise IvecError(
                f"Workers keep dying on the same task ({error.last_worker.address} was the last), most likely for want "
                "of memory. Give them more, and run the same command again."
            ) from None
