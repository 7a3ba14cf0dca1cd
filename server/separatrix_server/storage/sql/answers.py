"""The segments of kept answers."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Text, bindparam, delete, func, insert, select, update

from separatrix.v1.data_pb2 import Labels
from separatrix.wire.labels import decode_labels
from separatrix_server.numerics.arrays import Array
from separatrix_server.storage.segments import Segment
from separatrix_server.storage.sql import removals
from separatrix_server.storage.sql.schema import answer_logs, segments

_FOLDER = "answers"
_IN_USE = segments.c.merged.is_(None)
_ALL = select(*segments.c[Segment._fields]).where(_IN_USE)
_OF_NAME = _ALL.where(segments.c.name == bindparam("of", type_=Text))
_SIZE = select(func.sum(segments.c.size)).where(_IN_USE)
_DROP = delete(segments).where(segments.c.file == bindparam("dropped"))
_LOGS = select(answer_logs).where(answer_logs.c.name == bindparam("of", type_=Text))


def segments_of(sql: Connection, name: str | None = None) -> list[Segment]:
    """The segments in use, of one name or of all."""
    rows = sql.execute(_ALL) if name is None else sql.execute(_OF_NAME, {"of": name})
    return [Segment(*row) for row in rows]


def labelled_since(sql: Connection, moment: float) -> list[Segment]:
    rows = sql.execute(_ALL.where(segments.c.labelled, segments.c.newest >= moment))
    return [Segment(*row) for row in rows]


def stored_bytes(sql: Connection) -> int:
    return int(sql.scalar(_SIZE) or 0)


def file_names(sql: Connection) -> set[str]:
    return set(sql.scalars(select(segments.c.file)))


def add(sql: Connection, added: Sequence[Segment]) -> None:
    if added:
        sql.execute(insert(segments), [segment._asdict() for segment in added])


def replace(sql: Connection, sources: Collection[Segment], merged: Sequence[Segment]) -> bool:
    """Put merged segments in the place of their sources, whose files stay for now.

    Returns False, and changes nothing, if a source has gone or been merged meanwhile.
    """
    these = _IN_USE & segments.c.file.in_([source.file for source in sources])
    if sql.scalar(select(func.count()).where(these)) != len(sources):
        return False
    sql.execute(update(segments).where(these).values(merged=time.time()))
    add(sql, merged)
    return True


def merged_before(sql: Connection, moment: float) -> list[str]:
    return list(sql.scalars(select(segments.c.file).where(segments.c.merged < moment)))


def drop(sql: Connection, files: Collection[str]) -> None:
    if files:
        sql.execute(_DROP, [{"dropped": file} for file in files])
        removals.add(sql, _FOLDER, files)


def forget(sql: Connection, name: str, numbers: Collection[int]) -> None:
    """Drop the segments of versions that are about to be deleted."""
    rows = sql.execute(select(*segments.c["file", "version"]).where(segments.c.name == name))
    deleted = set(numbers)
    drop(sql, [row.file for row in rows if row.version in deleted])


def other_labels(sql: Connection, name: str, version: int) -> Array:
    """The true labels that are none of a version's classes, in their order of arrival."""
    row = sql.execute(_LOGS.where(answer_logs.c.version == version), {"of": name}).first()
    return decode_labels(Labels.FromString(row.other_labels if row else b""))


def dropped_since(sql: Connection, name: str, moment: float) -> dict[int, int]:
    """For each version that has had answers dropped since then, how many it ever has."""
    rows = sql.execute(_LOGS, {"of": name})
    return {row.version: row.dropped for row in rows if row.last_drop >= moment}


def _change_log(sql: Connection, name: str, version: int, **values: Any) -> None:
    own = (answer_logs.c.name == name) & (answer_logs.c.version == version)
    if sql.scalar(select(answer_logs.c.version).where(own)) is None:
        empty = {"other_labels": b"", "dropped": 0, "last_drop": 0.0}
        sql.execute(insert(answer_logs), {"name": name, "version": version} | empty)
    sql.execute(update(answer_logs).where(own).values(**values))


def set_other_labels(sql: Connection, name: str, version: int, labels: Labels) -> None:
    _change_log(sql, name, version, other_labels=labels.SerializeToString())


def count_dropped(sql: Connection, name: str, version: int, rows: int) -> None:
    _change_log(sql, name, version, dropped=answer_logs.c.dropped + rows, last_drop=time.time())
