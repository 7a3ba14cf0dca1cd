"""The keyword options of a fit, and the requests that they become."""

import reprlib
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np
from google.protobuf.message import Message
from numpy.typing import ArrayLike

from separatrix.names import unknown_name
from separatrix.progress import Progress
from separatrix.results import Dataset
from separatrix.v1.data_pb2 import ColumnType, TextOptions
from separatrix.v1.training_pb2 import ClassWeights, Search, TrainRequest, UpdateRequest
from separatrix.values import as_text, kind_of
from separatrix.wire.decisions import write_rule
from separatrix.wire.enums import enum_number
from separatrix.wire.errors import WireError
from separatrix.wire.labels import encode_labels
from separatrix.wire.params import encode_algorithm

_USUAL_PATIENCE = 10
_SCALAR_OPTIONS = ("scale", "seed", "time_column", "group_column", "calibrate")

RuleOption: TypeAlias = Mapping[str, Any] | Literal[False] | None


class UpdateOptions(TypedDict, total=False):
    """Options of every fit. None leaves one unset."""

    sample_weight: ArrayLike | str | None
    class_weight: Mapping[Any, float] | Literal["balanced"] | None
    validation: float | tuple[Any, ...] | Dataset | None  # a share, or (X, y) or (X, y, weights)
    metric: str | None
    promote: str | bool | None
    force: bool | None
    progress: Progress
    request_id: str | None
    timeout: float | None


class TrainOptions(UpdateOptions, total=False):
    """Options of a fit from nothing."""

    classes: Sequence[Any] | ArrayLike | None
    positive: str | int | bool | None
    time_column: str | None
    group_column: str | None
    early_stopping: int | bool | None
    scale: str | None
    seed: int | None
    columns: Mapping[str, str] | None
    missing: Iterable[str | float] | str | float | None
    text: Mapping[str, Any] | str | None
    search: Mapping[str, Any] | None
    folds: int | None
    time_budget: float | None
    tags: Mapping[str, str] | None
    calibrate: bool | None
    decide: RuleOption
    abstain: RuleOption


def _check_names(given: Iterable[str], known: Iterable[str], what: str, hint: str = "") -> None:
    if unknown := set(given).difference(known):
        raise unknown_name(what, min(unknown), sorted(known), hint)


def assign(message: Message, **values: Any) -> None:
    """Set the scalar fields that are not None, and name the one that does not take its value."""
    for name, value in values.items():
        if value is None:
            continue
        if enum := message.DESCRIPTOR.fields_by_name[name].enum_type:
            value = enum_number(enum, value, name)
        try:
            setattr(message, name, value)
        except (TypeError, ValueError, OverflowError):
            raise WireError(f"{name} cannot be {reprlib.repr(value)}") from None


def _write_class_weights(message: ClassWeights, class_weight: Any) -> None:
    if isinstance(class_weight, Mapping):
        message.classes.CopyFrom(encode_labels(list(class_weight), "class_weight"))
        try:
            message.weights.extend(map(float, class_weight.values()))
        except (TypeError, ValueError):
            raise WireError("the values of class_weight must be numbers") from None
    elif isinstance(class_weight, str) and class_weight == "balanced":
        message.balanced = True
    elif class_weight is not None:
        raise WireError(
            f'class_weight must be a dict or "balanced", not {reprlib.repr(class_weight)}'
        )


def _write_text(message: TextOptions, text: Mapping[str, Any] | str) -> None:
    settings = dict(text) if isinstance(text, Mapping) else {"weighting": text}
    _check_names(settings, list(TextOptions.DESCRIPTOR.fields_by_name), "text option")
    for column, own in _mapping(settings.pop("columns", None), "text.columns").items():
        _write_text(message.columns[column], own)
    assign(message, **settings)


