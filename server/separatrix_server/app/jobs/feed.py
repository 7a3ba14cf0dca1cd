"""Follows jobs. The database is the truth; this only saves watchers from polling it."""

import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from separatrix.v1.training_pb2 import Iteration, Job
from separatrix_server.app.budget import Caller
from separatrix_server.errors import HungUp, InvalidInput, Refusal, Unavailable
from separatrix_server.storage import waiting
from separatrix_server.storage.directory import new_id
from separatrix_server.storage.sql import jobs
from separatrix_server.storage.sql.jobs import UNFINISHED, Status
from separatrix_server.storage.store import Store

_RECENT_EVENTS = 2_000


class _Watched:
    """What one job's watchers share, so that a hundred cost the database no more than one."""

    def __init__(self) -> None:
        self.callers: dict[Caller, bool] = {}  # whether each wants events, or only the end
        self.lock = threading.Lock()
        self.job: Job | None = None
        self.stale = True
        self.status: Status | None = None
        self.recent: tuple[int, list[Iteration]] = (-1, [])
        self.trouble: Refusal | None = None


class JobFeed:
    def __init__(self, store: Store) -> None:
        self._database, self._directory = store.database, store.directory
        self._id = new_id()
        self._watched: dict[str, _Watched] = {}
        self._lock = threading.Lock()
        self._closed = False

    def changed(self, job_id: str, ended: bool = True, trouble: Refusal | None = None) -> None:
        """Wake a job's watchers, after a commit. `trouble` is a failure that was not stored."""
        if watched := self._watched.get(job_id):
            watched.stale, watched.trouble = True, trouble
            for caller, wants_events in list(watched.callers.items()):
                if ended or wants_events:
                    caller.woken.set()

    def follow_others(self) -> None:
        """Notice the changes that other processes have made."""
        if watching := dict(self._watched):
            with self._database.read() as sql:
                statuses = jobs.statuses(sql, watching)
            for job_id, watched in watching.items():
                status = statuses.get(job_id)
                if status is None or status != watched.status:
                    watched.status = status
                    self.changed(job_id, ended=status is None or status.state not in UNFINISHED)

    def close(self) -> None:
        """End every wait, so that the server can stop."""
        self._closed = True
        for job_id in list(self._watched):
            self.changed(job_id)

    @contextmanager
    def _watching(self, job_id: str, caller: Caller, wants_events: bool) -> Iterator[_Watched]:
        caller.woken.clear()  # which also makes the event, before any other thread can set it
        with self._lock:
            if job_id not in self._watched:
                waiting.take_over(self._directory, job_id, self._id)
            watched = self._watched.setdefault(job_id, _Watched())
            watched.callers[caller] = wants_events
        try:
            yield watched
        finally:
            with self._lock:
                del watched.callers[caller]
                if not watched.callers:
                    del self._watched[job_id]
                    waiting.unmark(self._directory, job_id, self._id)

    def _current(self, job_id: str, watched: _Watched, sure: bool) -> Job:
        with watched.lock:
            if sure or watched.stale or watched.job is None:
                watched.stale, watched.job = False, None
                with self._database.read() as sql:
                    watched.job = jobs.get(sql, job_id)
            return watched.job

    def _events(self, job_id: str, watched: _Watched, after: int) -> list[Iteration]:
        with watched.lock:
            start, events = watched.recent
            if start <= after < start + len(events):
                return events[after - start :]
            with self._database.read() as sql:
                found = jobs.events_after(sql, job_id, after)
            if not found:  # the job was deleted meanwhile
                watched.stale = True
            elif after == start + len(events) and len(events) < _RECENT_EVENTS:
                watched.recent = start, events + found
            else:
                watched.recent = after, found
            return found

    def follow(
        self, job_id: str, caller: Caller, after: int | None = None
    ) -> Generator[list[Iteration] | Job, None, None]:
        """The events after a sequence number (none for None), and then the ended job."""
        if after is not None and after < 0:
            raise InvalidInput(f"after_sequence may not be negative, and is {after}")
        with self._watching(job_id, caller, after is not None) as watched:
            first = True
            while True:
                caller.woken.clear()
                if caller.gone:
                    return
                job, first = self._current(job_id, watched, first), False
                if after is not None and after < job.last_sequence:
                    if events := self._events(job_id, watched, after):
                        after = events[-1].sequence
                        yield events
                elif job.state not in UNFINISHED:
                    yield job
                    return
                elif watched.trouble and after is None:
                    raise watched.trouble
                elif self._closed:
                    raise Unavailable("the server is stopping; the job is kept", "STOPPING")
                else:
                    caller.woken.wait()

    def wait(self, job_id: str, caller: Caller) -> Job:
        for job in self.follow(job_id, caller):
            if isinstance(job, Job):
                return job
        raise HungUp()
