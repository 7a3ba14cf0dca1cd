"""The layout of a data directory, and how a file in it is made durable."""

import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

BACKUP_PREFIX = "backup-"  # of the folder in `scratch` that a running backup has locked


@dataclass(frozen=True)
class DataDirectory:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "registry.db"

    @property
    def moved_database(self) -> Path:
        """The SQLite file of a store that has moved to PostgreSQL."""
        return self.root / "registry.db.moved"

    @property
    def lock(self) -> Path:
        return self.root / "server.lock"

    @property
    def reserve(self) -> Path:
        return self.root / "reserve"

    @property
    def identity(self) -> Path:
        return self.root / "store-id"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def encoders(self) -> Path:
        return self.root / "encoders"

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def answers(self) -> Path:
        return self.root / "answers"

    @property
    def scratch(self) -> Path:
        """Temporary files. One that belongs to a job has a name that starts with the job's id."""
        return self.root / "scratch"

    @property
    def temporary(self) -> Path:
        """Temporary files and machine code, if the rest of the file system is read-only."""
        return self.root / "tmp"

    @property
    def waiting(self) -> Path:
        """Empty files, each named for a job whose outcome some caller has yet to hear."""
        return self.root / "waiting"

    @property
    def folders(self) -> tuple[Path, ...]:
        return self.models, self.encoders, self.datasets, self.answers, self.scratch, self.waiting

    def attempt(self, job_id: str, attempt: int) -> Path:
        return self.scratch / f"{job_id}-{attempt}"

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in self.folders:
            folder.mkdir(mode=0o700, exist_ok=True)

    def make_private(self) -> None:
        """Make the store's files readable by their owner alone, where we may change them."""
        own = [*self.root.glob("registry.db*"), self.lock, self.reserve, self.identity]
        for path in chain(own, self.folders, *(folder.rglob("*") for folder in self.folders)):
            with suppress(FileNotFoundError, PermissionError):
                if (mode := path.stat().st_mode) & 0o077:
                    path.chmod(mode & 0o700)


def private(path: str, flags: int) -> int:
    """An `opener` for a file that only its owner can read, whatever the process's umask."""
    return os.open(path, flags, 0o600)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a folder, or raise BlockingIOError. The lock ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def new_id() -> str:
    return uuid.uuid4().hex


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", text) is not None


def sync(*paths: Path) -> None:
    """Flush files to disk. A new file's name is durable only once its folder is flushed too."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def write_once(path: Path, text: str) -> str:
    """Create a file that only its owner can read, unless it exists. Returns what it holds."""
    if not path.exists():
        draft = path.with_name(f".{new_id()}")
        try:
            draft.touch(mode=0o600)
            draft.write_text(text + "\n")
            sync(draft)
            path.hardlink_to(draft)  # fails, where a rename would replace another replica's
            sync(path.parent)
        except FileExistsError:
            pass
        finally:
            draft.unlink(missing_ok=True)
    return path.read_text().strip()


def file_chunks(file: BinaryIO) -> Iterator[bytes]:
    """Read a file to its end, and close it."""
    with file:
        while chunk := file.read(2**20):
            yield chunk
