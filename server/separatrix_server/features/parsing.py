"""Numbers, dates and booleans from the ways in which people spell them, and a column's kind.

A cell is read under both conventions: decimal point and comma, or day first and month first. If
the readings differ, the column's `Spelling` decides, and if that does not say, the cell is refused.
The file readers and the encoders share this module, so it imports neither scipy nor numba.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from separatrix.names import normal_name
from separatrix.table import ColumnKind
from separatrix_server.features.date_parsing import (
    ISO_DATE,
    LONGEST_CELL,
    NEITHER,
    Alternatives,
    date_problem,
    date_values,
    day_and_clock,
    iso_column,
    iso_seconds,
)

# Missing among labels that are numbers or booleans. Any other word may be a class.
MISSING_LABELS = frozenset({"", "na", "n/a", "#n/a", "?", "nan", "null"})
# Missing in a column of numbers, dates, booleans or vectors. Among words, only an empty cell is.
MISSING_WORDS = MISSING_LABELS | {
    *("none", "nil", "undefined", "n.a.", "#na", "<na>", "<null>", "(null)", "nat", "-nan", "\\n"),
    *("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "\N{HORIZONTAL ELLIPSIS}"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),  # a spreadsheet's errors
}

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "0"), 0.0),
}

_PLAIN_NUMBERS = re.compile(r"[0-9.eE+-]*")
_FLOAT = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf)", re.ASCII)
_NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:e[+-]?\d+)?"
)
_WITH_POINT = re.compile(_NUMBER.format(mark=".", group=","), re.ASCII)
_WITH_COMMA = re.compile(_NUMBER.format(mark=",", group="."), re.ASCII)
_FROM_POINT = str.maketrans("", "", ", '")
_FROM_COMMA = str.maketrans(",", ".", ". '")
_TWO_POINTS = re.compile(r"\.\d{3}\.")  # 1.250.000, beside which 1.250 is no fraction
_THREE_DECIMALS = re.compile(r"\.\d{3}(?!\d)")
_CURRENCIES = "$€£¥₹"
_UNIT = re.compile(rf"[{_CURRENCIES}]|(?<=[\d ])[^\d\s.,]{{1,10}}$")
_CODE = re.compile(r"0\d+|-?\d{16,}")

# The distinct cells from which a column's kind or unit is guessed. A round figure, which bounds the
# time. A stray that the sample misses is still refused when the column is read.
_SAMPLE = 2_000
# Round figures. With so few distinct cells a category loses little that numbers would keep, and
# one slip is seldom made so many times.
_SHORT_SCALE, _RECURRING = 16, 5


@dataclass(frozen=True, slots=True)
class Spelling:
    """A column's conventions. Where one is None, a cell that depends on it is refused."""

    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    unit: str = ""  # that a number may carry


class Unreadable(ValueError):
    """A cell that is not of its column's kind. The message does not say where it is."""

    def __init__(self, text: str, problem: str, setting: str | None = None) -> None:
        super().__init__(f"{text[:60]!r} {problem}")
        self.setting = setting  # if the cell is ambiguous, the field of Spelling that settles it
        self.index = 0  # its place among the cells given to `read_cells`


def is_code(text: str) -> bool:
    """Whether these are digits that a number would not keep, such as 004."""
    return _CODE.fullmatch(text) is not None


def gap_test(words: Sequence[str]) -> Callable[[str], bool]:
    """Whether a cell is one of the caller's spellings of a gap. "-999.0" is "-999"."""
    names, numbers = set(map(normal_name, words)), set(gap_numbers(words))

    def is_gap(text: str) -> bool:
        cell = normal_name(text)
        return cell in names or bool(numbers and numbers.intersection(gap_numbers([cell])))

    return is_gap


def gap_numbers(words: Sequence[str]) -> list[float]:
    """The values of those words that are plain numbers, or infinity."""
    cells = map(normal_name, words)
    return [float(cell) for cell in cells if _FLOAT.fullmatch(cell) and not is_code(cell)]


