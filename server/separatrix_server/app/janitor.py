"""Collects abandoned uploads, and files that no row names."""

import time
from contextlib import suppress
from pathlib import Path

from separatrix_server.settings import Settings
from separatrix_server.storage.directory import remove
from separatrix_server.storage.sql import answers, datasets, encoders, files, jobs
from separatrix_server.storage.store import Store


def _untouched_since(path: Path, moment: float) -> bool:
    with suppress(FileNotFoundError):
        return all(each.stat().st_mtime < moment for each in (path, *path.glob("*")))
    return False


def sweep(store: Store, settings: Settings, nothing_in_flight: bool = False) -> None:
    """Remove what is left over. A file is written before its row, so a recent one stays."""
    directory, now = store.directory, time.time()
    abandoned = now - settings.abandoned_seconds
    with store.database.write(urgent=True) as sql:
        datasets.drop_idle(sql, abandoned, now - settings.dataset_idle_seconds)
    store.erase()
    found = [path for folder in directory.folders for path in folder.iterdir()]
    with store.database.read() as sql:
        named = files.sizes(sql).keys() | datasets.ids(sql) | jobs.unfinished_ids(sql)
        named |= encoders.digests(sql) | answers.file_names(sql)
    for path in found:
        if path.name.partition("-")[0] not in named and (
            nothing_in_flight or _untouched_since(path, abandoned)
        ):
            remove(path)
