"""Which requests are heavy to read, and how much more memory they take once they are read."""

from collections.abc import Sequence
from typing import Any

from separatrix.v1.data_pb2 import Features
from separatrix_server.blocking import about_to_block

# Either size takes about a millisecond to read. The second is for predictions in packed rows.
LIGHT_BYTES, LIGHT_PACKED_BYTES = 2**16, 2**20
# As a multiple of the request. A value of a few bytes becomes a message and a Python object.
_JSON_INFLATION, STRING_INFLATION = 16, 32
# Records become a table of every record by every key, so that 16 KB of them can take a second.
_BRIEF_RECORDS, _BRIEF_KEYS = 32, 100


def before_tabulating(records: Sequence[Any]) -> None:
    """Keep all but a small table off the event loop."""
    count = len(records)
    if count > _BRIEF_RECORDS or (count > 1 and len(set().union(*records)) > _BRIEF_KEYS):
        about_to_block()


def _features(message: Any) -> Features | None:
    for field in ("features", "data", "chunk"):
        if (inner := getattr(message, field, None)) is not None:
            return inner if isinstance(inner, Features) else _features(inner)
    return None


def inflation(request: Any) -> int:
    """How many times its size a request takes once read. It is 0 if it is read in place."""
    if any(tensor.datatype == "BYTES" for tensor in getattr(request, "inputs", ())):
        return STRING_INFLATION
    if len(getattr(request, "ids", ())):
        return STRING_INFLATION
    features = _features(request)
    return _JSON_INFLATION if features and (features.rows or features.records) else 0
