"""Some of a job's rows, which remember their place among all that the caller sent."""

import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from separatrix.table import Table
from separatrix.wire.validation import naming_validation_row
from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import Rows
from separatrix_server.learning.sampling import Splitter
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.numerics.threads import blocks
from separatrix_server.storage.directory import new_id, remove
from separatrix_server.storage.mapped import gather, map_file
from separatrix_server.training.targets import Targets

_COPY_IN_MEMORY_BYTES = 2**28


class Subset(NamedTuple):
    """Some or all of a job's rows, as the caller sent them, with their targets."""

    rows: Rows
    targets: Targets
    numbers: Array | None = None  # the caller's number for each row; None if they are all here
    given_splitter: Splitter | None = None
    first_given: int = sys.maxsize  # the number from which rows are the caller's validation rows

    @property
    def splitter(self) -> Splitter:
        """Makes every split of these rows, so that their groups, times and copies are honoured."""
        return self.given_splitter or Splitter(self.targets.y)

    @property
    def size(self) -> int:
        return len(self.targets.y)

    def take(self, chosen: Array, scratch: Path) -> "Subset":
        """Some rows, by rising index. A large copy goes to a file in `scratch`."""
        if len(chosen) == self.size:
            return self
        numbers = chosen if self.numbers is None else self.numbers[chosen]
        rows = take_rows(self.rows, chosen, scratch)
        targets, splitter = self.targets.of(chosen), self.splitter.of(chosen)
        return Subset(rows, targets, numbers, splitter, self.first_given)

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Reword a refusal of one of these rows, so that it has the caller's number for the row."""
        try:
            yield
        except InvalidInput as error:
            message = naming_validation_row(str(error), self.first_given, self.numbers)
            if message == str(error):
                raise
            raise InvalidInput(message, error.reason) from None


def take_rows(rows: Rows, chosen: Array, scratch: Path) -> Rows:
    """A large dense copy is a mapped file, like its source."""
    if isinstance(rows, Table):
        return rows[chosen]
    if not isinstance(rows, np.ndarray):
        return as_matrix(rows[chosen])
    if len(chosen) * rows[0].nbytes < _COPY_IN_MEMORY_BYTES:
        return as_matrix(gather(rows, chosen))
    path = scratch / new_id()
    with path.open("wb") as file:
        for block in blocks(len(chosen), 2**24 // rows[0].nbytes):
            file.write(gather(rows, chosen[block]).data)
    mapped = map_file(path, rows.dtype, (len(chosen), rows.shape[1]))
    weakref.finalize(mapped.base, remove, path)  # a search makes one for each of its trials
    return mapped
