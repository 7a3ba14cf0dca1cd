"""JSON Lines, or one JSON array of the same records."""

import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from separatrix.names import normal_name
from separatrix.values import EXACT_BELOW
from separatrix.wire.errors import WireError
from separatrix.wire.lists import KeyedCells, cells_by_key
from separatrix_server.cli.files.blocks import Blocks
from separatrix_server.cli.files.grid import BadRow, Grid, column_of
from separatrix_server.cli.files.text import TextFile
from separatrix_server.errors import InvalidInput

_ONE_DOCUMENT = re.compile(rb"\s*(?:\[|\{\s*\n)")  # an array, or an object over several lines
_MOST_SPECIMENS = 2_000  # a round figure, which is reached where keys are data and not names
_SHOWN_CHARACTERS = 12  # on each side of a mistake


class _Records(NamedTuple):
    by_number: dict[int, Any]
    bad: dict[int, BadRow]
    progress: float = 1.0
    unit: str = "line"


def read_records(file: TextFile, asked: Collection[str]) -> Blocks:
    """A file's records. A nested object gives a column for each key, unless it is `asked` for."""
    grid = partial(_grid, file.source, set(map(normal_name, asked)))
    if _ONE_DOCUMENT.match(file.opening.data):
        return Blocks.of(lambda: [grid(_document(file), [])])
    if next(file.chunks()).is_last:
        (records,) = _lines(file)
        _check_is_table(file, records)
        return Blocks.of(lambda: [grid(records, [])])
    specimens = _specimens(_lines(file))
    blocks = Blocks.of(lambda: (grid(records, specimens) for records in _lines(file)))
    return blocks.map(partial(_with_columns, blocks.first.names))


def _with_columns(names: tuple[str, ...], grid: Grid) -> Grid:
    """The grid with the first block's columns. They differ where keys are data and not names."""
    if grid.names == names:
        return grid
    own, gaps = dict(zip(grid.names, grid.columns, strict=True)), [None] * len(grid.lines)
    faults = {
        name: f"{grid.source}: the records have too many different keys to make a column {name!r}"
        for name in names
        if name not in own
    }
    columns = tuple(own[name] if name in own else column_of(gaps) for name in names)
    return replace(grid, names=names, columns=columns, faults=faults)


def _grid(source: str, whole: set[str], records: _Records, specimens: list[Any]) -> Grid:
    """A block's grid, to which the `specimens` give the columns and types of the whole file."""
    try:
        keyed = cells_by_key([*specimens, *records.by_number.values()])
    except WireError as error:
        raise InvalidInput(f"{source}: {error}") from None
    found = [leaf for name, cells in keyed.items() for leaf in _leaves(name, cells, whole)]
    own = slice(len(specimens), None)
    return Grid(
        source,
        tuple(name for name, _ in found),
        tuple(column_of(cells)[own] for _, (cells, _) in found),
        np.array(list(records.by_number), np.int64),
        records.unit,
        typed=True,
        mixed=frozenset(name for name, (cells, _) in found if _mixes_types(cells)),
        absent={name: absent[own] for name, (_, absent) in found if absent is not None},
        bad=records.bad,
        progress=records.progress,
    )


def _specimens(blocks: Iterable[_Records]) -> list[Any]:
    """The first record to have each kind of value under each key."""
    seen: set[tuple[Any, ...]] = set()
    specimens: list[Any] = []
    for records in blocks:
        for record in records.by_number.values():
            if not seen.issuperset(kinds := _kinds(record)) and len(specimens) < _MOST_SPECIMENS:
                seen.update(kinds)
                specimens.append(record)
    return specimens


def _kinds(record: dict[str, Any]) -> list[tuple[Any, ...]]:
    """All that `column_of` goes by in each value, with its key, and the keys that stay apart."""
    kinds: list[tuple[Any, ...]] = [*_names_spelled_twice(tuple(record))]
    for key, value in record.items():
        kind = type(value)
        if kind is str:
            kinds.append((key, kind, "," in value))
        elif kind is int:
            kinds.append((key, kind, abs(value) > EXACT_BELOW, not -(2**63) <= value < 2**63))
        elif kind is list:
            kinds.append((key, kind, frozenset(map(type, value))))
        else:
            kinds.append((key, kind))
            if kind is dict:
                kinds += [(key, inner) for inner in _kinds(value)]
    return kinds


