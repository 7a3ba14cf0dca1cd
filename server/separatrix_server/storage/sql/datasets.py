"""The rows that name uploaded data sets."""

import time

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from separatrix_server.errors import NotFound, quoted
from separatrix_server.storage.directory import is_id
from separatrix_server.storage.sql import removals
from separatrix_server.storage.sql.jobs import UNFINISHED
from separatrix_server.storage.sql.schema import datasets, encoders, files, jobs

_needed = (
    select(jobs.c.id).where(jobs.c.dataset_id == datasets.c.id, jobs.c.state.in_(UNFINISHED))
).exists()
_encoder_files = select(*encoders.c["digest", "size"]).distinct().subquery()
_STORED_BYTES = select(
    select(func.coalesce(func.sum(datasets.c.size), 0)).scalar_subquery()
    + select(func.coalesce(func.sum(files.c.size), 0)).scalar_subquery()
    + select(func.coalesce(func.sum(_encoder_files.c.size), 0)).scalar_subquery()
)


def stored_bytes(sql: Connection) -> int:
    """The size of all data sets, versions and encoders. What is shared counts once."""
    return int(sql.scalar(_STORED_BYTES) or 0)


def add(sql: Connection, dataset_id: str, size: int, single_use: bool) -> None:
    row = {"id": dataset_id, "size": size, "single_use": single_use}
    sql.execute(insert(datasets), row | {"deleted": False, "used": time.time()})


def _change(sql: Connection, dataset_id: str, **change: object) -> None:
    present = (datasets.c.id == dataset_id) & ~datasets.c.deleted
    if not (is_id(dataset_id) and sql.execute(update(datasets).where(present), change).rowcount):
        raise NotFound(f"there is no data set {quoted(dataset_id)}", "DATASET_NOT_FOUND")


def touch(sql: Connection, dataset_id: str) -> None:
    _change(sql, dataset_id, used=time.time())


def mark_deleted(sql: Connection, dataset_id: str) -> None:
    _change(sql, dataset_id, deleted=True)


def _drop(sql: Connection, which: ColumnElement[bool]) -> list[str]:
    dropped = list(sql.scalars(delete(datasets).where(which, ~_needed).returning(datasets.c.id)))
    removals.add(sql, "datasets", dropped)
    return dropped


def release(sql: Connection, dataset_id: str) -> bool:
    """After a use: drop the row if it is single-use or deleted, and no job needs it."""
    spent = (datasets.c.id == dataset_id) & (datasets.c.single_use | datasets.c.deleted)
    return bool(_drop(sql, spent))


def drop_idle(sql: Connection, single_use_before: float, others_before: float) -> None:
    abandoned = datasets.c.single_use & (datasets.c.used < single_use_before)
    idle = abandoned | datasets.c.deleted | (datasets.c.used < others_before)
    _drop(sql, idle)


def ids(sql: Connection) -> set[str]:
    return set(sql.scalars(select(datasets.c.id)))
