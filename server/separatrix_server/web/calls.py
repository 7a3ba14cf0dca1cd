"""What a route's handler is given, and how a route refuses."""

import time
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import Response

from separatrix_server.api.methods import message_of
from separatrix_server.app.budget import Caller
from separatrix_server.app.service import Service
from separatrix_server.errors import InvalidInput, Refusal, code_of, quoted
from separatrix_server.web.metrics.gauges import Gauges
from separatrix_server.web.replies import refusal_reply


class Pacer:
    """Tells each page when to poll again, so that many cost as little as a few.

    Pages poll because a browser has six connections to a host for all its tabs, and a stream
    would hold one for each.
    """

    _GAP_SECONDS = 0.1
    _LONGEST_SECONDS = 5.0

    def __init__(self) -> None:
        self._latest = 0.0

    def wait_seconds(self) -> float:
        now = time.monotonic()
        wait = min(max(self._latest - now, 0.0) + self._GAP_SECONDS, self._LONGEST_SECONDS)
        self._latest = now + wait
        return wait


@dataclass(frozen=True)
class Shared:
    """What every request to one server shares."""

    service: Service
    grpc_port: int
    gauges: Gauges
    pacer: Pacer = field(default_factory=Pacer)


@dataclass(frozen=True)
class Call:
    shared: Shared
    request: Request
    caller: Caller

    @property
    def authorization(self) -> str | None:
        return self.request.headers.get("authorization")

    @property
    def service(self) -> Service:
        return self.shared.service

    def path(self, name: str) -> str:
        return str(self.request.path_params[name])

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")


def whole_number(text: str, what: str) -> int:
    """A number in a query or a header, where an empty text is 0. `what` names it in a refusal."""
    if text and not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise InvalidInput(f"{what} must be a whole number, not {quoted(text)}")
    return int(text or 0)


def refusal_response(refusal: Refusal) -> Response:
    document = {"code": code_of(refusal), "reason": refusal.reason, "message": message_of(refusal)}
    status, headers, body = refusal_reply(refusal, document)
    return Response(body, status, {name.decode(): value.decode() for name, value in headers})
