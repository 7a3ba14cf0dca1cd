"""Numbers a fit's events, and sends them in batches without holding the fit up."""

import math
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from separatrix.v1.storage_pb2 import IterationBatch
from separatrix_server.learning.contract import SMALL_WEIGHTS, Report
from separatrix_server.storage.sql.jobs import Batch
from separatrix_server.training.task import Progress, Task

_FLUSH_SECONDS = 0.025
_BATCH_EVENTS = 500


class EventLog:
    """The events of one attempt, which a thread of its own sends until `close`."""

    def __init__(self, task: Task, send: Callable[[Progress], None]) -> None:
        self._send = send
        self._attempt, self._sequence = task.attempt, task.last_sequence
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._batches: list[IterationBatch] = []
        self._sample: bytes | None = None
        self._closed = threading.Event()
        self._sender = threading.Thread(target=self._send_regularly, daemon=True)
        self._sender.start()

    def add_sample(self, sample: bytes) -> None:
        with self._lock:
            self._sample = sample

    def add(self, reports: Sequence[Report]) -> None:
        seconds = time.monotonic() - self._started
        with self._lock:
            for report in reports:
                if not self._batches or len(self._batches[-1].iterations) == _BATCH_EVENTS:
                    self._batches.append(IterationBatch())
                self._sequence += 1
                event = self._batches[-1].iterations.add(
                    sequence=self._sequence,
                    iteration=report.iteration,
                    part=report.part,
                    bias=report.bias,
                    attempt=self._attempt,
                    seconds=seconds,
                )
                metrics = event.metrics
                for name, value in report.metrics.items():
                    if math.isfinite(value):
                        metrics[name] = value
                weights, row = report.weights, report.row
                # A traced update is asked for, and its algorithm bounds the size of the trace.
                if weights is not None and (row is not None or len(weights) <= SMALL_WEIGHTS):
                    event.weights.extend(np.asarray(weights).tolist())
                if row is not None:
                    event.row = row

    def _take(self) -> Progress:
        with self._lock:
            batches, self._batches = self._batches, []
            sample, self._sample = self._sample, None
        return Progress(
            [Batch(b.iterations[-1].sequence, b.SerializeToString()) for b in batches], sample
        )

    def _send_regularly(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            if (progress := self._take()).batches or progress.sample:
                self._send(progress)

    def close(self) -> Progress:
        """What is not yet sent. A short fit sends everything with its result."""
        self._closed.set()
        self._sender.join()
        return self._take()
