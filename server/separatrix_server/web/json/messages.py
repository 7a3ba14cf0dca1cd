"""Messages to and from the values of protobuf's JSON form.

`json_format` takes 190 µs over one row of 64 numbers. So this walks the messages itself, packs rows
and records straight into arrays, and leaves to `json_format` only the fields that are uncommon.
"""

import struct
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor

from separatrix.v1.data_pb2 import Features
from separatrix.values import EXACT_BELOW
from separatrix.wire.features import matrix_of_lists
from separatrix.wire.packed import write_matrix
from separatrix.wire.table_messages import table_of_records, write_table
from separatrix_server.api.descriptors import is_map, is_well_known, value_field
from separatrix_server.api.sizes import before_tabulating
from separatrix_server.errors import InvalidInput, OverLimit, quoted
from separatrix_server.numerics.threads import blocks
from separatrix_server.web.json.text import Written, expect, list_to_write, shown, unknown_field

_MOST_DEPTH = 32  # of messages in a field. At 100, protobuf could not read a stored request back
_BASE64_AT_ONCE = 12 * 2**14  # whole groups, of 3 bytes or of 4 letters: under a millisecond
_VALUES_AT_ONCE = 2**14  # on their way into a message
_MOST_KEYS = 100_000  # each becomes a column, of about a kilobyte
_FROM_URL_SAFE = str.maketrans("-_", "+/")
_LONG_TYPES = FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64
# The Python type that a field takes with no conversion.
_PLAIN_TYPES: dict[int, type] = {
    FieldDescriptor.TYPE_STRING: str,
    FieldDescriptor.TYPE_BOOL: bool,
    FieldDescriptor.TYPE_INT32: int,
    FieldDescriptor.TYPE_INT64: int,
    FieldDescriptor.TYPE_DOUBLE: float,
}
_TAKEN = {
    FieldDescriptor.CPPTYPE_STRING: "a string",
    FieldDescriptor.CPPTYPE_BOOL: "true or false",
    FieldDescriptor.CPPTYPE_INT32: "a whole number of 32 bits",
    FieldDescriptor.CPPTYPE_INT64: "a whole number of 64 bits",
    FieldDescriptor.CPPTYPE_DOUBLE: "a number",
}


class _Field(NamedTuple):
    name: str
    slot: str  # its name or that of its oneof, which may be given once
    repeated: bool
    is_map: bool
    nested: bool  # it holds messages that are plain objects in JSON
    type: int


@cache
def _fields(descriptor: Any) -> dict[str, _Field]:
    """A message's fields, by both spellings of their names."""
    found = {}
    for field in descriptor.fields:
        inner = value_field(field).message_type
        found[field.name] = found[field.json_name] = _Field(
            field.name,
            (field.containing_oneof or field).name,
            field.is_repeated,
            is_map(field),
            bool(inner) and not is_well_known(inner),
            field.type,
        )
    return found


def read_message(document: Any, message: Any, where: str = "", depth: int = 0) -> Any:
    """Fill the message, and return it. `where` is its path in the request."""
    descriptor = message.DESCRIPTOR
    fields, where = _fields(descriptor), where or descriptor.name
    if depth > _MOST_DEPTH:
        raise InvalidInput(f"the request is nested more than {_MOST_DEPTH} levels deep")
    given: dict[str, str] = {}
    for key, value in expect(dict, document, where).items():
        if (field := fields.get(key)) is None:
            raise unknown_field(key, [f.json_name for f in descriptor.fields], where)
        if value is None:
            continue
        if given.setdefault(field.slot, key) != key:
            raise InvalidInput(f"{where} has both {given[field.slot]!r} and {key!r}; give one")
        if field.nested:
            _read_nested(value, getattr(message, field.name), field, f"{where}.{key}", depth + 1)
        elif not _set_plain(value, message, field):
            _read_uncommon(value, message, field, f"{where}.{key}")
    return message


def _read_nested(value: Any, target: Any, field: _Field, where: str, depth: int) -> None:
    if field.is_map:
        for key, item in expect(dict, value, where).items():
            read_message(item, target[key], f"{where}[{quoted(key)}]", depth)
    elif field.repeated:
        for index, item in enumerate(expect(list, value, where)):
            read_message(item, target.add(), f"{where}[{index}]", depth)
    elif not (type(target) is Features and _pack_features(value, target, where)):
        target.SetInParent()
        read_message(value, target, where, depth)


def _extend(target: Any, values: list[Any], plain: type, are_ids: bool) -> None:
    for block in blocks(len(values), _VALUES_AT_ONCE):
        kinds = set(map(type, some := values[block]))
        if are_ids and kinds <= {int, str}:  # many callers' ids are numbers
            some = [*map(str, some)]
        elif not kinds <= ({float, int} if plain is float else {plain}):
            raise TypeError
        target.extend(some)


def _set_plain(value: Any, message: Any, field: _Field) -> bool:
    """Set a field to a value of its own type. False if the value needs converting or refusing."""
    plain = _PLAIN_TYPES.get(field.type)
    try:
        if not field.repeated and type(value) is plain and plain is not float:  # 1e999 is refused
            setattr(message, field.name, value)
            return True
        if field.repeated and type(value) is list and plain:
            _extend(getattr(message, field.name), value, plain, field.name == "ids")
            return True
    except (TypeError, ValueError, OverflowError):  # of another type, or out of range
        message.ClearField(field.name)
    return False


