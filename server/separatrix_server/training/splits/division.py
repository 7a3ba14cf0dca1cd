"""Divides a job's rows into those to learn from and those to validate on, and tells how."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from separatrix.table import Table
from separatrix.v1.data_pb2 import COLUMN_TYPE_IGNORE
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.training_pb2 import TrainRequest, UpdateRequest
from separatrix_server.errors import InvalidInput, quoted
from separatrix_server.features.encoder import Rows
from separatrix_server.features.factory import settled
from separatrix_server.learning.sampling import Split, Splitter
from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import Array
from separatrix_server.training.recipe import Recipe, validation_share
from separatrix_server.training.splits.columns import SplitColumns, make_splitter
from separatrix_server.training.splits.leaks import giveaway_note, group_note, time_note
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import Targets, alike_classes_note


class Division(NamedTuple):
    """A job's rows: all of them, those to learn from, and those to validate on."""

    recipe: Recipe  # with its columns' types settled
    whole: Subset
    taught: Subset
    held: Subset | None
    names: SplitColumns

    @property
    def given(self) -> bool:
        """Whether the caller chose the held rows."""
        return self.whole.first_given < self.whole.size

    def notes(self, schema: Schema, searched: bool) -> list[str]:
        """Notes on what may make the figures mislead. `schema` is of the training rows."""
        types = {column.name: column.type for column in schema.columns}
        notes = [alike_classes_note(self.whole.targets.classes), giveaway_note(self.taught, types)]
        if self.held and self.given:
            notes.append(_overlap_note(self.taught.splitter, self.held.splitter, self.names))
        elif self.held:
            notes.append(self._holdout_note(self.held))
        if (searched or (self.held and not self.given)) and not self.names.time:
            notes.append(time_note(self.taught.rows, types))
            notes.append("" if self.names.group else group_note(self.taught, types))
        return list(filter(None, notes))

    def _holdout_note(self, held: Subset) -> str:
        weighted = np.count_nonzero(self.whole.targets.weight)
        if unused := weighted - self.taught.size - held.size:
            return (
                f"The {held.size:,} validation rows are later than every training row, and of "
                f"other groups. That left {unused:,} rows on neither side. If the model is to "
                "answer for the same groups later on, give time_column alone."
            )
        groups = self.whole.splitter.groups
        if groups is None or any(self.names):
            return ""
        copies = len(groups) - np.count_nonzero(np.bincount(groups))
        return f"Copies of another row, which were kept on its side of every split: {copies:,}."

    def fold_count(self, wanted: int) -> int:
        """How many folds the training rows give. Too few groups or moments are refused."""
        splitter, count = self.taught.splitter, wanted
        while not splitter.is_plain and 0 < count != (found := len(splitter.folds(count))):
            count = found
        if count == wanted:
            return count
        advice = f"Set folds to {count}" if count >= 2 else "Send more, or do not search"
        raise InvalidInput(
            f"{_units(splitter, self.names)} to learn from, which is too few for {wanted} folds. "
            + advice
        )


def divide(
    rows: Rows,
    targets: Targets,
    recipe: Recipe,
    request: TrainRequest | UpdateRequest,
    parent: ModelVersion | None,
    scratch: Path,
) -> Division:
    """Set the validation rows apart. A row with no weight is on neither side."""
    share = validation_share(request)
    names = split_columns(request, parent).found_in(rows, required=not parent or share > 0)
    first_given = len(targets.y) - request.validation_rows
    if not parent:
        recipe = _settled(recipe, rows, targets.weight, first_given)
    whole = Subset(rows, targets, first_given=first_given)
    with whole.naming_rows():
        splitter = make_splitter(rows, targets.y, recipe, names, _used(rows, recipe, parent))
    whole, weighted = whole._replace(given_splitter=splitter), np.flatnonzero(targets.weight)
    if request.validation_rows:
        train, held = _given_split(targets, first_given, is_update=bool(parent))
    elif share:
        part = splitter if len(weighted) == whole.size else splitter.of(weighted)
        train, held = (weighted[side] for side in _holdout(part, share, names))
        if not parent:
            _require_two_classes(targets, train, names)
    else:
        train, held = weighted, weighted[:0]
    held_rows = whole.take(held, scratch) if len(held) else None
    return Division(recipe, whole, whole.take(train, scratch), held_rows, names)


