"""Algorithm parameters as plain values. Their types, defaults and bounds come from the proto."""

import math
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from separatrix.names import unknown_name
from separatrix.v1 import algorithms_pb2
from separatrix.v1.algorithms_pb2 import Algorithm, ParameterRule
from separatrix.wire.enums import enum_number, enum_word
from separatrix.wire.errors import WireError

DEFAULT_ALGORITHM = "logistic"
ALGORITHMS: dict[str, Any] = {f.name: f.message_type for f in Algorithm.DESCRIPTOR.fields}
_MOST_LIST_ITEMS = 64


def rule_of(field: Any) -> ParameterRule:
    return field.GetOptions().Extensions[algorithms_pb2.rule]


def _number(field: Any, value: Any, what: str) -> float | int:
    try:
        number = math.nan if isinstance(value, bool | np.bool_) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise WireError(f"{what} must be a finite number, not {reprlib.repr(value)}")
    rule = rule_of(field)
    if rule.HasField("min") and number < rule.min:
        raise WireError(f"{what} must be at least {rule.min:g}, not {value}")
    if rule.HasField("above") and number <= rule.above:
        raise WireError(f"{what} must be above {rule.above:g}, not {value}")
    if rule.HasField("max") and number > rule.max:
        raise WireError(f"{what} must be at most {rule.max:g}, not {value}")
    if field.type == field.TYPE_DOUBLE:
        return number
    bits = 31 if field.type == field.TYPE_INT32 else 53
    if not number.is_integer() or abs(number) >= 2**bits:
        raise WireError(f"{what} must be a whole number below 2^{bits}, not {value}")
    return int(number)


def _scalar(field: Any, value: Any, what: str) -> Any:
    """The field's value from a Python value, or from its spelling on a command line."""
    if field.enum_type:
        return enum_number(field.enum_type, value, what)
    if field.type != field.TYPE_BOOL:
        return _number(field, value, what)
    if (word := str(value).strip().lower()) not in ("true", "false"):
        raise WireError(f"{what} must be true or false, not {reprlib.repr(value)}")
    return word == "true"


def _assign(message: Any, field: Any, value: Any, what: str) -> None:
    if field.has_presence:
        setattr(message, field.name, _scalar(field, value, what))
        return
    items = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()
    if not 0 < len(items) <= _MOST_LIST_ITEMS:
        raise WireError(f"{what} must have from 1 to {_MOST_LIST_ITEMS} values, not {len(items)}")
    getattr(message, field.name).extend(_scalar(field, item, what) for item in items)


def encode_algorithm(name: str | None, params: Mapping[str, Any] | None = None) -> Algorithm:
    """Check the parameters and build the message. None leaves one unset."""
    name = name or DEFAULT_ALGORITHM
    if name not in ALGORITHMS:
        raise unknown_name("algorithm", name, ALGORITHMS)
    algorithm = Algorithm()
    message = getattr(algorithm, name)
    message.SetInParent()
    fields = ALGORITHMS[name].fields_by_name
    for key, value in (params or {}).items():
        if key not in fields:
            raise unknown_name(f"{name} parameter", key, fields)
        # scikit-learn spells "no penalty" as None, and unset would silently mean L2.
        spelled = "none" if value is None and key == "penalty" else value
        if spelled is not None:
            _assign(message, fields[key], spelled, f"{name} parameter {key!r}")
    return algorithm


def decode_algorithm(algorithm: Algorithm) -> tuple[str, dict[str, Any]]:
    """The algorithm's name and the parameters that are set."""
    name = algorithm.WhichOneof("kind") or DEFAULT_ALGORITHM
    params = {}
    for field, value in getattr(algorithm, name).ListFields():
        if not field.enum_type:
            params[field.name] = value if field.has_presence else list(value)
        elif value:
            params[field.name] = enum_word(field.enum_type, value) or value
    return name, params


def with_defaults(algorithm: Algorithm) -> Algorithm:
    """The same algorithm, checked, with every default filled in."""
    name, params = decode_algorithm(algorithm)
    defaults = {f.name: rule_of(f).default for f in ALGORITHMS[name].fields if rule_of(f).default}
    return encode_algorithm(name, defaults | params)


def resolve_params(name: str, params: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Every parameter of an algorithm: as given, its default, or None."""
    _, resolved = decode_algorithm(with_defaults(encode_algorithm(name, params)))
    return dict.fromkeys(ALGORITHMS[name].fields_by_name) | resolved
