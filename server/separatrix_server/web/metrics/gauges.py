"""The metrics that are read when Prometheus asks, and the text that it is given."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean

from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from separatrix.v1.training_pb2 import Job
from separatrix_server.app.service import Service
from separatrix_server.errors import Unavailable
from separatrix_server.storage.sql import jobs
from separatrix_server.web.metrics.model_series import ModelSeries

# A name or an id would add a series for every fit that ever ran. So fits take slots in turn, by
# their numbers, which every process and replica sees alike. It is a round figure.
_SLOTS = 64
_RECENT_EVENTS = 100


def _latest_loss(sql: Connection, job: Job) -> float | None:
    """The mean of the latest losses of the planes that have reported lately."""
    events = jobs.events_after(sql, job.id, max(0, job.last_sequence - _RECENT_EVENTS))
    current = (event for event in events if event.attempt == job.attempt)
    losses = {event.part: event.metrics["loss"] for event in current if "loss" in event.metrics}
    return fmean(losses.values()) if losses else None


def _losses(sql: Connection) -> Metric:
    """The running fits' losses, by slot. Of two fits with the same slot, the earlier has it."""
    slots: dict[int, Job] = {}
    for number, job in jobs.running(sql).items():
        slots.setdefault(number % _SLOTS, job)
    family = GaugeMetricFamily(
        "separatrix_fit_loss", "The latest loss of a running fit.", labels=["slot"]
    )
    for slot, job in slots.items():
        if (loss := _latest_loss(sql, job)) is not None:
            family.add_metric([str(slot)], loss)
    return family


class Gauges(Collector):
    def __init__(self, service: Service) -> None:
        self._database = service.store.database
        self._models = ModelSeries(service)
        self._lock = threading.Lock()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(self._registry)
        else:
            self._registry.register(REGISTRY)

    def exposition(self) -> bytes:
        with self._lock:
            return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """While the database is down, Predict goes on, and so must its counters."""
        families: list[Metric] = []
        with suppress(Unavailable), self._database.read() as sql:
            for word, state in (("queued", jobs.QUEUED), ("running", jobs.RUNNING)):
                meaning = f"Jobs that are {word}, on all replicas."
                count = jobs.count(sql, state)
                families.append(GaugeMetricFamily(f"separatrix_{word}_jobs", meaning, count))
            families.append(_losses(sql))
        if families:
            with suppress(Unavailable):
                families.extend(self._models.collect())
        yield from families
