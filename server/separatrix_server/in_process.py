"""An exported version that answers in the caller's own process, as a server would."""

import os
from collections.abc import Callable
from functools import partial, wraps
from itertools import chain
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from separatrix.errors import InvalidArgument, as_invalid_argument, error_for, file_access
from separatrix.model import ColumnInfo
from separatrix.reasons import Importances, Reasons, decode_importances
from separatrix.results import Classification, Dataset, Evaluation
from separatrix.table import Table
from separatrix.v1.data_pb2 import Features
from separatrix.v1.prediction_pb2 import ExplainResponse
from separatrix.wire.chunks import part_of, to_rows
from separatrix.wire.errors import NoRows
from separatrix.wire.examples import to_examples
from separatrix.wire.features import Csr, write_features
from separatrix.wire.features import Rows as CallerRows
from separatrix.wire.packed import wire_dtype
from separatrix_server.api.reasons import explain_reply, importances_reply
from separatrix_server.errors import Refusal, code_of
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.numerics.threads import ThreadExecutor, blocks, thread_count
from separatrix_server.predictor.blocks import joined, map_costly_blocks, row_needs
from separatrix_server.predictor.files import Arrays, Metadata, read_arrays, reading, unpack_export
from separatrix_server.predictor.predictor import Answer, empty_projection
from separatrix_server.predictor.reasons.explainer import Explainer
from separatrix_server.predictor.top import answer_with_top, top_count
from separatrix_server.storage.examples import decode_rows, refuse_infinite
from separatrix_server.training.versions import (
    check_description,
    describe_columns,
    evaluate_version,
)

P = ParamSpec("P")
T = TypeVar("T")

# Both bounds are round figures, in the unit of `row_cost`: less work than the first is not worth
# handing to a thread, and more than the second would keep Ctrl-C waiting.
_LEAST_SHARE_COST, _MOST_SHARE_COST = 2e6, 2e9
_MOST_SHARE_VALUES = 2**21  # which are copied if their type or layout is not the predictor's
_COST_FOR_EACH_VALUE = 8


def _with_client_errors(call: Callable[P, T]) -> Callable[P, T]:
    @wraps(call)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            with as_invalid_argument:
                return call(*args, **kwargs)
        except Refusal as refusal:
            raise error_for(code_of(refusal), str(refusal), refusal.reason) from None

    return guarded


def _caller_rows(X: Any) -> CallerRows | None:
    """None if there are no rows."""
    if isinstance(X, Dataset):
        raise InvalidArgument("an uploaded data set is on a server; pass the rows themselves")
    try:
        return to_rows(X)
    except NoRows:
        return None


def _as_received(rows: CallerRows) -> Rows:
    """The rows as a server would hold them, and refused if no message could carry them."""
    if isinstance(rows, Table):
        for column in rows.columns:
            if column.dictionary:
                "".join(column.dictionary).encode()  # a lone surrogate is not text
        return rows
    if isinstance(rows, Csr):  # decoding checks its indices, which compiled code trusts
        write_features(features := Features(), rows)
        return decode_rows(features)
    return as_matrix(rows.astype(wire_dtype(rows.dtype), copy=False))


