"""Wraps each RPC once, with its token check, admission, decoding, errors and metrics.

An interceptor would do the same, but gRPC rebuilds the chain of those for every call. Every
handler takes a stream of requests, because gRPC would otherwise wait for the body before calling.
"""

import threading
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Any, NoReturn

import grpc
from google.rpc import status_pb2
from grpc_status import rpc_status

from separatrix_server.api.methods import Method, awaited, error_info, message_of, methods_by_path
from separatrix_server.api.sizes import LIGHT_BYTES
from separatrix_server.app.access import Scope
from separatrix_server.app.budget import Budget, Caller
from separatrix_server.app.service import Service
from separatrix_server.errors import Forbidden, HungUp, InvalidInput, Refusal, code_of
from separatrix_server.logs import as_refusal
from separatrix_server.rpc.pool import Pool
from separatrix_server.rpc.silence import Silence, Waits

Context = grpc.ServicerContext


def _authorization(metadata: Any) -> str | None:
    for key, value in metadata:
        if key == "authorization":
            return str(value)
    return None


class RpcCaller(Caller):
    def __init__(self, budget: Budget, context: Context) -> None:
        self.budget, self.context = budget, context

    @cached_property
    def woken(self) -> threading.Event:
        woken = threading.Event()
        self.context.add_callback(woken.set)
        return woken

    @property
    def gone(self) -> bool:
        return not self.context.is_active()

    @property
    def authorization(self) -> str | None:
        return _authorization(self.context.invocation_metadata())


class _Handler:
    def __init__(self, service: Service, silence: Silence, method: Method) -> None:
        self.method, self._budget = method, service.budget
        descriptor, lane, public = method.descriptor, method.lane_name, method.scope == Scope.PUBLIC
        self._arriving = silence.anonymous if public else silence.first_request
        self._waits, self._silence_seconds = silence.admitted, service.settings.silence_seconds
        idle_seconds = service.settings.idle_seconds
        self._reading_seconds = idle_seconds if lane == "stream" else self._silence_seconds
        self._writing_seconds = (
            idle_seconds if lane in ("stream", "watch") else self._silence_seconds
        )
        self._needs_certificate = bool(service.settings.tls_client_ca) and not public
        self._many_requests = descriptor.client_streaming
        self.handler: Any = grpc.stream_unary_rpc_method_handler(self._single)
        if descriptor.server_streaming:
            serve = self._subscription() if public else self._streamed
            self.handler = grpc.stream_stream_rpc_method_handler(serve)

    def _receive(self, incoming: Iterator[bytes], caller: RpcCaller, waits: Waits) -> Any:
        """The next request, or None at the end of them."""
        waits.begin(caller.context, self._reading_seconds)
        try:
            serialized = next(incoming, None)
        finally:
            waits.end(caller.context)
        return None if serialized is None else self.method.parse(serialized, caller)

    def _later_request(self, incoming: Iterator[bytes], caller: RpcCaller) -> Any:
        caller.release()  # the one before has been dealt with
        caller.under_way = True
        return self._receive(incoming, caller, self._waits)

    def _request(self, incoming: Iterator[bytes], caller: RpcCaller) -> Any:
        """Wait for the first request. Only then does a call take a place in its lane."""
        if self._needs_certificate and caller.context.peer().startswith("unix"):
            raise Forbidden("this socket is only for the server's check of its own health")
        first = self._receive(incoming, caller, self._arriving)
        if self._many_requests:
            rest = iter(partial(self._later_request, incoming, caller), None)
            return iter(()) if first is None else chain(iter([first]), rest)
        if first is None:
            raise InvalidInput("the call ended without a request")
        return first

    def abort(self, error: Exception, context: Context) -> NoReturn:
        refusal = HungUp() if isinstance(error, grpc.RpcError) else as_refusal(error)
        code = grpc.StatusCode[code_of(refusal)]
        self.method.count_refusal(refusal)
        message = message_of(refusal)
        error.__traceback__ = None  # gRPC keeps some errors, whose frames hold the call in a cycle
        rich = status_pb2.Status(code=code.value[0], message=message)
        rich.details.add().Pack(error_info(refusal))
        details = rpc_status.to_status(rich).trailing_metadata
        context.set_trailing_metadata((*details, ("separatrix-reason", refusal.reason)))
        context.abort(code, message)

    def _single(self, incoming: Iterator[bytes], context: Context, *more: Any) -> bytes:
        caller, started = RpcCaller(self._budget, context), 0.0
        try:
            request = self._request(incoming, caller)
            started = time.perf_counter()
            with self.method.lane:
                result, request = self.method.behaviour(request, caller, *more), None
                serialized: bytes = awaited(result, caller).SerializeToString()
        except Exception as error:
            request = None
            caller.release()
            self.abort(error, context)
        finally:
            if started:
                self.method.seconds.observe(time.perf_counter() - started)
        if caller.heavy:
            self._hold_until_read(caller, len(serialized))
        self.method.succeeded.inc()
        return serialized

    def _hold_until_read(self, caller: RpcCaller, size: int) -> None:
        """gRPC keeps a reply until the caller has taken it."""

        def finish() -> None:
            self._waits.end(caller.context)
            caller.release()

        if size > LIGHT_BYTES:
            caller.pause(keeping=size)
            self._waits.begin(caller.context, self._silence_seconds)
            if caller.context.add_callback(finish):
                return
        finish()

    def _streamed(self, incoming: Iterator[bytes], context: Context) -> Iterator[bytes]:
        caller = RpcCaller(self._budget, context)
        try:
            replies = self.method.behaviour(self._request(incoming, caller), caller)
            with self.method.seconds.time(), self.method.lane:
                for reply in replies:
                    serialized = reply.SerializeToString()
                    seconds = self._writing_seconds
                    if caller.heavy:  # others may be waiting for its memory
                        caller.pause()
                        seconds = self._silence_seconds
                    self._waits.begin(context, seconds)
                    yield serialized
                    self._waits.end(context)
        except Exception as error:
            self.abort(error, context)
        finally:
            self._waits.end(context)
            caller.release()
        self.method.succeeded.inc()

    def _subscription(self) -> Callable[..., Any]:
        """A stream that needs no token holds no thread: its behaviour is given a way to send."""

        def serve(incoming: Iterator[bytes], context: Context, send: Callable[..., None]) -> None:
            def send_in_time(reply: Any) -> None:
                self._arriving.begin(context, self._silence_seconds)
                send(None if reply is None else reply.SerializeToString())
                self._arriving.end(context)

            self._single(incoming, context, send_in_time)

        serve.experimental_non_blocking = True  # type: ignore[attr-defined]
        return serve


class Router(grpc.GenericRpcHandler):
    """Finds a call's handler. It runs on gRPC's polling thread, before anything is held."""

    def __init__(
        self, service: Service, pool: Pool, silence: Silence, servicers: dict[Any, object]
    ) -> None:
        self._access, self._pool = service.access, pool
        self._handlers = {
            path: _Handler(service, silence, method)
            for path, method in methods_by_path(service, servicers).items()
        }

    def service(self, call: Any) -> Any:
        found = self._handlers.get(call.method)
        if found is None:
            return None
        try:
            self._access.check(_authorization(call.invocation_metadata), found.method.scope)
            self._pool.reserve(found.method.spare_threads)
        except Refusal as error:
            refusal = error.with_traceback(None)
            return grpc.stream_unary_rpc_method_handler(lambda _, c: found.abort(refusal, c))
        return found.handler
