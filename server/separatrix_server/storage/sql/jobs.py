"""The job queue and each job's log."""

import time
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, Text, bindparam, delete, func, insert, or_, select, update

from separatrix.v1.storage_pb2 import IterationBatch
from separatrix.v1.training_pb2 import JOB_STATE_QUEUED, JOB_STATE_RUNNING, Iteration, Job
from separatrix_server.errors import NotFound, quoted
from separatrix_server.storage.directory import is_id
from separatrix_server.storage.references import LIVE
from separatrix_server.storage.sql.pages import Page, PageRequest, page_by_key
from separatrix_server.storage.sql.schema import events, jobs, requests, samples
from separatrix_server.storage.sql.selection import JOBS, selected_page

UNFINISHED = QUEUED, RUNNING = JOB_STATE_QUEUED, JOB_STATE_RUNNING

# Statements on the path of every fit are built once: building one costs more than running it.
_ID = bindparam("of", type_=Text)
_GET = select(jobs).where(jobs.c.id == _ID)
_BY_REQUEST = select(jobs).where(jobs.c.request_id == _ID)
_LAST_NUMBER = select(func.max(jobs.c.number))
_COUNT = select(func.count()).where(jobs.c.state == bindparam("state"))
_REQUEST = select(requests.c.request).where(requests.c.job_id == _ID)
_DROP_REQUEST = delete(requests).where(requests.c.job_id == _ID)
_DROP_SAMPLE = delete(samples).where(samples.c.job_id == _ID)
_CHANGE = update(jobs).where(jobs.c.id == _ID)
_CHANGE_IF_HELD = _CHANGE.where(jobs.c.state == RUNNING, jobs.c.attempt == bindparam("holder"))
_other = jobs.alias()
# Not correlated by name, which would read a name's whole history for each queued update.
_first_updates = (
    select(func.min(_other.c.number))
    .where(_other.c.is_update, or_(_other.c.state == QUEUED, _other.c.state == RUNNING))
    .group_by(_other.c.name)
)
_NEXT = (
    select(jobs)
    .where(jobs.c.state == QUEUED, ~jobs.c.is_update | jobs.c.number.in_(_first_updates))
    .order_by(jobs.c.number)
    .limit(1)
)
_NEXT_SMALL = _NEXT.where(jobs.c.memory == 0)
_MEMORY_IN_USE = (
    select(jobs.c.id, jobs.c.memory)
    .where(jobs.c.state == RUNNING, jobs.c.memory > 0, jobs.c.machine == bindparam("machine"))
    .order_by(jobs.c.started)
)
_EVENTS = (
    select(events.c.batch)
    .where(events.c.job_id == _ID, events.c.last_sequence > bindparam("after"))
    .order_by(events.c.last_sequence)
    .limit(16)  # batches for one read
)


class Lease(NamedTuple):
    """The right of one attempt to write. It is lost when the job ends or is taken over."""

    job_id: str
    attempt: int


class LeaseLost(Exception):
    """The job has ended, or a later attempt has taken it over."""


class Claim(NamedTuple):
    """A job that a runner has taken from the queue."""

    job: Job
    request: bytes
    crashes: int
    memory: int

    @property
    def lease(self) -> Lease:
        return Lease(self.job.id, self.job.attempt)


class Machine(NamedTuple):
    """Where jobs run, and the memory that they share there."""

    name: str
    memory: int


class Earlier(NamedTuple):
    """A job that a request started, with what tells a repeat from another request."""

    job: Job
    fingerprint: str
    dataset_id: str | None


class Status(NamedTuple):
    """What changes as a job runs."""

    state: int
    attempt: int
    last_sequence: int
    stop_and_keep: bool


class Batch(NamedTuple):
    last_sequence: int
    serialized: bytes  # IterationBatch


def _job(row: Any) -> Job:
    job = Job.FromString(row.record)
    job.state, job.attempt, job.last_sequence = row.state, row.attempt, row.last_sequence
    for stamp, seconds in ((job.start_time, row.started), (job.end_time, row.ended)):
        if seconds:
            stamp.FromNanoseconds(int(seconds * 1e9))
    return job


def get(sql: Connection, job_id: str) -> Job:
    row = sql.execute(_GET, {"of": job_id}).first() if is_id(job_id) else None
    if row is None:
        raise NotFound(f"there is no job {quoted(job_id)}", "JOB_NOT_FOUND")
    return _job(row)


def earlier(sql: Connection, request_id: str) -> Earlier | None:
    """The job that a request with this id has already started."""
    row = sql.execute(_BY_REQUEST, {"of": request_id}).first() if request_id else None
    return Earlier(_job(row), row.fingerprint, row.dataset_id) if row else None


def count(sql: Connection, state: int) -> int:
    return sql.scalar(_COUNT, {"state": state}) or 0


def running(sql: Connection) -> dict[int, Job]:
    """The running jobs by their numbers, in the order of arrival."""
    rows = sql.execute(select(jobs).where(jobs.c.state == RUNNING).order_by(jobs.c.number))
    return {row.number: _job(row) for row in rows}


def enqueue(
    sql: Connection, job: Job, request: Any, fingerprint: str, memory: int = 0, alias: str = LIVE
) -> None:
    row = {
        "id": job.id,
        "number": (sql.scalar(_LAST_NUMBER) or 0) + 1,
        "name": job.name,
        "request_id": request.request_id or None,
        "fingerprint": fingerprint,
        "is_update": job.update,
        "dataset_id": request.dataset_id or None,
        "state": QUEUED,
        "memory": memory,
        "alias": alias,
        "stop_and_keep": False,
        "record": job.SerializeToString(),
    }
    zeros = dict.fromkeys(("attempt", "crashes", "lease_until", "last_sequence"), 0)
    sql.execute(insert(jobs), row | zeros)
    sql.execute(insert(requests), {"job_id": job.id, "request": request.SerializeToString()})


