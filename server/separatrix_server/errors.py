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


class Unauthenticated(Refusal):
    reason = "UNAUTHENTICATED"


class Forbidden(Refusal):
    reason = "FORBIDDEN"
