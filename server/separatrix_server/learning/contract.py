"""The contract between an algorithm and the driver."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.model import Model
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.schema import Native, Schema
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.threads import Executor, ThreadExecutor

P = TypeVar("P")
T = TypeVar("T")

StopReason: TypeAlias = Literal[
    "converged",
    "not_separable",
    "no_progress",
    "iteration_limit",
    "stopped",
    "separated",
    "early_stopping",
    "time_limit",
]
Target: TypeAlias = Literal["classes", "ordered_classes", "numbers"]

# An event carries a plane's weights only up to this many.
SMALL_WEIGHTS = 32


@dataclass(frozen=True)
class Parent:
    """The version that an update continues."""

    model: Model
    positions: Array  # (its classes,) the index of each among the problem's classes, increasing
    rows: int  # how many it has learned from
    # The index of each of its features among the problem's, if its model `takes_new_features`.
    places: Array | None = None


class HeldRows(NamedTuple):
    """One or more rows that a fit may score itself on, and must not learn from."""

    x: Matrix  # encoded as for a prediction, and sparse only if the problem's own rows are
    y: Array  # as the problem's; a class may have no row here
    weight: Array


@dataclass(frozen=True)
class Problem:
    """What to learn. Every array is read-only, and `x` may be a file larger than memory."""

    x: Matrix
    y: Array  # (rows,) int32 class indices, or float64 targets
    weight: Array  # (rows,) float64, all positive; weight n stands for n copies
    # Two or more, each with a row in `y` or known to the parent. Empty for regression.
    class_names: tuple[str, ...]
    seed: int = 0
    parent: Parent | None = None
    executor: Executor = field(default_factory=ThreadExecutor)
    schema: Schema = field(default_factory=Schema)  # of `x`, as the encoder made it
    metric: Metric = field(default_factory=Metric)  # for an algorithm's own early stopping
    given_splitter: Splitter | None = None
    # An algorithm that stops early stops on these, if there are any, and holds out no more.
    held: HeldRows | None = None
    # The problem that this is a fold of. Inputs may be scaled by its rows, though not by their
    # labels, so that the folds' models share their inputs and can answer together.
    whole: "Problem | None" = None

    @property
    def splitter(self) -> Splitter:
        """Makes every split of these rows, so that their groups, times and copies are honoured."""
        return self.given_splitter or Splitter(self.y, self.seed)

    @property
    def classes(self) -> int:
        return len(self.class_names)


class Report(NamedTuple):
    """One event for the log."""

    iteration: int  # from 1, rising within its part
    metrics: Mapping[str, float]
    part: str = ""  # "a vs rest", "a vs b", or "" for the model as a whole
    weights: Sequence[float] | Array | None = None  # never changed after it is yielded
    bias: float | None = None
    row: int | None = None
    keep: bool = False  # never thinned: a part's last event, or a traced update


class Step(NamedTuple):
    """What an algorithm yields after each piece of work, which takes a fraction of a second."""

    reports: Sequence[Report] = ()
    # The best model so far, or None if there is none yet. Called only before the algorithm is
    # resumed; the model shares no array that later work changes.
    snapshot: Callable[[], Model] | None = None
    # The whole model has moved on (an epoch, a solver step, a round), so it is worth validating.
    checkpoint: bool = False


class HeldProbabilities(NamedTuple):
    """Answers to some of a problem's rows, each by a model that did not learn from that row."""

    rows: Array  # their indices
    probabilities: Array  # (rows, classes), or positive multiples of them
    splits_groups: bool = False  # the model may have learned from others of a row's group


class Outcome(NamedTuple):
    model: Model
    stop_reason: StopReason
    metrics: Mapping[str, float] = {}
    notes: Sequence[str] = ()  # whole sentences for the person who trained it
    held: HeldProbabilities | None = None  # if the fit has them anyway
    checkpoints: int = 0  # how many it passed. The driver counts them


# Part of a fit: it pauses with steps, and returns a value.
Work: TypeAlias = Generator[Step, None, T]
Fit: TypeAlias = Work[Outcome]


class Shape(NamedTuple):
    """What is known of a problem before it is loaded."""

    rows: int
    features: int
    classes: int
    stored_bytes: int  # of `x`
    sparse: bool


@dataclass(frozen=True)
class Algorithm(Generic[P]):
    # A frozen dataclass with the fields of its proto message and no defaults. Enums are lower-case
    # strings, repeated fields are lists, and a field that is unset and has no default is None.
    # Its __post_init__ raises InvalidInput for a combination that makes no sense.
    params: Callable[..., P]
    fit: Callable[[Problem, P], Fit]
    memory: Callable[[Shape, P], int]  # the bytes that a fit needs beyond its data
    target: Target = "classes"
    takes: tuple[Native, ...] = ()  # natively; the encoding expands the rest
    has_probabilities: bool = True  # its models do, unless a parameter `probability` says
    takes_unassembled: bool = False  # `Problem.x` may be `Unassembled`, unless rows are `held`
    updatable: bool = False  # it honours `Problem.parent`
    # The values that a fit gave to parameters which were unset, for the version's record.
    chosen: Callable[[Model], Mapping[str, object]] = lambda model: {}
    distance_based: Callable[[P], bool] = lambda params: False  # wide columns drown narrow ones


def next_report(iteration: int, parts: int = 1) -> int:
    """The next iteration that the log keeps: each early one, then ever fewer.

    A compiled loop can run this far without coming back to Python.
    """
    early = max(4, min(100, 400 // parts))
    return iteration + 1 if iteration < early else iteration + max(1, 5 * iteration // early)


def map_steps(work: Work[T], change: Callable[[Step], Step]) -> Work[T]:
    """The same work, with each of its steps changed."""
    with closing(work):
        while True:
            try:
                step = next(work)
            except StopIteration as end:
                return end.value
            yield change(step)


def with_snapshot(work: Work[T], snapshot: Callable[[], Model] | None) -> Work[T]:
    """Give every pause the latest snapshot, so that a fit can be kept in the middle of a pass."""

    def with_latest(step: Step) -> Step:
        nonlocal snapshot
        snapshot = step.snapshot or snapshot
        return step._replace(snapshot=snapshot)

    return map_steps(work, with_latest)
