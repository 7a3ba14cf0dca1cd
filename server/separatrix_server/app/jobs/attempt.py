"""Sees one claimed job through one worker."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from separatrix.v1.training_pb2 import PROMOTION_IF_BETTER, TrainRequest, UpdateRequest
from separatrix_server.app.jobs import fit_memory
from separatrix_server.app.jobs.feed import JobFeed
from separatrix_server.app.jobs.outcomes import Outcomes, RunAgain, store_progress
from separatrix_server.app.metrics import WORKERS_LOST
from separatrix_server.app.registry.promotion import Intent, Outdated
from separatrix_server.errors import Damaged, NotFound, OverLimit, Unavailable, byte_count
from separatrix_server.logs import as_refusal, log
from separatrix_server.settings import Settings
from separatrix_server.storage.directory import remove
from separatrix_server.storage.references import Reference, parse_reference
from separatrix_server.storage.sql import encoders, jobs, versions
from separatrix_server.storage.sql.jobs import RUNNING, Claim, LeaseLost
from separatrix_server.storage.store import Store
from separatrix_server.training.sentences import encoder_names
from separatrix_server.training.task import Ending, FitLimits, SavedVersion, Task
from separatrix_server.workers.worker import Worker, WorkerLost

_CHECK_SECONDS = 0.15  # between looks at the job's row, for a cancel through any replica
_POLITE_SECONDS = 0.5  # for a worker to end a task by itself, before it is replaced
_OVERTIME_SECONDS = 60  # past the time limit, for a fit to save what it has
_WORKER_BYTES = 2**29  # the interpreter, its libraries and the compiler


@dataclass(frozen=True)
class JobContext:
    """What every attempt of one server shares."""

    store: Store
    settings: Settings
    feed: JobFeed
    outcomes: Outcomes
    giving_up: threading.Event  # the server is stopping, and has waited long enough


class Attempt:
    def __init__(self, context: JobContext, claim: Claim, worker: Worker) -> None:
        self._context, self._claim, self._worker = context, claim, worker
        self._database, self._lease = context.store.database, claim.lease
        self._deadline = time.monotonic() + context.settings.max_fit_seconds + _OVERTIME_SECONDS
        self._intent = Intent("train")
        self._premise: int | None = None  # as in `Promoter.add_fitted`
        self._working = False
        self._idle_bytes, self._counted_bytes = worker.memory(), claim.memory

    def _task(self) -> Task:
        job, settings = self._claim.job, self._context.settings
        request = (UpdateRequest if job.update else TrainRequest).FromString(self._claim.request)
        self._intent, parent, rival = Intent.of(request), None, None
        with self._database.read() as sql:
            digests = {name: encoders.find(sql, name).digest for name in encoder_names(request)}
            if isinstance(request, UpdateRequest):
                reference = parse_reference(request.model)
                parent = versions.find(sql, reference)
                digests = dict(parent.record.encoders)
                if reference.alias:
                    self._premise = parent.record.version
            if request.promote == PROMOTION_IF_BETTER:
                self._premise = versions.aliases_of(sql, job.name).get(self._intent.alias, 0)
                if self._premise:
                    rival = versions.find(sql, Reference(job.name, self._premise))
        return Task(
            job_id=job.id,
            name=job.name,
            attempt=job.attempt,
            last_sequence=job.last_sequence,
            request=self._claim.request,
            parent=parent,
            rival=rival,
            directory=self._context.store.directory,
            limits=FitLimits(
                settings.max_fit_bytes, settings.max_fit_seconds, settings.max_classes
            ),
            encoders=digests,
        )

    def renew_lease(self) -> None:
        """Extend the lease. Another thread calls this, since a starved worker can block `run`."""
        if time.monotonic() < self._deadline + _OVERTIME_SECONDS:  # later, it is stuck
            with suppress(LeaseLost), self._database.write(alone=False) as sql:
                until = time.time() + self._context.settings.lease_seconds
                jobs.hold(sql, self._lease, lease_until=until)

    def _check(self, task: Task) -> None:
        """Pass on a request to stop, and enforce the limits."""
        if self._context.giving_up.is_set():
            raise RunAgain
        with self._database.read() as sql:
            status = jobs.statuses(sql, [task.job_id]).get(task.job_id)
        if status is None or (status.state, status.attempt) != (RUNNING, task.attempt):
            raise LeaseLost
        if status.stop_and_keep:
            with suppress(FileNotFoundError):  # a plain cancel has come since
                task.keep_signal.touch()
        self._check_memory(task)
        if time.monotonic() > self._deadline:
            raise OverLimit(
                f"the fit ran past its {task.limits.seconds:g} s (SEPARATRIX_MAX_FIT_SECONDS)",
                "FIT_TOO_LONG",
            )

    def _check_memory(self, task: Task) -> None:
        """Enforce the limits on memory. An estimate can be far too low, as for a wide table."""
        settings, used = self._context.settings, self._worker.memory()
        if used > task.limits.memory + _WORKER_BYTES:
            raise OverLimit(
                f"the fit used more than its {byte_count(task.limits.memory)} of memory "
                "(SEPARATRIX_MAX_FIT_BYTES)",
                "FIT_TOO_LARGE",
            )
        if (seen := fit_memory.counted(settings, used - self._idle_bytes)) > self._counted_bytes:
            self._count_memory(seen)
        if self._counted_bytes:
            with self._database.read() as sql:
                crowded = fit_memory.must_make_way(sql, settings, self._lease)
            if crowded:
                self._count_memory(settings.max_fit_bytes)  # so that it next runs alone
                raise RunAgain

    def _count_memory(self, size: int) -> None:
        with self._database.write(alone=False) as sql:
            jobs.hold(sql, self._lease, memory=size)
        self._counted_bytes = size

    def _relay(self, task: Task) -> Ending:
        self._worker.start(task)
        self._working, checked = True, time.monotonic()
        while not isinstance(message := self._worker.receive(_CHECK_SECONDS), Ending):
            if message:
                with self._database.write(alone=False) as sql:
                    store_progress(sql, self._lease, message)
                self._context.feed.changed(task.job_id, ended=False)
            if time.monotonic() - checked >= _CHECK_SECONDS:
                self._check(task)
                checked = time.monotonic()
        self._working = False
        return message

    def _conclude(self, task: Task, ending: Ending) -> None:
        progress, result = ending
        if not isinstance(result, SavedVersion):
            if task.parent and isinstance(result, Damaged):
                with self._context.store.unless_deleted(task.parent.record):
                    raise result
            return self._context.outcomes.fail(self._lease, result, progress)
        try:
            return self._context.outcomes.succeed(
                self._lease,
                progress,
                result,
                intent=self._intent,
                parent_version=task.parent.record.version if task.parent else 0,
                premise=self._premise,
            )
        except (LeaseLost, Outdated, OverLimit, NotFound):
            # After any other error the commit may have happened, so the janitor decides.
            remove(task.directory.models / result.file.name)
            raise

    def _wind_down(self, task: Task) -> None:
        """Leave the worker free, and the attempt's files gone."""
        remove(task.scratch)  # which also tells the fit to end
        deadline = time.monotonic() + _POLITE_SECONDS
        try:
            while self._working and (left := deadline - time.monotonic()) > 0:
                if isinstance(message := self._worker.receive(left), Ending):
                    self._working = False
                    if isinstance(message.result, SavedVersion):
                        remove(task.directory.models / message.result.file.name)
        except WorkerLost:
            return
        if self._working:
            self._worker.abandon()

    def _settle(self, error: Exception) -> None:
        outcomes = self._context.outcomes
        if isinstance(error, WorkerLost):
            self._working = False
            WORKERS_LOST.inc()
            log("worker died", logging.WARNING, job=self._lease.job_id, cause=str(error))
            outcomes.retry(self._lease, self._claim.crashes + 1, str(error))
        elif isinstance(error, RunAgain | Outdated | Unavailable):
            outcomes.retry(self._lease)
        elif not isinstance(error, LeaseLost):
            outcomes.fail(self._lease, as_refusal(error))

    def run(self) -> None:
        task = None
        try:
            try:
                task = self._task()
                task.scratch.mkdir()
                self._conclude(task, self._relay(task))
            except Exception as error:
                self._settle(error)
        except (LeaseLost, NotFound, Unavailable):
            pass  # someone else has the job, or will when its lease expires
        except Exception as error:
            self._context.feed.changed(self._lease.job_id, trouble=as_refusal(error))
        finally:
            if task:
                self._wind_down(task)
