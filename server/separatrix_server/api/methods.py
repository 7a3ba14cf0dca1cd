"""An RPC as every adapter needs it: its policy, the reading of its request, and its metrics."""

from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.rpc.error_details_pb2 import ErrorInfo

from separatrix_server.api.descriptors import path_of
from separatrix_server.api.policy import POLICIES, policy_of
from separatrix_server.api.sizes import LIGHT_BYTES, LIGHT_PACKED_BYTES, inflation
from separatrix_server.app.access import Scope
from separatrix_server.app.budget import Caller
from separatrix_server.app.metrics import CALL_SECONDS, CALLS
from separatrix_server.app.service import Service
from separatrix_server.errors import InvalidInput, Refusal, code_of

# In gRPC the message travels twice, once percent-encoded, in metadata that fails above 8 KB.
_MESSAGE_BYTES = 1_200
# By lane, how many idle threads a call that may last for hours has to leave for other calls.
_SPARE_THREADS = {"watch": 8, "stream": 6, "wait": 4}


def message_of(refusal: Refusal) -> str:
    """A refusal's message, cut to the length that gRPC can carry."""
    return str(refusal).encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore")


def error_info(refusal: Refusal) -> Any:
    return ErrorInfo(reason=refusal.reason, domain="separatrix")


class Method:
    """One RPC, with its `behaviour`, which is its servicer's method.

    A behaviour takes the request, or an iterator of them, and the caller. One that has long to wait
    returns a function that waits, so that its request can first be freed. See `awaited`.
    """

    def __init__(self, service: Service, descriptor: Any, behaviour: Callable[..., Any]) -> None:
        self.descriptor, self.name, self.behaviour = descriptor, descriptor.name, behaviour
        self.scope, self.lane_name = policy_of(descriptor)
        self.lane = service.capacity.lanes[self.lane_name]
        self.spare_threads = _SPARE_THREADS.get(self.lane_name, 0)
        self.predicts = self.lane_name in ("predict", "stream")
        self.request_type = GetMessageClass(descriptor.input_type)
        self.succeeded = CALLS.labels(self.name, "OK")
        self.seconds = CALL_SECONDS.labels(self.name)

    def count_refusal(self, refusal: Refusal) -> None:
        CALLS.labels(self.name, code_of(refusal)).inc()

    def parse(self, serialized: bytes, caller: Caller) -> Any:
        """A request in protobuf's binary form. A large one waits for its share of the budget."""
        caller.request_bytes = size = len(serialized)
        if size <= LIGHT_BYTES:
            return self._parse(serialized)
        if self.scope == Scope.PUBLIC:
            raise InvalidInput("the request is too large for a health check")
        if size > LIGHT_PACKED_BYTES or not self.predicts:
            caller.take_turn()
        request = self._parse(serialized)
        if times := inflation(request):
            caller.take_turn(times * size)
        self.finish_reading(caller)
        return request

    def _parse(self, serialized: bytes) -> Any:
        try:
            return self.request_type.FromString(serialized)
        except DecodeError:
            name = self.request_type.DESCRIPTOR.full_name
            raise InvalidInput(f"the request is not a {name} message") from None

    def finish_reading(self, caller: Caller) -> None:
        """Only a prediction keeps its turn. Any other call may wait for the database or disk."""
        if not self.predicts:
            caller.pause()


def awaited(result: Any, caller: Caller) -> Any:
    """The reply, given what a unary behaviour returned. Let go of the request before this."""
    if not callable(result):
        return result
    caller.release()
    return result()


def methods_by_path(service: Service, servicers: Mapping[Any, object]) -> dict[str, Method]:
    """`servicers` has, for each service's descriptor, an object with a method for each RPC."""
    behaviours = {
        descriptor.methods_by_name[name]: getattr(servicer, name)
        for descriptor, servicer in servicers.items()
        for name in POLICIES[descriptor.full_name]
    }
    return {path_of(rpc): Method(service, rpc, behaviour) for rpc, behaviour in behaviours.items()}
