"""One HTTP connection, with the bounds that uvicorn lacks.

uvicorn takes any number of connections, headers of any size and any number of pipelined requests.
It waits for ever for a request or a reader.
"""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from separatrix_server.web.replies import Reply

SEND_AT_ONCE = "separatrix.send_at_once"  # the name of an extension to ASGI
_HEAD_BYTES, _MOST_HEADERS = 2**16, 200
_MOST_PIPELINED = 32


class Connection(HttpToolsProtocol):
    def __init__(self, most_connections: int, silence_seconds: float, **options: Any) -> None:
        super().__init__(**options)
        self._most_connections, self._silence_seconds = most_connections, silence_seconds
        self._head_bytes = 0  # received since the last headers or piece of a body ended
        self._ahead: list[RequestResponseCycle] = []  # of the latest request, if it is pipelined
        self._wants_upgrade = self._is_full = False
        self.headers = []

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._busy_at = self.loop.time()
        self._timer = self.loop.call_later(self._silence_seconds / 4, self._check_silence)
        if len(self.connections) > self._most_connections:
            idle = (c for c in self.connections if isinstance(c, Connection) and not c._busy)
            longest = min(idle, key=lambda connection: connection._busy_at)
            self.connections.discard(longest)
            longest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        for cycle in self._ahead:  # uvicorn tells only the latest
            cycle.disconnected = True
            cycle.message_event.set()
        super().connection_lost(exc)

    @property
    def _is_replying(self) -> bool:
        """Whether an RPC's reply is being sent. It holds memory, so one limit covers all of it."""
        cycles = (c for c in (*self._ahead, self.cycle) if c and not c.response_complete)
        return any(c.response_started and c.scope["method"] == "POST" for c in cycles)

    @property
    def _busy(self) -> bool:
        """Whether the caller is waiting for the server, and not the server for the caller."""
        cycle = self.cycle
        if not cycle or cycle.response_complete or self.flow.write_paused or self._is_replying:
            return False
        return bool(self.pipeline) or not cycle.more_body

    def _check_silence(self) -> None:
        if self._busy:
            self._busy_at = self.loop.time()
        if self.loop.time() - self._busy_at > self._silence_seconds:
            self.transport.abort()
        self._timer = self.loop.call_later(self._silence_seconds / 4, self._check_silence)

    def resume_writing(self) -> None:
        if not self._is_replying:
            self._busy_at = self.loop.time()
        super().resume_writing()

    def on_response_complete(self) -> None:
        self._busy_at = self.loop.time()
        if self.pipeline:
            return super().on_response_complete()
        # uvicorn would also set a timer for an idle connection, which `_check_silence` covers.
        self.cycle.body = bytearray()  # whatever came of a request that was refused unread
        return self.flow.resume_reading()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        try:
            while data and not self._is_full:
                data = self._parse(data)
            if self._head_bytes > _HEAD_BYTES or len(self.headers) > _MOST_HEADERS:
                raise httptools.HttpParserError
        except httptools.HttpParserError:
            if not self._is_full:
                self.send_400_response(
                    f"This port takes HTTP/1.1 requests, with at most {_MOST_HEADERS} headers of "
                    f"{_HEAD_BYTES:,} bytes in all."
                )

    def _parse(self, data: bytes) -> bytes:
        """Feed the parser, and return what is still to be parsed.

        Java's client and `curl --http2` offer to upgrade to HTTP/2, and httptools then skips the
        body. So such a request is parsed afresh, without the offer.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            if (verb := self.parser.get_method()) == b"CONNECT":
                raise httptools.HttpParserError from None
            lines = [b"%s %s HTTP/1.1" % (verb, self.url)]
            lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
            self.parser, self._wants_upgrade = httptools.HttpRequestParser(self), False
            return b"\r\n".join([*lines, b"", data[offer.args[0] :]])
        return b""

    def on_headers_complete(self) -> None:
        self._head_bytes, self._busy_at, before = 0, self.loop.time(), self.cycle
        if len(self.pipeline) >= _MOST_PIPELINED:  # those are answered, and the caller sends again
            self._is_full, before.keep_alive = True, False
            raise httptools.HttpParserError
        if len(self.headers) > _MOST_HEADERS:
            raise httptools.HttpParserError
        if self.parser.should_upgrade():
            self._wants_upgrade = True
            return
        self.scope["extensions"] = {SEND_AT_ONCE: self._send_at_once}  # type: ignore[dict-item]
        super().on_headers_complete()
        if self.pipeline:
            self._ahead = [c for c in (*self._ahead, before) if not c.response_complete]

    def _send_at_once(self, scope: Any, reply: Reply) -> bool:
        """Send a successful POST's reply in one write. False if it must go the usual way.

        uvicorn writes the headers and the body apart, which makes a one-row call a third longer.
        """
        cycle = self.cycle
        if cycle.scope is not scope or cycle.disconnected or self.flow.write_paused:
            return False
        if not cycle.keep_alive or self.transport.is_closing():
            return False
        lines = map(b": ".join, (*cycle.default_headers, *reply.headers))
        self.transport.write(b"\r\n".join([b"HTTP/1.1 200 OK", *lines, b"", reply.body]))
        cycle.response_started = cycle.response_complete = True
        self.on_response_complete()
        return True

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._wants_upgrade:
            super().on_message_complete()
