"""A consistent copy of a store that is in use, as a tar archive of a SQLite data directory."""

import os
import tarfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from separatrix_server.errors import Conflict
from separatrix_server.storage.directory import (
    BACKUP_PREFIX,
    DataDirectory,
    file_chunks,
    locked,
    remove,
)
from separatrix_server.storage.sql import answers, datasets, encoders, files
from separatrix_server.storage.sql.database import Database
from separatrix_server.storage.store import Store, copy_tables

_TRIES = 5


def _snapshot(store: Store, copy: DataDirectory) -> set[Path] | None:
    """Copy the tables, and link the files, which never change. Returns the files that are missing.

    It returns None if versions were deleted meanwhile, since a file may then have been trimmed.
    """
    source = store.directory
    copy.create()
    missing = set()
    with store.database.read() as sql, closing(Database(copy.database)) as database:
        sizes = files.sizes(sql)
        paths = [source.identity, *(source.models / name for name in sizes)]
        paths += (source.encoders / digest for digest in encoders.digests(sql))
        paths += (source.answers / segment.file for segment in answers.segments_of(sql))
        for dataset_id in datasets.ids(sql):
            folder = source.datasets / dataset_id
            paths += {folder / "contents.json", *folder.glob("*")}
        for path in paths:
            link = copy.root / path.relative_to(source.root)
            link.parent.mkdir(exist_ok=True)
            try:
                link.hardlink_to(path)
            except FileNotFoundError:
                missing.add(path)
        with store.database.read() as now:
            if not sizes.items() <= files.sizes(now).items():
                return None
        copy_tables(sql, database)
    return missing


def _archive(root: Path) -> Iterator[bytes]:
    """A folder as a tar archive. tarfile only writes to a file, which would be a second copy."""
    # Listed first, so that a file which goes meanwhile is an error and not a gap in the archive.
    for path in sorted(p for p in root.rglob("*") if p.is_file() and p.suffix != ".lock"):
        entry, status = tarfile.TarInfo(path.relative_to(root).as_posix()), path.stat()
        entry.size, entry.mtime, entry.mode = status.st_size, int(status.st_mtime), 0o600
        yield entry.tobuf()
        yield from file_chunks(path.open("rb"))
        yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(tarfile.RECORDSIZE)


def backup_chunks(store: Store) -> Iterator[bytes]:
    with (
        TemporaryDirectory(prefix=BACKUP_PREFIX, dir=store.directory.scratch) as folder,
        locked(Path(folder)),
    ):
        copy = DataDirectory(Path(folder) / "copy")
        lost: set[Path] = set()
        for _ in range(_TRIES):
            # A file that two snapshots name and lack was not deleted meanwhile: it is lost, and
            # that must not keep the other models from being saved.
            if (missing := _snapshot(store, copy)) is not None and missing <= lost:
                for chunk in _archive(copy.root):
                    os.utime(folder)  # or the janitor would take a long backup for litter
                    yield chunk
                return
            lost = missing or lost
            remove(copy.root)
    raise Conflict("files kept being deleted during the backup; try again")
