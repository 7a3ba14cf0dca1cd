"""Whether this process can be relied on, as its probes are told."""

import time
from contextlib import suppress
from pathlib import Path

PROBE_SECONDS = 1.0  # between the calls that the process makes to its own gRPC server
_STALE_SECONDS = 5.0


class Health:
    def __init__(self) -> None:
        self.stopping = False
        self.failed_probes = 0  # in a row
        self._answered = time.monotonic()
        self._heartbeat: Path | None = None
        self._is_first = True

    def share(self, heartbeat: Path, is_first: bool) -> None:
        """Make this process answer probes for the first of its server, since any may be asked.

        Any other ends itself once it stops answering, so it is no reason to restart them all.
        """
        self._heartbeat, self._is_first = heartbeat, is_first
        if is_first:
            heartbeat.touch()

    def note_probe(self, answered: bool) -> None:
        self.failed_probes = 0 if answered else self.failed_probes + 1
        if answered:
            self._answered = time.monotonic()
            if self._heartbeat and self._is_first:
                self._heartbeat.touch()

    @property
    def live(self) -> bool:
        """Whether gRPC has answered lately."""
        if self._heartbeat and not self._is_first:
            with suppress(FileNotFoundError):  # temporary files have been cleared
                return time.time() - self._heartbeat.stat().st_mtime < _STALE_SECONDS
        return time.monotonic() - self._answered < _STALE_SECONDS