def memory_in_use(sql: Connection, machine: str) -> dict[str, int]:
    """The memory of each job that runs on a machine, in the order in which they started."""
    return {row.id: row.memory for row in sql.execute(_MEMORY_IN_USE, {"machine": machine})}


def _next(sql: Connection, machine: Machine | None) -> Any:
    """The oldest queued job, but no update that another of its name is ahead of.

    While that one waits for memory, only those that need none may pass it.
    """
    row = sql.execute(_NEXT).first()
    if row and row.memory and machine:
        in_use = sum(memory_in_use(sql, machine.name).values())
        if in_use and in_use + row.memory > machine.memory:
            return sql.execute(_NEXT_SMALL).first()
    return row


def any_claimable(sql: Connection, machine: Machine | None) -> bool:
    return _next(sql, machine) is not None


def claim(sql: Connection, lease_seconds: float, machine: Machine | None = None) -> Claim | None:
    row = _next(sql, machine)
    if row is None:
        return None
    job, now = _job(row), time.time()
    job.state, job.attempt = RUNNING, job.attempt + 1
    change = {"state": RUNNING, "attempt": job.attempt, "lease_until": now + lease_seconds}
    sql.execute(
        _CHANGE, {"of": job.id, "started": now, "machine": machine and machine.name} | change
    )
    request = sql.execute(_REQUEST, {"of": job.id}).scalar_one()
    return Claim(job, request, row.crashes, row.memory)


def hold(sql: Connection, lease: Lease, **change: object) -> None:
    """Change a running job's row, or raise LeaseLost."""
    key = {"of": lease.job_id, "holder": lease.attempt}
    if not sql.execute(_CHANGE_IF_HELD, key | change).rowcount:
        raise LeaseLost


def check_lease(sql: Connection, lease: Lease) -> None:
    """Raise LeaseLost, or else lock the job's row until the transaction ends."""
    hold(sql, lease, attempt=lease.attempt)


def append(sql: Connection, lease: Lease, batch: Batch) -> None:
    hold(sql, lease, last_sequence=batch.last_sequence)
    row = {"job_id": lease.job_id, "last_sequence": batch.last_sequence, "batch": batch.serialized}
    sql.execute(insert(events), row)


def keep_sample(sql: Connection, lease: Lease, sample: bytes) -> None:
    check_lease(sql, lease)
    sql.execute(_DROP_SAMPLE, {"of": lease.job_id})
    sql.execute(insert(samples), {"job_id": lease.job_id, "sample": sample})


def sample_of(sql: Connection, job_id: str) -> bytes | None:
    return sql.scalar(select(samples.c.sample).where(samples.c.job_id == job_id))


def ask_to_stop(sql: Connection, job_id: str) -> None:
    sql.execute(_CHANGE, {"of": job_id, "stop_and_keep": True})


def end(sql: Connection, job: Job) -> str | None:
    """Store the job's outcome and drop its rows. Returns the data set that it used."""
    ended = {"state": job.state, "ended": time.time(), "record": job.SerializeToString()}
    sql.execute(_DROP_REQUEST, {"of": job.id})
    return sql.scalar(_CHANGE.returning(jobs.c.dataset_id), {"of": job.id} | ended)


def forget(sql: Connection, job_ids: Collection[str]) -> None:
    if job_ids:
        sql.execute(delete(jobs).where(jobs.c.id == _ID), [{"of": each} for each in job_ids])


def extend_leases(sql: Connection, seconds: float) -> None:
    later = jobs.c.lease_until + seconds
    sql.execute(update(jobs).where(jobs.c.state == RUNNING).values(lease_until=later))


def expired(sql: Connection, now: float) -> list[Lease]:
    query = select(jobs.c.id, jobs.c.attempt).where(jobs.c.state == RUNNING)
    return [Lease(*row) for row in sql.execute(query.where(jobs.c.lease_until < now))]


def unfinished_ids(sql: Connection) -> set[str]:
    return set(sql.scalars(select(jobs.c.id).where(jobs.c.state.in_(UNFINISHED))))


def ended_before(sql: Connection, name: str, moment: float) -> list[str]:
    query = select(jobs.c.id).where(jobs.c.ended < moment)
    return list(sql.scalars(query.where(jobs.c.name == name) if name else query))


def statuses(sql: Connection, job_ids: Collection[str]) -> dict[str, Status]:
    query = select(jobs.c.id, *jobs.c[Status._fields]).where(jobs.c.id.in_(job_ids))
    return {row[0]: Status(*row[1:]) for row in sql.execute(query)}


def events_after(sql: Connection, job_id: str, after: int) -> list[Iteration]:
    """Some of the events that follow a sequence number, in order; none if there are no more."""
    batches = sql.scalars(_EVENTS, {"of": job_id, "after": after})
    # Joined messages parse as one whose repeated fields are joined.
    found = IterationBatch.FromString(b"".join(batches)).iterations
    # The first batch may start at or before the sequence number.
    return found[max(0, after + 1 - found[0].sequence) :] if found else []


def list_jobs(sql: Connection, name: str, state: int, page: PageRequest) -> Page[Job]:
    query = select(jobs)
    if name:
        query = query.where(jobs.c.name == name)
    if state:
        query = query.where(jobs.c.state == state)
    if page.selection is not None:
        return selected_page(sql, query, jobs.c.number, _job, JOBS, page)
    return page_by_key(sql, query, jobs.c.number, _job, page, descending=True)
