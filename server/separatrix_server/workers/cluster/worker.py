"""A job as one Dask task, seen from the server."""

import logging
import pickle
import threading
import time
from collections import deque
from contextlib import nullcontext, suppress

from distributed import Client, Future, Queue, Security, get_client, get_worker

from separatrix_server.errors import InvalidInput, NotPossible
from separatrix_server.learning.threads import single_threaded
from separatrix_server.logs import log
from separatrix_server.settings import Settings
from separatrix_server.workers.cluster.crew import DaskCrew, prepare_process
from separatrix_server.workers.fit.job import run_task
from separatrix_server.workers.messages import Ending, Message, Progress, Task, WorkerLost

_JOBS_AT_ONCE = 16
_POLL_SECONDS = 0.025


def _run_job(packed: bytes, queue_name: str) -> bytes:
    """The Dask task. Progress goes through the queue, and the ending is the result."""
    task: Task = pickle.loads(packed)
    if not task.directory.identity.exists():
        refusal = NotPossible(
            f"a Dask worker cannot see the data directory {task.directory.root}. "
            "Mount it on every worker, at the same path"
        )
        return pickle.dumps(Ending(Progress([]), refusal))
    # Dask runs a task again when its worker dies, and that would number the same events twice.
    (task.scratch / "started").touch(exist_ok=False)
    prepare_process()
    client = get_client()
    queue = Queue(queue_name, client)
    try:
        with single_threaded() if get_worker().state.nthreads == 1 else nullcontext():
            crew = DaskCrew(client, task.scratch)
            ending = run_task(task, crew, lambda news: queue.put(pickle.dumps(news)))
    finally:
        queue.close()
    return pickle.dumps(ending)


class _Scheduler:
    """The server's one connection to the cluster, made again when it is lost."""

    def __init__(self, settings: Settings) -> None:
        self._address = str(settings.scheduler)
        self._security: Security | None = None
        files = settings.scheduler_tls_ca, settings.scheduler_tls_cert, settings.scheduler_tls_key
        if not self._address.startswith(("tcp://", "tls://")):
            raise InvalidInput("--scheduler takes an address that starts with tcp:// or tls://")
        if any(files):
            authority, cert, key = (str(path) if path else None for path in files)
            self._security = Security(
                require_encryption=True,
                tls_ca_file=authority,
                tls_client_cert=cert,
                tls_client_key=key,
            )
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._retry_at = 0.0

    def connected(self) -> Client | None:
        with self._lock:
            if self._client and self._client.status == "running":
                return self._client
            if time.monotonic() >= self._retry_at:
                self.close()
                try:
                    self._client = Client(
                        self._address, timeout=2, set_as_default=False, security=self._security
                    )
                    return self._client
                except (OSError, TypeError, RuntimeError) as error:
                    log("jobs wait for the Dask scheduler", logging.WARNING, cause=str(error))
                    self._retry_at = time.monotonic() + 3
        return None

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(Exception):
                client.close(timeout=1)


class ClusterWorker:
    """A place for one job on the cluster."""

    def __init__(self, scheduler: _Scheduler) -> None:
        self._scheduler = scheduler
        self._running: tuple[Future[bytes], Queue] | None = None
        self._inbox: deque[bytes] = deque()

    def ready(self) -> bool:
        if self._scheduler.connected():
            return True
        time.sleep(0.25)
        return False

    def start(self, task: Task) -> None:
        client, key = self._scheduler.connected(), f"separatrix-{task.job_id}-{task.attempt}"
        self._inbox.clear()
        try:
            if client is None:
                raise OSError
            queue = Queue(key, client)
            self._running = client.submit(_run_job, pickle.dumps(task), key, key=key), queue
        except Exception as error:
            raise WorkerLost("the Dask scheduler could not be reached") from error

    def _collect(self, future: Future[bytes], queue: Queue) -> None:
        done = future.done()  # asked first, so that the queue then holds all the progress
        self._inbox.extend(queue.get(batch=True))
        if done:
            self._inbox.append(future.result(timeout=10))
            self.abandon()

    def receive(self, timeout: float) -> Message | None:
        deadline = time.monotonic() + timeout
        while not self._inbox and self._running and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            try:
                self._collect(*self._running)
            except Exception as error:
                self.abandon()
                died = isinstance(error, FileExistsError)
                raise WorkerLost(
                    "its Dask worker was lost" if died else f"Dask reported {type(error).__name__}"
                ) from error
        return pickle.loads(self._inbox.popleft()) if self._inbox else None

    def memory(self) -> int:
        return 0

    def abandon(self) -> None:
        running, self._running = self._running, None
        if running:
            with suppress(Exception):  # the connection may be gone
                running[0].release()
                running[1].close()

    def close(self) -> None:
        self.abandon()


def cluster_workers(settings: Settings) -> list[ClusterWorker]:
    scheduler = _Scheduler(settings)
    count = _JOBS_AT_ONCE if settings.workers is None else settings.workers
    return [ClusterWorker(scheduler) for _ in range(count)]
