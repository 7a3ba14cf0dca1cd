"""How a file writes each column's numbers and dates, as all of its rows show."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix.table import ColumnKind
from separatrix_server.cli.files.blocks import Blocks, read_ahead
from separatrix_server.cli.files.grid import Grid, contains, text_cells
from separatrix_server.cli.terminal import note
from separatrix_server.features.parsing import (
    Spelling,
    Unreadable,
    infer_spelling,
    read_cell,
    shared_unit,
)

THOUSANDS = r"^\D*[1-9]\d{0,2}\.\d{3}\D*$"
_FRACTION = r"\.(\d\d?|\d{4,})$"  # which no thousands point is
_DECIMAL_POINT = r"^[-+]?(?:(?:0|\d{4,})?\.\d+|\d+\.(?:\d\d?|\d{4,}))(?:[eE][-+]?\d+)?$"
_CLOCK = r"(?i)(?:t|,? )\d\d?:.*"
_UNIT_SAMPLE = 2_000  # a column's first distinct cells, which show its unit. A round figure


class Convention(NamedTuple):
    spelling: Spelling
    # Its points are all like that of 1.250, and this file or the model's has decimal commas.
    doubtful_points: bool = False
    has_units: bool = False  # then its cells go as text, since the model knows its own unit
    unit: str = ""


def starts_with_decimal_point(cells: pa.ChunkedArray) -> bool:
    """Whether one of the first few cells has a point that cannot part thousands."""
    return any(re.match(_DECIMAL_POINT, cell or "") for cell in cells[:4].to_pylist())


def depends_on_decimal_mark(cells: pa.ChunkedArray) -> bool:
    """Whether the rest of the file could change how these numbers are read."""
    if contains(cells, b","):
        return True
    if starts_with_decimal_point(cells):
        return False
    return (
        contains(cells, b".")
        and not pc.any(pc.match_substring_regex(cells, _DECIMAL_POINT)).as_py()
    )


def survey(
    blocks: Blocks, kinds: Sequence[ColumnKind | None], given: Spelling, trained_on_commas: bool
) -> list[Convention]:
    """Each column's convention. An ambiguous column follows the others, if they agree."""
    forms, samples = _gather(blocks, kinds)
    columns = list(zip(forms, kinds, strict=True))
    spellings = [infer_spelling(own, kind, given) if kind else given for own, kind in columns]
    ambiguous = [
        at
        for at, (own, kind) in enumerate(columns)
        if kind and any(_problem(form, kind, spellings[at]) == "ambiguous" for form in own)
    ]
    clear = sorted(set(range(len(kinds))) - set(ambiguous))
    marks = {spellings[at].decimal for at in clear}
    if any(kinds[at] == "number" and _any_match(_FRACTION, forms[at]) for at in clear):
        marks.add(".")
    marks, orders = marks - {None}, {spellings[at].day_first for at in clear} - {None}
    for at in ambiguous:
        if kinds[at] == "date" and len(orders) == 1:
            spellings[at] = replace(given, day_first=next(iter(orders)))
        elif (
            kinds[at] == "number" and len(marks) == 1 and not _any_match(_DECIMAL_POINT, forms[at])
        ):
            spellings[at] = replace(given, decimal=next(iter(marks)))
        else:
            continue
        note(
            f"{blocks.first.source}: column {blocks.first.names[at]!r} could be read in two ways, "
            "and was read as the other columns are written. --decimal and --dates overrule that."
        )
    commas = trained_on_commas or any(spelling.decimal == "," for spelling in spellings)
    return [
        Convention(
            spelling, commas and not spelling.decimal and _only_thousands(own), *_units(sample)
        )
        for spelling, own, sample in zip(spellings, forms, samples, strict=True)
    ]


def _gather(
    blocks: Blocks, kinds: Sequence[ColumnKind | None]
) -> tuple[list[list[str]], list[list[str]]]:
    """For each column, a few cells that show all that its cells do, and its first distinct ones."""
    forms: list[set[str]] = [set() for _ in kinds]
    samples: list[dict[str, None]] = [{} for _ in kinds]

    def look(grid: Grid) -> list[tuple[int, list[str], list[str]]]:
        found = []
        for at, kind in enumerate(kinds):
            if kind in ("number", "date") and (cells := text_cells(grid.columns[at])) is not None:
                is_due = kind == "number" and len(samples[at]) < _UNIT_SAMPLE
                first = cells.drop_null().unique()[:_UNIT_SAMPLE].to_pylist() if is_due else []
                found.append((at, _numbers(cells) if kind == "number" else _days(cells), first))
        return found

    for found in read_ahead(look, blocks):
        for at, own, first in found:
            forms[at].update(own)
            samples[at].update(dict.fromkeys(first))
    return list(map(sorted, forms)), [[*sample][:_UNIT_SAMPLE] for sample in samples]


def _numbers(cells: pa.ChunkedArray) -> list[str]:
    """The forms of the numbers that have a mark: every digit but a leading 0 becomes 1."""
    if not (contains(cells, b".") or contains(cells, b",")):
        return []
    array = cells.drop_null().cast(pa.large_string()).combine_chunks()
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int64)[array.offset :][: len(array)]
    codes = np.frombuffer(data, np.uint8)
    is_digit = codes - np.uint8(ord("0")) < 10
    leads = np.append(True, ~is_digit)
    leads[starts] = True
    kept = ~is_digit | (leads[:-1] & (codes == ord("0")))
    buffers = [None, offsets, pa.py_buffer(np.where(kept, codes, np.uint8(ord("1"))))]
    forms = pa.Array.from_buffers(array.type, len(array), buffers, 0, array.offset).unique()
    marked = forms.filter(pc.match_substring_regex(forms, "[.,]")).to_pylist()
    return [form for form in marked if _problem(form, "number", Spelling()) != "unreadable"]


def _days(cells: pa.ChunkedArray) -> list[str]:
    """One day for each thing that a day can show: that it is first, or second, or ambiguous."""
    days = pc.replace_substring_regex(cells.drop_null().unique(), _CLOCK, "").unique().to_pylist()
    unknown = Spelling()
    shown = {(infer_spelling([d], "date", unknown), _problem(d, "date", unknown)): d for d in days}
    return list(shown.values())


def _problem(text: str, kind: ColumnKind, spelling: Spelling) -> str | None:
    try:
        read_cell(text, kind, spelling)
    except Unreadable as error:
        return "ambiguous" if error.setting else "unreadable"
    return None


def _any_match(pattern: str, texts: Iterable[str]) -> bool:
    return any(re.search(pattern, text) for text in texts)


def _only_thousands(forms: Sequence[str]) -> bool:
    pointed = [form for form in forms if "." in form and any(map(str.isdigit, form))]
    return bool(pointed) and all(re.match(THOUSANDS, form) for form in pointed)


def _units(sample: Sequence[str]) -> tuple[bool, str]:
    unit = shared_unit(sample)
    return bool(unit) or not any(text.rstrip()[-1:].isdigit() for text in sample), unit
