"""How a job ends, or goes back to the queue: the rules of retries."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.training_pb2 import (
    JOB_STATE_CANCELLED,
    JOB_STATE_FAILED,
    JOB_STATE_QUEUED,
    JOB_STATE_SUCCEEDED,
    Failure,
    Job,
    JobState,
)
from separatrix.wire.enums import enum_word
from separatrix_server.app.jobs.feed import JobFeed
from separatrix_server.app.metrics import JOBS_ENDED
from separatrix_server.app.model_cache import ModelCache
from separatrix_server.app.registry.promotion import Intent, Promoter
from separatrix_server.app.uploads import check_room
from separatrix_server.errors import Cancelled, Refusal, code_of
from separatrix_server.logs import log
from separatrix_server.settings import Settings
from separatrix_server.storage.directory import remove
from separatrix_server.storage.sql import datasets, jobs
from separatrix_server.storage.sql.jobs import UNFINISHED, Lease
from separatrix_server.storage.store import Store
from separatrix_server.training.task import Progress, SavedVersion

MOST_CRASHES = 3
# Servers also die for reasons that are not the job's, but no job may take them down for ever.
_MOST_ATTEMPTS = 100


class RunAgain(Exception):
    """The attempt is given up through no fault of the job's, which goes back to the queue."""


def store_progress(sql: Connection, lease: Lease, progress: Progress) -> None:
    for batch in progress.batches:
        jobs.append(sql, lease, batch)
    if progress.sample:
        jobs.keep_sample(sql, lease, progress.sample)


def _mark_failed(job: Job, refusal: Refusal) -> None:
    if isinstance(refusal, Cancelled):
        job.state = JOB_STATE_CANCELLED
    else:
        job.state = JOB_STATE_FAILED
        failure = Failure(code=code_of(refusal), reason=refusal.reason, message=str(refusal)[:2000])
        job.failure.CopyFrom(failure)


class Outcomes:
    def __init__(
        self, store: Store, settings: Settings, cache: ModelCache, feed: JobFeed, promoter: Promoter
    ) -> None:
        self._store, self._settings, self._cache, self._feed = store, settings, cache, feed
        self._promoter = promoter

    @contextmanager
    def _changing(
        self, job_id: str, lease: Lease | None, urgent: bool = True
    ) -> Iterator[tuple[Connection, Job]]:
        """Store the job if the block ends it, and tell whoever needs to know."""
        with self._store.database.write(urgent=urgent) as sql:
            if lease:
                jobs.check_lease(sql, lease)
            job = jobs.get(sql, job_id)
            was_unfinished = job.state in UNFINISHED
            yield sql, job
            ended = was_unfinished and job.state not in UNFINISHED
            dataset_id = jobs.end(sql, job) if ended else None
            spent = dataset_id and datasets.release(sql, dataset_id)
        try:
            if ended and job.HasField("model"):
                self._cache.refresh(job.name)
        finally:
            self._feed.changed(job_id)
        # This ends the attempt's fit wherever it runs, even if its own server has died.
        remove(self._store.directory.attempt(job_id, job.attempt))
        if dataset_id and spent:
            remove(self._store.directory.datasets / dataset_id)
        if ended:
            state = enum_word(JobState.DESCRIPTOR, job.state)
            JOBS_ENDED.labels(state).inc()
            details = {"version": job.model.version, "reason": job.failure.reason}
            log(
                f"job {state}",
                job=job_id,
                model=job.name,
                **{k: v for k, v in details.items() if v},
            )

    def succeed(
        self,
        lease: Lease,
        progress: Progress,
        fitted: SavedVersion,
        *,
        intent: Intent,
        parent_version: int,
        premise: int | None,
    ) -> None:
        """Store the version. `premise` is as in `Promoter.add_fitted`."""
        with self._changing(lease.job_id, lease, urgent=False) as (sql, job):
            record = ModelVersion.FromString(fitted.record)
            record.job_id, record.parent_version = job.id, parent_version
            check_room(self._settings, datasets.stored_bytes(sql) + fitted.file.size)
            store_progress(sql, lease, progress)
            if fitted.comparison is not None:
                job.comparison.ParseFromString(fitted.comparison)
            if refusal := self._promoter.add_fitted(sql, job, record, fitted.file, intent, premise):
                _mark_failed(job, refusal)
            else:
                job.state = JOB_STATE_SUCCEEDED
                job.model.CopyFrom(record)

    def fail(self, lease: Lease, refusal: Refusal, progress: Progress | None = None) -> None:
        with self._changing(lease.job_id, lease) as (sql, job):
            if progress:
                store_progress(sql, lease, progress)
            _mark_failed(job, refusal)

    def cancel(self, job_id: str) -> None:
        with self._changing(job_id, None) as (_, job):
            if job.state in UNFINISHED:
                job.state = JOB_STATE_CANCELLED

    def retry(self, lease: Lease, crashes: int | None = None, cause: str = "") -> None:
        """Queue the job again. After a worker's death, `crashes` counts those so far."""
        with self._changing(lease.job_id, lease) as (sql, job):
            if jobs.statuses(sql, [job.id])[job.id].stop_and_keep:
                job.state = JOB_STATE_CANCELLED  # the model to keep went with the attempt
            elif crashes is not None and crashes >= MOST_CRASHES:
                message = f"the job's worker died {crashes} times; the last time: {cause}"
                _mark_failed(job, Refusal(message, "WORKER_CRASHED"))
            elif job.attempt >= _MOST_ATTEMPTS:
                message = f"the job was interrupted {job.attempt} times"
                _mark_failed(job, Refusal(message, "TOO_MANY_ATTEMPTS"))
            else:
                counted = {} if crashes is None else {"crashes": crashes}
                jobs.hold(sql, lease, state=JOB_STATE_QUEUED, **counted)
                log("job queued again", job=job.id, model=job.name, attempt=job.attempt)

    def recover(self, everything: bool = False) -> None:
        """Queue again the jobs whose server has died: those with an expired lease, or all."""
        with self._store.database.read() as sql:
            leases = jobs.expired(sql, float("inf") if everything else time.time())
        for lease in leases:
            with suppress(jobs.LeaseLost):
                self.retry(lease)