def gap_dates(words: Sequence[str]) -> list[float]:
    """The values of those words that are dates with one reading."""
    pairs = map(date_values, map(normal_name, words))
    return [first for first, second in pairs if first is not None and first == second]


def read_vector(text: str) -> NDArray[np.float64] | None:
    """The numbers of a list as JSON, Python or numpy writes it, or None if it is not one."""
    cell = text.strip()
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    inside = cell[1:-1].replace("null", "nan").replace("None", "nan")
    try:
        return np.array(inside.split("," if "," in inside else None), np.float64)
    except ValueError:
        return None


def read_cell(text: str, kind: ColumnKind, spelling: Spelling) -> float:
    """A number, a boolean as 0 or 1, or a date as seconds since 1970 UTC. NaN if it is missing."""
    if kind == "date" and ISO_DATE.fullmatch(text) and (seconds := iso_seconds(text)) is not None:
        return seconds
    cell = normal_name(text)
    if cell in MISSING_WORDS:
        return math.nan
    bare = _without_unit(cell, spelling.unit)
    first, second = _READERS[kind](bare)
    if first is None or second is None or first == second:
        value = second if first is None else first
    elif kind == "number":
        if spelling.decimal is None and "," in cell:
            raise Unreadable(text, f"is ambiguous: it may be {first:g} or {second:g}", "decimal")
        value = second if spelling.decimal == "," else first
    elif spelling.day_first is None:
        raise Unreadable(text, "is ambiguous: the day or the month may be first", "day_first")
    else:
        value = first if spelling.day_first else second
    if value is None or math.isinf(value):
        problem = date_problem(cell) if kind == "date" else None
        raise Unreadable(text, problem or f"is not a {kind}")
    return value / 100 if spelling.unit == "%" and bare != cell else value


def read_cells(texts: Sequence[str], kind: ColumnKind, spelling: Spelling) -> NDArray[np.float64]:
    """`read_cell` of each."""
    with suppress(ValueError):  # ISO dates take about a third of the time this way
        if kind == "number" and spelling.decimal != ",":
            return _plain_numbers(texts)
        if kind == "date":
            return iso_column(texts)
    values = np.empty(len(texts))
    for index, text in enumerate(texts):
        try:
            values[index] = read_cell(text, kind, spelling)
        except Unreadable as error:
            error.index = index
            raise
    return values


def infer_spelling(texts: Sequence[str], kind: ColumnKind, given: Spelling) -> Spelling:
    """Add to `given` the convention that a column's cells show, if they show just one."""
    if kind == "number" and given.decimal is None:
        lines, is_money = "\n".join(texts), given.unit in tuple(_CURRENCIES)
        if not ("," in lines or (_THREE_DECIMALS if is_money else _TWO_POINTS).search(lines)):
            return given
        point = _convention(texts, lambda cell: _number_values(_without_unit(cell, given.unit)))
        if point is None and is_money:
            point = _prices_take_point(texts, given.unit)
        return given if point is None else replace(given, decimal="." if point else ",")
    if kind == "date" and given.day_first is None:
        local = (text for text in texts if not (text[4:5] == "-" and text[:4].isdigit()))
        days = list({day_and_clock(text)[0] for text in local})
        return replace(given, day_first=_convention(days, date_values))
    return given


