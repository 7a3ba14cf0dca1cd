"""Dates: the time itself, and its place in the day, the week, the month and the year, in UTC.

The calendar repeats, so it still holds after the training period. The time does not, so one that
lies beyond that period is unknown. For most models it is then the median. A tree would answer the
median by whatever happened on that one day, so a tree gets NaN, and some of its training rows have
their time withheld to teach it what to do then. No training row has a negative feature, unless the
caller asks for standard scaling or the model is a tree.
"""

import math
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from separatrix_server.features.assembly import FeatureLists
from separatrix_server.features.codecs.codec import EncodedColumn
from separatrix_server.features.codecs.numbers import NumberCodec
from separatrix_server.features.column_reader import ColumnReader
from separatrix_server.features.encoder import State, Training
from separatrix_server.features.parsing import Spelling
from separatrix_server.features.rescaling import Rescaler, refuse_infinity
from separatrix_server.features.stored import Stored
from separatrix_server.learning.schema import Native
from separatrix_server.numerics.arrays import Array

_HOUR, _DAY = 3_600, 86_400
_CALENDAR_DAYS = 146_097  # in 400 years, after which the calendar repeats, weekdays included
# The period reaches this many mean intervals past the first and last time, since other rows of the
# same period fall a little outside them. A round figure.
_MARGIN = 5
# The share of a tree's training rows whose time is withheld, and the fewest rows that can spare it.
# More would teach less of the time. Both are round figures. On flight delays in later months,
# boosting with this share did as well as with no time at all, and 0.015 of AUC better than with 0.
_WITHHELD_SHARE, _FEWEST_TO_WITHHOLD = 0.3, 100


class _Cycle(NamedTuple):
    length: int  # how many places it has
    harmonics: int  # more of them draw a sharper pattern, and need more rows. Round figures
    # The least that training must span. In less, a place only stands for one stretch of time.
    least_seconds: int


_CYCLES = {
    "hour": _Cycle(24, 4, 23 * _HOUR),
    "weekday": _Cycle(7, 3, 6 * _DAY),  # these harmonics can draw any pattern
    "day of month": _Cycle(31, 1, 334 * _DAY),  # in a few months, trees learn single days by it
    "month": _Cycle(12, 2, 334 * _DAY),
}


@cache
def _places_of_days() -> dict[str, Array]:
    """The place of each day from 1970 on in each cycle, counted from 0. Monday is 0."""
    numbers = np.arange(_CALENDAR_DAYS)
    days = numbers.astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    return {
        "weekday": ((numbers + 3) % 7).astype(np.uint8),
        "day of month": (days - months).astype(np.uint8),
        "month": (months.astype(np.int64) % 12).astype(np.uint8),
    }


def _hours(seconds: Any) -> Any:
    """Whole hours since the calendar last began again, of one time or of an array."""
    return seconds // _HOUR % (24 * _CALENDAR_DAYS)


