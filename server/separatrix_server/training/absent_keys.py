"""Keys that some training records lack. To a new model those are gaps, unless they are misspelt."""

from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from separatrix.names import listed, normal_name
from separatrix.table import Table
from separatrix_server.features.column_reader import BadCell
from separatrix_server.features.encoder import Rows

# Round figures: the most records that a misspelling is in, and how like the right key it is.
_MISSPELT_SHARE, _LIKENESS = 0.25, 0.75


def absent_as_gaps(rows: Rows, validation_rows: int) -> Rows:
    """The rows, with a gap for each absent key.

    A key that all of the last `validation_rows` lack stays absent, and is refused if it is used.
    """
    if not isinstance(rows, Table):
        return rows
    _refuse_misspellings(rows)
    first, columns = rows.shape[0] - validation_rows, []
    for column in rows.columns:
        lacking = validation_rows and column.absent is not None and column.absent[first:].all()
        absent = np.arange(len(column.values)) >= first if lacking else None
        columns.append(replace(column, absent=absent))
    return Table(tuple(columns))


def _refuse_misspellings(table: Table) -> None:
    """Refuse a key that is in just those few records which lack a key much like it."""
    absent = {column.name: column.absent for column in table.columns if column.absent is not None}
    by_presence = {np.packbits(~rows).tobytes(): name for name, rows in absent.items()}
    for name, rows in absent.items():
        other = by_presence.get(np.packbits(rows).tobytes())
        if other is None or not 0 < rows.sum() <= max(1, _MISSPELT_SHARE * len(rows)):
            continue
        spellings = normal_name(name[:100]), normal_name(other[:100])
        if SequenceMatcher(None, *spellings).ratio() >= _LIKENESS:
            problem = (
                f"the record lacks this key, and has {listed([other])} in its place. If those are "
                "two columns, write null for a gap"
            )
            raise BadCell.at(int(rows.argmax()), name, problem)


def lacking_keys(rows: Rows) -> list[str]:
    """The columns that some records lack."""
    columns = rows.columns if isinstance(rows, Table) else ()
    return [column.name for column in columns if column.absent is not None and column.absent.any()]


def absence_notes(names: list[str]) -> list[str]:
    """A note that some records lack these columns, if there are any."""
    note = (
        f"Some records lack {listed(names)}. Those are gaps here, but a record to predict must "
        "have each key, with null for a gap."
    )
    return [note] if names else []
