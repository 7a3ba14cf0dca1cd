"""One attempt at a job, and the messages in which it reports back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from separatrix_server.errors import Refusal
from separatrix_server.storage.directory import DataDirectory
from separatrix_server.storage.model_files import ModelFile, StoredVersion
from separatrix_server.storage.sql.jobs import Batch


class FitLimits(NamedTuple):
    memory: int
    seconds: float
    classes: int


@dataclass(frozen=True)
class Task:
    """One attempt at a job."""

    job_id: str
    name: str
    attempt: int
    last_sequence: int  # of the earlier attempts' events
    request: bytes  # an UpdateRequest if there is a parent, otherwise a TrainRequest
    parent: StoredVersion | None
    rival: StoredVersion | None  # the live version, which the new one has to beat
    directory: DataDirectory
    limits: FitLimits
    encoders: dict[str, str] = field(default_factory=dict)  # digests, by name

    @property
    def scratch(self) -> Path:
        """A folder for this attempt. The server makes it, and removes it to cancel the fit.

        Unlike a message, that reaches every part of the fit on any machine.
        """
        return self.directory.attempt(self.job_id, self.attempt)

    @property
    def keep_signal(self) -> Path:
        """A file whose existence tells the fit to stop and keep its model."""
        return self.scratch / "keep"


class Progress(NamedTuple):
    batches: list[Batch]
    sample: bytes | None = None


class SavedVersion(NamedTuple):
    """A version whose file is written, and which the database has yet to hear of."""

    record: bytes  # ModelVersion, not yet numbered
    file: ModelFile
    comparison: bytes | None  # Comparison


class Ending(NamedTuple):
    """A task's last message."""

    progress: Progress
    result: SavedVersion | Refusal


Message: TypeAlias = Progress | Ending
