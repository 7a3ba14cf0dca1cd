"""Dates and times as spreadsheets, databases and logs spell them, read as seconds since 1970 UTC.

A cell is split into a day and a clock. Those repeat far more than their pairs do, so each is read
once. Except for `iso_seconds` and `iso_column`, these functions take a cell as `normal_name` gives
it.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

# A cell's value under each of two conventions, such as day first and month first.
Alternatives: TypeAlias = tuple[float | None, float | None]
NEITHER: Alternatives = (None, None)

LONGEST_CELL = 100  # characters: a longer cell is prose, and its start is enough to tell

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    name[:letters]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for letters in (3, 4, None)
}
# Hours east of UTC. Such names as CST, IST and BST are left out: each is in wide use for two zones.
_ZONES = {
    **{"": 0, "z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3},
    **{"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"jst": 9, "kst": 9, "aest": 10, "aedt": 11},
}
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.Z+-]*)?")
_ISO_LINES = re.compile(
    r"(?:(?:[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{3})?)?Z?)?)?\n)*+", re.ASCII
)
_CLOCK = re.compile(
    r"""[t _-] (?P<hour>\d\d?) (?P<rest>:\d\d (?: :\d\d (?:[.,]\d+ | :\d{3})? )?)
    (?: [ ]? (?P<half>[ap]) \.?m\.? )?
    (?: [ ]? (?:utc|gmt)? (?P<sign>[+-]) (?P<hours>\d\d?) (?: :? (?P<minutes>\d\d) )?
        (?: [ ]? [(\[] .+ [)\]] | [ ][a-z]+ )?  # beside an offset, the zone's name adds nothing
      | [ ]? (?P<zone> [a-z]{0,5} | [a-z]+/[a-z_/-]+ )
    )""",
    re.ASCII | re.VERBOSE,
)
# A weekday, the "st" of "31st", and the word before a clock.
_FILLERS = re.compile(
    r"\A(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?<=\d)(?:st|nd|rd|th)\b(?: of)?|,? (?:at|@)\Z"
)
_DAYS = [
    re.compile(day, re.ASCII)
    for day in (
        r"(?P<year>\d{4})[-/.年년] ?(?P<month>\d\d?)[-/.月월] ?(?P<day>\d\d?)[.日일]?",
        r"(?P<one>\d\d?)[-/.] ?(?P<two>\d\d?)[-/.] ?(?P<year>\d{4})\.?",
        r"(?P<one>\d\d?)/(?P<two>\d\d?)/(?P<year>\d\d)",
        r"(?P<one>\d\d)\.(?P<two>\d\d)\.(?P<year>\d\d)",  # 1.2.10 is a version's number
        r"(?P<day>\d\d?)\.?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?(?P<year>\d\d|\d{4})",
        r"(?P<month>[a-z]{3,9})\.?[-/ ](?P<day>\d\d?)(?:,? |[-/,])(?P<year>\d{4})",
        r"(?P<year>\d{4})[-/ ](?P<month>[a-z]{3,9})[-/ ](?P<day>\d\d?)",
        r"(?P<year>[12]\d{3})(?P<month>\d\d)(?P<day>\d\d)",
    )
]
# Other layouts, each with its rewriting as a day and then a clock with colons.
_LAYOUTS = [
    (re.compile(layout, re.ASCII), rewriting)
    for layout, rewriting in (
        (r"\[(.+)\]", r"\1"),  # as many logs have it
        (r"(\d\d/?[a-z]{3}/?\d{2,4}):(.+)", r"\1 \2"),  # Apache, SAS: 31/mar/2024:14:30:00
        # ctime, date and git: sun mar 31 14:30:00 utc 2024
        (r"([a-z ]+\d\d?(?: [a-z]+)?) (\d\d?:\d\d.*?) (\d{4})( .+)?", r"\1 \3 \2\4"),
        (r"(\d{8})[t _]?(\d\d)(\d\d)(\d\d)(.*)", r"\1 \2:\3:\4\5"),  # 20240331t143000z
        # Oracle, Db2 and the names of files: 2024-03-31-14.30.00, 2024-03-31_14-30-00
        (r"(\d\S{6,9}\d)[t _-](\d\d?)([.-])(\d\d)\3(\d\d)(.*)", r"\1 \2:\4:\5\6"),
        (r"(\d{4}):(\d\d):(.+)", r"\1-\2-\3"),  # Exif: 2024:03:31 14:30:00
        (r"(.+ \d\d?)( ?[ap]\.?m\b.*)", r"\1:00\2"),  # 3/31/2024 2 pm
    )
]
_DAY_AND_MONTH = re.compile(r"([a-z]+)[- ]\d\d?|\d\d?[- ]([a-z]+)")
_THREE_PAIRS = re.compile(r"\d\d-[0-3]\d-\d\d")


def iso_seconds(text: str) -> float | None:
    """The time that ISO 8601 text spells, or None if there is no such time."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment - (_EPOCH_UTC if moment.tzinfo else _EPOCH)).total_seconds()