@lru_cache(256)
def _names_spelled_twice(keys: tuple[str, ...]) -> list[tuple[str]]:
    """The names that a record spells in two ways, which makes them two columns of the file."""
    return [(name,) for name, count in Counter(map(normal_name, keys)).items() if count > 1]


def _lines(file: TextFile) -> Iterator[_Records]:
    number = 0
    for data, progress, _ in file.chunks():
        records = _Records({}, {}, progress)
        for line in io.StringIO(data.decode(), newline=None):
            number += 1
            try:
                if line := line.rstrip():
                    _add(records, number, _parsed(line))
            except (RecursionError, ValueError) as error:
                records.bad[number] = BadRow(_problem(error), text=line)
        yield records


def _document(file: TextFile) -> _Records:
    try:
        document = _parsed(file.whole())
    except (RecursionError, ValueError) as error:
        line = getattr(error, "lineno", 1)
        raise InvalidInput(f"{file.source}, line {line}: {_problem(error)}") from None
    is_array = isinstance(document, list)
    records = _Records({}, {}, unit="record" if is_array else "line")
    for number, record in enumerate(document if is_array else [document], 1):
        _add(records, number, record)
    if not is_array:
        _check_is_table(file, records)
    return records


def _parsed(text: str) -> Any:
    document = json.loads(text)
    if "\\ud" in text or "\\uD" in text:
        try:
            json.dumps(document, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            half = error.object[error.start]
            raise ValueError(f"{half!r} is half of a character, so its text was cut") from None
    return document


def _add(records: _Records, number: int, record: Any) -> None:
    if isinstance(record, dict):
        records.by_number[number] = record
    else:
        records.bad[number] = BadRow('not a record like {"name": value}', text=json.dumps(record))


def _problem(error: Exception) -> str:
    """Why a text was refused. Valid JSON may be nested too deeply, or have too many digits."""
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    near = error.doc[max(0, error.pos - _SHOWN_CHARACTERS) : error.pos + _SHOWN_CHARACTERS]
    return f"not JSON ({error.msg}), near {near!r}"


def _check_is_table(file: TextFile, records: _Records) -> None:
    found = list(records.by_number.values())
    if not found and records.bad:
        problem = records.bad[line := min(records.bad)].problem
        raise InvalidInput(f"{file.source}, line {line}: {problem}")
    if ".json" not in map(str.lower, file.path.suffixes):
        return
    if not found:  # while JSON Lines has no other way to hold no records
        raise InvalidInput(f"{file.source} is empty")
    if len(found) == 1 and all(isinstance(value, list | dict) for value in found[0].values()):
        raise InvalidInput(
            f"{file.source} is one object of lists or objects, and not an array of records like "
            '[{"name": value}]. In pandas, write it with orient="records".'
        )


def _leaves(name: str, keyed: KeyedCells, whole: set[str]) -> Iterator[tuple[str, KeyedCells]]:
    """{"size": {"height": 3}} has the column size.height, in which "size": null is a gap."""
    inner = {}
    if set(map(type, keyed.cells)) - {type(None)} == {dict} and normal_name(name) not in whole:
        with suppress(WireError):  # objects with keys of their own stay whole
            inner = cells_by_key([cell or {} for cell in keyed.cells])
    if not inner:
        yield name, keyed
        return
    stated = np.array([cell is not None for cell in keyed.cells])
    if keyed.absent is not None:
        stated |= keyed.absent
    for key, (cells, absent) in inner.items():
        lacking = absent & stated if absent is not None and (absent & stated).any() else None
        yield from _leaves(f"{name}.{key}", KeyedCells(cells, lacking), whole)


def _mixes_types(values: Sequence[Any]) -> bool:
    kinds = {int if kind is float else kind for kind in set(map(type, values))}
    return len(kinds - {type(None)}) > 1
