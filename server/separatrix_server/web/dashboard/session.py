"""What a page learns as it opens: the RPCs that it may call, and how to read their replies."""

from contextlib import suppress
from functools import cache
from typing import Any

from starlette.responses import JSONResponse, Response

from separatrix_server.api.descriptors import RPCS, is_map, is_well_known, path_of, value_field
from separatrix_server.api.policy import policy_of
from separatrix_server.app.access import Scope
from separatrix_server.errors import Forbidden
from separatrix_server.web.calls import Call


def _kind(field: Any) -> str:
    """A message's name, the prefix of an enum's values, or a word for a plain type."""
    if field.message_type:
        return str(field.message_type.name)
    if field.enum_type:
        return str(field.enum_type.values_by_number[0].name.removesuffix("UNSPECIFIED"))
    if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
        return "text"
    if field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT):
        return "number"
    return "boolean" if field.type == field.TYPE_BOOL else "integer"


def _shape(field: Any) -> str:
    if field.is_repeated:
        return "map" if is_map(field) else "list"
    return "optional" if field.has_presence else "plain"


def _add_message(descriptor: Any, messages: dict[str, list[list[str]]]) -> None:
    """Add its fields, and those of the messages in it, as static/server/decode.js reads them."""
    if descriptor.name in messages or is_well_known(descriptor):
        return
    fields = messages[descriptor.name] = []
    for field in descriptor.fields:
        value = value_field(field)
        fields.append([field.name, field.json_name, _kind(value), _shape(field)])
        if value.message_type:
            _add_message(value.message_type, messages)


@cache
def _messages() -> dict[str, list[list[str]]]:
    messages: dict[str, list[list[str]]] = {}
    for method in RPCS:
        _add_message(method.output_type, messages)
    return messages


def _widest_scope(call: Call) -> Scope:
    widest = Scope.PUBLIC
    with suppress(Forbidden):
        for scope in Scope:
            call.service.access.check(call.authorization, scope)
            widest = scope
    return widest


def session(call: Call) -> Response:
    scope = _widest_scope(call)
    calls = {
        method.name: {"path": path_of(method)[1:], "reply": method.output_type.name}
        for method in RPCS
        if policy_of(method).scope <= scope
    }
    return JSONResponse(
        {
            "calls": calls,
            "messages": _messages(),
            "open": call.service.access.open,
            "grpc_port": call.shared.grpc_port,
            "tls": call.service.settings.tls_cert is not None,
        }
    )
