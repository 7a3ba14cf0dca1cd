"""ARFF, the format of Weka and OpenML."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from separatrix_server.cli.files.grid import BadRow, Grid
from separatrix_server.errors import InvalidInput

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"\s*((?:\d+\s+)?(?:{_QUOTED})|[^,]*?)\s*,")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}


class _Attribute(NamedTuple):
    name: str
    nominal: bool
    zero: str | None  # what a sparse row means by leaving it out


def read_arff(source: str, text: str) -> Grid:
    """A file's dense or sparse rows. scipy.io.arff reads neither strings nor sparse rows."""
    stripped = enumerate(map(str.strip, io.StringIO(text, newline=None)), 1)
    lines = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes = _read_header(source, lines)
    numbers, rows, bad = [], [], {}
    for number, line in lines:
        row = _sparse_row(line, attributes) if line[0] == "{" else [*map(_plain, _split(line))]
        if len(row) != len(attributes):
            problem = f"this is not a row of {len(attributes)} ARFF attributes"
            bad[number] = BadRow(problem, text=line)
            continue
        numbers.append(number)
        rows.append(row)
    columns = []
    for at, attribute in enumerate(attributes):
        column = pa.chunked_array([pa.array([row[at] for row in rows], pa.string())])
        columns.append(column.dictionary_encode() if attribute.nominal else column)
    names = tuple(attribute.name for attribute in attributes)
    return Grid(source, names, tuple(columns), np.array(numbers, np.int64), bad=bad)


def _read_header(source: str, lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@data") and attributes:
            return attributes
        if line.lower().startswith("@relation"):
            continue
        if not (match := _ATTRIBUTE.match(line)) or match[2].lower().startswith("relational"):
            raise InvalidInput(f"{source}, line {number}: this is not a plain ARFF @attribute")
        nominal = match[2].startswith("{")
        zero = _plain(_split(match[2].strip("{}"))[0]) if nominal else "0"
        attributes.append(_Attribute(_plain(match[1]) or "", nominal, zero))
    raise InvalidInput(f"{source} is not ARFF: it has no @data line")


def _split(line: str) -> list[str]:
    return _VALUE.findall(line + ",") if "'" in line or '"' in line else line.split(",")


def _plain(value: str) -> str | None:
    """A value without its quotes and escapes. None for a gap."""
    value = value.strip()
    if len(value) > 1 and value[0] in "'\"" and value[-1] == value[0]:
        return _ESCAPE.sub(lambda mark: _ESCAPED.get(mark[1], mark[1]), value[1:-1]) or None
    return None if value in ("?", "") else value


def _sparse_row(line: str, attributes: Sequence[_Attribute]) -> list[str | None]:
    """{1 x, 3 y} as a value for each attribute. Empty if it is malformed."""
    row = [attribute.zero for attribute in attributes]
    for entry in filter(str.strip, _split(line[1:].removesuffix("}"))):
        index, *value = entry.split(None, 1)
        if not (value and index.isdecimal() and int(index) < len(row)):
            return []
        row[int(index)] = _plain(value[0])
    return row
