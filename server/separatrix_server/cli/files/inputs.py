"""Which of a file's columns are a model's features, and what each is read as."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow.compute as pc

from separatrix.names import ColumnNames
from separatrix.table import Table
from separatrix_server.cli.files.blocks import Blocks
from separatrix_server.cli.files.conversion import TableReader, Wanted
from separatrix_server.cli.files.grid import Grid, distinct_names
from separatrix_server.cli.files.labels import Label
from separatrix_server.cli.files.options import FileOptions
from separatrix_server.cli.terminal import note
from separatrix_server.errors import InvalidInput
from separatrix_server.features.column_reader import ABSENT_KEY

if TYPE_CHECKING:
    from separatrix import Model

# The tags in which a version remembers how its training file was written.
_FIRST_INDEX, _DECIMAL = "libsvm_first_index", "decimal_mark"
_NOT_A_NAME = r"^-?\d*[.,]\d+$|^\d{4}-\d\d-\d\d"  # an index of measurements or dates
_KINDS: dict[str, Wanted] = {
    "number": "quantity",
    "boolean": "boolean",
    "date": "date",
    "any": None,
}


@dataclass(frozen=True)
class Expectations:
    """What is settled before a file is read: by a fitted model, or by the options of `train`."""

    columns: Mapping[str, str] = field(default_factory=dict)  # the type of each, by name
    inputs: int | None = None  # the width of a fitted model's rows
    classes: Sequence[Label] = ()
    regression: bool = False
    first_index: int | None = None  # of the LIBSVM file that the model was trained on
    decimal_commas: bool = False  # in the file that it was trained on
    missing: Sequence[str] = ()  # the caller's own spellings of a gap
    # The time and group columns, each with the type that it is read as if it is no feature.
    split_columns: Mapping[str, str] = field(default_factory=dict)
    group_column: str | None = None  # of a fitted model, which is read if the file has it

    @classmethod
    def of(cls, model: "Model") -> Self:
        columns = {column.name: column.type for column in model.columns}
        regression = not model.classes
        expected = cls(columns, model.inputs, model.classes, regression, missing=model.missing)
        return expected.written_as(model.tags)

    def written_as(self, tags: Mapping[str, str]) -> Self:
        """The same, for a file that is written as the training file with these tags was."""
        first_index = {"0": 0, "1": 1}.get(tags.get(_FIRST_INDEX, ""))
        return replace(self, first_index=first_index, decimal_commas=tags.get(_DECIMAL) == ",")


class Inputs(NamedTuple):
    read: Callable[[Grid], Any]  # a block's features: a Table, an ndarray or a CSR matrix
    tags: Callable[[], dict[str, str]]  # how those read so far were written


def sparse_inputs(blocks: Blocks, options: FileOptions, expected: Expectations) -> Inputs:
    from separatrix_server.cli.files.libsvm import SparseReader  # it alone needs scipy

    reader = SparseReader(blocks, options.first_index, expected.inputs, expected.first_index)
    return Inputs(reader.read, lambda: {_FIRST_INDEX: str(reader.first)})


def table_inputs(
    blocks: Blocks, aside: list[int], options: FileOptions, expected: Expectations, every_key: bool
) -> Inputs:
    """The features: all columns but those `aside`. With `every_key`, no record may lack one."""
    blocks = blocks.without([*aside, *map(blocks.first.find, options.ignore or ())])
    if not blocks.first.names:
        raise InvalidInput(f"{blocks.first.source} has no columns left to be the features")
    is_matrix = expected.inputs is not None and not expected.columns
    if expected.inputs is None:
        blocks, wanted = _new_columns(blocks, expected)
    elif is_matrix:
        blocks, wanted = _by_position(blocks, expected.inputs), ["number"] * expected.inputs
    else:
        blocks, wanted, names = _by_name(blocks, expected)
    commas = expected.decimal_commas and not is_matrix and expected.inputs is not None
    reader = TableReader(blocks, wanted, options, commas, expected.missing)

    def read(grid: Grid) -> Any:
        columns = reader.read(grid).columns
        for column in columns if every_key or is_matrix else ():
            if column.absent is not None:
                grid.refuse(column.absent.nonzero()[0], ABSENT_KEY, column.name)
        if is_matrix:
            return np.column_stack([column.values for column in columns])
        if expected.inputs is not None:
            named = zip(columns, names, strict=True)
            columns = tuple(c if c.name == name else replace(c, name=name) for c, name in named)
        return Table(columns)

    return Inputs(read, lambda: {_DECIMAL: ","} if reader.has_commas else {})


def _new_columns(blocks: Blocks, expected: Expectations) -> tuple[Blocks, list[Wanted]]:
    """The features of a model that is yet to be trained, some with the types given."""
    types = expected.columns
    if "column_1" not in types and _has_unnamed_first(blocks.first) and _holds_names(blocks.first):
        blocks = _without_row_names(blocks)
    blocks = blocks.renamed(distinct_names(blocks.first.names))
    grid = blocks.first
    chosen = {grid.named(name, types): word for name, word in types.items()}
    for name, word in expected.split_columns.items():
        if chosen.get(at := grid.named(name), "ignore") == "ignore":
            chosen[at] = word
    return blocks, [_kind(chosen[at]) if at in chosen else None for at in range(len(grid.names))]


def _by_position(blocks: Blocks, inputs: int) -> Blocks:
    if len(blocks.first.names) > inputs and _has_unnamed_first(blocks.first):
        blocks = _without_row_names(blocks)
    _check_width(blocks.first, inputs)
    return blocks


def _by_name(blocks: Blocks, expected: Expectations) -> tuple[Blocks, list[Wanted], list[str]]:
    """The columns that a fitted model uses, with their kinds and its names for them."""
    known = list(expected.columns)
    if not blocks.first.has_header:
        blocks = blocks.renamed(_named_as_model(blocks.first, known))
    distinct = distinct_names(blocks.first.names)
    if expected.columns.keys() & (set(distinct) - set(blocks.first.names)):
        blocks = blocks.renamed(distinct)  # the model's file repeated a name too
    used = {name: word for name, word in expected.columns.items() if word != "ignore"}
    group, split_columns = expected.group_column, dict(expected.split_columns)
    if group and ColumnNames(blocks.first.names).matching(group):
        split_columns[group] = "category"
    for name, word in split_columns.items():
        own = [known[at] for at in ColumnNames(known).matching(name)]
        used.setdefault(own[0] if own else name, word)
    blocks = blocks.select(blocks.first.named_all(list(used), expected.columns))
    return blocks, [_kind(word) for word in used.values()], list(used)


def _has_unnamed_first(grid: Grid) -> bool:
    return grid.names[0] == "column_1" and "column_1" in grid.unnamed and len(grid.names) > 1


def _holds_names(grid: Grid) -> bool:
    first = grid.columns[0].cast("string")
    if first.null_count or pc.all(pc.match_substring_regex(first, _NOT_A_NAME)).as_py():
        return False
    # The row numbers of frames that were joined repeat.
    return pc.all(pc.ascii_is_decimal(first)).as_py() or len(first.unique()) == len(first)


def _without_row_names(blocks: Blocks) -> Blocks:
    """Drop the row names of pandas or R, which in a sorted file would give the labels away."""
    source = blocks.first.source
    note(f"{source}: left out the unnamed row names; --column column_1=TYPE keeps them.")
    return blocks.without([0])


def _kind(column_type: str) -> Wanted:
    return _KINDS.get(column_type, "string")


def _check_width(grid: Grid, inputs: int) -> None:
    if len(grid.names) != inputs:
        advice = "--ignore COLUMN leaves one out."
        if len(grid.names) < inputs:
            advice = "If the file has more, see --separator (such as 'space') and --format."
        raise InvalidInput(
            f"{grid.source} has {len(grid.names)} feature column(s) and the model takes {inputs},"
            f" which can be matched only by position. {advice}"
        )


def _named_as_model(grid: Grid, names: list[str]) -> Sequence[str]:
    if len(grid.names) > len(names) and set(names) <= set(grid.names):
        return grid.names  # laid out like the file with no header that the model was trained on
    _check_width(grid, len(names))
    note(f"{grid.source} has no header: its columns are taken in the model's order.")
    return names
