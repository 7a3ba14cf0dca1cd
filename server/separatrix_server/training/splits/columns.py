"""The time column and the group column of a job, and the splitter that they make."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from separatrix.names import ColumnNames, normal_name
from separatrix.table import Column, Table, factorize
from separatrix.wire.errors import WireError
from separatrix_server.errors import InvalidInput
from separatrix_server.features.codecs.numbers import read_numbers
from separatrix_server.features.column_reader import BadCell, ColumnReader
from separatrix_server.features.date_parsing import MONTHS
from separatrix_server.features.encoder import Rows
from separatrix_server.features.missing import GapSpellings
from separatrix_server.features.parsing import MISSING_WORDS
from separatrix_server.learning.sampling import Splitter
from separatrix_server.numerics.arrays import Array
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.splits.copies import copy_groups

_YEAR = r"(?P<year>[12]\d{3})"
_PART = rf"(?:[mqwh]?(?P<part>\d\d?)|(?P<month>{'|'.join(MONTHS)})[a-z]*\.?)"
# A year and its month, quarter or week, in either order: 2024-03, 2024Q1, 2024-W09, March 2024.
_PERIODS = [
    re.compile(rf"{_YEAR}(?:[-/ 年]|(?=[a-z])){_PART}月?"),
    re.compile(rf"{_PART},?[-/ ]{_YEAR}"),
]


class SplitColumns(NamedTuple):
    """The names of the two columns. One that was not given is empty."""

    time: str = ""
    group: str = ""

    def found_in(self, rows: Rows, required: bool) -> Self:
        """The names as the rows spell them. Unless it is required, one that they lack is empty."""
        time = _spelling(self.time, "time_column", rows, required)
        return self._replace(time=time, group=_spelling(self.group, "group_column", rows, required))


def _spelling(name: str, option: str, rows: Rows, required: bool) -> str:
    if not name:
        return ""
    try:
        if not isinstance(rows, Table):
            raise WireError(f"the rows have no named columns; send a table that has {name!r}")
        names = [column.name for column in rows.columns]
        return names[ColumnNames(names).find([name])[0]]
    except WireError as error:
        if required:
            raise InvalidInput(f"{option}: {error}") from None
        return ""


def make_splitter(
    rows: Rows, y: Array, recipe: Recipe, names: SplitColumns, used: Iterable[str]
) -> Splitter:
    """The splitter of a job's rows. `used` names the columns of a table that are learned from.

    Copies are sought only on demand, and not with times: rows of different moments are not copies,
    and those of one moment stay together anyway.
    """
    if not isinstance(rows, Table):
        return Splitter(y, recipe.seed, partial(copy_groups, rows, y))
    index = ColumnNames([column.name for column in rows.columns])
    positions = sorted({at for name in used for at in index.matching(name)})
    copies = partial(copy_groups, tuple(rows.columns[at] for at in positions), y)
    if not any(names):
        return Splitter(y, recipe.seed, copies)
    named = Table(tuple(column for column in rows.columns if column.name in names))
    blanked = GapSpellings(recipe.encoding.missing).blanked_table(named)
    columns = {column.name: column for column in blanked.columns}
    groups = read_groups(columns[names.group]) if names.group else None
    if names.time:
        return Splitter(y, recipe.seed, groups, read_times(columns[names.time]))
    assert groups is not None
    return Splitter(y, recipe.seed, _merged_by_copies(groups, copies()))


def _merged_by_copies(groups: Array, copies: Array | None) -> Array:
    """Groups that share a copied row become one, unless that would put most rows in one group."""
    if copies is None:
        return groups
    count = int(groups.max()) + 1
    links = coo_array((np.ones(len(groups)), (groups, groups[copies])), (count, count))
    merged: Array = connected_components(links, directed=False)[1][groups]
    return groups if 2 * np.bincount(merged).max() > len(groups) else merged


def read_groups(column: Column) -> Array:
    """Each row's group, from 0. A row with a gap is a group of its own."""
    _refuse_vectors(column, "group_column")
    if column.kind == "string":
        texts, codes = factorize(["", *map(normal_name, column.dictionary)])
        groups, count = codes[column.values + 1].astype(np.int64), len(texts)
        gaps = groups == 0
    else:
        values, groups = np.unique(column.values, return_inverse=True)
        gaps, count = column.gaps(), len(values)
    groups[gaps] = count + np.arange(gaps.sum())
    return groups


def read_times(column: Column) -> Array:
    """A number for each row that rises with its time. A row with a gap has the earliest time."""
    _refuse_vectors(column, "time_column")
    times = column.values
    if column.kind == "string":
        try:
            times = _parse_times(ColumnReader(replace(column, categorical=False)))
        except BadCell as error:
            advice = "time_column takes dates, periods such as 2024-03, or numbers"
            raise BadCell.at(error.row, error.column, f"{error.problem}. {advice}") from None
    gaps = np.isnan(times)
    return np.where(gaps, 0.0 if gaps.all() else times[~gaps].min(), times)


def _parse_times(reader: ColumnReader) -> Array:
    texts, codes = reader.distinct
    known = (text for text in texts if normal_name(text) not in MISSING_WORDS)
    if read_period(first := next(known, "")) is not None:
        periods = np.array([read_period(text) for text in texts], np.float64)
        for at in np.flatnonzero(np.isnan(periods)).tolist():
            if normal_name(texts[at]) not in MISSING_WORDS:
                problem = f"{texts[at][:60]!r} is not a period, as the others are"
                raise BadCell.at(int((codes == at).argmax()), reader.column.name, problem)
        return periods[codes]
    # Nanoseconds since 1970 have so many digits that they are otherwise taken for codes.
    is_number = first.strip().isdecimal() or reader.kind() == "number"
    return read_numbers(reader, "number" if is_number else "date")


def read_period(text: str) -> float | None:
    """A month, quarter or week of a year as a number, such as 202403. None for any other text."""
    for pattern in _PERIODS:
        if match := pattern.fullmatch(normal_name(text)):
            part = int(match["part"] or MONTHS[match["month"]])
            return 100.0 * int(match["year"]) + part
    return None


def _refuse_vectors(column: Column, option: str) -> None:
    if column.kind == "vector":
        raise InvalidInput(f"{option}: column {column.name!r} holds vectors, not single values")