def split_columns(
    request: TrainRequest | UpdateRequest, parent: ModelVersion | None
) -> SplitColumns:
    """The columns that a job splits by. An update has its parent's."""
    source = request if isinstance(request, TrainRequest) else parent or ModelVersion()
    return SplitColumns(source.time_column, source.group_column)


def _settled(recipe: Recipe, rows: Rows, weight: Array, first_given: int) -> Recipe:
    """The recipe, with each column's type settled for every part of the rows."""
    if first_given < len(weight):  # the caller's validation rows are read as any later rows will be
        weight = weight * (np.arange(len(weight)) < first_given)
    return replace(recipe, encoding=settled(recipe.encoding, rows, weight))


def _used(rows: Rows, recipe: Recipe, parent: ModelVersion | None) -> list[str]:
    """The names of the columns of a table that are not left out."""
    if not isinstance(rows, Table):
        return []
    if parent and parent.columns:
        return [column.name for column in parent.columns if column.type != COLUMN_TYPE_IGNORE]
    if recipe.encoding.readings is None:  # the parent took a matrix
        return [column.name for column in rows.columns]
    pairs = zip(rows.columns, recipe.encoding.readings, strict=True)
    return [column.name for column, reading in pairs if reading.type != "ignore"]


def _holdout(splitter: Splitter, share: float, names: SplitColumns) -> Split:
    split = splitter.holdout(share)
    if len(split.train) and len(split.held):
        return split
    if splitter.is_plain:
        raise InvalidInput("there are too few rows to hold any out for validation")
    raise InvalidInput(
        f"{_units(splitter, names)}, which is too few to hold any out for validation and still "
        "learn every class. Send more, or give validation rows of your own"
    )


def _units(splitter: Splitter, names: SplitColumns) -> str:
    """What a split cannot cut through, counted for a refusal."""
    counts = []
    if splitter.times is not None:
        counts.append(
            f"time_column {names.time!r} has {len(np.unique(splitter.times)):,} moment(s)"
        )
    if splitter.groups is not None:
        count = len(np.unique(splitter.groups))
        named = f"group_column {names.group!r} has {count:,} group(s)"
        counts.append(named if names.group else f"but for copies, there are {count:,} row(s)")
    return " and ".join(counts)


def _require_two_classes(targets: Targets, train: Array, names: SplitColumns) -> None:
    y = targets.y[train]
    if len(targets.classes) and y.min() == y.max():
        raise InvalidInput(
            f"the earlier rows by {names.time!r}, which are left to learn from, are all of the "
            f"class {quoted(targets.classes.tolist()[y[0]])}. Hold out a smaller share, or check "
            "that time_column does not follow from the label",
            "ONE_CLASS",
        )


def _given_split(targets: Targets, first: int, is_update: bool) -> Split:
    train = np.flatnonzero(targets.weight[:first])
    held = first + np.flatnonzero(targets.weight[first:])
    if not (len(train) and len(held)):
        raise InvalidInput(f"no {'validation' if len(train) else 'training'} row has a weight")
    classes = targets.classes.tolist()
    if classes and not is_update and not np.isin(targets.y[held], targets.y[train]).any():
        raise InvalidInput(
            f"no validation row has a label that training has: they have such as "
            f"{quoted(classes[targets.y[held[0]]])}, and it {quoted(classes[targets.y[train[0]]])}"
        )
    return Split(train, held)


def _overlap_note(taught: Splitter, held: Splitter, names: SplitColumns) -> str:
    """A note if the caller's own validation rows share groups or copies with the training rows."""
    if taught.groups is None or held.groups is None:
        return ""
    if not (shared := np.isin(held.groups, taught.groups).sum()):
        return ""
    what = f"share their {names.group!r} with" if names.group else "are copies of"
    return f"{shared:,} validation row(s) {what} training rows, so the figures may flatter."
