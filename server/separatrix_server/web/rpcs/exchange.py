"""What a protocol that carries RPCs over HTTP has to provide."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from separatrix_server.api.methods import Method
from separatrix_server.app.budget import Caller
from separatrix_server.errors import InvalidInput, Refusal
from separatrix_server.web.replies import Headers, Reply


class Exchange(NamedTuple):
    """One request's RPC, with the decoder of its body and the encoder of its reply."""

    method: Method
    decode: Callable[[bytes, Caller], Any]
    encode: Callable[[Any], Reply]


class HttpProtocol(Protocol):
    def exchange(self, verb: str, path: str, headers: Headers) -> Exchange:
        """The call that a request makes. It raises a refusal if the request makes none."""

    def error_document(self, refusal: Refusal) -> dict[str, Any]:
        """The body of a refusal."""


def integer_header(headers: Headers, name: bytes) -> int | None:
    """A header that holds a whole number, if it was sent."""
    if (value := headers.get(name)) is None:
        return None
    if not (value.isdigit() and len(value) <= 10):
        raise InvalidInput(f"the header {name.decode()} must be a whole number of up to 10 digits")
    return int(value)
