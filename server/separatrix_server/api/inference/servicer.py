"""GRPCInferenceService."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from separatrix.names import ColumnNames
from separatrix.table import Column, Table
from separatrix.wire.frames import to_column
from separatrix.wire.lists import string_column
from separatrix_server.api.inference.messages import MESSAGES
from separatrix_server.api.inference.tensors import add_output, datatype_of, decode_tensor
from separatrix_server.app.budget import Caller
from separatrix_server.app.model_cache import Loaded
from separatrix_server.app.monitoring.feedback.ids import id_keys
from separatrix_server.app.prediction.question import Question
from separatrix_server.app.prediction.routing import answerers
from separatrix_server.app.service import Service
from separatrix_server.errors import Damaged, InvalidInput, NotFound, quoted
from separatrix_server.features.encoder import Rows
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.predictor.predictor import Answer, Predictor

_LABELS, _PROBABILITIES, _UNSURE, _VERSION = "predict", "predict_proba", "unsure", "version"
_OUTPUTS = _LABELS, _PROBABILITIES, _UNSURE, _VERSION
_IDS = "ids"
_COLUMN_DATATYPES = {"number": "FP64", "vector": "FP64", "boolean": "BOOL"}

Tensors: TypeAlias = list[tuple[str, Array]]  # with their names


class Inferred(NamedTuple):
    name: str
    version: str
    outputs: Tensors


def _reference(name: str, which: str) -> str:
    return f"{name}{':' if which.isdigit() else '@'}{which}" if which else name


def _column(name: str, values: Array) -> Column:
    """A tensor as a column: of vectors, if it has several numbers for each row."""
    if values.size == len(values):
        values = values.ravel()
    elif values.dtype.hasobject:
        raise InvalidInput(
            f"input {quoted(name)} is one column, so its shape must be [rows] or [rows, 1]"
        )
    if values.dtype.hasobject:
        return string_column(name, values.tolist())
    return to_column(name, values)


def _is_one_column(name: str, values: Array, columns: list[str]) -> bool:
    """A lone tensor that is named and shaped as a column is that column, and never a whole row."""
    return values.size == len(values) and bool(ColumnNames(columns).matching(name))


def _inputs(request: Any) -> Tensors:
    inputs, raw = request.inputs, request.raw_input_contents
    if not inputs or len(raw) not in (0, len(inputs)):
        raise InvalidInput(f"the request has {len(inputs)} inputs and {len(raw)} raw contents")
    return [(t.name, decode_tensor(t, raw[i] if raw else None)) for i, t in enumerate(inputs)]


def _take_ids(inputs: Tensors, predictor: Predictor) -> Array | None:
    """Remove the input that is named "ids", unless it is the only one or a column of the model."""
    names = [name for name, _ in inputs]
    if len(names) == 1 or _IDS not in names:
        return None
    if ColumnNames([column.name for column in predictor.columns]).matching(_IDS):
        return None
    ids = inputs.pop(names.index(_IDS))[1].ravel()
    if ids.dtype.kind not in "iuO":
        raise InvalidInput("the input 'ids' must be integers or BYTES", "INVALID_IDS")
    return ids


def _rows(inputs: Tensors, predictor: Predictor) -> tuple[Rows | None, bool]:
    """The rows, or None if there are none, and whether they came by position.

    They are one tensor of any name with every column in order, or one for each named column.
    """
    first_name, arrays = inputs[0][0], [values for _, values in inputs]
    if len({len(values) for values in arrays}) > 1:
        raise InvalidInput("the inputs differ in their number of rows")
    if not len(arrays[0]):
        return None, False
    names = [column.name for column in predictor.columns if column.type != "ignore"]
    is_one_vector = [c.type for c in predictor.columns if c.type != "ignore"] == ["vector"]
    if is_one_vector and len(arrays) == 1:
        return Table((_column(names[0], np.atleast_2d(arrays[0])),)), False
    if len(arrays) > 1 or _is_one_column(first_name, arrays[0], names):
        return Table(tuple(_column(name, values) for name, values in inputs)), False
    values = arrays[0]
    if values.ndim == 1:
        values = values[:, None] if (len(names) or predictor.inputs) == 1 else values[None]
    if values.shape[1] == len(names):
        return Table(tuple(_column(name, values[:, i]) for i, name in enumerate(names))), True
    if values.dtype.hasobject:
        raise InvalidInput(
            f"input {quoted(first_name)} has {values.shape[1]} columns of strings, and the "
            f"model takes {len(names) or 'none'}"
        )
    return as_matrix(values), True


def _question(inputs: Tensors, model: Loaded, wanted: list[str]) -> tuple[Question | None, bool]:
    """What is asked, or None if there are no rows, and whether the rows came by position."""
    for name in wanted:
        if name not in _OUTPUTS:
            raise InvalidInput(f"there is no output {quoted(name)}; ask for {', '.join(_OUTPUTS)}")
    ids = _take_ids(inputs, model.predictor)
    rows, by_position = _rows(inputs, model.predictor)
    if rows is None:
        return None, False
    keys = None if ids is None else id_keys(ids, rows.shape[0])
    return Question(rows, probabilities=_PROBABILITIES in wanted, ids=keys), by_position


def _output(name: str, model: Loaded, answer: Answer | None) -> Array:
    predictor = model.predictor
    if name == _VERSION:
        if answer is None or answer.versions is None:
            return np.full((len(answer.labels) if answer else 0, 1), model.record.version)
        return answer.versions[:, None]
    if answer is None and name == _PROBABILITIES:
        return np.empty((0, len(predictor.classes)))
    if answer is None:
        return np.empty((0, 1), bool if name == _UNSURE else predictor.classes.dtype)
    if name == _UNSURE:
        unsure = np.zeros(len(answer.labels), bool) if answer.unsure is None else answer.unsure
        return unsure[:, None]
    if name == _LABELS or answer.probabilities is None:
        return predictor.labels_of(answer.labels)[:, None]
    return answer.probabilities


class InferenceServicer:
    def __init__(self, service: Service) -> None:
        self._service, self._prediction = service, service.prediction

    def ServerLive(self, request: Any, _: Caller) -> Any:
        return MESSAGES["ServerLiveResponse"](live=True)

    def ServerReady(self, request: Any, _: Caller) -> Any:
        return MESSAGES["ReadyResponse"](ready=not self._service.health.stopping)

    def ServerMetadata(self, request: Any, _: Caller) -> Any:
        return MESSAGES["ServerMetadataResponse"](name="separatrix", version=version("separatrix"))

    def ModelReady(self, request: Any, _: Caller) -> Any:
        try:
            self._prediction.version(_reference(request.name, request.version))
        except (NotFound, Damaged):
            return MESSAGES["ReadyResponse"](ready=False)
        return MESSAGES["ReadyResponse"](ready=True)

    def ModelMetadata(self, request: Any, _: Caller) -> Any:
        model = self._prediction.version(_reference(request.name, request.version))
        name, predictor = model.record.name, model.predictor
        numbers = [model.record.version] if request.version else self._service.models.numbers(name)
        reply = MESSAGES["ModelMetadataResponse"](
            name=name, versions=map(str, numbers), platform="separatrix"
        )
        for column in predictor.columns:
            if column.type != "ignore":
                datatype = _COLUMN_DATATYPES.get(column.type, "BYTES")
                reply.inputs.add(
                    name=column.name, datatype=datatype, shape=[-1, column.length or 1]
                )
        if not reply.inputs:
            reply.inputs.add(name="input", datatype="FP64", shape=[-1, predictor.inputs])
        reply.outputs.add(
            name=_LABELS, datatype=datatype_of(predictor.classes.dtype), shape=[-1, 1]
        )
        if predictor.has_probabilities:
            reply.outputs.add(
                name=_PROBABILITIES, datatype="FP64", shape=[-1, len(predictor.classes)]
            )
        if len(predictor.classes):
            reply.outputs.add(name=_UNSURE, datatype="BOOL", shape=[-1, 1])
        return reply

    def ModelInfer(self, request: Any, caller: Caller) -> Any:
        named = request.model_name, request.model_version
        wanted = [output.name for output in request.outputs]
        name, number, outputs = self.infer(caller, *named, partial(_inputs, request), wanted)
        reply = MESSAGES["ModelInferResponse"](model_name=name, model_version=number, id=request.id)
        for output in outputs:
            add_output(reply, *output, bool(request.raw_input_contents))
        return reply

    def infer(
        self,
        caller: Caller,
        name: str,
        which: str,
        read_inputs: Callable[[], Tensors],
        wanted: list[str],
    ) -> Inferred:
        """The inputs are read once the version is known, so that their faults count against it."""
        model = self._prediction.version_to_predict(_reference(name, which), 0, caller)
        wanted = [*dict.fromkeys(wanted or [_LABELS])]
        try:
            question, by_position = _question(read_inputs(), model, wanted)
        except Exception as error:
            self._prediction.failed(model, error)
            raise
        answer, number = None, model.record.version
        if question is not None:
            answer = self._prediction.predict(model, question, caller, tensor=by_position)
            number, of_each_row = answerers(model, answer)
            if of_each_row is not None and _VERSION not in wanted:
                wanted.append(_VERSION)
        outputs = [(output, _output(output, model, answer)) for output in wanted]
        return Inferred(model.record.name, str(number), outputs)
