"""Loads the candidates of rollouts. One that cannot be loaded must not hold up or fail a call."""

import logging
from contextlib import suppress

from separatrix_server.app.model_cache import Loaded, ModelCache
from separatrix_server.app.monitoring.traffic.counting import Traffic
from separatrix_server.logs import as_refusal, log
from separatrix_server.storage.sql.rollouts import Rollout

RETRY_SECONDS = 2.0  # a round figure: it trades reading a damaged file against a late recovery


class Candidates:
    """After a failure, calls go without the candidate, and only `retry` tries to load it."""

    def __init__(self, cache: ModelCache) -> None:
        self._cache = cache
        self._failed: dict[str, str] = {}  # by reference: the reason
        self._missed: set[str] = set()  # those that a call has wanted since their last retry

    def get(self, rollout: Rollout, traffic: Traffic) -> Loaded | None:
        """The candidate, or None if it cannot be loaded, which counts as a failed call to it."""
        reference = f"{rollout.name}:{rollout.candidate}"
        if (reason := self._failed.get(reference)) is None:
            try:
                return self._cache.get(reference)
            except Exception as error:
                reason = self._failed[reference] = as_refusal(error).reason
                log("a candidate cannot be loaded", logging.ERROR, model=reference, reason=reason)
        self._missed.add(reference)
        traffic.failed_to_load(rollout.name, rollout.candidate, reason)
        return None

    def retry(self) -> None:
        """Load the failed candidates again. One that loads, or that no call wants, is forgotten."""
        missed, self._missed = self._missed, set()
        for reference in list(self._failed):
            with suppress(Exception):
                if reference in missed:
                    self._cache.get(reference)
                del self._failed[reference]