def shared_unit(texts: Sequence[str]) -> str:
    """The currency, percent sign or word, such as kg, that most of these distinct cells carry."""
    sample = (normal_name(text[:LONGEST_CELL]) for text in texts[:: len(texts) // _SAMPLE + 1])
    units = Counter(_unit(cell) for cell in sample if cell not in MISSING_WORDS)
    for unit, count in units.most_common(1):
        # A few values with the same letters, such as 4G and 5G, are categories.
        if count * 2 > units.total() and (unit in _CURRENCIES + "%" or count >= 8):
            return unit
    return ""


def guess_kind(texts: Sequence[str], counts: NDArray[np.int64], unit: str = "") -> ColumnKind:
    """The kind of a column with these distinct cells, each in that many rows.

    A few stray words do not change it: reading the column then refuses them.
    """
    step = len(texts) // _SAMPLE + 1
    cells: Counter[str] = Counter()
    for text, count in zip(texts[::step], counts[::step].tolist(), strict=True):
        if count and (cell := normal_name(text[:LONGEST_CELL])) not in MISSING_WORDS:
            cells[_without_unit(cell, unit)] += count
    if not cells:
        return "string"
    if cells.keys() <= {"true", "false"}:
        return "boolean"
    if any(map(is_code, cells)) and len(set(map(len, cells))) == 1:
        return "string"  # postcodes, of which only a few may start with 0
    if _nearly_all(cells, lambda cell: not is_code(cell) and _number_values(cell) != NEITHER):
        return "number"
    return "date" if _nearly_all(cells, lambda cell: date_values(cell) != NEITHER) else "string"


def _prices_take_point(texts: Sequence[str], currency: str) -> bool | None:
    """For prices such as $1,200 or 1.200 €, none of which shows its decimal mark.

    Beside whole prices such as 950 €, the mark groups thousands. Without any, these may be prices
    of fuel, with three decimals, but only the euro is commonly written with a decimal comma.
    """
    has_whole = any(_without_unit(text.strip(), currency).isdigit() for text in texts)
    has_comma, has_point = (any(mark in text for text in texts) for mark in ",.")
    if has_whole and has_comma != has_point:
        return has_comma
    return True if has_comma and currency != "€" else None


def _nearly_all(cells: dict[str, int], readable: Callable[[str], bool]) -> bool:
    """Whether the others are slips (12kg) or placeholders (unknown), not categories (1, 2, 3+).

    They are if they fill one row of five or more, or 2% of the rows, or are 5% of the distinct
    cells. These are round figures: higher ones would refuse more real categories as bad numbers.
    On a short scale, words that recur are steps of it however rare they are (9, 10, 11, 12, other).
    """
    strays = [count for cell, count in cells.items() if not readable(cell)]
    if strays and len(cells) <= _SHORT_SCALE and max(strays) >= _RECURRING:
        return False
    rows = sum(cells.values())
    return sum(strays) <= max(rows >= 5, rows // 50) or len(strays) <= len(cells) // 20


def _unit(cell: str) -> str:
    return match[0] if (match := _UNIT.search(cell)) else ""


def _without_unit(cell: str, unit: str) -> str:
    if not unit or _unit(cell) != unit:
        return cell
    bare = _UNIT.sub("", cell, 1).strip()
    if unit not in _CURRENCIES:
        return bare
    # Accountants write ($5) for -$5, and $- for $0.
    is_negative = bare.startswith("(") and bare.endswith(")")
    return f"-{bare[1:-1].strip()}" if is_negative else "0" if bare == "-" else bare


def _plain_numbers(texts: Sequence[str]) -> NDArray[np.float64]:
    """The commonest spelling, all at once. ValueError if a cell has another."""
    if _PLAIN_NUMBERS.fullmatch("".join(texts)):
        values = np.array([float(text or "nan") for text in texts])
        if not np.isinf(values).any():
            return values
    raise ValueError


def _convention(texts: Sequence[str], read: Callable[[str], Alternatives]) -> bool | None:
    """True if some cells need the first convention and none the second; False for the reverse."""
    pairs = map(read, map(normal_name, texts))
    needed = {second is None for first, second in pairs if (first is None) != (second is None)}
    return needed.pop() if len(needed) == 1 else None


def _boolean_values(cell: str) -> Alternatives:
    return _BOOLEANS.get(cell), None


def _number_values(cell: str) -> Alternatives:
    return (
        float(cell.translate(_FROM_POINT)) if _WITH_POINT.fullmatch(cell) else None,
        float(cell.translate(_FROM_COMMA)) if _WITH_COMMA.fullmatch(cell) else None,
    )


_READERS = {
    "number": _number_values,
    "date": date_values,
    "boolean": _boolean_values,
}
