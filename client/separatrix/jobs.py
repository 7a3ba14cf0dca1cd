"""Handles on jobs. A handle holds an id, and what was last heard of the job."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self, TypeAlias

from separatrix.errors import Cancelled, FailedPrecondition, error_for
from separatrix.model import Model
from separatrix.progress import Progress, reporter
from separatrix.results import Comparison, Failure, Iteration, Result, optional, time_of
from separatrix.retries import Retry
from separatrix.session import Session
from separatrix.settings import Settings
from separatrix.transport import blocking, iterate_sync
from separatrix.v1 import training_pb2
from separatrix.warnings import warn_not_live
from separatrix.wire.enums import enum_word
from separatrix.wire.params import decode_algorithm

Recording: TypeAlias = tuple[training_pb2.Job, list[training_pb2.Iteration], str]


@dataclass(frozen=True)
class JobStatus(Result):
    """A job at one moment. `state` is queued, running, succeeded, failed or cancelled."""

    id: str
    name: str
    state: str
    algorithm: str
    params: dict[str, Any]
    update: bool
    rows: int
    attempt: int
    last_sequence: int
    create_time: datetime | None
    start_time: datetime | None
    end_time: datetime | None
    model: Model | None
    promoted: bool
    held_back: str | None  # why its version did not go live, though that was asked
    comparison: Comparison | None
    failure: Failure | None

    @property
    def ended(self) -> bool:
        return self.state not in ("queued", "running")

    @classmethod
    def decode(cls, job: training_pb2.Job, settings: Settings) -> Self:
        algorithm, params = decode_algorithm(job.algorithm)
        failure = optional(job, "failure")
        return cls(
            id=job.id,
            name=job.name,
            state=enum_word(training_pb2.JobState.DESCRIPTOR, job.state),
            algorithm=algorithm,
            params=params,
            update=job.update,
            rows=job.rows,
            attempt=job.attempt,
            last_sequence=job.last_sequence,
            create_time=time_of(job, "create_time"),
            start_time=time_of(job, "start_time"),
            end_time=time_of(job, "end_time"),
            model=Model.of_job(job, settings),
            promoted=job.promoted,
            held_back=job.held_back or None,
            comparison=Comparison.of_job(job),
            failure=failure and Failure(failure.code, failure.reason, failure.message),
        )


def wait_limit(timeout: float | None) -> float:
    """Waiting for a fit is the one thing that has no default deadline."""
    return math.inf if timeout is None else timeout


class JobHandle(ABC):
    """The attributes that both kinds of job read from their `status`."""

    id: str

    @property
    @abstractmethod
    def status(self) -> JobStatus:
        """All that was last heard of the job."""

    @property
    def name(self) -> str:
        return self.status.name

    @property
    def state(self) -> str:
        return self.status.state

    @property
    def promoted(self) -> bool:
        return self.status.promoted

    @property
    def held_back(self) -> str | None:
        return self.status.held_back

    @property
    def comparison(self) -> Comparison | None:
        return self.status.comparison

    def to_dict(self) -> dict[str, Any]:
        return self.status.to_dict()


class AsyncJob(JobHandle):
    """A job of an `AsyncClient`. Its attributes do no I/O: await it to bring them up to date."""

    def __init__(self, session: Session, job_id: str, progress: Progress = False) -> None:
        self._session, self._progress = session, progress
        self.id = job_id
        self._last: JobStatus | None = None
        self._has_warned = False

    def __repr__(self) -> str:
        last = self._last
        return f"<AsyncJob {self.id}{f' {last.name}, {last.state}' if last else ''}>"

    @classmethod
    def of(cls, session: Session, job: training_pb2.Job, progress: Progress = False) -> Self:
        handle = cls(session, job.id, progress)
        handle._hear(job)
        return handle

    def _hear(self, job: training_pb2.Job) -> JobStatus:
        if job.revision:
            self._session.wrote(job.name, job.revision)
        self._last = JobStatus.decode(job, self._session.settings)
        return self._last

    def _warn_once(self, status: JobStatus) -> None:
        if status.model and status.held_back and not self._has_warned:
            self._has_warned = True
            warn_not_live(status.model.ref, status.held_back)

    @property
    def status(self) -> JobStatus:
        if self._last is None:
            raise FailedPrecondition(f"nothing is known yet of job {self.id}; await it first")
        return self._last

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self.refresh().__await__()
        return self

    async def refresh(self) -> JobStatus:
        """Ask the server for the job's status."""
        reply = await self._session.call("GetJob", training_pb2.GetJobRequest(job_id=self.id))
        return self._hear(reply.job)

    async def _events(self, after: int, timeout: float | None) -> AsyncGenerator[Any, None]:
        def rest() -> training_pb2.StreamIterationsRequest:
            return training_pb2.StreamIterationsRequest(job_id=self.id, after_sequence=after)

        stream = self._session.follow("StreamIterations", rest, wait_limit(timeout))
        async with aclosing(stream) as events:
            async for event in events:
                if event.HasField("outcome"):
                    self._hear(event.outcome)
                else:
                    after = event.iteration.sequence
                yield event

    async def iterations(
        self, after: int = 0, *, timeout: float | None = None
    ) -> AsyncGenerator[Iteration, None]:
        """The events after a sequence number, until the job ends. It reconnects by itself."""
        async with aclosing(self._events(after, timeout)) as events:
            async for event in events:
                if event.HasField("iteration"):
                    yield Iteration.decode(event.iteration)

    async def _wait(self, timeout: float | None) -> JobStatus:
        if self._last and self._last.ended:
            return self._last
        request = training_pb2.GetJobRequest(job_id=self.id, wait=True)
        reply = await self._session.call("GetJob", request, wait_limit(timeout), Retry.FOLLOWS_JOB)
        return self._hear(reply.job)

    async def result(
        self, timeout: float | None = None, *, progress: Progress | None = None
    ) -> Model:
        """Wait for the model. Raises the job's error if it failed or was cancelled."""
        if progress := self._progress if progress is None else progress:
            with reporter(progress) as report:
                async with aclosing(self.iterations(timeout=timeout)) as steps:
                    async for step in steps:
                        report(step)
        status = await self._wait(timeout)
        if status.failure and status.state == "failed":
            raise error_for(status.failure.code, status.failure.message, status.failure.reason)
        if status.model is None:
            raise Cancelled(f"job {self.id} was cancelled", "JOB_CANCELLED")
        self._warn_once(status)
        return status.model

    async def cancel(self, keep: bool = False) -> JobStatus:
        """End the job. With `keep`, the model so far becomes a version."""
        request = training_pb2.CancelJobRequest(job_id=self.id, keep=keep)
        status = self._hear((await self._session.call("CancelJob", request)).job)
        self._warn_once(status)
        return status

    async def _picture_json(self) -> str:
        request = training_pb2.GetPictureRequest(job_id=self.id)
        return (await self._session.call("GetPicture", request)).json

    async def picture(self) -> dict[str, Any]:
        """What the dashboard draws: a sample of the rows and the decision regions."""
        return json.loads(await self._picture_json())

    async def recording(self) -> Recording:
        """Wait for the end, and return the job, its events and its picture as they were sent."""
        *steps, last = [event async for event in self._events(0, None)]
        return last.outcome, [step.iteration for step in steps], await self._picture_json()


class Job(JobHandle):
    """A job of a `Client`: an `AsyncJob` whose methods block."""

    def __init__(self, inner: AsyncJob) -> None:
        self._inner, self.id = inner, inner.id

    def __repr__(self) -> str:
        return repr(self._inner).replace("Async", "", 1)

    @property
    def status(self) -> JobStatus:
        """All that was last heard of the job, asking the server only if that is nothing."""
        return self._inner._last or self.refresh()

    @property
    def state(self) -> str:
        """The state now: this asks the server until the job has ended."""
        last = self._inner._last
        return (last if last and last.ended else self.refresh()).state

    refresh = blocking(AsyncJob.refresh)
    result = blocking(AsyncJob.result)
    cancel = blocking(AsyncJob.cancel)
    picture = blocking(AsyncJob.picture)
    recording = blocking(AsyncJob.recording)

    def iterations(self, after: int = 0, *, timeout: float | None = None) -> Iterator[Iteration]:
        """As `AsyncJob.iterations`."""
        return iterate_sync(self._inner.iterations(after, timeout=timeout))
