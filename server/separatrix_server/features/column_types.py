"""How each column of a table is read: its type, and its spelling. They are settled at training."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from separatrix.names import ColumnNames, normal_name
from separatrix.table import PLAIN_TEXT, Table
from separatrix.values import EXACT_BELOW
from separatrix.wire.errors import WireError
from separatrix_server.errors import InvalidInput
from separatrix_server.features.column_reader import BadCell, ColumnReader
from separatrix_server.features.date_parsing import NEITHER, date_problem, date_values
from separatrix_server.features.encoder import Reading
from separatrix_server.features.parsing import MISSING_WORDS, Spelling
from separatrix_server.features.terms import UNSPACED
from separatrix_server.learning.schema import ColumnType
from separatrix_server.numerics.arrays import Array

# docs/tables.md promises these rules. Their thresholds are round figures.
_SAMPLE = 1_000  # the distinct texts whose words are counted
_FEWEST_IDENTIFIERS = 8  # in fewer rows, categories too may happen never to repeat
_UNSPACED = re.compile("[" + "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED) + "]")
_DIGIT = re.compile(r"\d")
_SHARE_OF_ONE_LENGTH = 0.95  # of lists. The rest are then slips, which are refused by their row
# The least share of a run of whole numbers that a counter holds, and the chance below which a
# measurement would not have filled so much of it with no value twice.
_LEAST_FILLED, _CHANCE = 0.4, 1e-6
_FIRST_ROWS = 64  # in which most columns already show what they hold
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")  # as pandas names them
_SLIPS = 0.02  # the share of a counter's rows that may have a gap or repeat a number
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ID_WORDS = ("id", "rowid", "row", "rownames", "rownum", "idx", "serial", "no", "nr")
# Only its name tells a table with one row for each year, age or dose from one with numbered rows.
_QUANTITY_WORDS = frozenset(
    {"age", "year", "years", "dose", "price", "amount", "income", "score", "temperature"}
    | {"size", "length", "width", "height", "weight", "mass", "distance", "duration"}
)


def column_positions(
    wanted: Sequence[str], names: Sequence[str], unused: Sequence[str] = (), context: str = ""
) -> list[int]:
    """The position of each wanted column, as `ColumnNames.find` gives it, or InvalidInput."""
    try:
        return ColumnNames(names).find(wanted, unused)
    except WireError as error:
        raise InvalidInput(f"{context}{error}") from None


def settle_columns(table: Table, given: Mapping[str, ColumnType]) -> tuple[Reading, ...]:
    """The caller's types where they are given, and inferred ones elsewhere."""
    readers = [ColumnReader(column) for column in table.columns]
    names = [column.name for column in table.columns]
    column_positions(names, names)  # refuses a name that is repeated
    places = column_positions(list(given), names, context="in `columns`: ")
    types = dict(zip(places, given.values(), strict=True))
    readings, counters = [], {}
    for at, reader in enumerate(readers):
        readings.append(reading := _reading(reader, types[at]) if at in types else _infer(reader))
        if at not in types and reading.type != "ignore" and _counts_rows(reader, reading):
            counters[at] = _left_out(names[at], "it only counts the rows")
    used = {at for at, own in enumerate(readings) if own.type != "ignore" and at not in counters}
    if len(used) <= 1 and all(readings[at].type == "category" for at in used):
        # Words that seldom repeat are of no use as categories, and there is nothing else.
        short = [at for at in used or range(len(names)) if at not in types]
        if len(short := [at for at in short if _has_short_texts(readers[at])]) == 1:
            readings[short[0]] = Reading("text")
    if sum(reading.type != "ignore" for reading in readings) > len(counters):
        return tuple(counters.get(at, reading) for at, reading in enumerate(readings))
    return tuple(readings)  # there is nothing else to learn from


def _reading(reader: ColumnReader, column_type: ColumnType) -> Reading:
    if column_type in ("number", "boolean", "date"):
        return Reading(column_type, reader.spelling(column_type))
    return Reading(column_type)


def _infer(reader: ColumnReader) -> Reading:
    (column_type, reason), name = infer_type(reader), reader.column.name
    reading = _left_out(name, reason) if reason else _reading(reader, column_type)
    if column_type in ("category", "text", "ignore") and (problem := _why_not_dates(reader)):
        note = f"{reading.note} Column {name!r} is not read as dates: {problem}."
        return reading._replace(note=note.lstrip())
    return reading


def _why_not_dates(reader: ColumnReader) -> str | None:
    """The problem with one of a column's first strings, if they all look like dates."""
    if reader.column.kind != "string" or reader.column.categorical:
        return None
    found = None
    for text in reader.distinct.texts[:_FIRST_ROWS]:
        cell = normal_name(text)
        if cell not in MISSING_WORDS and date_values(cell) == NEITHER:
            if not (problem := date_problem(cell)):
                return None
            found = found or f"{text[:60]!r} {problem}"
    return found


