"""Spreads the parts of one fit over the cluster, from the task that runs that fit."""

import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import psutil
from distributed import Client, Future, as_completed, get_worker, secede
from threadpoolctl import threadpool_limits

from separatrix_server.errors import Cancelled
from separatrix_server.learning.threads import single_threaded
from separatrix_server.registry.directory import new_id
from separatrix_server.registry.mapped import release_pages
from separatrix_server.workers.cluster.shipping import Shipper

T = TypeVar("T")
R = TypeVar("R")

_WORTH_SENDING_SECONDS = 0.02  # about what a round trip through the scheduler costs


@cache
def prepare_process() -> None:
    """Once in each Dask worker."""
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be limited)

    threadpool_limits(1, "blas")
    limit, process = get_worker().memory_manager.memory_limit or 0, psutil.Process()

    def watch_memory() -> None:
        # Dask counts a mapped file's pages as the worker's own, and would pause or kill it.
        while True:
            time.sleep(0.01)
            if process.memory_info().rss > 0.6 * limit:
                release_pages()

    if limit:
        threading.Thread(target=watch_memory, daemon=True).start()


def _run_part(scratch: Path, task: bytes, item: bytes) -> bytes:
    if not scratch.exists():
        raise Cancelled("the job was cancelled")
    prepare_process()
    with single_threaded(), np.errstate(all="ignore"):
        return pickle.dumps(pickle.loads(task)(pickle.loads(item)), protocol=5)


class DaskCrew:
    def __init__(self, client: Client, scratch: Path) -> None:
        self._client, self._scratch = client, scratch
        self._shipper = Shipper(scratch)
        self._slow: set[object] = set()  # the functions that are worth sending
        self._lent = False
        self.width = max(1, sum(client.nthreads().values()))

    def _lend_thread(self) -> None:
        """From now on the fit mostly waits, so its place on this worker can run its parts."""
        if not self._lent:
            self._lent = True
            secede()

    def _submit(self, task: bytes, item: object) -> Future[bytes]:
        packed = self._shipper.pack(item)
        return self._client.submit(_run_part, self._scratch, task, packed, key=f"part-{new_id()}")

    def _result(self, future: Future[bytes]) -> Any:
        while True:
            try:
                return pickle.loads(future.result(timeout=0.2))
            except TimeoutError:
                if not self._scratch.exists():
                    raise Cancelled("the job was cancelled") from None

    def _remotely(self, task: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
        packed = self._shipper.pack(task)
        running: deque[tuple[Future[bytes], T]] = (
            deque()
        )  # an item's files last only as long as it does
        for item in items:
            running.append((self._submit(packed, item), item))
            if len(running) > 2 * self.width:
                yield self._result(running[0][0])
                running.popleft()
        for future, _ in running:
            yield self._result(future)

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Parts run here until one proves long enough to be worth sending."""
        function, remaining = getattr(task, "func", task), iter(items)
        alone = isinstance(items, list | tuple | range) and len(items) == 1
        if alone or function not in self._slow:
            for item in remaining:
                started = time.perf_counter()
                result = task(item)
                slow = time.perf_counter() - started > _WORTH_SENDING_SECONDS
                yield result
                if slow and not alone:
                    self._slow.add(function)
                    break
            else:
                return
        self._lend_thread()
        yield from self._remotely(task, remaining)

    def as_finished(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        self._lend_thread()
        packed = self._shipper.pack(task)
        for future in as_completed([self._submit(packed, item) for item in items]):
            yield self._result(future)
