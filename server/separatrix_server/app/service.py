"""Puts the application together."""

import threading
from collections.abc import Sequence
from functools import partial

from separatrix_server.app.access import Access
from separatrix_server.app.admission import Capacity
from separatrix_server.app.budget import Budget
from separatrix_server.app.chores import Chores, run_safely
from separatrix_server.app.health import Health
from separatrix_server.app.janitor import sweep
from separatrix_server.app.jobs.attempt import JobContext
from separatrix_server.app.jobs.feed import JobFeed
from separatrix_server.app.jobs.outcomes import Outcomes
from separatrix_server.app.jobs.runner import Runner
from separatrix_server.app.jobs.submission import Training
from separatrix_server.app.model_cache import ModelCache
from separatrix_server.app.monitoring.feedback import answer_log
from separatrix_server.app.monitoring.feedback.answer_store import AnswerStore
from separatrix_server.app.monitoring.feedback.joining import Feedback
from separatrix_server.app.monitoring.feedback.report import FeedbackReports
from separatrix_server.app.monitoring.feedback.shadow import Shadows
from separatrix_server.app.monitoring.traffic.counting import Traffic
from separatrix_server.app.monitoring.traffic.history import WRITE_SECONDS, History
from separatrix_server.app.monitoring.traffic.report import Reports
from separatrix_server.app.prediction.candidates import RETRY_SECONDS, Candidates
from separatrix_server.app.prediction.entry import Prediction
from separatrix_server.app.registry.encoders import Encoders
from separatrix_server.app.registry.models import Models
from separatrix_server.app.registry.promotion import Promoter
from separatrix_server.app.registry.rollouts import Rollouts
from separatrix_server.app.registry.usage import UsageLog
from separatrix_server.app.uploads import Uploads
from separatrix_server.machine import core_count
from separatrix_server.settings import Settings
from separatrix_server.storage.store import Store
from separatrix_server.workers.worker import Worker


class Service:
    """All that the gRPC and HTTP adapters call."""

    def __init__(
        self, store: Store, settings: Settings, workers: Sequence[Worker], sole_owner: bool
    ) -> None:
        """`sole_owner`: no other process is using the store, so what is unfinished is left over."""
        self.store, self.settings = store, settings
        self.access, self.health, self.chores = Access(settings), Health(), Chores()
        self.capacity = Capacity(settings)
        cores = max(1, core_count() // settings.processes)
        self.budget = Budget(settings.max_call_bytes, cores)
        self.cache = ModelCache(store, settings.model_cache_bytes)
        self.usage = UsageLog(store.database)
        self.promoter = Promoter(self.usage, settings.max_fit_seconds)
        self.traffic = Traffic(settings.model_cache_bytes)
        self.shadow_traffic = Traffic(settings.model_cache_bytes, shadow=True)
        counted = (self.traffic, self.shadow_traffic)
        self.history = History(store.database, counted, settings.max_traffic_bytes)
        self.reports = Reports(store.database, self.history, self.cache)
        self._kept = kept = AnswerStore(store, settings)
        self.answers = answer_log.AnswerLog(kept, settings)
        self.shadows = Shadows(store.database, self.budget)
        self.feedback = Feedback(kept, self.answers, self.shadows, settings)
        self.feedback_reports = FeedbackReports(kept, self.shadows, self.reports)
        self._candidates, heavy_lane = Candidates(self.cache), self.capacity.lanes["heavy"]
        observers = self.usage, self.traffic, self.answers, self.shadows
        self.prediction = Prediction(self.cache, self._candidates, *observers, settings, heavy_lane)
        self.feed = JobFeed(store)
        self.uploads = Uploads(store, settings)
        self.encoders = Encoders(store, settings)
        self.models = Models(store, settings, self.cache, self.promoter, self.encoders)
        self.rollouts = Rollouts(store.database, self.cache, self.promoter)
        self._outcomes = outcomes = Outcomes(store, settings, self.cache, self.feed, self.promoter)
        if sole_owner:
            run_safely(partial(outcomes.recover, everything=True))
            run_safely(partial(sweep, store, settings, nothing_in_flight=True))
        else:
            run_safely(store.erase)  # which a sweep includes
        self.runner = Runner(
            JobContext(store, settings, self.feed, outcomes, threading.Event()), workers
        )
        self.training = Training(
            store, settings, self.uploads, self.feed, outcomes, self.promoter, self.runner.wake
        )
        self._start_chores()

    def _start_chores(self) -> None:
        every, store, settings = self.chores.every, self.store, self.settings
        every(settings.lease_seconds / 5, self.runner.renew_leases)
        every(min(1.0, settings.lease_seconds / 4), self._outcomes.recover)
        every(min(300.0, settings.abandoned_seconds), partial(sweep, store, settings))
        every(1.0, store.erase)  # the rows of ended jobs, and whatever a crash has left
        every(1.0, self.usage.write, sooner=self.usage.has_news)
        every(WRITE_SECONDS, self.history.keep_up)
        # A write flushes too. These are for when it is waiting for the database.
        for traffic in (self.traffic, self.shadow_traffic):
            every(60.0, traffic.flush, sooner=traffic.crowded)
        every(answer_log.WRITE_SECONDS, self.answers.write, sooner=self.answers.crowded)
        every(1.0, self._kept.tidy)
        repeat = partial(self.prediction.repeat, self.shadow_traffic)
        every(60.0, partial(self.shadows.work, repeat), sooner=self.shadows.has_work)
        every(1.0, self.shadows.write)
        every(RETRY_SECONDS, self._candidates.retry)
        every(0.1 if settings.shared else 1.0, self.runner.follow_others)
        if settings.shared:
            every(0.04, self.feed.follow_others)
            every(0.25, self.cache.follow_others)

    def drain(self) -> None:
        """Let running jobs end or queue them again, then end every wait."""
        self.runner.drain(self.settings.drain_seconds)
        self.chores.stop()
        self.feed.close()

    def write_out(self) -> None:
        """Store what is only in memory: before a backup, and after the last call."""
        run_safely(self.usage.write)
        run_safely(self.history.write)
        run_safely(self.answers.write)
        run_safely(self.shadows.write)
