"""Calls with deadlines, retries and failover, and the memory of what this client has written."""

import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import aclosing
from typing import Any, TypeVar

import grpc

from separatrix.errors import as_invalid_argument
from separatrix.names import name_of
from separatrix.retries import Attempts, Balancer, Retry
from separatrix.transport import Transport

T = TypeVar("T")
_DOWNLOAD_TIMEOUTS = 60  # a download's size is not known beforehand
_PAGE_SIZE = 1000


class Messages:
    """A stream of requests that can be made again for another try.

    gRPC logs an exception from a request iterator and reports something else. So a failure ends
    the stream, which the server refuses as incomplete, and `check` raises it afterwards.
    """

    def __init__(self, make: Callable[[], Iterator[Any]]) -> None:
        self._make = make
        self._failure: Exception | None = None

    def start(self) -> Iterator[Any]:
        try:
            with as_invalid_argument:
                yield from self._make()
        except Exception as failure:
            self._failure = failure

    def check(self) -> None:
        if self._failure:
            raise self._failure from None


class Session:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.settings = transport.settings
        self._balancer = Balancer(self.settings.addresses)
        self._revisions: dict[str, int] = {}
        self._lock = threading.Lock()

    def wrote(self, name: str, revision: int) -> None:
        with self._lock:
            self._revisions[name] = max(revision, self._revisions.get(name, 0))

    def revision(self, model: str) -> int:
        """What a replica must have seen of a model for this client to read its own writes."""
        return self._revisions.get(name_of(model), 0)

    def allow(self, timeout: float | None, messages: int) -> float:
        """A caller's timeout covers a whole call; the default is granted for each message."""
        return self.settings.timeout * messages if timeout is None else timeout

    async def _repeat(
        self,
        once: Callable[[str, str, Any, float | None], Awaitable[T]],
        method: str,
        request: Any,
        attempts: Attempts,
    ) -> T:
        streamed = isinstance(request, Messages)
        while True:
            try:
                sent = request.start() if streamed else request
                reply = await once(attempts.address, method, sent, attempts.timeout)
                attempts.succeeded()
                return reply
            except grpc.RpcError as error:
                failure = error
            finally:
                if streamed:
                    request.check()
            # Outside the handler: gRPC's error cannot be pickled, so ours must not link to it.
            await self.transport.sleep(attempts.pause_after(failure))

    def call(
        self, method: str, request: Any, timeout: float | None = None, retry: Retry = Retry.SAFE
    ) -> Coroutine[Any, Any, Any]:
        """The one reply to a message or to `Messages`. An infinite timeout sets no deadline."""
        attempts = Attempts(self._balancer, retry, self.allow(timeout, 1))
        return self._repeat(self.transport.call, method, request, attempts)

    async def gather(
        self,
        method: str,
        request: Any,
        consume: Callable[[AsyncIterator[Any]], Awaitable[T]],
        timeout: float | None = None,
    ) -> T:
        """Consume a stream of replies, from the beginning again if it breaks."""

        async def once(*call: Any) -> T:
            async with aclosing(self.transport.stream(*call)) as replies:
                return await consume(replies)

        attempts = Attempts(self._balancer, Retry.SAFE, self.allow(timeout, _DOWNLOAD_TIMEOUTS))
        return await self._repeat(once, method, request, attempts)

    async def follow(
        self, method: str, resume: Callable[[], Any], timeout: float
    ) -> AsyncGenerator[Any, None]:
        """Yield a stream's replies. After a break, `resume` gives the request for the rest."""
        attempts = Attempts(self._balancer, Retry.FOLLOWS_JOB, timeout)
        while True:
            stream = self.transport.stream(attempts.address, method, resume(), attempts.timeout)
            try:
                async with aclosing(stream) as replies:
                    async for reply in replies:
                        attempts.succeeded()
                        yield reply
                return
            except grpc.RpcError as error:
                failure = error
            await self.transport.sleep(attempts.pause_after(failure))

    async def pages(
        self, method: str, request: Any, field: str, limit: int | None = None
    ) -> list[Any]:
        """The items of a paged list: all of them, or the first `limit`."""
        items: list[Any] = []
        while limit is None or len(items) < limit:
            request.page_size = _PAGE_SIZE if limit is None else min(limit - len(items), _PAGE_SIZE)
            page = await self.call(method, request)
            items.extend(getattr(page, field))
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return items