def _has_short_texts(reader: ColumnReader) -> bool:
    column = reader.column
    if column.categorical or reader.kind() != "string" or len(column.values) < _FEWEST_IDENTIFIERS:
        return False
    texts = [text for text in reader.distinct.texts if text]
    if 2 * len(texts) <= len(column.values):
        return False
    return bool(np.median([_word_count(text) for text in texts[:_SAMPLE]]) >= 1)


def _left_out(name: str, reason: str) -> Reading:
    note = f"Column {name!r} is left out: {reason}. To use it, give it a type in `columns`."
    return Reading("ignore", note=note)


def _counts_rows(reader: ColumnReader, reading: Reading) -> bool:
    name, spelling = reader.column.name, reading.spelling or Spelling()
    if _SAVED_INDEX.fullmatch(name):
        return True
    if reading.type != "number" or spelling.unit or len(reader.column.values) < _FEWEST_IDENTIFIERS:
        return False
    values, words = reader.column.values, name_words(name)
    if reader.column.kind == "number" and values.item(0) % 1 > 0:
        return False
    is_named_id = _is_named_id(words)
    if not is_named_id and _QUANTITY_WORDS.intersection(words):
        return False
    slips = int(_SLIPS * len(values))
    with suppress(BadCell):  # its codec will refuse it
        # Most measurements show too many fractions or repeats in their first rows.
        first = ColumnReader(reader.column[: _FIRST_ROWS + 2 * slips]).numbers("number", spelling)
        if len(_whole_numbers(first)) >= len(first) - slips:
            numbers = reader.numbers("number", spelling).ravel()
            distinct = _whole_numbers(numbers)
            if len(distinct) >= len(numbers) - slips:
                return is_named_id or _counts_up(numbers) or _is_serial(distinct)
    return False


def name_words(name: str) -> list[str]:
    """The words of "customer_id" or "PassengerId", in lower case. There is at least one."""
    return [word.lower() for word in _NAME_WORD.findall(name)] or [""]


def _is_named_id(words: Sequence[str]) -> bool:
    """True of "customer_id" and "OrderNumber", but not of "paid", "number" or "price_index"."""
    last_words = (*_ID_WORDS, "number" if len(words) > 1 else "index")
    return words[0] == "id" or words[-1] in last_words


def _whole_numbers(values: Array) -> Array:
    """The distinct ones, in order."""
    return np.unique(values[(np.rint(values) == values) & (np.abs(values) < EXACT_BELOW)])


def _counts_up(values: Array) -> bool:
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _is_serial(values: Array) -> bool:
    """Whether distinct whole numbers are a run in any order, or much of one.

    n measurements among r equally likely values all differ with the chance r! / ((r − n)! rⁿ), and
    less if some values are likelier: the birthday problem. Serial numbers always do.
    """
    count, span = len(values), values.max() - values.min() + 1
    log_chance = math.lgamma(span + 1) - math.lgamma(span - count + 1) - count * math.log(span)
    return bool(count >= _LEAST_FILLED * span and log_chance < math.log(_CHANCE))


def infer_type(reader: ColumnReader) -> tuple[ColumnType, str]:
    """The type and, if the column is left out, the reason."""
    column = reader.column
    if column.kind != "string" and np.isnan(column.values.flat[0]) and column.gaps().all():
        return "ignore", "it is empty"
    if _spells_vectors(reader):
        return "vector", ""
    if (kind := reader.kind()) != "string":
        return kind, ""
    if column.categorical:
        return "category", ""
    if reader.has_unit():
        return "number", ""
    texts, counts = reader.distinct.texts, reader.counts
    present = np.fromiter(map(bool, map(str.strip, texts)), np.bool_, len(texts))
    distinct, rows = int(present.sum()), int(counts[present].sum())
    if not rows:
        return "ignore", "it is empty"
    sample = np.flatnonzero(present)[:: distinct // _SAMPLE + 1]
    words = np.mean([_word_count(texts[index]) for index in sample])
    # Sentences are text even where they repeat; phrases only where there are many different ones.
    if (
        words >= 4
        or normal_name(column.name) == PLAIN_TEXT
        or (words >= 2.5 and distinct > min(rows / 2, 300))
    ):
        return "text", ""
    if distinct == rows >= _FEWEST_IDENTIFIERS:
        return "ignore", "its values never repeat, like a row identifier"
    return "category", ""


def _spells_vectors(reader: ColumnReader) -> bool:
    if reader.column.kind != "string" or reader.column.categorical:
        return False
    if not any("[" in text[:2] for text in reader.distinct.texts[:_FIRST_ROWS]):
        return False
    lengths = reader.vector_lengths()
    least = _SHARE_OF_ONE_LENGTH * lengths.total()
    return any(length and count >= least for length, count in lengths.items())


def _word_count(text: str) -> float:
    """Roughly. "Order 17" is one word, and a word of Chinese has a character and a half."""
    rest, unspaced = _UNSPACED.subn(" ", text[:200])
    words = [word for word in rest.split() if any(map(str.isalpha, word))]
    return unspaced / 1.5 + sum(not _DIGIT.search(word) for word in words)
