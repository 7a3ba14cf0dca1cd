"""Messages as the JSON that the pages and the event stream carry.

Unlike protobuf's own JSON, counts are numbers and enums are the client's lower-case words. Labels
are always text, because a browser would round an integer beyond 2^53.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from separatrix.v1.algorithms_pb2 import Algorithm
from separatrix.v1.data_pb2 import Labels
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.wire.enums import enum_word
from separatrix.wire.labels import decode_labels
from separatrix.wire.params import decode_algorithm

Convert = Callable[[Any], Any]


def number(value: float) -> float | str:
    """JSON has no infinity. These words are what JavaScript's Number() reads."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _labels(labels: Labels) -> list[str]:
    return [str(label) for label in decode_labels(labels).tolist()]


def _algorithm(algorithm: Algorithm) -> dict[str, Any]:
    name, params = decode_algorithm(algorithm)
    return {"name": name, "params": params}


_WHOLE_MESSAGES: dict[str, Convert] = {
    "Labels": _labels,
    "Algorithm": _algorithm,
    "Timestamp": lambda stamp: stamp.seconds + stamp.nanos / 1e9,
}


def _for_one_value(field: Any) -> Convert:
    if field.message_type:
        return _WHOLE_MESSAGES.get(field.message_type.name, document)
    if field.enum_type:
        return partial(enum_word, field.enum_type)
    return number if field.type == field.TYPE_DOUBLE else lambda value: value


def _for_field(field: Any) -> Convert:
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _for_one_value(field.message_type.fields_by_name["value"])
        return lambda entries: {key: convert(entries[key]) for key in sorted(entries)}
    convert = _for_one_value(field)
    return (lambda values: [*map(convert, values)]) if field.is_repeated else convert


@cache
def _plan(descriptor: Any) -> list[tuple[str, bool, Convert]]:
    return [(field.name, field.has_presence, _for_field(field)) for field in descriptor.fields]


def document(message: Any) -> dict[str, Any]:
    """Every field. One that is optional and unset is null."""
    return {
        name: None if optional and not message.HasField(name) else convert(getattr(message, name))
        for name, optional, convert in _plan(message.DESCRIPTOR)
    }


def abridge(version: ModelVersion) -> None:
    """Drop what a list does not show, and what can be large."""
    for field in ("classes", "columns", "validation", "notes", "leaderboard"):
        version.ClearField(field)