def _from_base64(value: Any, where: str) -> bytes:
    """`json_format` would pass over whatever is not base64, and read the rest."""
    text = expect(str, value, where).rstrip("=")
    try:
        if "=" in text:
            raise ValueError
        pieces = (text[b].translate(_FROM_URL_SAFE) for b in blocks(len(text), _BASE64_AT_ONCE))
        return b"".join([b64decode(p + "=" * (-len(p) % 4), validate=True) for p in pieces])
    except ValueError:
        raise InvalidInput(f"{where} must be base64, not {quoted(value)}") from None


def _read_uncommon(value: Any, message: Any, field: _Field, where: str) -> None:
    if field.type == FieldDescriptor.TYPE_BYTES and not field.repeated:
        return setattr(message, field.name, _from_base64(value, where))
    if type(value) is bool:  # for a field of another type, which would take it as 0 or 1
        raise InvalidInput(f"{where} is not valid: it takes no lone true or false")
    try:
        json_format.ParseDict({field.name: value}, message, max_recursion_depth=_MOST_DEPTH)
    except (json_format.ParseError, OverflowError, TypeError, ValueError) as error:
        raise InvalidInput(f"{where} is not valid: {_why(error, message, field, value)}") from None


def _why(error: BaseException, message: Any, field: _Field, value: Any) -> str:
    descriptor = message.DESCRIPTOR.fields_by_name[field.name]
    enum = descriptor.enum_type
    taken = f"one of {', '.join(enum.values_by_name)}" if enum else _TAKEN.get(descriptor.cpp_type)
    if taken and field.repeated and type(value) is list:
        return f"each item must be {taken}"
    if taken:
        return f"it must be {'a list' if field.repeated else taken}, not {shown(value)}"
    while isinstance(error.__cause__, json_format.ParseError):  # each level repeats the one below
        error = error.__cause__
    return str(error)


def _is_given(form: Any) -> bool:
    return form is not None and not (type(form) is list and not form)


def _pack_features(document: Any, features: Features, where: str) -> bool:
    """Write `rows` as a matrix, or `records` as a table. False if they are neither."""
    if unknown := expect(dict, document, where).keys() - _fields(Features.DESCRIPTOR).keys():
        raise unknown_field(min(unknown), _fields(Features.DESCRIPTOR), where)
    given = [form for form, value in document.items() if _is_given(value)]
    if len(given) > 1:
        raise InvalidInput(f"{where} has both {given[0]!r} and {given[1]!r}; give one")
    if given not in (["rows"], ["records"]):
        return False
    if type(rows := document.get("rows")) is np.ndarray:
        if rows.ndim == 1:
            expect(list, rows.item(0), f"{where}.rows[0]")
        write_matrix(features.matrix, rows)
        return True
    items = expect(list, document[form := given[0]], f"{where}.{form}")
    kind = list if form == "rows" else dict
    for index, item in enumerate(items):
        if type(item) is not kind:
            expect(kind, item, f"{where}.{form}[{index}]")
    (_pack_rows if form == "rows" else _pack_records)(items, features)
    return True


def _pack_rows(rows: list[list[Any]], features: Features) -> None:
    matrix, width = features.matrix, len(rows[0])
    pack = struct.Struct(f"<{width}d").pack
    try:
        matrix.values = b"".join([pack(*row) for row in rows])
        matrix.rows, matrix.columns = len(rows), width
    except (struct.error, OverflowError):  # there is a gap, or something to refuse
        write_matrix(matrix, matrix_of_lists(rows))


def _pack_records(records: list[dict[str, Any]], features: Features) -> None:
    """Unlike a Struct, a table keeps every digit of a long code."""
    if max(map(len, records)) > _MOST_KEYS:
        message = f"a record may have {_MOST_KEYS:,} keys; send wider data as rows, or sparse"
        raise OverLimit(message, "BODY_TOO_LARGE")
    if len(records) > 1 or not _write_flat_record(records[0], features.records.add().fields):
        features.Clear()
        before_tabulating(records)
        write_table(features.table, table_of_records(records))


def _write_flat_record(record: dict[str, Any], fields: Any) -> bool:
    """One record is quicker as a Struct. False if a value needs a table."""
    for key, value in record.items():
        kind = type(value)
        if kind is float or (kind is int and abs(value) < EXACT_BELOW):
            fields[key].number_value = value
        elif kind is str:
            fields[key].string_value = value
        elif kind is bool:
            fields[key].bool_value = value
        elif value is None:
            fields[key].null_value = 0
        else:
            return False
    return True


def _to_base64(value: bytes) -> str | Written:
    if len(value) <= _BASE64_AT_ONCE:
        return b64encode(value).decode()
    pieces = (b64encode(value[block]) for block in blocks(len(value), _BASE64_AT_ONCE))
    return Written([b'"', *pieces, b'"'])


def _converter_of_one(field: Any) -> Callable[[Any], Any] | None:
    """The function that gives one value its JSON form, or None if JSON takes it as it is."""
    if field.message_type:
        return json_format.MessageToDict if is_well_known(field.message_type) else message_document
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    if field.type == field.TYPE_BYTES:
        return _to_base64
    return str if field.cpp_type in _LONG_TYPES else None


@cache
def _converter(field: Any) -> Callable[[Any], Any]:
    one = _converter_of_one(value_field(field))
    convert = one or (lambda value: value)
    if is_map(field):
        return lambda entries: {str(key): convert(entries[key]) for key in sorted(entries)}
    if not field.is_repeated:
        return convert
    as_list = (lambda values: [*map(convert, values)]) if one else (lambda values: values)
    return lambda values: list_to_write(values, as_list)


def message_document(message: Any) -> dict[str, Any]:
    """As `json_format.MessageToDict`, except that only `write_json` can write its long values."""
    return {field.json_name: _converter(field)(value) for field, value in message.ListFields()}
