"""A warm worker process on this machine."""

import os
import signal
from collections.abc import Callable
from multiprocessing import Pipe

import psutil

from separatrix_server.processes import kill, spawn
from separatrix_server.training.task import Message, Task
from separatrix_server.workers.worker import WorkerLost

ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def worker_environment() -> dict[str, str]:
    """The server's environment without its settings, so that a worker holds no secrets."""
    inherited = {k: v for k, v in os.environ.items() if not k.upper().startswith("SEPARATRIX_")}
    return inherited | ONE_BLAS_THREAD


class LocalWorker:
    def __init__(self, log_level: str, on_start: Callable[[int], None]) -> None:
        """`on_start` is given the id of each new process."""
        self._log_level, self._on_start = log_level, on_start
        self._spawn()

    def _spawn(self) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = spawn(
                "separatrix_server.workers.process",
                str(theirs.fileno()),
                self._log_level,
                environment=worker_environment(),
                pass_fds=[theirs.fileno()],
            )
        self._on_start(self.pid)
        self._warm = False

    @property
    def pid(self) -> int:
        return self._process.pid

    def ready(self) -> bool:
        """Whether it is warm. One that is still starting leaves jobs to the others."""
        if self._process.poll() is not None:
            self.abandon()
        if not self._warm and self._pipe.poll(0.5):
            try:
                self._warm = self._pipe.recv()
            except (EOFError, OSError):
                self._process.wait()
        return self._warm

    def _lost(self) -> WorkerLost:
        status = self._process.wait()
        self.abandon()
        if status == -signal.SIGKILL:
            return WorkerLost("it was killed, as happens when the machine runs out of memory")
        return WorkerLost(signal.strsignal(-status) if status < 0 else f"exit status {status}")

    def start(self, task: Task) -> None:
        try:
            self._pipe.send(task)
        except OSError:
            raise self._lost() from None

    def receive(self, timeout: float) -> Message | None:
        try:
            return self._pipe.recv() if self._pipe.poll(timeout) else None
        except (EOFError, OSError):
            raise self._lost() from None

    def memory(self) -> int:
        try:
            usage = psutil.Process(self.pid).memory_info()
        except psutil.NoSuchProcess:
            return 0
        return int(usage.rss - getattr(usage, "shared", 0))  # mapped files can be paged out

    def abandon(self) -> None:
        self.close()
        self._spawn()

    def close(self) -> None:
        kill(self._process)
        self._pipe.close()
