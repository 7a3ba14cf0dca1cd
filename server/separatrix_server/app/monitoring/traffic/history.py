"""Writes counts to the database, and keeps them from growing there.

Every process adds its counts to the same row for a version and a minute. Minutes are later merged
into longer periods, and the oldest periods go when there are too many bytes of them.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

from sqlalchemy import Connection

from separatrix_server.app.monitoring.drift.importances import importance_deadline
from separatrix_server.app.monitoring.traffic.counting import Traffic, Unwritten
from separatrix_server.app.monitoring.traffic.latest import Latest, Verdict
from separatrix_server.app.monitoring.traffic.tally import Tally
from separatrix_server.app.monitoring.traffic.window import DAY, MINUTE, TIERS
from separatrix_server.logs import log_unexpected
from separatrix_server.storage.sql import traffic as stored
from separatrix_server.storage.sql import versions
from separatrix_server.storage.sql.database import Database
from separatrix_server.storage.sql.traffic import PeriodKey

WRITE_SECONDS = 5  # a round figure: it trades what a crash loses against the cost of writing
_JUDGED_ROWS = 30  # a version is judged again after so many: fewer would seldom change the verdict
_PERIODS_AT_ONCE = 200  # in one transaction, which holds up other writers


def _add_to_period(sql: Connection, key: PeriodKey, more: Tally) -> None:
    packed = stored.take_period(sql, key)
    tally = Tally.sum([Tally.unpack(packed), more]) if packed else more
    stored.add_period(sql, key, tally.pack(), tally.calls, tally.rows, tally.failed)


def _merge(sql: Connection, keys: Sequence[PeriodKey], seconds: int) -> None:
    """Replace periods with the longer ones that hold them."""
    longer: dict[PeriodKey, Tally] = defaultdict(Tally)
    for key in keys:
        if packed := stored.take_period(sql, key):  # another process may have been first
            holder = key._replace(start=key.start // seconds * seconds, seconds=seconds)
            longer[holder].add(Tally.unpack(packed))
    for key, tally in longer.items():
        _add_to_period(sql, key, tally)


def _too_old(sql: Connection, now: float, most_bytes: int) -> int | None:
    """The latest moment whose counts have to go. The newest always stay."""
    total = 0
    for place, (moment, size) in enumerate(stored.sizes_by_time(sql)):
        total += size
        if place and (total > most_bytes or moment + DAY < now - TIERS[-1].kept_seconds):
            return moment
    return None


def thin(database: Database, now: float, most_bytes: int) -> None:
    for tier, coarser in pairwise(TIERS):
        before = int(now - tier.kept_seconds) // coarser.seconds * coarser.seconds
        while True:
            with database.read() as sql:
                keys = stored.periods_before(sql, tier.seconds, before, _PERIODS_AT_ONCE)
            if not keys:
                break
            with database.write() as sql:
                _merge(sql, keys, coarser.seconds)
    with database.read() as sql:
        until = _too_old(sql, now, most_bytes)
    if until is not None:
        with database.write(urgent=True) as sql:
            stored.forget(sql, until)


class History:
    def __init__(self, database: Database, sources: Sequence[Traffic], most_bytes: int) -> None:
        self._database, self._sources, self._most_bytes = database, sources, most_bytes
        self._writing = threading.Lock()
        self._has_grown, self._next_thinning = False, 0.0

    def write(self, names: Collection[str] | None = None) -> None:
        """Store all that has been counted, for these names or for all.

        After a failure it is still there for the next time.
        """
        # A version that the cache has just dropped is held until its latest rows have been judged.
        _held = [traffic.predictors() for traffic in self._sources]
        for traffic in self._sources:
            traffic.flush(names)
        with self._writing:
            for traffic in self._sources:
                while taken := traffic.take_unwritten(names, _PERIODS_AT_ONCE):
                    try:
                        self._store(taken)
                    except Exception:
                        traffic.put_back(taken)
                        raise
                    self._has_grown = True

    def _verdict(self, key: PeriodKey, unwritten: Unwritten, deadline: float) -> Verdict | None:
        tally, predictor = unwritten.tally, unwritten.predictor()
        if key.shadow or not (tally.rows and predictor):
            return None
        with self._database.read() as sql:
            before = Latest.read(sql, key.name, key.version)
        latest = before.after(tally)
        if (
            before.verdict
            and latest.total.rows // _JUDGED_ROWS == before.total.rows // _JUDGED_ROWS
        ):
            return None
        try:
            return Verdict.of(predictor, latest.tally, deadline)
        except Exception as error:
            log_unexpected(error)  # it must not keep any version's counts unwritten
            return None

    def _store(self, taken: dict[PeriodKey, Unwritten]) -> None:
        """Write minutes and verdicts. Judging takes a while, so it comes before the transaction."""
        deadline = importance_deadline()
        verdicts = {key: self._verdict(key, each, deadline) for key, each in taken.items()}
        with self._database.write() as sql:
            for key, (tally, _) in taken.items():
                # A version's number is never used again, so nothing outlives a deletion.
                if versions.existing(sql, key.name, [key.version]):
                    _add_to_period(sql, key, tally)
                    if not key.shadow:
                        latest = Latest.read(sql, key.name, key.version).after(tally)
                        latest.store(sql, key, verdicts[key])

    def keep_up(self) -> None:
        """Write the counts and thin the old ones. With no calls, it touches no database."""
        self.write()
        if self._has_grown and time.monotonic() >= self._next_thinning:
            self._has_grown, self._next_thinning = False, time.monotonic() + MINUTE
            thin(self._database, time.time(), self._most_bytes)
