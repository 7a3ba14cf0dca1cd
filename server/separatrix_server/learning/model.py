"""What every fitted model is: immutable arrays, and a way to score a block of rows.

A kind of model says how to score a block, and what a row costs. Cutting a batch into blocks,
making sparse rows dense and spreading the blocks over threads are done here, for all kinds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from separatrix_server.errors import InvalidInput, NotPossible
from separatrix_server.numerics.arrays import Array, Matrix, dense, read_only, row_slice
from separatrix_server.numerics.intrinsics import TILE_ROWS
from separatrix_server.numerics.softmax import softmax
from separatrix_server.numerics.threads import blocks, in_threads, thread_count

Setting: TypeAlias = str | int | float | bool | None

# All three are round figures. The work that repays handing a block to another thread, in the units
# of `Model.row_cost`: some tenths of a millisecond.
_THREAD_WORK = 2_000_000
# The numbers that a thread holds for a block: 2 MB, about a second-level cache. Fewer would spend
# more on Python's calls.
_BLOCK_NUMBERS = 1 << 18
# More blocks than threads, so that a thread which starts late does not hold up the answer.
_BLOCKS_PER_THREAD = 4


class Decision(NamedTuple):
    """A model's answer. A row's answer never depends on the other rows of its batch."""

    labels: Array  # (rows,) class indices, each the argmax of its scores; values for regression
    scores: Array  # (rows, classes) float64; (rows, 1) for regression
    ambiguous: Array  # (rows,) bool


def empty_decision(rows: int, scores: int) -> Decision:
    return Decision(np.empty(rows, np.int64), np.empty((rows, scores)), np.empty(rows, np.bool_))


class Model(ABC):
    """A kind of model. Its arrays and settings are all that is stored."""

    kind: ClassVar[str]  # the name of its module under `models`
    takes_new_features = False  # an update of it may have more features than it has
    _one_dense_block = 0  # the most dense rows that need no cutting, once `in_blocks` has found it

    def __init__(self, arrays: Mapping[str, Array], settings: Mapping[str, Setting]) -> None:
        """Take float64, float32, int64, int32 or uint8 arrays. Cheap: derive the rest lazily."""
        self.arrays = {name: read_only(np.asarray(a, order="C")) for name, a in arrays.items()}
        self.settings = dict(settings)

    @property
    def stored_arrays(self) -> dict[str, Array]:
        """What `__init__` was given. A kind may derive the `arrays` that callers see from them."""
        return self.arrays

    @abstractmethod
    def check(self, features: int, classes: int) -> None:
        """Raise InvalidInput unless this is a whole, consistent model of that shape.

        It runs on every load and import, and compiled code checks no bounds afterwards.
        `classes` is 0 for regression.
        """

    @property
    @abstractmethod
    def score_count(self) -> int:
        """The scores of a row: one for each class, or 1 for regression."""

    @property
    def takes_gaps(self) -> bool:
        """Whether `decide_block` may be given NaN for a gap."""
        return False

    @property
    def takes_sparse(self) -> bool:
        """Whether `decide_block` reads sparse rows. If not, they are made dense for it."""
        return True

    def row_cost(self, values: int) -> int:
        """Roughly the work of answering a row that stores so many values: all, or its non-zeros.

        The unit is a multiply-add in a vectorised loop. Slower steps count as several. The cost is
        never 0, so callers may divide by it.
        """
        return (values + 8) * self.score_count

    def row_scratch(self, values: int) -> int:
        """Roughly how many numbers `decide_block` holds for such a row, beside its scores."""
        return 0

    @abstractmethod
    def decide_block(self, x: Matrix, out: Decision) -> None:
        """Fill `out` with the answers to a block of rows, which may be empty."""

    def decide(self, x: Matrix) -> Decision:
        """Answer dense or sparse rows, whichever it was trained on. Called from many threads."""
        count = x.shape[0]
        out = empty_decision(count, self.score_count)
        # Sizing blocks takes longer than answering a few rows, so a small batch goes round it.
        if count <= TILE_ROWS or (count <= self._one_dense_block and isinstance(x, np.ndarray)):
            self.decide_block(x if self.takes_sparse else dense(x), out)
            return out
        labels, scores, ambiguous = out

        def answer(rows: slice, block: Matrix) -> None:
            self.decide_block(block, Decision(labels[rows], scores[rows], ambiguous[rows]))

        self.in_blocks(x, answer)
        return out

    def in_blocks(self, x: Matrix, task: Callable[[slice, Matrix], object]) -> None:
        """Call task(rows, x[rows]) on blocks of bounded size, in threads if that is worth it."""
        count, features = x.shape
        is_dense = isinstance(x, np.ndarray)
        make_dense = not (is_dense or self.takes_sparse)
        values = features if is_dense or make_dense else x.size // max(1, count)
        held = self.score_count + self.row_scratch(values) + features * make_dense
        # Sparse rows take longer to cut, so they need more work to repay it: twice, roughly.
        work = _THREAD_WORK if is_dense else 2 * _THREAD_WORK
        worth_a_thread = max(1, work // self.row_cost(values))  # rows
        if is_dense:
            self._one_dense_block = min(worth_a_thread - 1, _BLOCK_NUMBERS // held)
        threads = thread_count()
        tasks = min(1 + count // worth_a_thread, _BLOCKS_PER_THREAD * threads)
        if tasks > threads:  # as many for each thread; a lone thread has nothing to share out
            tasks = tasks - tasks % threads if threads > 1 else 1
        size = min(count // tasks, _BLOCK_NUMBERS // held)
        size += TILE_ROWS - size % TILE_ROWS  # a product's last tile costs as much as a full one

        def run(rows: slice) -> None:
            block = x if count <= size else row_slice(x, rows)
            task(rows, dense(block) if make_dense else block)

        if count <= size:
            run(slice(None))
        else:
            in_threads(run, blocks(count, size))

    @property
    def has_probabilities(self) -> bool:
        return False

    def probabilities(self, scores: Array) -> Array:
        """(rows, classes) from a decision's scores, with the same argmax: by default, a softmax."""
        if not self.has_probabilities:
            raise NotPossible("this model has no probabilities; ask for scores", "NO_PROBABILITIES")
        return softmax(scores)

    def project(self, x: Matrix) -> Array:
        raise NotPossible("only an lda model has a projection", "NO_PROJECTION")

    @cached_property
    def non_finite(self) -> list[str]:
        """The names of the arrays that hold a NaN or an infinity."""
        floats = ((name, a) for name, a in self.arrays.items() if a.dtype.kind == "f")
        return [name for name, array in floats if not np.isfinite(array).all()]

    def expect(self, name: str, shape: tuple[int | None, ...], *dtypes: type) -> Array:
        """The named array, if it has that shape (None: any length) and type, and is finite."""
        array = self.arrays.get(name)
        if (
            array is None
            or array.dtype not in (dtypes or (np.float64,))
            or array.ndim != len(shape)
            or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True))
            or name in self.non_finite
        ):
            raise InvalidInput(f"the model's array {name!r} is missing, misshapen or not finite")
        return array
