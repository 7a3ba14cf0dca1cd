"""Messages as the JSON that the event stream, a job's log and the standalone page carry.

Unlike protobuf's own JSON, counts are numbers and enums are the client's lower-case words. Labels
are always text, because a browser would round an integer beyond 2^53.
"""

import json
import math
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from separatrix.v1.algorithms_pb2 import Algorithm
from separatrix.v1.data_pb2 import Labels
from separatrix.v1.training_pb2 import Iteration
from separatrix.wire.enums import enum_word
from separatrix.wire.labels import decode_labels
from separatrix.wire.params import decode_algorithm
from separatrix_server.api.descriptors import is_map, value_field

Convert = Callable[[Any], Any]

_MOST_DRAWN_WEIGHTS = 3  # a picture has at most three axes
# About 0.3 ms of work. While a page read 190,000 events, the slowest 1% of one-row Predicts took
# 5 ms with these pauses and 44 ms without, and the page 4.3 s against 3.6 s.
_EVENTS_BETWEEN_PAUSES = 25
compact_json = json.JSONEncoder(separators=(",", ":")).encode


def _number(value: float) -> float | str:
    """The value, or the word that JavaScript's Number() reads, since JSON has no infinity."""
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
    return _number if field.type == field.TYPE_DOUBLE else lambda value: value


def _for_field(field: Any) -> Convert:
    convert = _for_one_value(value_field(field))
    if is_map(field):
        return lambda entries: {key: convert(entries[key]) for key in sorted(entries)}
    return (lambda values: [*map(convert, values)]) if field.is_repeated else convert


@cache
def _fields(descriptor: Any) -> list[tuple[str, bool, Convert]]:
    """Each field's name, whether it is optional, and the conversion of its value."""
    return [(field.name, field.has_presence, _for_field(field)) for field in descriptor.fields]


def document(message: Any) -> dict[str, Any]:
    """The message as a dict of all its fields. One that is optional and unset is None."""
    return {
        name: None if optional and not message.HasField(name) else convert(getattr(message, name))
        for name, optional, convert in _fields(message.DESCRIPTOR)
    }


def log_json(events: Sequence[Iteration]) -> str:
    """The events as a JSON array. Weights that are too many to draw are cleared from them."""
    texts = []
    for index, event in enumerate(events):
        if index % _EVENTS_BETWEEN_PAUSES == 0:
            time.sleep(0)  # hands the GIL to any call that waits for it
        if len(event.weights) > _MOST_DRAWN_WEIGHTS:
            event.ClearField("weights")
        texts.append(compact_json(document(event)))
    return f"[{','.join(texts)}]"
