"""The shard functions of `parallel` on Dask distributed. Workers must see the same files under the same paths."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import add
from typing import TYPE_CHECKING, Any

from ivec.errors import IvecError, require
from ivec.parallel import Result, serial_blas, using
from ivec.parallel.devices import asked_device, on_device

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 10
WORKER_SECONDS = 3600  # queued jobs take their time


class _Box:
    """Keeps Dask from searching a value for tasks, which would rebuild its tuples and lists."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _hold(box: _Box) -> _Box:
    return box


def _call(
    function: Callable[[Any, Any], Result], shared: _Box, work: _Box, whole_worker: bool, device: str | None
) -> Result:
    from distributed import get_worker

    with using(get_worker().state.nthreads if whole_worker else 1), on_device(device), serial_blas:
        return function(shared.value, work.value)


class DaskCluster:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def _workers(self) -> list[str]:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise IvecError("No worker joined the scheduler within an hour. Start workers, and run again.") from None
        return sorted(self._client.nthreads())

    def _submit(self, function: Callable[..., Any], *arguments: object, **options: object) -> "Future":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False, **options)

    def _share(self, shared: object) -> "Future":
        # Each worker fetches a task's result once. Unlike scattered data, it can be remade when a worker dies.
        return self._submit(_hold, _Box(shared))

    def map(self, function: Callable[[Any, Any], Result], shared: Any, shards: Sequence[Any]) -> Iterator[Result]:
        ahead = 4 * sum(self._client.nthreads(self._workers()).values())
        held, pending = self._share(shared), []
        for shard in shards:
            pending.append(self._submit(_call, function, held, _Box(shard), False, asked_device()))
            if len(pending) > ahead:
                yield pending.pop(0).result()
        while pending:
            yield pending.pop(0).result()

    def sum(self, function: Callable[[Any, Any], Result], shared: Any, shards: Sequence[Any]) -> Result:
        from distributed import as_completed

        workers, held = self._workers()[: len(shards)], self._share(shared)
        bounds = [len(shards) * index // len(workers) for index in range(len(workers) + 1)]
        sums = [
            self._submit(
                _call,
                function,
                held,
                _Box(shards[start:stop]),
                True,
                asked_device(),
                workers=worker,
                allow_other_workers=True,
            )
            for worker, start, stop in zip(workers, bounds, bounds[1:], strict=False)
        ]
        # A sum over a part that has failed may never answer, so failures are raised first.
        for part in as_completed(sums, loop=self._client.loop):
            if part.status == "error":
                part.result()
        while len(sums) > 1:
            pairs = [sums[at : at + 2] for at in range(0, len(sums), 2)]
            sums = [self._submit(add, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
        return sums[0].result()


@contextmanager
def connect(address: str) -> Iterator[DaskCluster]:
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
