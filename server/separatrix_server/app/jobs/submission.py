"""Accepts, refuses and cancels jobs."""

import hashlib
from collections.abc import Callable, Collection
from copy import copy
from typing import NamedTuple, TypeVar

from separatrix.table import Table
from separatrix.v1.training_pb2 import (
    JOB_STATE_CANCELLED,
    JOB_STATE_FAILED,
    JOB_STATE_QUEUED,
    JOB_STATE_RUNNING,
    Job,
    JobState,
    Promotion,
    TrainRequest,
    UpdateRequest,
)
from separatrix.wire.labels import CodedLabels, decode_labels
from separatrix_server.app.budget import Caller
from separatrix_server.app.jobs import fit_memory
from separatrix_server.app.jobs.feed import JobFeed
from separatrix_server.app.jobs.forecast import Forecast
from separatrix_server.app.jobs.outcomes import Outcomes
from separatrix_server.app.registry.promotion import Intent, Promoter
from separatrix_server.app.uploads import Uploads, check_labels, check_room, check_shape
from separatrix_server.errors import CODES, AlreadyExists, Cancelled, InvalidInput, OverLimit
from separatrix_server.features.sentences.parts import require_extra
from separatrix_server.learning.contract import Shape
from separatrix_server.logs import log
from separatrix_server.numerics.arrays import Array
from separatrix_server.settings import Settings
from separatrix_server.storage import waiting
from separatrix_server.storage.directory import new_id
from separatrix_server.storage.examples import decode_examples
from separatrix_server.storage.references import check_name, parse_reference
from separatrix_server.storage.sql import datasets, encoders, jobs, versions
from separatrix_server.storage.sql.pages import Page, PageRequest
from separatrix_server.storage.store import Store
from separatrix_server.training.metric_choice import check_scorable, with_metric
from separatrix_server.training.preparation import shape_of
from separatrix_server.training.recipe import (
    AUTO,
    Recipe,
    inherited_recipe,
    known_word,
    requested_recipe,
    validation_share,
)
from separatrix_server.training.search.grid import grid_recipes
from separatrix_server.training.sentences import encoder_names, encoding_bytes
from separatrix_server.training.stages.rules import (
    check_decisions,
    check_update,
    requested_decisions,
)
from separatrix_server.training.targets import NO_CLASSES, Targets, settle_targets

Request = TypeVar("Request", TrainRequest, UpdateRequest)

_INLINE_BYTES = 2**20  # more than this is stored as a data set, not in the database
_LIGHT_ROWS = 50_000  # whose labels take about a millisecond to check
_BYTES_FOR_EACH_LABEL = 32  # while they are checked: class indices, weights and a sorted copy
_KINDS = {code: kind for kind, code in CODES.items()}


class _Data(NamedTuple):
    """What the checks need of a request's rows."""

    labels: CodedLabels
    weights: Array | None
    shape: Shape  # a guess for a table, whose features are not yet known
    table: Callable[[], Table] | None  # gives a table's first rows; None for a matrix


def _fingerprint(request: TrainRequest | UpdateRequest) -> str:
    """A digest of what is asked. Waiting or not, and a data set's id, are no part of that."""
    if not request.request_id:
        return ""
    if len(request.request_id) > 128 or not request.request_id.isprintable():
        raise InvalidInput("request_id must be at most 128 printable characters")
    asked = copy(request)
    asked.ClearField("detach")
    asked.ClearField("dataset_id")
    payload = asked.DESCRIPTOR.name.encode() + asked.SerializeToString(deterministic=True)
    return hashlib.sha256(payload).hexdigest()


def _repeat(earlier: jobs.Earlier, same_payload: bool) -> Job:
    if not same_payload:
        raise AlreadyExists(
            f"this request_id already started job {earlier.job.id}, with another payload",
            "REQUEST_ID_REUSED",
        )
    return earlier.job