def iso_column(texts: Sequence[str]) -> NDArray[np.float64]:
    """The commonest spellings, all at once. ValueError if a cell has another."""
    lines = "\n".join(texts)
    if lines.count("\n") != len(texts) - 1 or not _ISO_LINES.fullmatch(lines + "\n"):
        raise ValueError
    moments = np.array(lines.replace("Z", "").split("\n"), "datetime64[ms]")
    return (moments - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def date_values(cell: str) -> Alternatives:
    """The cell's time with the day first, and with the month first."""
    if len(cell) > LONGEST_CELL:
        return NEITHER
    day, clock = day_and_clock(cell)
    first, second = days = _day_values(day)
    if days == NEITHER or (seconds := _clock_seconds(clock)) is None:
        usual = _in_usual_layout(cell)
        return NEITHER if usual == cell else date_values(usual)
    return None if first is None else first + seconds, None if second is None else second + seconds


def date_problem(cell: str) -> str | None:
    """What a cell lacks, if it looks like a date and does not say which time it is."""
    day, clock = day_and_clock(_in_usual_layout(cell[:LONGEST_CELL]))
    zone = match["zone"] if (match := _CLOCK.fullmatch(clock)) else None
    if zone and zone not in _ZONES and _day_values(day) != NEITHER:
        return "does not give its time zone's offset; write one such as +01:00"
    if _THREE_PAIRS.fullmatch(day):
        return "may have its year first or last; write the year with four digits"
    if (match := _DAY_AND_MONTH.fullmatch(day)) and (match[1] or match[2]) in MONTHS:
        return "lacks its year or its day; write it as YYYY-MM-DD"
    return None


def day_and_clock(cell: str) -> tuple[str, str]:
    """The clock, if there is one, starts with the character that parts it from the day."""
    colon = cell.find(":")
    if colon < 0:
        return cell, ""
    day = cell[:colon].rstrip("0123456789")[:-1]
    return day.removesuffix(","), cell[len(day) :]


def _in_usual_layout(cell: str) -> str:
    for layout, rewriting in _LAYOUTS:
        if match := layout.fullmatch(cell):
            cell = match.expand(rewriting)
    return cell


@lru_cache(1 << 15)
def _day_values(day: str) -> Alternatives:
    day = _FILLERS.sub("", day)
    for pattern in _DAYS:
        if match := pattern.fullmatch(day):
            year = match["year"]
            if "one" in pattern.groupindex:
                one, two = match["one"], match["two"]
                return _midnight(year, two, one), _midnight(year, one, two)
            seconds = _midnight(year, MONTHS.get(match["month"], match["month"]), match["day"])
            return seconds, seconds
    return NEITHER


def _midnight(year: str, month: str, day: str) -> float | None:
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year  # as POSIX has it
    return iso_seconds(f"{year}-{month:0>2}-{day:0>2}")


@lru_cache(1 << 17)
def _clock_seconds(clock: str) -> float | None:
    """The seconds since midnight UTC, which an offset can take outside the day."""
    if not (match := _CLOCK.fullmatch(clock)):
        return None if clock else 0.0
    hours, rest, half, sign, offset_hours, offset_minutes, zone = match.groups("")
    hour = int(hours)
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half == "p")
    if rest[6:7] == ":":  # SQL Server's 14:30:00:250
        rest = f"{rest[:6]}.{rest[7:]}"
    offset = sign and f"{sign}{offset_hours:0>2}:{offset_minutes:0>2}"
    seconds = iso_seconds(f"1970-01-01T{hour:02}{rest}{offset}")
    return None if seconds is None or zone not in _ZONES else seconds - 3600 * _ZONES[zone]
