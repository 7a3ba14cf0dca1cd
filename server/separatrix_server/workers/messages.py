"""What passes between the server and a worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

from separatrix_server.errors import Refusal
from separatrix_server.registry.directory import DataDirectory
from separatrix_server.registry.jobs import Batch
from separatrix_server.registry.model_files import ModelFile
from separatrix_server.registry.versions import StoredVersion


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


class Fitted(NamedTuple):
    record: bytes  # ModelVersion, not yet numbered
    file: ModelFile
    comparison: bytes | None  # Comparison


class Ending(NamedTuple):
    """A task's last message."""

    progress: Progress
    result: Fitted | Refusal


Message: TypeAlias = Progress | Ending


class WorkerLost(Exception):
    """The worker died, and the text says how."""


class Worker(Protocol):
    """Runs one task at a time. Only its own thread of the server calls it."""

    def ready(self) -> bool:
        """Whether it can take a task now. It repairs itself here."""

    def start(self, task: Task) -> None: ...

    def receive(self, timeout: float) -> Message | None:
        """The next message, if one comes in time. Raises WorkerLost."""

    def memory(self) -> int:
        """The bytes that the task holds, or 0 where something else limits them."""

    def abandon(self) -> None:
        """Be done with a task that has not ended. Its scratch folder is already gone."""

    def close(self) -> None: ...
