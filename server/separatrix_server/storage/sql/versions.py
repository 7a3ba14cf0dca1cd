"""Versions, aliases and their moves."""

import json
import time
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any

from sqlalchemy import Connection, Text, bindparam, delete, func, insert, select, update

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.registry_pb2 import ModelSummary, Move
from separatrix_server.errors import Conflict, NotFound, NotPossible
from separatrix_server.storage.model_files import ModelFile, StoredVersion
from separatrix_server.storage.references import LIVE, Reference
from separatrix_server.storage.sql import answers, encoders, files, rollouts
from separatrix_server.storage.sql.pages import Page, PageRequest, page_by_key
from separatrix_server.storage.sql.rollouts import Rollout
from separatrix_server.storage.sql.schema import aliases, moves, names, versions
from separatrix_server.storage.sql.schema import files as file_rows
from separatrix_server.storage.sql.selection import MOVES, VERSIONS, selected_page

# Statements on the path of every fit are built once: building one costs more than running it.
_NAME = bindparam("of", type_=Text)
_ALIASES = select(aliases.c.alias, aliases.c.version).where(aliases.c.name == _NAME)
_REVISION = select(names.c.revision).where(names.c.name == _NAME)
_VERSION = select(versions, *file_rows.c["size", "base", "inherited"]).where(
    file_rows.c.file == versions.c.file,
    versions.c.name == _NAME,
    versions.c.version == bindparam("n"),
)
_EXISTING = select(versions.c.version).where(
    versions.c.name == _NAME, versions.c.version.in_(bindparam("numbers"))
)
_ADVANCE = (
    update(names)
    .where(names.c.name == _NAME)
    .values(revision=names.c.revision + 1, last_version=names.c.last_version + bindparam("added"))
    .returning(names.c.revision, names.c.last_version)
)
_DROP_ALIAS = delete(aliases).where(aliases.c.name == _NAME, aliases.c.alias == bindparam("a"))


def aliases_of(sql: Connection, name: str) -> dict[str, int]:
    return {row.alias: row.version for row in sql.execute(_ALIASES, {"of": name})}


def revision_of(sql: Connection, name: str) -> int:
    return sql.scalar(_REVISION, {"of": name}) or 0


def revisions(sql: Connection, of: Collection[str]) -> dict[str, int]:
    rows = sql.execute(select(names.c.name, names.c.revision).where(names.c.name.in_(of)))
    return {row.name: row.revision for row in rows}


def existing(sql: Connection, name: str, numbers: Collection[int]) -> set[int]:
    return set(sql.scalars(_EXISTING, {"of": name, "numbers": list(numbers)}))


def _file(row: Any) -> ModelFile:
    return ModelFile(row.file, row.checksum, row.size, row.base, json.loads(row.inherited))


def _record(row: Any, named: dict[str, int]) -> ModelVersion:
    record = ModelVersion.FromString(row.record)
    record.aliases.extend(sorted(alias for alias, n in named.items() if n == row.version))
    return record


def latest_of(sql: Connection, name: str) -> int:
    """The newest version's number. It is also how a name with no versions is refused."""
    latest = sql.scalar(select(func.max(versions.c.version)).where(versions.c.name == name))
    if latest is None:
        raise NotFound(f"there is no model {name!r}", "MODEL_NOT_FOUND")
    return int(latest)


def find(sql: Connection, reference: Reference) -> StoredVersion:
    name, number, alias = reference
    named = aliases_of(sql, name)
    row = sql.execute(_VERSION, {"of": name, "n": named.get(alias, 0) if alias else number}).first()
    if row:
        return StoredVersion(_record(row, named), _file(row))
    latest = latest_of(sql, name)
    lacks = (
        "live version" if alias == LIVE else f"alias {alias!r}" if alias else f"version {number}"
    )
    raise NotFound(
        f"model {name!r} has no {lacks}; its newest is {name}:{latest}", "MODEL_NOT_FOUND"
    )


def _advance(sql: Connection, name: str, added: int = 0) -> tuple[int, int]:
    """Note a change to the name. Returns its new revision and its last version number."""
    row = sql.execute(_ADVANCE, {"of": name, "added": added}).first()
    if row:
        return row.revision, row.last_version
    sql.execute(insert(names), {"name": name, "revision": 1, "last_version": added})
    return 1, added


def add(
    sql: Connection, record: ModelVersion, file: ModelFile, cause: str | None, alias: str = LIVE
) -> int:
    """Number and store `record`. Given a cause, move the alias to it. Returns the revision."""
    revision, record.version = _advance(sql, record.name, added=1)
    record.size_bytes = file.whole_size
    record.create_time.GetCurrentTime()
    row = {"name": record.name, "version": record.version, "created": time.time()}
    stored = {"file": file.name, "checksum": file.checksum}
    sql.execute(insert(versions), row | stored | {"record": record.SerializeToString()})
    files.add(sql, record.name, file)
    encoders.note_version(sql, record)
    if cause is None:
        return revision
    record.aliases.append(alias)
    return move(sql, record.name, alias, record.version, cause).revision


def _move(row: Any) -> Move:
    message = Move(**{key: value for key, value in row.items() if key != "time"})
    message.shadow = message.cause == "rollout" and not message.share
    message.time.FromNanoseconds(int(row["time"] * 1e9))
    return message


def expect_alias(sql: Connection, name: str, alias: str, expected: int | None) -> int:
    """The version that an alias names, or 0. Refuses if another one is expected."""
    current = aliases_of(sql, name).get(alias, 0)
    if expected not in (None, current):
        raise Conflict(
            f"{name}@{alias} was expected to be version {expected}, but is {current or 'unset'}",
            "ALIAS_MOVED",
        )
    return current


