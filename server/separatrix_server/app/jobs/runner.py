"""One thread for each worker, which claims jobs and sees them through."""

import threading
import time
from collections.abc import Sequence

from separatrix_server.app.jobs import fit_memory
from separatrix_server.app.jobs.attempt import Attempt, JobContext
from separatrix_server.logs import log_unexpected
from separatrix_server.storage.sql import jobs
from separatrix_server.workers.worker import Worker

_PAUSE_SECONDS = 1.0


class Runner:
    def __init__(self, context: JobContext, workers: Sequence[Worker]) -> None:
        self._context = context
        self._machine = fit_memory.machine(context.settings)
        self.draining = False
        self._lock = threading.Lock()
        # The worker that was idle last is woken first: it has the most compiled code loaded.
        self._idle: list[threading.Event] = []
        self._threads = [
            threading.Thread(target=self._work, args=[worker], name="runner", daemon=True)
            for worker in workers
        ]
        self.workers = workers
        self.busy: dict[Worker, Attempt] = {}
        for thread in self._threads:
            thread.start()

    def wake(self) -> None:
        with self._lock:
            if self._idle:
                self._idle.pop().set()

    def follow_others(self) -> None:
        """Notice a job that another process has queued, or that has been freed to run."""
        if self._idle and self._any_claimable():
            self.wake()

    def renew_leases(self) -> None:
        for attempt in self.busy.copy().values():
            attempt.renew_lease()

    def _any_claimable(self) -> bool:
        with self._context.store.database.read() as sql:
            return jobs.any_claimable(sql, self._machine)

    def _wait_for_work(self) -> None:
        """Wait for a job. The thread is listed as idle first, so that no wake-up is missed."""
        woken = threading.Event()
        with self._lock:
            self._idle.append(woken)
        try:
            if not (self._any_claimable() or self.draining):
                woken.wait()
        finally:
            with self._lock:
                if woken in self._idle:
                    self._idle.remove(woken)

    def _run_next(self, worker: Worker) -> None:
        if not worker.ready():
            return
        self._wait_for_work()
        if self.draining or not worker.ready():
            return
        with self._context.store.database.write(urgent=True) as sql:
            claim = jobs.claim(sql, self._context.settings.lease_seconds, self._machine)
            if claim and jobs.any_claimable(sql, self._machine):
                self.wake()  # this thread may have used up the wake-up of the next job
        if claim:
            self._context.feed.changed(claim.job.id, ended=False)
            attempt = self.busy[worker] = Attempt(self._context, claim, worker)
            try:
                attempt.run()
            finally:
                del self.busy[worker]

    def _work(self, worker: Worker) -> None:
        while not self.draining:
            try:
                self._run_next(worker)
            except Exception as error:
                log_unexpected(error)
                self._context.giving_up.wait(_PAUSE_SECONDS)
        worker.close()

    def drain(self, seconds: float) -> None:
        """Claim no more jobs, and queue again those that do not end in time."""
        self.draining = True
        for _ in self._threads:
            self.wake()
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._context.giving_up.set()
        for thread in self._threads:
            thread.join(2)
