import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from separatrix import AsyncClient, AsyncJob, Client
from separatrix.v1 import prediction_pb2, registry_pb2, training_pb2

METHODS = {
    method.name: method
    for module in (training_pb2, prediction_pb2, registry_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class Awaited:
    """An AsyncClient or AsyncJob with each call awaited, so that one test serves both clients."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return (lambda *a, **k: self._settle(value(*a, **k))) if callable(value) else value

    def _settle(self, value):
        if inspect.iscoroutine(value):
            return self._settle(self._runner.run(value))
        if inspect.isasyncgen(value):
            return iter(lambda: self._runner.run(self._next(value)), None)
        return Awaited(value, self._runner) if isinstance(value, AsyncJob) else value

    @staticmethod
    async def _next(items):
        return await anext(items, None)


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    """Makes clients of each kind in turn, and closes them."""
    clients = []
    with asyncio.Runner() as runner:

        def make(*args, **options):
            if request.param == "blocking":
                clients.append(Client(*args, **options))
            else:
                clients.append(Awaited(AsyncClient(*args, **options), runner))
            return clients[-1]

        yield make
        for client in clients:
            client.close()


@pytest.fixture
def either(connect, server):
    return connect(server.address)


class Scripted(grpc.GenericRpcHandler):
    """A gRPC server with the test's own handlers, for faults that are rare in a real one."""

    def __init__(self, handlers):
        self.handlers, self.calls = handlers, []
        self.server = grpc.server(ThreadPoolExecutor(4), [self])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def service(self, details):
        method = METHODS[details.method.rpartition("/")[2]]

        def handle(request, context):
            request = list(request) if method.client_streaming else request
            self.calls.append((method.name, request))
            return self.handlers[method.name](request, context)

        kinds = [
            "stream" if s else "unary" for s in (method.client_streaming, method.server_streaming)
        ]
        return getattr(grpc, "_".join([*kinds, "rpc_method_handler"]))(
            handle,
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )


@pytest.fixture
def scripted():
    servers = []

    def start(**handlers):
        servers.append(Scripted(handlers))
        return servers[-1]

    yield start
    for server in servers:
        server.server.stop(None)
