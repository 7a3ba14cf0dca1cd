"""JSON Lines, or one JSON array of the same records."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from separatrix_server.cli.files.cells import Cells, column_of
from separatrix_server.cli.files.text import read_text
from separatrix_server.errors import InvalidInput
from separatrix_server.features.spelling import normal_name


def read_records(path: Path, encoding: str | None) -> Cells:
    text = read_text(path, encoding)
    if text.lstrip().startswith("["):
        unit, records = "record", dict(enumerate(_parse(text, path, 1), 1))
    else:
        lines = enumerate(io.StringIO(text, newline=None), 1)
        unit, records = "line", {n: _parse(line, path, n) for n, line in lines if line.strip()}
    names: dict[str, str] = {}
    values: dict[str, list[Any]] = {}
    for row, (number, record) in enumerate(records.items()):
        if not isinstance(record, dict):
            raise InvalidInput(f'{path}, {unit} {number}: not a record like {{"name": value}}')
        for key, value in record.items():
            if key not in values:
                name = names.setdefault(normal_name(key), key)
                values[key] = values.get(name) or [None] * len(records)
            if values[key][row] is not None:
                raise InvalidInput(f"{path}, {unit} {number}: {key!r} is there twice")
            values[key][row] = value
    if not names:
        raise InvalidInput(f"{path} is empty")
    columns = tuple(column_of(values[name]) for name in names.values())
    return Cells(
        str(path), tuple(names.values()), columns, np.array(list(records)), unit, typed=True
    )


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InvalidInput(f"{path}, line {line}: not JSON ({error.msg})") from None
