"""Calls as another language makes them: from the descriptors, with no help from our client."""

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

from separatrix_server.api.descriptors import RPCS, path_of
from separatrix_server.api.inference.messages import SERVICE as INFERENCE
from separatrix_server.api.policy import POLICIES

METHODS = {method.name: method for method in (*RPCS, *INFERENCE.methods)}
# Those, and what is served of gRPC's own services.
ALL_METHODS = METHODS | {
    method.name: method
    for module in (health_pb2, reflection_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
    if method.name in POLICIES[service.full_name]
}


def request_for(method, /, **fields):
    return ParseDict(fields, GetMessageClass(ALL_METHODS[method].input_type)())


class Stubs:
    def __init__(self, address, token=None):
        self.channel = grpc.insecure_channel(address)
        self._metadata = [("authorization", f"Bearer {token}")] if token else []

    def send(self, method, request):
        """`request` is a message or bytes, or an iterator of them for a client stream."""
        descriptor = ALL_METHODS[method]
        sides = (descriptor.client_streaming, descriptor.server_streaming)
        call = getattr(self.channel, "_".join("stream" if many else "unary" for many in sides))(
            path_of(descriptor),
            lambda message: message if isinstance(message, bytes) else message.SerializeToString(),
            GetMessageClass(descriptor.output_type).FromString,
        )
        return call(request, metadata=self._metadata, timeout=120)

    def __call__(self, method, /, **fields):
        """One request, given as its JSON. A stream of replies comes back as a list."""
        request, descriptor = request_for(method, **fields), ALL_METHODS[method]
        reply = self.send(method, iter([request]) if descriptor.client_streaming else request)
        return list(reply) if descriptor.server_streaming else reply

    def refusal(self, method, /, **fields):
        """The name of the status code, and the message."""
        with pytest.raises(grpc.RpcError) as caught:
            self(method, **fields)
        return caught.value.code().name, caught.value.details()


def examples(x, y):
    kind = {str: "strings", bool: "bools", int: "ints", float: "numbers"}[type(y[0])]
    return {"features": {"rows": x}, "labels": {kind: y}}