def _grid_value(name: str, value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_grid_value(name, item) for item in value]
    if value is None and name in ("penalty", "scale"):
        return "none"
    if value is None or isinstance(value, str | int | float):
        return value
    raise WireError(f"the search cannot try {reprlib.repr(value)} for {name!r}")


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _write_grid(message: Search, search: Mapping[str, Any]) -> None:
    for name, values in search.items():
        message.grid[name].extend([_grid_value(name, value) for value in _as_list(values)])


def _gap_spellings(missing: Any) -> list[str]:
    """The option `missing` as texts. None and NaN are gaps already."""
    cells = _as_list(missing)
    if isinstance(missing, Mapping) or any(kind_of(cell) == "nested" for cell in cells):
        raise WireError(
            f"missing must be a list of strings or numbers, not {reprlib.repr(missing)}"
        )
    return list(filter(None, map(as_text, cells)))


def _mapping(value: Any, what: str) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise WireError(f"{what} must be a dict whose keys are names, not {reprlib.repr(value)}")
    return value


def own_validation(options: UpdateOptions) -> tuple[Any, Any, Any] | None:
    """The X, y and weights of the caller's own validation rows, if those are given."""
    given = options.get("validation")
    if isinstance(given, Dataset):
        return given, None, None
    if not isinstance(given, tuple | list):
        return None
    if len(given) not in (2, 3):
        raise WireError("validation must be a share of the rows, (X, y) or (X, y, sample_weight)")
    return given[0], given[1], given[2] if len(given) == 3 else None


def promotion_word(promote: str | bool | None) -> str | None:
    if isinstance(promote, bool):
        return "if_safe" if promote else "never"
    return promote


def _write_shared(request: TrainRequest | UpdateRequest, options: UpdateOptions) -> None:
    request_id = options.get("request_id") or uuid.uuid4().hex
    assign(request, request_id=request_id, promote=promotion_word(options.get("promote")))
    if own_validation(options) is None:
        assign(request, validation=options.get("validation"))
    assign(request, metric=options.get("metric"), force=options.get("force"))
    _write_class_weights(request.class_weights, options.get("class_weight"))


def update_request(model: str, options: UpdateOptions) -> UpdateRequest:
    """The request without its rows."""
    _check_names(options, UpdateOptions.__optional_keys__, "option")
    request = UpdateRequest()
    assign(request, model=model)
    _write_shared(request, options)
    return request


def train_request(
    name: str, algorithm: str | None, params: Mapping[str, Any] | None, options: TrainOptions
) -> TrainRequest:
    """The request without its rows."""
    hint = " An algorithm's parameters go in params={...}."
    _check_names(options, TrainOptions.__optional_keys__, "option", hint)
    params = _mapping(params, "params")
    if (time_budget := options.get("time_budget")) is not None:
        params = {**params, "time_budget": time_budget}
    request = TrainRequest(algorithm=encode_algorithm(algorithm, params))
    patience = options.get("early_stopping") or None
    assign(request, early_stopping=_USUAL_PATIENCE if patience is True else patience)
    assign(request, name=name, **{option: options.get(option) for option in _SCALAR_OPTIONS})
    _write_shared(request, options)
    if (classes := options.get("classes")) is not None:
        request.classes.CopyFrom(encode_labels(classes, "classes"))
    if (positive := options.get("positive")) is not None:
        request.positive.CopyFrom(encode_labels([positive], "positive"))
    for column, kind in _mapping(options.get("columns"), "columns").items():
        request.columns[column] = enum_number(
            ColumnType.DESCRIPTOR, kind, f"the type of {column!r}"
        )
    request.tags.update({str(k): str(v) for k, v in _mapping(options.get("tags"), "tags").items()})
    request.missing.extend(_gap_spellings(options.get("missing")))
    write_rule(request.decide, options.get("decide"), "decide")
    write_rule(request.abstain, options.get("abstain"), "abstain")
    _write_text(request.text, options.get("text") or {})
    _write_grid(request.search, _mapping(options.get("search"), "search"))
    assign(request.search, folds=options.get("folds"))
    return request
