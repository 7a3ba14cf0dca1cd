"""Every way in which the server says no. The adapters turn these into transport codes."""


class Refusal(Exception):
    """An error whose message stands alone and is safe to show to the caller."""

    reason = "INTERNAL"

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        if reason:
            self.reason = reason


class InvalidInput(Refusal):
    """The request is wrong, whatever the server's state."""

    reason = "INVALID_INPUT"


class NotFound(Refusal):
    reason = "NOT_FOUND"


class AlreadyExists(Refusal):
    reason = "ALREADY_EXISTS"


class NotPossible(Refusal):
    """The request is well formed, but this model or store cannot do it."""

    reason = "NOT_POSSIBLE"


class Conflict(Refusal):
    """Someone else changed it first."""

    reason = "CONFLICT"


class OverLimit(Refusal):
    reason = "OVER_LIMIT"


class Damaged(Refusal):
    """A stored file is not what was written."""

    reason = "DAMAGED"


class Unavailable(Refusal):
    """Trying again may work."""

    reason = "UNAVAILABLE"


class Cancelled(Refusal):
    reason = "JOB_CANCELLED"


class HungUp(Cancelled):
    def __init__(self) -> None:
        super().__init__("the caller hung up")


class Unauthenticated(Refusal):
    reason = "UNAUTHENTICATED"


class Forbidden(Refusal):
    reason = "FORBIDDEN"


class DeadlineExceeded(Refusal):
    reason = "DEADLINE_EXCEEDED"


class Unimplemented(Refusal):
    """The server does not take such a call, whatever it holds."""

    reason = "UNIMPLEMENTED"


class Overloaded(OverLimit):
    reason = "OVERLOADED"

    def __init__(self, limit: str) -> None:
        super().__init__(f"the server is at its limit of {limit}; try again shortly")


class DiskFull(OverLimit):
    reason = "DISK_FULL"

    def __init__(
        self, message: str = "the server's disk is full, and nothing was stored", reason: str = ""
    ) -> None:
        super().__init__(message, reason)


# The status by which the contract knows each kind, in replies and in a failed job's record.
CODES: dict[type[Refusal], str] = {
    InvalidInput: "INVALID_ARGUMENT",
    NotFound: "NOT_FOUND",
    AlreadyExists: "ALREADY_EXISTS",
    NotPossible: "FAILED_PRECONDITION",
    Conflict: "ABORTED",
    OverLimit: "RESOURCE_EXHAUSTED",
    Damaged: "DATA_LOSS",
    Unavailable: "UNAVAILABLE",
    Cancelled: "CANCELLED",
    Unauthenticated: "UNAUTHENTICATED",
    Forbidden: "PERMISSION_DENIED",
    DeadlineExceeded: "DEADLINE_EXCEEDED",
    Unimplemented: "UNIMPLEMENTED",
    Refusal: "INTERNAL",
}


def code_of(refusal: Refusal) -> str:
    return next(CODES[kind] for kind in type(refusal).__mro__ if kind in CODES)


def quoted(value: object) -> str:
    """A caller's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def byte_count(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
