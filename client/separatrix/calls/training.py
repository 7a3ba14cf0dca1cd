"""Fits and their jobs."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, Unpack

from separatrix.calls.datasets import DatasetCalls
from separatrix.errors import as_invalid_argument
from separatrix.jobs import AsyncJob, JobHandle, wait_limit
from separatrix.model import Model, ModelRef, reference
from separatrix.options import (
    RuleOption,
    TrainOptions,
    UpdateOptions,
    assign,
    own_validation,
    promotion_word,
    train_request,
    update_request,
)
from separatrix.retries import Retry
from separatrix.v1.data_pb2 import COLUMN_TYPE_TEXT
from separatrix.v1.training_pb2 import ListJobsRequest, ReviseRequest, TrainRequest, UpdateRequest
from separatrix.warnings import warn_not_live
from separatrix.wire.decisions import write_rule
from separatrix.wire.frames import plain_text_name
from separatrix.wire.labels import encode_labels

Handle = TypeVar("Handle", bound=JobHandle)


class TrainingCalls(DatasetCalls, Generic[Handle]):
    _handle: Callable[[AsyncJob], Handle]  # makes the kind of job that the client returns

    async def _start(
        self,
        request: TrainRequest | UpdateRequest,
        X: Any,
        y: Any,
        options: UpdateOptions,
        wait: bool,
    ) -> AsyncJob:
        """With `wait` and no progress to show, the one call also waits for the model."""
        progress, timeout = options.get("progress", False), options.get("timeout")
        request.detach = bool(progress) or not wait
        weights, held = options.get("sample_weight"), own_validation(options)
        async with self._attach(request, X, y, weights, timeout, held) as rows:
            method = "Update"
            if isinstance(request, TrainRequest):
                method = "Train"
                if not request.columns and (name := plain_text_name(X)):
                    request.columns[name] = COLUMN_TYPE_TEXT  # however short the strings are
                if rows.classes and not request.HasField("classes"):
                    with as_invalid_argument:
                        request.classes.CopyFrom(encode_labels(rows.classes, "the categories of y"))
            limit = (
                self._session.allow(timeout, rows.chunks) if request.detach else wait_limit(timeout)
            )
            reply = await self._session.call(method, request, limit, Retry.STARTS_JOB)
        return AsyncJob.of(self._session, reply.job, progress)

    async def train(
        self,
        name: str,
        X: Any,
        y: Any = None,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
        **options: Unpack[TrainOptions],
    ) -> Model:
        """Fit a new version of `name` and wait for it. The default algorithm is logistic.

        X is a list, an array, a sparse matrix, a table or an uploaded `Dataset`, of any size.
        y holds a label for each row, or names a column of X.
        """
        with as_invalid_argument:
            request = train_request(name, algorithm, params, options)
        job = await self._start(request, X, y, options, wait=True)
        return await job.result(options.get("timeout"))

    async def submit(
        self,
        name: str,
        X: Any,
        y: Any = None,
        algorithm: str | None = None,
        params: Mapping[str, Any] | None = None,
        **options: Unpack[TrainOptions],
    ) -> Handle:
        """As `train`, but return the job as soon as it is stored."""
        with as_invalid_argument:
            request = train_request(name, algorithm, params, options)
        return self._handle(await self._start(request, X, y, options, wait=False))

    async def update(
        self, model: ModelRef, X: Any, y: Any = None, **options: Unpack[UpdateOptions]
    ) -> Model:
        """Continue a version on new rows, and wait for the child version."""
        with as_invalid_argument:
            request = update_request(reference(model), options)
        job = await self._start(request, X, y, options, wait=True)
        return await job.result(options.get("timeout"))

    async def submit_update(
        self, model: ModelRef, X: Any, y: Any = None, **options: Unpack[UpdateOptions]
    ) -> Handle:
        """As `update`, but return the job as soon as it is stored."""
        with as_invalid_argument:
            request = update_request(reference(model), options)
        return self._handle(await self._start(request, X, y, options, wait=False))

    async def revise(
        self,
        model: ModelRef,
        *,
        decide: RuleOption = None,
        abstain: RuleOption = None,
        calibrate: bool | None = None,
        positive: str | int | bool | None = None,
        promote: str | bool | None = None,
        force: bool = False,
        timeout: float | None = None,
    ) -> Model:
        """A child version with other stages, made at once with no fit and no rows.

        The options are as for `train`. None keeps a stage as it is, and False removes it.
        """
        request = ReviseRequest(model=reference(model))
        with as_invalid_argument:
            assign(request, calibrate=calibrate, promote=promotion_word(promote), force=force)
            write_rule(request.decide, decide, "decide")
            write_rule(request.abstain, abstain, "abstain")
            if positive is not None:
                request.positive.CopyFrom(encode_labels([positive], "positive"))
        reply = await self._session.call("Revise", request, timeout, Retry.UNSENT)
        self._session.wrote(reply.model.name, reply.revision)
        child = Model.decode(reply.model, self._session.settings)
        warn_not_live(child.ref, reply.held_back)
        return child

    def job(self, job_id: str) -> Handle:
        """A handle on a job. Nothing is sent until it is used."""
        return self._handle(AsyncJob(self._session, job_id))

    async def jobs(
        self, name: str | None = None, *, state: str | None = None, limit: int | None = None
    ) -> list[Handle]:
        """The jobs, the newest first; optionally only those of one name or in one state."""
        request = ListJobsRequest()
        with as_invalid_argument:
            assign(request, name=name, state=state)
        jobs = await self._session.pages("ListJobs", request, "jobs", limit)
        return [self._handle(AsyncJob.of(self._session, job)) for job in jobs]
