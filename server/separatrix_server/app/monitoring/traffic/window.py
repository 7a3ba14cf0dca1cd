"""The periods in which counts are stored, and those in which they are reported."""

import math
from typing import NamedTuple, Self

from separatrix_server.errors import InvalidInput

MINUTE, HOUR, DAY = 60, 3_600, 86_400
_MOST_PERIODS = 130  # about what a chart can show


class Tier(NamedTuple):
    seconds: int  # the length of a period, which is a multiple of the one before
    kept_seconds: int


TIERS = (
    Tier(MINUTE, 2 * HOUR),
    Tier(15 * MINUTE, 2 * DAY),
    Tier(6 * HOUR, 30 * DAY),
    Tier(DAY, 400 * DAY),
)


class Window(NamedTuple):
    """A span of time in periods of equal length, which stored periods never straddle."""

    start: int  # seconds since 1970
    end: float
    period_seconds: int

    @classmethod
    def between(cls, since: float, now: float) -> Self:
        """The window up to `now` that begins with the stored period that `since` falls in."""
        seconds = min(now - since, TIERS[-1].kept_seconds)
        stored = next(tier.seconds for tier in TIERS if seconds <= tier.kept_seconds)
        start = int(now - max(0.0, seconds)) // stored * stored
        return cls(start, now, stored * max(1, math.ceil((now - start) / stored / _MOST_PERIODS)))

    @classmethod
    def of_last(cls, hours: float, now: float) -> Self:
        if not hours > 0:
            raise InvalidInput(f"hours must be above 0, and is {hours}")
        return cls.between(now - hours * HOUR, now)

    @property
    def period_starts(self) -> range:
        return range(self.start, int(self.end) + 1, self.period_seconds)

    def period_of(self, moment: float) -> int:
        """A moment's period. One after the end, from a clock that is ahead, is in the last."""
        return int(min(moment, self.end) - self.start) // self.period_seconds
