"""Sentence encoders' names, and who uses each."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, delete, func, insert, select

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.registry_pb2 import EncoderInfo
from separatrix_server.errors import NotFound, NotPossible, quoted
from separatrix_server.storage.references import check_name
from separatrix_server.storage.sql.jobs import UNFINISHED
from separatrix_server.storage.sql.pages import Page, PageRequest, page_by_key
from separatrix_server.storage.sql.schema import encoders, job_encoders, jobs, version_encoders

_USERS_NAMED = 5


def check_encoder_name(name: str) -> str:
    return check_name(name, "an encoder's name")


def _info(sql: Connection, record: bytes) -> EncoderInfo:
    info = EncoderInfo.FromString(record)
    users = select(func.count()).where(version_encoders.c.encoder == info.name)
    info.version_count = sql.scalar(users) or 0
    return info


def named(sql: Connection, name: str) -> EncoderInfo | None:
    query = select(encoders.c.record).where(encoders.c.name == check_encoder_name(name))
    return _info(sql, record) if (record := sql.scalar(query)) else None


def find(sql: Connection, name: str) -> EncoderInfo:
    if info := named(sql, name):
        return info
    raise NotFound(
        f"there is no encoder {quoted(name)}. Store one with: separatrix encoder add {name} SOURCE",
        "ENCODER_NOT_FOUND",
    )


def names_of(sql: Connection, digest: str) -> list[str]:
    return sorted(sql.scalars(select(encoders.c.name).where(encoders.c.digest == digest)))


def digests(sql: Connection) -> set[str]:
    return set(sql.scalars(select(encoders.c.digest)))


def list_encoders(sql: Connection, page: PageRequest) -> Page[EncoderInfo]:
    query = select(encoders)
    return page_by_key(sql, query, encoders.c.name, lambda row: _info(sql, row.record), page)


def add(sql: Connection, info: EncoderInfo) -> None:
    info.create_time.GetCurrentTime()
    row = {"name": info.name, "digest": info.digest, "size": info.size_bytes}
    sql.execute(insert(encoders), row | {"record": info.SerializeToString()})


def note_version(sql: Connection, record: ModelVersion) -> None:
    """The note goes when the version does."""
    for name, digest in record.encoders.items():
        if find(sql, name).digest != digest:
            raise NotFound(f"the encoder {name!r} has been replaced", "ENCODER_NOT_FOUND")
        row = {"name": record.name, "version": record.version, "encoder": name}
        sql.execute(insert(version_encoders), row)


def note_job(sql: Connection, job_id: str, names: Iterable[str]) -> None:
    for name in names:
        sql.execute(insert(job_encoders), {"job_id": job_id, "encoder": find(sql, name).name})


def _refuse_if_used(name: str, users: Collection[str], remedy: str) -> None:
    if users:
        more = f" and {len(users) - _USERS_NAMED:,} more" if len(users) > _USERS_NAMED else ""
        raise NotPossible(
            f"the encoder {name!r} is used by {', '.join(list(users)[:_USERS_NAMED])}{more}. "
            f"{remedy} first",
            "ENCODER_IN_USE",
        )


def remove(sql: Connection, name: str) -> None:
    used = select(*version_encoders.c["name", "version"]).where(version_encoders.c.encoder == name)
    models = [f"{model}:{version}" for model, version in sorted(map(tuple, sql.execute(used)))]
    _refuse_if_used(name, models, "Delete those versions")
    unfinished = select(jobs.c.id).join(job_encoders).where(jobs.c.state.in_(UNFINISHED))
    ids = sql.scalars(unfinished.where(job_encoders.c.encoder == name))
    _refuse_if_used(name, [f"job {job_id}" for job_id in ids], "Cancel those jobs")
    sql.execute(delete(encoders).where(encoders.c.name == name))
