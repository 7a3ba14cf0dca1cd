"""Answers the RPCs that come over HTTP, with their token check, admission, errors and metrics.

This is a bare ASGI application, in front of Starlette's, whose layers cost more than a prediction.
"""

import asyncio
import time
from concurrent.futures import Future
from typing import Any

from starlette.types import Receive, Scope, Send

from separatrix_server.api.methods import awaited
from separatrix_server.api.sizes import LIGHT_BYTES
from separatrix_server.app.budget import Budget, Caller
from separatrix_server.app.service import Service
from separatrix_server.blocking import WouldBlock, about_to_block, without_blocking
from separatrix_server.errors import DeadlineExceeded, HungUp, Refusal
from separatrix_server.logs import as_refusal
from separatrix_server.numerics.threads import blocks
from separatrix_server.web.connections import SEND_AT_ONCE
from separatrix_server.web.guard import SECURITY_HEADERS, Guard
from separatrix_server.web.replies import Headers, Reply, refusal_reply
from separatrix_server.web.rpcs import connect, inference
from separatrix_server.web.rpcs.bodies import Bodies
from separatrix_server.web.rpcs.exchange import Exchange, HttpProtocol, integer_header

# These are first tried on the event loop, where they cost half as much as on a thread. Each changes
# nothing until it is past all that can raise WouldBlock.
_OFTEN_BRIEF = {"Predict", "ModelInfer", "ServerLive", "ServerReady"}
_BRIEF_BYTES = 2**14  # of a body: under a millisecond of reading, unless it has thousands of keys
_SENT_AT_ONCE = 2**19  # bytes of a reply: TLS encrypts them on the loop, in under a millisecond
_SECURITY_HEADERS = [(name.encode(), value.encode()) for name, value in SECURITY_HEADERS.items()]


class _HttpCaller(Caller):
    def __init__(self, budget: Budget, headers: Headers) -> None:
        self.budget, self.headers = budget, headers

    @property
    def authorization(self) -> str | None:
        return self.headers.get(b"authorization", b"").decode("latin-1")


def _without_frames(error: Exception) -> Refusal:
    """An error's frames hold the request, in a cycle that only the collector would free."""
    refusal = as_refusal(error)
    refusal.__context__ = None
    return refusal.with_traceback(None)


def _deadline(headers: Headers) -> float | None:
    milliseconds = integer_header(headers, b"connect-timeout-ms")
    return None if milliseconds is None else time.monotonic() + milliseconds / 1000