def _place(cycle: str, hours: Any) -> Any:
    return hours % 24 if cycle == "hour" else _places_of_days()[cycle][hours // 24]


def _cycles_in(seconds: Array) -> list[str]:
    """The cycles that these times go round, and in which they differ."""
    if not len(seconds):
        return []
    span, hours = float(seconds.max()) - float(seconds.min()), _hours(seconds).astype(np.int64)
    covered = (name for name, cycle in _CYCLES.items() if span >= cycle.least_seconds)
    return [name for name in covered if np.ptp(_place(name, hours))]


def _features_of(cycle: str, waves: bool) -> tuple[list[str], Array]:
    """The names of a cycle's features, and their values at each place and, last, for a gap.

    A tree splits on the place itself. Any other model gets sines and cosines, from 0 to 1, on which
    23:00 is beside midnight and a plane can cut out any stretch.
    """
    length, harmonics, _ = _CYCLES[cycle]
    if not waves:
        return [cycle], np.append(np.arange(length), -1.0)[:, None]
    orders = range(1, harmonics + 1)
    names = [f"{cycle} {wave} {order}" for wave in ("sin", "cos") for order in orders]
    angles = 2 * np.pi / length * np.outer(range(length), orders)
    values = (1 + np.hstack([np.sin(angles), np.cos(angles)])) / 2
    # Rounded, since the last bit of a sine depends on the machine.
    return names, np.vstack([values, values.mean(axis=0)]).round(9)


def _period_of(seconds: Array) -> tuple[float, float]:
    if not len(times := np.unique(seconds)):
        return 0.0, 0.0
    first, last = times.item(0), times.item(-1)
    margin = _MARGIN * (last / len(times) - first / len(times))
    return max(first - margin, -sys.float_info.max), min(last + margin, sys.float_info.max)


class _Calendar(NamedTuple):
    """What a date gives besides its scaled time. By default, nothing, and no time is unknown."""

    period: Sequence[float] = (-math.inf, math.inf)  # a time outside it is unknown
    cycles: Sequence[str] = ()
    waves: bool = False  # as in `_features_of`
    withholds: bool = False  # an unknown time is NaN, as some training rows' were

    @classmethod
    def fit(cls, seconds: Array, takes: Sequence[Native]) -> Self:
        cycles = _cycles_in(seconds)
        # A gap is then told from a withheld time by its place in the cycles.
        withholds = "gaps" in takes and bool(cycles) and len(seconds) >= _FEWEST_TO_WITHHOLD
        return cls(_period_of(seconds), cycles, "categories" not in takes, withholds)

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        if not stored.has("period"):
            return cls()
        period, cycles = stored.array("period", np.float64, 2), stored.value("cycles", list)
        stored.require(cycles == [name for name in _CYCLES if name in cycles], "cycles")
        waves, withholds = stored.value("waves", bool), stored.value("withholds", bool)
        return cls(period.tolist(), cycles, waves, withholds)

    def state(self) -> State:
        if math.isinf(self.period[0]):
            return {}, {}
        settings = self._asdict()
        return settings, {"period": np.array(settings.pop("period"))}


class DateCodec(NumberCodec):
    """A time and its calendar. The time is always scaled, or it would drown other features."""

    kind = "date"

    def __init__(self, spelling: Spelling, rescaler: Rescaler, calendar: _Calendar) -> None:
        super().__init__(spelling, rescaler)
        self._calendar, self._tables = calendar, {}
        for cycle in calendar.cycles:
            names, self._tables[cycle] = _features_of(cycle, calendar.waves)
            self.parts += tuple(names)
        self.width = len(self.parts)
        if calendar.withholds:
            self.gaps, self.keeps_gaps = [0], True

    @classmethod
    def fit(cls, reader: ColumnReader, training: Training) -> Self:
        spelling, names, weight = reader.spelling("date"), [reader.column.name], training.weight
        seconds, scale = reader.numbers("date", spelling), training.options.scale
        fitted = Rescaler.fit(seconds, training, scale.replace("none", "standard"), True, names)
        known = seconds[~np.isnan(seconds[:, 0]) & (True if weight is None else weight > 0), 0]
        shift = known.min(keepdims=True) if scale == "none" and len(known) else fitted.shift
        rescaler = Rescaler(fitted.fill, shift, fitted.factor, fitted.marks, names)
        return cls(spelling, rescaler, _Calendar.fit(known, training.options.takes))

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        plain = NumberCodec.restore(stored)
        return cls(plain.spelling, plain._rescaler, _Calendar.restore(stored))

    def state(self) -> State:
        (settings, arrays), (more_settings, more_arrays) = super().state(), self._calendar.state()
        return settings | more_settings, arrays | more_arrays

    def encode(self, reader: ColumnReader) -> EncodedColumn:
        return self._encode(reader, withheld=False)

    def encode_training(self, reader: ColumnReader, training: Training) -> EncodedColumn:
        if not self._calendar.withholds:
            return self.encode(reader)
        draws = np.random.default_rng(0).random((len(reader.column.values), 1))
        return self._encode(reader, withheld=draws < _WITHHELD_SHARE)

    def _encode(self, reader: ColumnReader, withheld: Array | bool) -> EncodedColumn:
        seconds, (earliest, latest) = reader.numbers("date", self.spelling), self._calendar.period
        refuse_infinity(seconds, [reader.column.name])
        is_unknown = (seconds < earliest) | (seconds > latest) | withheld
        time, filled, *_ = self._rescaler.apply(np.where(is_unknown, self._rescaler.fill, seconds))
        features = [np.where(is_unknown, np.nan, time) if self._calendar.withholds else time]
        is_gap = np.isnan(seconds[:, 0])
        hours = _hours(np.where(is_gap, 0, seconds[:, 0])).astype(np.int64)
        for cycle, table in self._tables.items():
            features.append(table.take(np.where(is_gap, len(table) - 1, _place(cycle, hours)), 0))
        return EncodedColumn(np.hstack(features), filled)

    def _add_one(self, value: float, offset: int, lists: FeatureLists) -> bool:
        is_gap, (earliest, latest) = math.isnan(value), self._calendar.period
        is_unknown = value < earliest or value > latest
        if math.isinf(value):
            return False
        if is_unknown and self._calendar.withholds:
            lists.add_run(offset, np.array([np.nan]))
        elif not super()._add_one(self.steps[0] if is_unknown else value, offset, lists):
            return False
        offset += self._rescaler.features
        for cycle, table in self._tables.items():
            lists.add_run(offset, table[-1 if is_gap else _place(cycle, int(_hours(value)))])
            offset += table.shape[1]
        return True
