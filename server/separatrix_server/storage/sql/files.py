"""The model files, and which bytes of each are still in use. See `model_files`.

A file outlives its version for as long as another version's chain runs through it.
"""

import json
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePath
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from separatrix_server.storage.model_files import ModelFile
from separatrix_server.storage.sql import removals
from separatrix_server.storage.sql.schema import files, trims, versions

_ADD = insert(files)
_PENDING = select(trims, files.c.size).where(files.c.file == trims.c.file)


class Trim(NamedTuple):
    """A file that holds more than is in use."""

    file: str
    keep: list[str]  # the names of arrays
    size: int  # of those


def add(sql: Connection, name: str, file: ModelFile) -> None:
    row = {"file": file.name, "name": name, "size": file.size, "base": file.base}
    sql.execute(_ADD, row | {"inherited": json.dumps(file.inherited)})


def sizes(sql: Connection) -> dict[str, int]:
    """Each file's size, by its name. A size falls whenever its file is to lose arrays."""
    return {row.file: row.size for row in sql.execute(select(files.c.file, files.c.size))}


def _shrinking(
    sql: Connection, name: str, deleted: Collection[int]
) -> tuple[dict[str, dict[str, int] | None], int]:
    """What becomes of a name's files without these versions, and how many bytes that frees.

    For each file that changes: the size of each array that it must keep, or None if it can go.
    """
    rows = {row.file: row for row in sql.execute(select(files).where(files.c.name == name))}
    inherited = {file: json.loads(row.inherited) for file, row in rows.items()}
    owners = sql.execute(select(*versions.c["version", "file"]).where(versions.c.name == name))
    gone = set(deleted)
    whole = {file for version, file in owners if version not in gone}
    used: dict[str, dict[str, int]] = defaultdict(dict)
    for file in whole:
        wanted = inherited[file]
        # Where another version has passed already, the rest of the chain is marked too.
        while wanted and not wanted.keys() <= used[file := rows[file].base].keys():
            used[file] |= {key: n - inherited[file].get(key, 0) for key, n in wanted.items()}
            wanted = {key: n for key, n in inherited[file].items() if key in wanted}
    changes, freed = {}, 0
    for file in rows.keys() - whole:
        loss = rows[file].size - sum(used.get(file, {}).values())
        if loss or file not in used:
            changes[file], freed = used.get(file), freed + loss
    return changes, freed


def freed_without(sql: Connection, name: str, numbers: Collection[int]) -> int:
    """The bytes that deleting these versions would free."""
    return _shrinking(sql, name, numbers)[1]


def release(sql: Connection, name: str) -> None:
    """After versions are deleted: list the files to remove and to trim, for `Store.erase`."""
    changes, _ = _shrinking(sql, name, ())
    for file in changes.keys() & set(sql.scalars(select(trims.c.file))):
        sql.execute(delete(trims).where(trims.c.file == file))
        if changes[file] is None:
            removals.add(sql, "scratch", [drafts_of(file)])  # which a crash may have left
    if unused := [file for file, kept in changes.items() if kept is None]:
        one = delete(files).where(files.c.file == bindparam("unused"))
        sql.execute(one, [{"unused": file} for file in unused])
        removals.add(sql, "models", unused)
    for file, kept in changes.items():
        if kept is not None:
            sql.execute(update(files).where(files.c.file == file), {"size": sum(kept.values())})
            sql.execute(insert(trims), {"file": file, "keep": json.dumps(sorted(kept))})


def drafts_of(file: str) -> str:
    """The name of the scratch folder in which a file's trimmed copies are written."""
    return PurePath(file).stem


def pending_trims(sql: Connection) -> list[Trim]:
    return [Trim(row.file, json.loads(row.keep), row.size) for row in sql.execute(_PENDING)]


def claim_trim(sql: Connection, trim: Trim) -> bool:
    """False if someone else has made this trim, or a later deletion has asked for another."""
    same = (trims.c.file == trim.file) & (trims.c.keep == json.dumps(trim.keep))
    return bool(sql.execute(delete(trims).where(same)).rowcount)
