"""An OpenAPI 3.1 description of the unary RPCs, made from the protos and their comments."""

from functools import cache
from importlib.metadata import version
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from separatrix.v1.algorithms_pb2 import rule
from separatrix_server.api.descriptors import (
    RPCS,
    SERVICES,
    is_map,
    is_unary,
    path_of,
    proto_comments,
    value_field,
)
from separatrix_server.api.policy import policy_of
from separatrix_server.web.json.text import write_json

Schema = dict[str, Any]

_LONG = {"type": ["string", "integer"], "format": "int64", "pattern": "^-?[0-9]+$"}
_NUMBER = {"type": ["number", "string"], "format": "double", "pattern": "^(NaN|-?Infinity)$"}
_SCALARS: dict[int, Schema] = {
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "contentEncoding": "base64"},
    FieldDescriptor.TYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.TYPE_UINT32: {"type": "integer", "minimum": 0},
    FieldDescriptor.TYPE_INT64: _LONG,
    FieldDescriptor.TYPE_UINT64: _LONG,
    FieldDescriptor.TYPE_FLOAT: _NUMBER,
    FieldDescriptor.TYPE_DOUBLE: _NUMBER,
}
_WELL_KNOWN: dict[str, Schema] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Duration": {"type": "string"},
    "google.protobuf.Struct": {"type": "object"},
    "google.protobuf.ListValue": {"type": "array", "items": {}},
    "google.protobuf.Value": {},
}
_BOUNDS = {"min": "minimum", "above": "exclusiveMinimum", "max": "maximum"}
_ERROR = {
    "type": "object",
    "required": ["code", "message", "reason"],
    "properties": {
        "code": {"type": "string", "description": "The Connect protocol's, such as not_found."},
        "message": {"type": "string", "description": "What is wrong, for a person to read."},
        "reason": {"type": "string", "description": "A stable name, such as MODEL_NOT_FOUND."},
        "details": {"type": "array", "items": {"type": "object"}},
    },
}


def _described(schema: Schema, full_name: str, *more: str) -> Schema:
    text = " ".join(filter(None, [proto_comments().get(full_name), *more]))
    return schema | {"description": text} if text else schema


def _json_of(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _enum_schema(enum: Any) -> Schema:
    names = [*enum.values_by_name]
    meanings = {name: proto_comments().get(f"{enum.full_name}.{name}") for name in names}
    listed = (f"\n- `{name}`: {meaning}" for name, meaning in meanings.items() if meaning)
    return _described({"type": "string", "enum": names}, enum.full_name, *listed)


class _Schemas:
    """Gathers the schema of each message and enum that is referred to."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {"Error": _ERROR}

    def reference(self, descriptor: Any) -> Schema:
        if descriptor.full_name in _WELL_KNOWN:
            return _WELL_KNOWN[descriptor.full_name]
        name = descriptor.full_name.removeprefix(f"{descriptor.file.package}.")
        if name not in self.named:
            self.named[name] = {}  # a message may hold its own kind
            is_enum = hasattr(descriptor, "values")
            self.named[name] = _enum_schema(descriptor) if is_enum else self._message(descriptor)
        return {"$ref": f"#/components/schemas/{name}"}

    def _message(self, message: Any) -> Schema:
        properties = {field.json_name: self._field(field) for field in message.fields}
        choices = [[field.json_name for field in oneof.fields] for oneof in message.oneofs]
        rules = (f"Set at most one of {', '.join(c)}." for c in choices if len(c) > 1)
        return _described({"type": "object", "properties": properties}, message.full_name, *rules)

    def _value(self, field: Any) -> Schema:
        named = field.message_type or field.enum_type
        return self.reference(named) if named else _SCALARS[field.type]

    def _field(self, field: Any) -> Schema:
        limits = field.GetOptions().Extensions[rule]
        if is_map(field):
            values = self._value(value_field(field))
            schema = {"type": "object", "additionalProperties": values}
        else:
            bounds = {
                _BOUNDS[f.name]: bound for f, bound in limits.ListFields() if f.name in _BOUNDS
            }
            schema = self._value(field) | bounds
            if field.is_repeated:
                schema = {"type": "array", "items": schema}
        return _described(schema, field.full_name, limits.default and f"Unset: {limits.default}.")

    def operation(self, method: Any) -> Schema:
        scope = policy_of(method).scope.name.lower()
        operation = {
            "operationId": method.name,
            "tags": [method.containing_service.name],
            "requestBody": {"required": True} | _json_of(self.reference(method.input_type)),
            "responses": {
                "200": {"description": "The reply."} | _json_of(self.reference(method.output_type)),
                "default": {"description": "A refusal."}
                | _json_of({"$ref": "#/components/schemas/Error"}),
            },
        }
        return _described(operation, method.full_name, f"A token needs the {scope} scope.")


@cache
def description() -> bytes:
    schemas = _Schemas()
    paths = {path_of(rpc): {"post": schemas.operation(rpc)} for rpc in RPCS if is_unary(rpc)}
    return write_json(
        {
            "openapi": "3.1.0",
            "info": {"title": "Separatrix", "version": version("separatrix")},
            "tags": [_described({"name": s.name}, s.full_name) for s in SERVICES],
            "paths": paths,
            "security": [{"token": []}, {}],  # a server on loopback may need none
            "components": {
                "schemas": schemas.named,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }
    )
