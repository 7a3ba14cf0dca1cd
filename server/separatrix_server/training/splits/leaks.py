"""Notes on columns that may flatter a model: a giveaway of the label, an unnamed group or time.

They only advise. Each reads a bounded sample, and stays silent when in doubt. The thresholds are
round figures, checked on public tables with no such column, and on made-up ones with one.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from separatrix.names import listed
from separatrix.table import Column, Table
from separatrix_server.features.column_types import name_words
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array
from separatrix_server.training.splits.columns import read_period
from separatrix_server.training.splits.subset import Subset

_SAMPLE_ROWS, _SAMPLE_CELLS = 500, 200_000
_LARGE_SAMPLE_ROWS = 20_000  # to see rare classes, and two rows of one group among a million
_FEWEST_CHANGES = 15  # of label between neighbours, by chance; fewer could be missing by luck
# In the order of a giveaway, the label changes at most this share as often as by chance. The first
# is for a column of few values, and lets about 6% of its cells be wrong. The second is for a
# measurement, and is stricter: the petals of Fisher's irises, which are no leak, reach about 0.1.
_CHANGES_OF_A_CODE, _CHANGES_OF_A_MEASUREMENT = 0.25, 0.04
_SAME_CORRELATION = 0.995  # from here on, a number is the label in other units
_CODED_CORRELATION = 0.5  # from here on, a matrix's column of whole numbers is looked at closely

# A column may be a group from so many equally common values: if its name says so, or if not.
# Countries, states and airports stay below the second.
_NAMED_GROUPS, _UNNAMED_GROUPS = 20, 100
_GROUP_AGREEMENT = 0.15  # the share of the labels' disagreement that vanishes within a group
_STANDARD_ERRORS = 4.0  # many columns are tried, so that must be far beyond chance
_GROUP_WORDS = frozenset(
    {"id", "customer", "client", "user", "account", "patient", "subject", "member", "session"}
)
_TIME_WORDS = frozenset({"date", "timestamp", "year", "quarter", "month", "week", "period"})
_VAGUE_TIME_WORDS = frozenset({"time", "day", "t"})  # as often a duration or a day of the week
_BIRTH_WORDS = frozenset({"birth", "birthday", "birthdate", "born", "dob"})


def _sample(count: int, most: int) -> Array:
    """Rows in a random order, so that ties in a column do not keep the order of a sorted file."""
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def _chance_of_change(y: Array) -> float:
    """The chance that two of these rows differ in class."""
    return float(1 - np.square(np.bincount(y) / len(y)).sum())


def giveaway_note(data: Subset, types: Mapping[str, str]) -> str:
    """Names the columns that all but equal the label. `types` has the type of each named column."""
    rows, y = data.rows, data.targets.y
    if isinstance(rows, Table):
        columns = [c for c in rows.columns if c.kind != "vector" and types.get(c.name) != "ignore"]
        width = len(columns)
    else:
        width = rows.shape[1] if isinstance(rows, np.ndarray) else 0
    if width < 2 or len(y) < 2 * _FEWEST_CHANGES:
        return ""
    affordable, classes = _SAMPLE_CELLS // width, y.dtype.kind != "f"
    chosen = _sample(len(y), min(_SAMPLE_ROWS, max(affordable, 2 * _FEWEST_CHANGES)))
    if classes and len(chosen) * _chance_of_change(y[chosen]) < 2 * _FEWEST_CHANGES:
        chosen = _sample(len(y), min(_LARGE_SAMPLE_ROWS, max(affordable, len(chosen))))
    if isinstance(rows, Table):
        values = np.array([column.values[chosen] for column in columns], np.float64)
        if classes:
            found = _tells_class(values, y[chosen])[0]
        else:
            found = _correlations(values, y[chosen]) >= _SAME_CORRELATION
        names = listed([columns[at].name for at in np.flatnonzero(found)])
    else:
        found = _gives_away_in_matrix(rows[chosen].T, y[chosen])
        names = ", ".join(map(str, np.flatnonzero(found)[:20]))
        names = names and f"{names} (counting from 0)"
    if not names:
        return ""
    subject = f"Each of the columns {names}" if found.sum() > 1 else f"Column {names}"
    return (
        f"{subject} alone tells the label almost perfectly. If it is known only once the label is, "
        "it gives the label away, and no figure here will hold for new rows: train without it."
    )


def _correlations(values: Array, y: Array) -> Array:
    """The size of the correlation with y of each of (columns, rows) `values`."""
    with np.errstate(all="ignore"):  # a constant column, or one with gaps, gives NaN
        values, y = values - values.mean(1, keepdims=True), y - y.mean()
        spreads = np.sqrt(np.einsum("ij,ij->i", values, values) * (y @ y))
        return np.asarray(np.abs(values @ y) / spreads)


def _gives_away_in_matrix(values: Array, y: Array) -> Array:
    """A matrix is often made up, with classes far apart, so mere separation says nothing."""
    correlations = _correlations(values, y)
    found = correlations >= _SAME_CORRELATION
    if y.dtype.kind == "f":
        return found
    coded = (correlations >= _CODED_CORRELATION) & (values[:, :10] % 1 == 0).all(1)
    if coded.any():
        found[coded] |= np.logical_and(*_tells_class(values[coded], y))
    return found


def _tells_class(values: Array, y: Array) -> tuple[Array, Array]:
    """Whether each column sorts the rows by class, and whether it has only a few values."""
    values = np.where(np.isnan(values), np.inf, values)  # a gap is one more value
    order = np.argsort(values)
    values, labels = np.take_along_axis(values, order, 1), y[order]
    changed, stepped = labels[:, 1:] != labels[:, :-1], values[:, 1:] != values[:, :-1]
    classes, by_chance = np.count_nonzero(np.bincount(y)), len(y) * _chance_of_change(y)
    coded = stepped.sum(1) < min(4 * classes, len(y) / 4)
    # Even a perfect column changes class between one class and the next, or one code and the next.
    changes = np.where(coded, (changed & ~stepped).sum(1), changed.sum(1) - (classes - 1))
    most = by_chance * np.where(coded, _CHANGES_OF_A_CODE, _CHANGES_OF_A_MEASUREMENT)
    enough = by_chance >= _FEWEST_CHANGES and len(y) >= 4 * classes
    return (changes <= most) & enough, coded


def group_note(data: Subset, types: Mapping[str, str]) -> str:
    """Points to the column that looks most like a customer, a patient or the like."""
    if not isinstance(data.rows, Table):
        return ""
    chosen = _sample(data.size, _LARGE_SAMPLE_ROWS)
    if (copies := data.splitter.groups) is not None:  # they would agree in every column
        chosen = chosen[np.sort(np.unique(copies[chosen], return_index=True)[1])]
    y = data.targets.y[chosen]
    evidence = {
        column.name: _group_evidence(column, chosen, y)
        for column in data.rows.columns
        if column.kind in ("string", "number") and types.get(column.name) not in ("text", "date")
    }
    if not any(evidence.values()):
        return ""
    name = max(evidence, key=evidence.__getitem__)
    return (
        f"Column {name!r} looks like a group, such as a customer: it has many values, with several "
        "rows each. Rows were held out at random, so groups are on both sides, and the figures may "
        f"flatter. To hold out whole groups, set group_column to {name!r}."
    )


def _group_evidence(column: Column, chosen: Array, y: Array) -> float:
    """0 for no group. Otherwise how far labels agree within its values, plus 1 for its name."""
    named = name_words(column.name)[-1] in _GROUP_WORDS
    first = column.values[chosen[:200]]
    if len(np.unique(first)) < _NAMED_GROUPS or (first % 1 > 0).any():
        return 0.0
    known = ~column[chosen].gaps()
    values, y = column.values[chosen[known]], y[known]
    order = np.argsort(values)
    same = values[order[1:]] == values[order[:-1]]
    sizes = np.diff(np.flatnonzero(np.r_[True, ~same, True]))
    # The chance that two rows have one value is the inverse of the effective number of values.
    alike = (sizes @ (sizes - 1.0)) / max(1, len(values) * (len(values) - 1))
    if alike * len(column.values) < 1 or alike * (_NAMED_GROUPS if named else _UNNAMED_GROUPS) > 1:
        return 0.0
    steps = np.abs(np.diff(y[order]))
    steps = steps if y.dtype.kind == "f" else steps > 0
    # Rows with one value of a mere measurement are no more alike than those with the next value.
    within, between = steps[same], steps[~same]
    gain = between.mean() - within.mean()
    error = steps.std() * np.sqrt(1 / len(within) + 1 / len(between))
    agrees = gain > max(_STANDARD_ERRORS * error, _GROUP_AGREEMENT * between.mean())
    return named + (float(gain / between.mean()) if agrees else 0.0)


def time_note(rows: Rows, types: Mapping[str, str]) -> str:
    """Points to the column that looks most like the time of each row."""
    columns: Sequence[Column] = rows.columns if isinstance(rows, Table) else ()
    evidence = {column.name: _time_evidence(column, types.get(column.name)) for column in columns}
    if not any(evidence.values()):
        return ""
    name = max(evidence, key=evidence.__getitem__)
    return (
        f"Column {name!r} looks like a time. Rows were held out at random, so if the model is to "
        "answer for later times, the figures may flatter. To hold out the latest rows, set "
        f"time_column to {name!r}."
    )


def _time_evidence(column: Column, word: str | None) -> int:
    """0 for no time. Dates count for more than a name, and either for more in rising order."""
    words = name_words(column.name)
    dated, vague = "date" in (word, column.kind), words[-1] in _VAGUE_TIME_WORDS
    named = column.kind == "number" and (words[-1] in _TIME_WORDS or vague)
    if not (dated or named or column.kind == "string") or _BIRTH_WORDS.intersection(words):
        return 0
    some = column[:: len(column.values) // _SAMPLE_ROWS + 1]
    values = some.values[~some.gaps()]
    if not len(values) or values.min() == values.max():
        return 0
    rising = bool((values[1:] >= values[:-1]).all())
    if column.kind == "string" and not dated:
        dated = all(read_period(column.dictionary[code][:40]) for code in values[:20])
    # "Spend last month" is no time, and neither is a duration that is called "time".
    named = named and (rising or (len(words) == 1 and not vague) or words[-1] == "timestamp")
    return 2 * dated + named + rising if dated or named else 0