def _map_on_all_cores(
    rows: CallerRows,
    row_cost: float,
    needs: Callable[[Rows], tuple[float, int]],
    task: Callable[[Rows, int], T],
) -> list[T]:
    """`task(block, first_row)` for consecutive blocks. A thread takes a share of the rows.

    `row_cost` sizes the shares, and `needs`, which is as `row_needs`, sizes a share's blocks.
    """
    if not isinstance(rows, np.ndarray):
        _as_received(rows)  # a refusal then counts the rows from the first of all
    count, width = rows.shape
    values = len(rows.values) / count + 1 if isinstance(rows, Csr) else width
    row_cost += _COST_FOR_EACH_VALUE * values
    size = max(-(-count // thread_count()), _LEAST_SHARE_COST / row_cost)
    size = min(size, _MOST_SHARE_COST / row_cost, _MOST_SHARE_VALUES / values)

    def map_share(at: slice) -> list[T]:
        part = part_of(rows, at)
        share = part if isinstance(part, Table) else _as_received(part)
        results = map_costly_blocks(share, *needs(share), lambda b, row: task(b, at.start + row))
        return list(results)

    return list(chain.from_iterable(ThreadExecutor().map(map_share, blocks(count, int(size)))))


class LoadedModel:
    """The client's prediction calls, for one version. Threads may share it, and it pickles."""

    @_with_client_errors
    def __init__(self, arrays: Arrays, metadata: Metadata) -> None:
        self._contents = arrays, metadata
        self.predictor, self.record = predictor, record = unpack_export(arrays, metadata)
        check_description(record, predictor)
        for encoder in predictor.sentence_encoders().values():
            encoder.load()
        record.ClearField("version")  # a store gives the numbers
        self.name: str = record.name
        self.classes: list[Any] = predictor.classes.tolist()
        self.columns = [ColumnInfo.decode(each) for each in describe_columns(predictor.columns)]
        self.inputs, self.has_probabilities = predictor.inputs, predictor.has_probabilities

    def __reduce__(self) -> tuple[Any, ...]:
        return LoadedModel, self._contents

    def __repr__(self) -> str:
        return f"<LoadedModel {self.name}>"

    def _map(self, rows: CallerRows, task: Callable[[Rows, int], T]) -> list[T]:
        """`_map_on_all_cores` for a task that takes about as long as an answer."""
        predictor = self.predictor
        cost = predictor.row_cost + predictor.encoding_cost
        return _map_on_all_cores(rows, cost, partial(row_needs, predictor), task)

    def _answer(self, X: Any, scores: bool, probabilities: bool, top: int = 0) -> Answer:
        predictor = self.predictor
        if (rows := _caller_rows(X)) is None:
            return self._no_answers(scores, probabilities, top)

        def answer(block: Rows, first_row: int) -> Answer:
            if top:
                return answer_with_top(predictor, block, scores, probabilities, top, first_row)
            return predictor.answer(block, scores, probabilities, first_row)

        if rows.shape[0] == 1:
            return answer(_as_received(rows), 0)
        return Answer(*joined(self._map(rows, answer)))

    def _no_answers(self, scores: bool, probabilities: bool, top: int) -> Answer:
        figures, top = np.empty((0, len(self.classes) or 1)), top_count(self.predictor, top)
        return Answer(
            np.empty(0, np.int64 if self.classes else np.float64),
            np.empty(0, bool),
            figures if scores else None,
            figures if probabilities else None,
            top_labels=np.empty((0, top), np.int64) if top else None,
            top_probabilities=np.empty((0, top)) if top else None,
        )

    @_with_client_errors
    def predict(self, X: Any) -> NDArray[Any]:
        """A label for each row. X is anything that the client takes."""
        return self._labels(self._answer(X, False, False).labels)

    def _labels(self, answered: Array) -> Array:
        return self.predictor.classes[answered] if self.classes else _doubles(answered)

    @_with_client_errors
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """(rows, classes), in the order of `classes`."""
        return _doubles(self._answer(X, False, True).probabilities)

    @_with_client_errors
    def classify(
        self,
        X: Any,
        *,
        scores: bool | None = None,
        probabilities: bool = False,
        top: int | None = None,
    ) -> Classification:
        """Labels with their scores and flags.

        `top` asks for each row's best few classes, and then scores come only if asked for.
        """
        if top is not None and not (isinstance(top, int | np.integer) and top >= 1):
            raise InvalidArgument(f"top must be 1 or more, not {top!r}")
        scores = top is None if scores is None else scores
        answer = self._answer(X, scores, probabilities, top or 0)
        count, best = len(answer.labels), answer.top_labels
        return Classification(
            name=self.name,
            version=0,
            versions=np.zeros(count, np.int64),
            labels=self._labels(answer.labels),
            ambiguous=np.array(answer.ambiguous, bool),
            unsure=np.zeros(count, bool) if answer.unsure is None else answer.unsure,
            top_labels=None if best is None else self._labels(best),
            top_probabilities=_doubles(answer.top_probabilities),
            classes=self.classes[:] if scores or probabilities or not count else [],
            scores=_doubles(answer.scores),
            probabilities=_doubles(answer.probabilities),
            filled=int(answer.filled),
            unseen=int(answer.unseen),
            unreadable=int(answer.unreadable),
        )

    @_with_client_errors
    def explain(self, X: Any) -> Reasons:
        """Each row's label, and each column's contribution to that label's score."""
        if (rows := _caller_rows(X)) is None:
            return Reasons.of_no_rows(self.record)
        explainer = Explainer(self.predictor)

        def needs(share: Rows) -> tuple[float, int]:
            return explainer.row_cost, explainer.row_bytes(share)

        def explain(block: Rows, first_row: int) -> ExplainResponse:
            reasons = explainer.explain(block, first_row)
            return explain_reply(self, [reasons], with_columns=not first_row)

        return Reasons.decode(_map_on_all_cores(rows, explainer.row_cost, needs, explain))

    @property
    @_with_client_errors
    def importances(self) -> Importances:
        """{column: share}, the greatest first. It is worked out on first use."""
        shares = Explainer(self.predictor).importances()
        return decode_importances(importances_reply(self, *shares))

    @_with_client_errors
    def transform(self, X: Any) -> NDArray[np.float64]:
        """(rows, components): the projection of an LDA model."""
        if (rows := _caller_rows(X)) is None:
            return empty_projection(self.predictor)
        return _doubles(joined(self._map(rows, self.predictor.project))[0])

    @_with_client_errors
    def evaluate(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Evaluation:
        """Score the version on labelled rows. X and y are as for the client's `train`."""
        examples = to_examples(X, y, sample_weight)
        labels = examples.labels._replace(values=_as_sent(examples.labels.values))
        refuse_infinite(rows := _as_received(examples.rows))
        figures, filled, unseen = evaluate_version(
            self.predictor, self.record, rows, labels, examples.weights
        )
        return Evaluation.decode(figures, self.name, 0, filled=filled, unseen=unseen)


def _doubles(figures: Array | None) -> Any:
    return None if figures is None else np.require(figures, np.float64, ["C", "W"])


def _as_sent(labels: Array) -> Array:
    """A message holds every number in 64 bits."""
    kind = labels.dtype.kind
    return labels.astype(f"{kind}8", copy=False) if kind in "if" else labels


@_with_client_errors
def load(path: str | os.PathLike[str]) -> LoadedModel:
    """Read a file that `export` wrote, and check it as `import` does. It holds no code."""
    with file_access("read", path), Path(path).open("rb"), reading():
        arrays, metadata = read_arrays(Path(path))
    return LoadedModel(arrays, metadata)