class Rpcs:
    def __init__(self, service: Service, guard: Guard) -> None:
        """The guard also wraps the application that answers every request that is no RPC."""
        self._service, self._guard = service, guard
        self._connect, self._inference = connect.Connect(service), inference.Inference(service)
        self._bodies = Bodies(service.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        protocol: HttpProtocol
        if scope["path"].startswith(connect.PREFIX):
            protocol = self._connect
        elif scope["path"].startswith(inference.PREFIX):
            protocol = self._inference
        else:
            return await self._guard(scope, receive, send)
        caller = _HttpCaller(self._service.budget, dict(scope["headers"]))
        try:
            reply = await self._reply(protocol, scope, receive, caller)
            reply.headers.append((b"content-length", b"%d" % len(reply.body)))
            if reply.status != 200 or scope["method"] != "POST":
                reply.headers.extend(_SECURITY_HEADERS)  # another site can cause only these replies
            elif len(reply.body) <= LIGHT_BYTES and scope["extensions"][SEND_AT_ONCE](scope, reply):
                return
            await _send(reply, send, caller)
        finally:
            if not caller.gone:  # or its thread does this, once it has noticed
                caller.release()

    async def _reply(
        self, protocol: HttpProtocol, scope: Scope, receive: Receive, caller: _HttpCaller
    ) -> Reply:
        verb, headers, method, started = scope["method"], caller.headers, None, 0.0
        try:
            self._guard.check(verb, headers)
            exchange = protocol.exchange(verb, scope["path"], headers)
            method, deadline = exchange.method, _deadline(headers)
            self._service.access.check(caller.authorization, method.scope)
            body = await self._bodies.gather(headers, receive) if verb == "POST" else []
            started = time.perf_counter()
            reply = self._at_once(exchange, body, caller) or await self._on_a_thread(
                exchange, body, caller, receive, deadline
            )
        except Exception as error:
            refusal = _without_frames(error)
            if method:
                method.count_refusal(refusal)
            return refusal_reply(refusal, protocol.error_document(refusal))
        finally:
            if method and started:
                method.seconds.observe(time.perf_counter() - started)
        method.succeeded.inc()
        return reply

    def _answer(self, exchange: Exchange, received: list[bytes], caller: _HttpCaller) -> Reply:
        body = self._bodies.decoded(b"".join(received), caller.headers, caller)
        if len(body) > _BRIEF_BYTES:
            about_to_block()
            received.clear()  # there is no further try
        request, body = exchange.decode(body, caller), b""
        result, request = exchange.method.behaviour(request, caller), None
        return exchange.encode(awaited(result, caller))

    def _at_once(self, exchange: Exchange, body: list[bytes], caller: _HttpCaller) -> Reply | None:
        """The reply, made on the event loop, or None if the call needs a thread."""
        if sum(map(len, body)) > _BRIEF_BYTES or exchange.method.name not in _OFTEN_BRIEF:
            return None
        try:
            return without_blocking(self._answer, exchange, body, caller)
        except WouldBlock:
            return None

    async def _on_a_thread(
        self,
        exchange: Exchange,
        body: list[bytes],
        caller: _HttpCaller,
        receive: Receive,
        deadline: float | None,
    ) -> Reply:
        caller.woken.clear()  # this creates the event, before two threads race to do so
        work: Future[Reply | Refusal] = Future()
        work.set_running_or_notify_cancel()
        self._start(work, exchange, body, caller)
        answer, hang_up = asyncio.wrap_future(work), asyncio.ensure_future(_until_hang_up(receive))
        try:
            seconds = None if deadline is None else deadline - time.monotonic()
            waits: list[asyncio.Future[Any]] = [answer, hang_up]
            done, _ = await asyncio.wait(waits, timeout=seconds, return_when="FIRST_COMPLETED")
        finally:
            hang_up.cancel()
            if not answer.done():
                caller.hang_up()
                work.add_done_callback(lambda _: caller.release())
        if not done:
            raise DeadlineExceeded("the call's time, from Connect-Timeout-Ms, ran out")
        if not answer.done():
            raise HungUp()
        if isinstance(outcome := answer.result(), Refusal):
            raise outcome
        return outcome

    def _start(
        self,
        work: Future[Reply | Refusal],
        exchange: Exchange,
        body: list[bytes],
        caller: _HttpCaller,
    ) -> None:
        """A call stays in its lane until its thread is free, even if its caller has gone."""
        method = exchange.method

        def run() -> None:
            outcome: Reply | Refusal
            try:
                outcome = self._answer(exchange, body, caller)
            except Exception as error:
                outcome = _without_frames(error)
            method.lane.leave()
            work.set_result(outcome)

        method.lane.enter()
        try:
            self._service.capacity.threads.take(method.spare_threads).put((run, ()))
        except Refusal:
            method.lane.leave()
            raise


async def _send(reply: Reply, send: Send, caller: Caller) -> None:
    """A heavy call's reply counts in the budget until its caller has read it."""
    if not caller.gone:  # or its thread may still be at work
        caller.pause(keeping=len(reply.body))
    await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers})
    for block in blocks(len(reply.body), _SENT_AT_ONCE):
        if block.start:
            await asyncio.sleep(0)
        await send({"type": "http.response.body", "body": reply.body[block], "more_body": True})
    await send({"type": "http.response.body"})  # this returns once the caller has read enough


async def _until_hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
