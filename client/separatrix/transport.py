"""The client's network I/O, once for threads and once for asyncio.

All the logic above is written once, as coroutines that await a `Transport`. Those of
`BlockingTransport` block and never suspend, so `run_sync` runs that logic with no event loop.
"""

import asyncio
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import cache, wraps
from types import ModuleType
from typing import Any, Concatenate, ParamSpec, TypeVar

import grpc

from separatrix.errors import FailedPrecondition
from separatrix.settings import Settings
from separatrix.v1.monitoring_pb2_grpc import MonitoringServiceStub
from separatrix.v1.prediction_pb2_grpc import PredictionServiceStub
from separatrix.v1.registry_pb2_grpc import RegistryServiceStub
from separatrix.v1.training_pb2_grpc import TrainingServiceStub

P = ParamSpec("P")
T = TypeVar("T")
_STUBS = (TrainingServiceStub, PredictionServiceStub, RegistryServiceStub, MonitoringServiceStub)


@cache
def _keep_message_buffers() -> None:
    """Let glibc reuse the buffers of large messages, which it would map afresh for every call.

    It maps blocks above a threshold, which rises to the largest such block that has been freed
    (mallopt(3), M_MMAP_THRESHOLD). So this does to the process what any array of 8 MiB does: up to
    16 MiB of freed memory may stay in a heap. The block is never touched. Other allocators, and
    a glibc whose thresholds the program has set, are not affected.
    """
    bytes(2**23)


class Transport(ABC):
    """One channel for each address, opened on first use. Failed calls raise `grpc.RpcError`."""

    _grpc: ModuleType

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._channels: list[Any] = []
        self._methods: dict[str, dict[str, Any]] = {}
        self._closed = False
        self._lock = threading.Lock()

    def _connect(self, address: str) -> dict[str, Any]:
        with self._lock:
            if self._closed:
                raise FailedPrecondition("the client is closed", "CLIENT_CLOSED")
            if address not in self._methods:
                _keep_message_buffers()
                options = self.settings.channel_options(address)
                if credentials := self.settings.credentials:
                    channel = self._grpc.secure_channel(address, credentials, options)
                else:
                    channel = self._grpc.insecure_channel(address, options)
                self._channels.append(channel)
                stubs = [vars(stub(channel)) for stub in _STUBS]
                self._methods[address] = {name: s[name] for s in stubs for name in s}
            return self._methods[address]

    def _method(self, address: str, name: str) -> Any:
        return (self._methods.get(address) or self._connect(address))[name]

    def _start(self, address: str, method: str, request: Any, timeout: float | None) -> Any:
        begin = self._method(address, method)
        return begin(request, timeout=timeout, metadata=self.settings.metadata)

    def _take_channels(self) -> list[Any]:
        with self._lock:
            channels, self._channels, self._methods, self._closed = self._channels, [], {}, True
        return channels

    @abstractmethod
    async def call(self, address: str, method: str, request: Any, timeout: float | None) -> Any:
        """The one reply to a message, or to an iterator of messages."""

    @abstractmethod
    def stream(
        self, address: str, method: str, request: Any, timeout: float | None
    ) -> AsyncGenerator[Any, None]:
        """Each reply. Closing the generator cancels the call."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def offload(self, work: Callable[..., T], *args: Any) -> T:
        """Run slow work where it holds up no other call."""

    @abstractmethod
    async def close(self) -> None: ...


class BlockingTransport(Transport):
    _grpc = grpc

    async def call(self, address: str, method: str, request: Any, timeout: float | None) -> Any:
        return self._start(address, method, request, timeout)

    async def stream(
        self, address: str, method: str, request: Any, timeout: float | None
    ) -> AsyncGenerator[Any, None]:
        replies = self._start(address, method, request, timeout)
        try:
            for reply in replies:
                yield reply
        finally:
            replies.cancel()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[..., T], *args: Any) -> T:
        return work(*args)

    async def close(self) -> None:
        for channel in self._take_channels():
            channel.close()


class AsyncioTransport(Transport):
    """Calls that send many messages go through a blocking channel, on threads.

    When the server refuses one midway, grpc.aio can replace its status with the failed write's.
    """

    _grpc = grpc.aio

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._sender = BlockingTransport(settings)

    async def call(self, address: str, method: str, request: Any, timeout: float | None) -> Any:
        if not isinstance(request, Iterator):
            return await self._start(address, method, request, timeout)
        begin = self._sender._method(address, method).future
        reply = begin(request, timeout=timeout, metadata=self.settings.metadata)
        try:
            return await asyncio.to_thread(reply.result)
        finally:
            reply.cancel()

    async def stream(
        self, address: str, method: str, request: Any, timeout: float | None
    ) -> AsyncGenerator[Any, None]:
        sends_many = isinstance(request, Iterator)
        replies = (self._sender if sends_many else self)._start(address, method, request, timeout)
        try:
            if sends_many:
                while (reply := await asyncio.to_thread(next, replies, None)) is not None:
                    yield reply
            else:
                async for reply in replies:
                    yield reply
        finally:
            replies.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[..., T], *args: Any) -> T:
        return await asyncio.to_thread(work, *args)

    async def close(self) -> None:
        for channel in self._take_channels():
            await channel.close()
        await self._sender.close()


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that awaits nothing but a `BlockingTransport`."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("a blocking call awaited the event loop")


def blocking(
    call: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """A coroutine method as a blocking one, for a class whose `_inner` has the original."""

    @wraps(call)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_sync(call(self._inner, *args, **kwargs))

    return method


def iterate_sync(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """`run_sync`, for a generator."""
    try:
        while True:
            yield run_sync(items.asend(None))
    except StopAsyncIteration:
        return
    finally:
        run_sync(items.aclose())