def move(
    sql: Connection, name: str, alias: str, version: int, cause: str, expected: int | None = None
) -> Move:
    """Point an alias at a version, or with version 0 remove it. Naming "live" ends any rollout."""
    current = expect_alias(sql, name, alias, expected)
    if alias == LIVE and rollouts.find(sql, name):
        set_rollout(sql, name, None)
    row = {"name": name, "alias": alias, "from_version": current, "to_version": version}
    row |= {"cause": cause, "time": time.time()}
    if version == current:  # logging it would give rollback a step that goes nowhere
        return _move(row | {"revision": revision_of(sql, name)})
    row["revision"], _ = _advance(sql, name)
    sql.execute(_DROP_ALIAS, {"of": name, "a": alias})
    if version:
        sql.execute(insert(aliases), {"name": name, "alias": alias, "version": version})
    sql.execute(insert(moves), row)
    return _move(row)


def set_rollout(sql: Connection, name: str, rollout: Rollout | None) -> Move:
    """Start or change a rollout, or with None end it."""
    current = rollouts.find(sql, name)
    row: dict[str, Any] = {"name": name, "alias": "rollout", "time": time.time()}
    row["from_version"] = current.candidate if current else 0
    if rollout:
        row |= {"cause": "rollout", "to_version": rollout.candidate, "share": rollout.share}
    else:
        row |= {"cause": "end_rollout", "to_version": 0}
    if rollout == current:
        return _move(row | {"revision": revision_of(sql, name)})
    row["revision"], _ = _advance(sql, name)
    if rollout:
        rollouts.store(sql, rollout)
    else:
        rollouts.forget(sql, name)
    sql.execute(insert(moves), row)
    return _move(row)


def previous_live(sql: Connection, name: str) -> int:
    """The version that a rollback returns to: moves push on a stack, and rollbacks pop it."""
    kept = set(numbers_of(sql, name))
    stack: list[int] = []
    of_live = (moves.c.name == name) & (moves.c.alias == LIVE)
    history = select(moves.c.cause, moves.c.to_version).where(of_live).order_by(moves.c.revision)
    for cause, version in sql.execute(history):
        if cause != "rollback":
            stack.append(version)
        else:
            while stack[-1] != version:
                stack.pop()
    for version in reversed(stack):
        if version != stack[-1] and version in kept:
            return version
    raise NotPossible(f"model {name!r} has no earlier live version", "NOTHING_TO_ROLL_BACK")


def delete_versions(sql: Connection, name: str, numbers: Collection[int]) -> int:
    """Delete them with their answers, list their files for erasure, and return the revision."""
    one = delete(versions).where(versions.c.name == name, versions.c.version == bindparam("n"))
    if numbers:
        answers.forget(sql, name, numbers)
        sql.execute(one, [{"n": number} for number in numbers])
        files.release(sql, name)
    return _advance(sql, name)[0]


def forget_aliases(sql: Connection, name: str) -> None:
    sql.execute(delete(aliases).where(aliases.c.name == name))
    sql.execute(delete(moves).where(moves.c.name == name))
    rollouts.forget(sql, name)


def numbers_of(sql: Connection, name: str) -> list[int]:
    latest_of(sql, name)
    query = select(versions.c.version).where(versions.c.name == name)
    return list(sql.scalars(query.order_by(versions.c.version)))


def prunable(sql: Connection, name: str, keep: int, before: float) -> dict[str, list[int]]:
    """For one name or all, the old versions that are not among the newest and have no alias."""
    newness = (
        func.row_number()
        .over(partition_by=versions.c.name, order_by=versions.c.version.desc())
        .label("newness")
    )
    ranked = select(*versions.c["name", "version", "created"], newness)
    old = (ranked.where(versions.c.name == name) if name else ranked).subquery()
    named = select(aliases).where(aliases.c.name == old.c.name, aliases.c.version == old.c.version)
    query = select(old).where(old.c.newness > keep, old.c.created < before, ~named.exists())
    found: dict[str, list[int]] = defaultdict(list)
    for row in sql.execute(query.order_by(old.c.name, old.c.version)):
        found[row.name].append(row.version)
    return found


def list_versions(sql: Connection, name: str, page: PageRequest) -> Page[ModelVersion]:
    latest_of(sql, name)
    build, number = partial(_record, named=aliases_of(sql, name)), versions.c.version
    query = select(versions).where(versions.c.name == name)
    if page.selection is not None:
        return selected_page(sql, query, number, build, VERSIONS, page)
    return page_by_key(sql, query, number, build, page)


def list_models(sql: Connection, page: PageRequest) -> Page[ModelSummary]:
    def summary(row: Any) -> ModelSummary:
        named = aliases_of(sql, row.name)
        current = sql.execute(_VERSION, {"of": row.name, "n": named.get(LIVE, row.latest)}).one()
        rollout = rollouts.find(sql, row.name)
        return ModelSummary(
            name=row.name,
            aliases=named,
            latest_version=row.latest,
            version_count=row.total,
            current=_record(current, named),
            rollout=rollout.state() if rollout else None,
        )

    latest, total = func.max(versions.c.version).label("latest"), func.count().label("total")
    query = select(versions.c.name, latest, total).group_by(versions.c.name)
    return page_by_key(sql, query, versions.c.name, summary, page)


def list_moves(sql: Connection, name: str, page: PageRequest) -> Page[Move]:
    def build(row: Any) -> Move:
        return _move(row._mapping)

    latest_of(sql, name)
    query = select(moves).where(moves.c.name == name)
    if page.selection is not None:
        return selected_page(sql, query, moves.c.revision, build, MOVES, page)
    return page_by_key(sql, query, moves.c.revision, build, page, descending=True)
