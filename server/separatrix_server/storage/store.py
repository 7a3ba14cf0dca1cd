"""A store is a database and the data directory that belongs to it."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, insert, select

from separatrix.v1.model_pb2 import ModelVersion
from separatrix_server.errors import Damaged, DiskFull, InvalidInput, NotPossible, Unavailable
from separatrix_server.storage.directory import (
    BACKUP_PREFIX,
    DataDirectory,
    locked,
    new_id,
    remove,
    sync,
    write_once,
)
from separatrix_server.storage.model_files import write_trimmed
from separatrix_server.storage.references import Reference
from separatrix_server.storage.sql import files, jobs, removals, versions
from separatrix_server.storage.sql.database import Database, DatabaseUnavailable
from separatrix_server.storage.sql.schema import identity, metadata, names


@dataclass(frozen=True)
class Store:
    database: Database
    directory: DataDirectory
    _erasing: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def unless_deleted(self, record: ModelVersion) -> Iterator[None]:
        """Around reading a version's file: one deleted meanwhile is not found, and not damaged."""
        try:
            yield
        except (Damaged, FileNotFoundError):
            with self.database.read() as sql:
                versions.find(sql, Reference(record.name, record.version))
            raise

    def erase(self, reader_seconds: float = 0.0) -> None:
        """Leave nothing on disk of what has been deleted from the database.

        A deletion calls this before it returns, and the janitor calls it for whatever a crash or a
        full disk has left. It waits `reader_seconds` for readers that can still see deleted rows.
        """
        with self._erasing:
            self._remove_abandoned_backups()
            with self.database.read() as sql:
                pending, trims = removals.pending(sql), files.pending_trims(sql)
            done = self._remove_files(pending)
            for trim in trims:
                # A file that is damaged, or finds no room, stays listed and is tried again.
                with suppress(InvalidInput, DiskFull, OSError):
                    self._trim(trim)
            if any(map(removals.is_database, pending)) and self._rewrite_database():
                done = pending
            if done:
                with self.database.write(urgent=True) as sql:
                    removals.forget(sql, done)
        if pending or reader_seconds or self.database.log_is_due():
            deadline = time.monotonic() + reader_seconds
            while not self.database.clear_log() and time.monotonic() < deadline:
                time.sleep(0.02)

    def _remove_abandoned_backups(self) -> None:
        """A backup locks its folder before it fills it, so an unlocked copy has lost its server."""
        for copy in self.directory.scratch.glob(f"{BACKUP_PREFIX}*/*"):
            with suppress(OSError), locked(copy.parent):
                remove(copy.parent)

    def _remove_files(self, pending: list[str]) -> list[str]:
        """Make the removals that name a file or a folder, and return those."""
        named = [path for path in pending if not removals.is_database(path)]
        paths = [self.directory.root / path for path in named]
        for path in paths:
            remove(path)
        sync(*{path.parent for path in paths})
        return named

    def _rewrite_database(self) -> bool:
        """False if there is no room. No lease can be renewed meanwhile, so each is extended."""
        if not self.database.can_rewrite():
            return False
        if (seconds := self.database.rewrite_seconds()) > 1:
            with self.database.write(urgent=True) as sql:
                jobs.extend_leases(sql, seconds)
        return self.database.rewrite()

    def _trim(self, trim: files.Trim) -> None:
        """Replace a model file with a copy of only some arrays. Their readers can use either."""
        path = self.directory.models / trim.file
        if shutil.disk_usage(path.parent).free < trim.size:
            raise DiskFull  # trying would take the last of the room from other writers
        drafts = self.directory.scratch / files.drafts_of(trim.file)
        drafts.mkdir(mode=0o700, exist_ok=True)
        draft = drafts / new_id()
        try:
            write_trimmed(path, trim.keep, draft)
            # Under the write lock, or a slow replica could bring back what another has erased.
            with self.database.write(urgent=True) as sql:
                if files.claim_trim(sql, trim):
                    draft.replace(path)
                    remove(drafts)  # any others are out of date, or were left by a crash
                    sync(path.parent, drafts.parent)
        finally:
            remove(draft)


def _pair(database: Database, directory: DataDirectory) -> None:
    """Refuse a directory beside the wrong database, where the janitor would delete every file."""
    with database.write() as sql:
        known = sql.scalar(select(identity.c.id))
        if known is None and not directory.identity.exists():
            sql.execute(insert(identity), {"id": (known := new_id())})
        in_use = sql.execute(select(names).limit(1)).first() is not None
    if in_use and not directory.identity.exists():
        raise NotPossible(
            f"the database's models are not in {directory.root}. "
            "Every replica needs the same data directory, on a shared volume"
        )
    if known is None or write_once(directory.identity, known) != known:
        raise NotPossible(
            f"the data directory {directory.root} belongs to another database. Give that one with "
            "--database, or move the store to PostgreSQL with `separatrix move-store`"
        )


def open_store(root: Path, url: str | None = None) -> Store:
    directory = DataDirectory(root.resolve())
    directory.create()
    directory.make_private()
    database = Database(url or directory.database, directory.reserve)
    try:
        database.migrate()
        _pair(database, directory)
    except BaseException as error:
        database.close()
        if isinstance(error, DatabaseUnavailable):
            raise Unavailable(f"{error}: {error.cause}", error.reason) from None
        raise
    return Store(database, directory)


def copy_tables(source: Connection, target: Database) -> None:
    """Copy every row to an empty database, all or nothing."""
    target.migrate()
    with target.write() as sql:
        if sql.execute(select(names).limit(1)).first() or sql.scalar(select(identity.c.id)):
            raise NotPossible("the target database already holds a Separatrix store")
        for table in metadata.sorted_tables:
            rows = source.execute(select(table), execution_options={"yield_per": 200})
            for batch in rows.mappings().partitions():
                sql.execute(insert(table), [dict(row) for row in batch])
