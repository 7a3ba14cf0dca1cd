"""An HTTP reply, and the status and headers that a refusal has on any path."""

from typing import Any, NamedTuple, TypeAlias

from pydantic_core import to_json

from separatrix_server.errors import InvalidInput, Refusal, code_of

Headers: TypeAlias = dict[bytes, bytes]  # by their names in lower case

JSON = b"content-type", b"application/json"

# As the Connect protocol has them, for each of gRPC's codes. Any other is 500.
_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "ABORTED": 409,
    "RESOURCE_EXHAUSTED": 429,
    "CANCELLED": 499,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_STATUSES_OF_REASONS = {"UNKNOWN_PATH": 404, "WRONG_METHOD": 405, "WRONG_CONTENT_TYPE": 415}


class Reply(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class WrongVerb(InvalidInput):
    reason = "WRONG_METHOD"

    def __init__(self, allowed: str) -> None:
        super().__init__(f"this path takes {allowed} alone")
        self.allowed = allowed


def refusal_reply(refusal: Refusal, document: dict[str, Any]) -> Reply:
    """`document` is the refusal in the form that the path's protocol gives it."""
    status = _STATUSES_OF_REASONS.get(refusal.reason) or _STATUSES.get(code_of(refusal), 500)
    headers = [JSON, (b"separatrix-reason", refusal.reason.encode())]
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    elif isinstance(refusal, WrongVerb):
        headers.append((b"allow", refusal.allowed.encode()))
    return Reply(status, headers, to_json(document))
