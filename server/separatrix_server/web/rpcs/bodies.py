"""A request's body: gathered and decompressed, within the limits on size and memory."""

import zlib

from starlette.types import Receive

from separatrix_server.api.sizes import LIGHT_BYTES
from separatrix_server.app.budget import Caller
from separatrix_server.errors import (
    HungUp,
    InvalidInput,
    OverLimit,
    Overloaded,
    Unimplemented,
    byte_count,
    quoted,
)
from separatrix_server.settings import Settings
from separatrix_server.web.replies import Headers

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_SMALL_BYTES = 2**10  # a body that trickles in must not take an object for every few bytes
_PIECE_BYTES = 2**22  # decompressed in one turn: some tens of milliseconds
_COPIES_OF_A_PIECE = 4  # itself, and those that the budget allows for any request


def _too_large(most_bytes: int) -> OverLimit:
    return OverLimit(
        f"a request may hold {byte_count(most_bytes)} (SEPARATRIX_MAX_MESSAGE_BYTES); "
        "send fewer rows at a time",
        "BODY_TOO_LARGE",
    )


class Bodies:
    """Gathers bodies on the event loop. The budget counts one only when it has all arrived."""

    def __init__(self, settings: Settings) -> None:
        self._most_bytes = int(settings.max_message_bytes)
        self._room = max(self._most_bytes, settings.max_call_bytes // 2)
        self._arriving = 0  # bytes, of the bodies that are not light

    async def gather(self, headers: Headers, receive: Receive) -> list[bytes]:
        """The body, in pieces, since joining those of a large one is work for a thread."""
        if int(headers.get(b"content-length", 0)) > self._most_bytes:
            raise _too_large(self._most_bytes)
        pieces, size, counted = [b""], 0, 0
        try:
            while (event := await receive())["type"] == "http.request":
                piece = event["body"]
                size += len(piece)
                pieces.append(pieces.pop() + piece if len(pieces[-1]) < _SMALL_BYTES else piece)
                if size > LIGHT_BYTES:
                    self._arriving, counted = self._arriving + size - counted, size
                    self._check_room(size)
                if not event["more_body"]:
                    return pieces
        finally:
            self._arriving -= counted
        raise HungUp()

    def _check_room(self, size: int) -> None:
        if size > self._most_bytes:
            raise _too_large(self._most_bytes)
        if self._arriving > self._room:
            limit = f"{byte_count(self._room)} of arriving requests (SEPARATRIX_MAX_CALL_BYTES)"
            raise Overloaded(limit)

    def decoded(self, body: bytes, headers: Headers, caller: Caller) -> bytes:
        """The body, decompressed if its headers say so."""
        encoding = headers.get(b"content-encoding")
        if encoding is None or (encoding := encoding.lower()) == b"identity":
            return body
        if encoding not in (b"gzip", b"deflate"):
            raise Unimplemented(
                f"the body's encoding is {quoted(encoding.decode('latin-1'))}; "
                "send gzip, deflate or identity"
            )
        try:
            return self._decompressed(body, caller)
        except zlib.error as error:
            raise InvalidInput(f"the body is not {encoding.decode()} data: {error}") from None

    def _decompressed(self, body: bytes, caller: Caller) -> bytes:
        caller.request_bytes = len(body)
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        pieces = [stream.decompress(body, LIGHT_BYTES)]
        size = len(pieces[0])
        while pieces[-1] and not stream.eof:
            caller.take_turn(_COPIES_OF_A_PIECE * _PIECE_BYTES)
            pieces.append(stream.decompress(stream.unconsumed_tail, _PIECE_BYTES))
            if (size := size + len(pieces[-1])) > self._most_bytes:
                raise _too_large(self._most_bytes)
        if stream.unused_data or not stream.eof:
            raise zlib.error("it is cut short, or something follows its end")
        return b"".join(pieces)
