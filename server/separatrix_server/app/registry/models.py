"""The registry's operations."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from sqlalchemy import Connection

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.registry_pb2 import (
    DeleteModelResponse,
    ListVersionsResponse,
    ModelSummary,
    Move,
    PruneRequest,
    PruneResponse,
)
from separatrix.wire.params import with_defaults
from separatrix_server.app.model_cache import Loaded, ModelCache
from separatrix_server.app.registry import promotion
from separatrix_server.app.registry.encoders import Encoders
from separatrix_server.app.registry.promotion import Added, Intent, Promoter
from separatrix_server.app.uploads import check_room, check_shape
from separatrix_server.errors import (
    InvalidInput,
    NotFound,
    NotPossible,
    OverLimit,
    Refusal,
    byte_count,
)
from separatrix_server.logs import log
from separatrix_server.predictor.files import read_export
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.settings import Settings
from separatrix_server.storage.directory import file_chunks, remove
from separatrix_server.storage.model_files import ModelFile, open_export, save_model
from separatrix_server.storage.references import (
    LIVE,
    Reference,
    check_alias,
    check_name,
    parse_reference,
)
from separatrix_server.storage.sql import (
    datasets,
    encoders,
    files,
    jobs,
    removals,
    rollouts,
    usages,
    versions,
)
from separatrix_server.storage.sql.pages import Page, PageRequest
from separatrix_server.storage.store import Store
from separatrix_server.storage.waiting import awaited_jobs
from separatrix_server.training.targets import check_class_count
from separatrix_server.training.versions import check_description, describe_columns

_MOST_LISTED = 10_000
# How long a deletion waits for a backup's snapshot, before it leaves the rest to a chore.
_READER_SECONDS = 10


def _as_imported(record: ModelVersion, predictor: Predictor) -> None:
    """Drop what belongs to another store, and take the facts from the validated arrays."""
    for field in ("version", "job_id", "parent_version", "aliases"):
        record.ClearField(field)
    record.algorithm.CopyFrom(with_defaults(record.algorithm))
    check_description(record, predictor)
    record.inputs, record.features = predictor.inputs, predictor.features
    record.has_probabilities = predictor.has_probabilities
    del record.columns[:]
    record.columns.extend(describe_columns(predictor.columns))


def _forget_name(sql: Connection, name: str) -> tuple[list[int], list[str]]:
    """Delete all of a name but its versions. Returns those, and its unfinished jobs."""
    ended, unfinished = jobs.ended_before(sql, name, math.inf), promotion.note_deletion(sql, name)
    try:
        numbers = versions.numbers_of(sql, name)
    except NotFound:
        if not (ended or unfinished):  # a name with no version can still have jobs
            raise
        numbers = []
    versions.forget_aliases(sql, name)
    usages.forget(sql, name, before=math.inf)
    jobs.forget(sql, ended)
    return numbers, unfinished


class Models:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        cache: ModelCache,
        promoter: Promoter,
        encoders: Encoders,
    ) -> None:
        self._database, self._directory = store.database, store.directory
        self._store, self._settings, self._cache = store, settings, cache
        self._promoter, self._encoders = promoter, encoders

    def get(self, model: str) -> ModelVersion:
        with self._database.read() as sql:
            return versions.find(sql, parse_reference(model)).record

    def load(self, model: str) -> Loaded:
        """The version that the database names now, which the cache may not yet know."""
        record = self.get(model)
        return self._cache.get(f"{record.name}:{record.version}")

    def numbers(self, name: str) -> list[int]:
        with self._database.read() as sql:
            return versions.numbers_of(sql, name)

    def list_models(self, page: PageRequest) -> Page[ModelSummary]:
        with self._database.read() as sql:
            return versions.list_models(sql, page)

    def list_versions(self, name: str, page: PageRequest) -> ListVersionsResponse:
        with self._database.read() as sql:
            listed, token, total = versions.list_versions(sql, check_name(name), page)
            rollout = rollouts.find(sql, name)
            reply = ListVersionsResponse(
                versions=listed,
                next_page_token=token,
                total_size=total,
                aliases=versions.aliases_of(sql, name),
                rollout=rollout.state() if rollout else None,
            )
            with suppress(NotPossible):
                reply.rollback_version = versions.previous_live(sql, name)
        return reply

    def list_moves(self, name: str, page: PageRequest) -> Page[Move]:
        with self._database.read() as sql:
            return versions.list_moves(sql, check_name(name), page)

    @contextmanager
    def _changing(self, name: str, urgent: bool = True) -> Iterator[Connection]:
        with self._database.write(urgent=urgent) as sql:
            yield sql
        self._cache.refresh(name)

    def _move(
        self, sql: Connection, record: ModelVersion, alias: str, cause: str, expected: int | None
    ) -> tuple[ModelVersion, Move]:
        name, number = record.name, record.version
        move = promotion.move(sql, name, alias, number, cause, expected)
        log("alias moved", model=name, alias=alias, version=number, cause=cause)
        return versions.find(sql, Reference(name, number)).record, move

    def set_alias(
        self, model: str, alias: str = LIVE, expected: int | None = None, force: bool = False
    ) -> tuple[ModelVersion, Move]:
        """Move an alias to a version. With the default alias, this is promotion."""
        target = parse_reference(model)
        cause = "promote" if check_alias(alias) == LIVE else "alias"
        self.load(model)  # an alias must never move to a version that cannot answer
        with self._changing(target.name) as sql:
            record = versions.find(sql, target).record
            if alias == LIVE and not force:
                self._promoter.guard(sql, record)
            return self._move(sql, record, alias, cause, expected)

    def rollback(self, name: str, expected: int | None = None) -> tuple[ModelVersion, Move, str]:
        """Return to the earlier live version, with a warning if it does not suit the callers."""
        with self._database.read() as sql:
            number = promotion.rollback_target(sql, check_name(name))
        self._cache.get(f"{name}:{number}")  # as in `set_alias`
        with self._changing(name) as sql:
            target = Reference(name, promotion.rollback_target(sql, name))
            record = versions.find(sql, target).record
            warning = self._promoter.harm(sql, record)
            return *self._move(sql, record, LIVE, "rollback", expected), warning

    def delete_alias(self, name: str, alias: str) -> Move:
        if check_alias(alias) == LIVE:
            raise NotPossible("the live alias cannot be removed; promote another version instead")
        with self._changing(check_name(name)) as sql:
            versions.find(sql, Reference(name, alias=alias))
            return promotion.move(sql, name, alias, 0, "alias")

    def _erase(self) -> None:
        remove(self._directory.moved_database)  # it holds what the store held when it was moved
        self._store.erase(_READER_SECONDS)

    def delete(self, model: str) -> DeleteModelResponse:
        reference = parse_reference(model)
        name = reference.name
        if "@" in model:
            raise InvalidInput(f'delete takes "{name}" or "{name}:3", and not an alias')
        with self._changing(name) as sql:
            if reference.version is None:
                numbers, unfinished = _forget_name(sql, name)
            else:
                record = versions.find(sql, reference).record
                promotion.check_unused(sql, record)
                numbers, unfinished = [record.version], []
            revision = versions.delete_versions(sql, name, numbers)
            removals.add_database(sql)
        self._erase()
        log("versions deleted", model=name, count=len(numbers))
        return DeleteModelResponse(versions=numbers, revision=revision, unfinished_jobs=unfinished)

    def prune(self, request: PruneRequest) -> PruneResponse:
        keep = request.keep_versions if request.HasField("keep_versions") else 10
        days = request.older_than_days if request.HasField("older_than_days") else 30
        if keep < 0 or not 0 <= days < math.inf:
            raise InvalidInput("keep_versions and older_than_days must be finite and not negative")
        name, before = request.name and check_name(request.name), time.time() - days * 86_400
        with self._database.write(urgent=True) as sql:
            if name and not versions.revision_of(sql, name):
                raise NotFound(f"there is no model {name!r}", "MODEL_NOT_FOUND")
            old = promotion.prunable(sql, name, keep, before)
            freed = sum(files.freed_without(sql, each, numbers) for each, numbers in old.items())
            ended = set(jobs.ended_before(sql, name, before)) - awaited_jobs(self._directory)
            if deleting := (old or ended) and not request.dry_run:
                removals.add_database(sql)
                jobs.forget(sql, ended)
                for each, numbers in old.items():
                    versions.delete_versions(sql, each, numbers)
        if deleting:
            for each in old:
                self._cache.refresh(each)
            self._erase()
        listed = [f"{each}:{number}" for each, numbers in old.items() for number in numbers]
        return PruneResponse(
            versions=listed[:_MOST_LISTED],
            version_count=len(listed),
            job_count=len(ended),
            size_bytes=freed,
        )

    def export_bytes(self, model: str) -> int:
        with self._database.read() as sql:
            record = versions.find(sql, parse_reference(model)).record
            carried = (encoders.find(sql, name).size_bytes for name in record.encoders)
            return record.size_bytes + sum(carried)

    def export(self, model: str) -> Iterator[bytes]:
        with self._database.read() as sql:
            version = versions.find(sql, parse_reference(model))
        with self._store.unless_deleted(version.record):
            yield from file_chunks(open_export(self._directory, version))

    def import_model(
        self, chunks: Iterable[bytes], name: str, intent: Intent
    ) -> tuple[ModelVersion, int]:
        """Store an export. Returns the new version, and the name's revision."""
        with self._database.read() as sql:
            stored = datasets.stored_bytes(sql)
        with NamedTemporaryFile(dir=self._directory.scratch) as received:
            for chunk in chunks:
                received.write(chunk)
                check_room(self._settings, stored + received.tell())
                if received.tell() > (most := self._settings.max_fit_bytes):
                    raise OverLimit(
                        f"the model file is larger than the {byte_count(most)} that a fit may use "
                        "(SEPARATRIX_MAX_FIT_BYTES), and has to be read whole",
                        "DATA_TOO_LARGE",
                    )
            received.flush()
            predictor, record = read_export(Path(received.name))
        record.name = check_name(name or record.name)
        _as_imported(record, predictor)
        check_shape(self._settings, 0, record.inputs, 0)
        check_class_count(len(predictor.classes), self._settings.max_classes)
        with self._encoders.importing(predictor, record) as store_encoders:
            file = save_model(self._directory.models, predictor, record)
            added = self.add_version(record, file, intent, store_encoders)
        log("version imported", model=record.name, version=record.version)
        return record, added.revision

    def add_version(
        self,
        record: ModelVersion,
        file: ModelFile,
        intent: Intent,
        first: Callable[[Connection], None] = lambda sql: None,
    ) -> Added:
        """Number and store a version that no job made, and make it live if that is due.

        `first` runs in the same transaction. If the version is refused, its file is removed.
        """
        with self._changing(record.name, urgent=False) as sql:
            try:
                first(sql)
                check_room(self._settings, datasets.stored_bytes(sql) + file.size)
                return self._promoter.add(sql, record, file, intent)
            except Refusal:
                remove(self._directory.models / file.name)
                raise