class Training:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        uploads: Uploads,
        feed: JobFeed,
        outcomes: Outcomes,
        promoter: Promoter,
        wake_a_worker: Callable[[], None],
    ) -> None:
        self._database, self._directory, self._settings = store.database, store.directory, settings
        self._uploads, self._feed, self._outcomes = uploads, feed, outcomes
        self._promoter, self._wake_a_worker = promoter, wake_a_worker

    def result(self, job_id: str, caller: Caller) -> Job:
        """Wait for a job, and raise unless it has a model."""
        job = self._feed.wait(job_id, caller)
        if job.state == JOB_STATE_CANCELLED:
            raise Cancelled(f"job {job.id} was cancelled")
        if job.state == JOB_STATE_FAILED:
            kind = _KINDS[job.failure.code]
            if kind is InvalidInput and not job.last_sequence:
                # Bad input that only the worker could see leaves no more behind than any other.
                with self._database.write() as sql:
                    jobs.forget(sql, [job.id])
            raise kind(job.failure.message, job.failure.reason)
        return job

    def submit(self, request: Request, caller: Caller) -> Job:
        fingerprint = _fingerprint(request)
        if not (request.HasField("data") or request.dataset_id):
            raise InvalidInput("the request has no rows: set `data` or `dataset_id`")
        if request.request_id:  # a repeat's data set, or the model that it updated, may be gone
            with self._database.read() as sql:
                earlier = jobs.earlier(sql, request.request_id)
            if earlier and request.dataset_id in ("", earlier.dataset_id):
                return _repeat(earlier, earlier.fingerprint.startswith(fingerprint))
        caller_has_id = bool(request.dataset_id)
        if request.data.ByteSize() > _INLINE_BYTES:
            request.dataset_id = self._uploads.upload([request.data], single_use=True).dataset_id
        if request.HasField("data"):
            rows, labels, weights = decode_examples(request.data)
            shape = shape_of(rows, 0)
            check_shape(self._settings, shape.rows, shape.features, shape.stored_bytes)
            table = (lambda: rows) if isinstance(rows, Table) else None
            return self._accept(request, _Data(labels, weights, shape, table), fingerprint)
        with self._uploads.use(request.dataset_id, caller_has_id) as stored:
            if (count := stored.labels.rows) > _LIGHT_ROWS:
                caller.reserve(_BYTES_FOR_EACH_LABEL * count)
            width = stored.width or max(1, stored.size // (8 * count))
            shape = Shape(count, width, 0, stored.size, stored.form == "sparse")
            table = stored.first_chunk if stored.form == "table" else None
            data = _Data(stored.labels, stored.weights, shape, table)
            return self._accept(request, data, fingerprint + stored.digest)

    def _targets(self, request: Request, data: _Data, recipe: Recipe, inherited: Array) -> Targets:
        """Check what Train and Update have in common."""
        known_word(Promotion, request.promote, "promote")
        validation_share(request)
        targets = settle_targets(
            data.labels, data.weights, recipe.target, request, self._settings.max_classes, inherited
        )
        check_labels(set(targets.classes.tolist()) - set(inherited.tolist()))
        return targets

    def _check_train(self, request: TrainRequest, data: _Data) -> tuple[Job, int]:
        """Refuse what can be refused without a worker. Returns the job and its fit's memory."""
        name, recipe = check_name(request.name), requested_recipe(request)
        targets = self._targets(request, data, recipe, NO_CLASSES)
        check_decisions(requested_decisions(request), targets.classes)
        shape = data.shape._replace(classes=len(targets.classes))
        grid = grid_recipes(recipe, request)
        candidates = grid.values() or [recipe]
        check_scorable(with_metric(targets, recipe.target, request, None).metric, candidates)
        if recipe.name != AUTO and not data.table:
            recipe.check(shape, self._settings.max_fit_bytes)
        if Intent.of(request).is_guarded:
            forecast = Forecast(recipe, candidates, targets.classes, shape, data.table)
            with self._database.read() as sql:
                self._promoter.guard_ahead(sql, name, forecast.record)
        memory = fit_memory.estimate(recipe, shape, bool(data.table), bool(grid))
        memory += self._encoder_memory(encoder_names(request), shape.rows)
        return Job(name=name, algorithm=recipe.message), memory

    def _check_update(self, request: UpdateRequest, data: _Data) -> tuple[Job, int]:
        with self._database.read() as sql:
            parent = versions.find(sql, parse_reference(request.model)).record
        recipe = inherited_recipe(parent)
        targets = self._targets(request, data, recipe, decode_labels(parent.classes))
        check_update(parent, targets.classes)
        check_scorable(with_metric(targets, recipe.target, request, parent).metric, [recipe])
        shape = data.shape._replace(classes=len(targets.classes))
        memory = fit_memory.estimate(recipe, shape, bool(data.table), searching=False)
        memory += self._encoder_memory(parent.encoders, shape.rows)
        return Job(name=parent.name, algorithm=recipe.message, update=True), memory

    def _encoder_memory(self, names: Collection[str], rows: int) -> int:
        """What a fit's sentence encoders take. One that is unknown, or cannot run, is refused."""
        if not names:
            return 0
        require_extra()
        with self._database.read() as sql:
            found = [encoders.find(sql, name) for name in sorted(names)]
        return sum(encoding_bytes(info.size_bytes, rows * info.dimensions) for info in found)

    def _accept(self, request: Request, data: _Data, fingerprint: str) -> Job:
        if isinstance(request, TrainRequest):
            job, needed = self._check_train(request, data)
        else:
            job, needed = self._check_update(request, data)
        job.id, job.state, job.rows = new_id(), JOB_STATE_QUEUED, data.labels.rows
        job.create_time.GetCurrentTime()
        memory = fit_memory.counted(self._settings, needed)
        with self._database.write() as sql:
            if earlier := jobs.earlier(sql, request.request_id):
                return _repeat(earlier, earlier.fingerprint == fingerprint)
            if jobs.count(sql, JOB_STATE_QUEUED) >= (most := self._settings.max_queued_jobs):
                raise OverLimit(
                    f"{most:,} jobs are already queued (SEPARATRIX_MAX_QUEUED_JOBS); "
                    "try again when some have ended",
                    "QUEUE_FULL",
                )
            check_room(self._settings, datasets.stored_bytes(sql))
            if request.dataset_id:
                datasets.touch(sql, request.dataset_id)
            jobs.enqueue(sql, job, request, fingerprint, memory, Intent.of(request).alias)
            encoders.note_job(sql, job.id, encoder_names(request))
            waiting.mark(self._directory, job.id, waiting.SUBMITTER)
        self._wake_a_worker()
        log("job queued", job=job.id, model=job.name, rows=job.rows)
        return job

    def get(self, job_id: str) -> Job:
        with self._database.read() as sql:
            job = jobs.get(sql, job_id)
        if job.state not in jobs.UNFINISHED:
            waiting.unmark(self._directory, job_id, waiting.SUBMITTER)
        return job

    def list_jobs(self, name: str, state: int, page: PageRequest) -> Page[Job]:
        known_word(JobState, state, "state")
        with self._database.read() as sql:
            return jobs.list_jobs(sql, name and check_name(name), state, page)

    def cancel(self, job_id: str, keep: bool) -> None:
        """A plain cancel ends the job at once. With `keep`, its worker ends it shortly."""
        with self._database.write() as sql:
            keeping = keep and jobs.get(sql, job_id).state == JOB_STATE_RUNNING
            if keeping:
                jobs.ask_to_stop(sql, job_id)
        if not keeping:
            self._outcomes.cancel(job_id)
