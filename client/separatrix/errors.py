"""Every failure of the client: one class for each status code."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from types import TracebackType
from typing import ClassVar

from grpc import StatusCode

from separatrix.wire.errors import WireError


class SeparatrixError(Exception):
    """`code` is the gRPC status, and `reason` a stable word for programs to match."""

    code: ClassVar[StatusCode] = StatusCode.UNKNOWN

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason or self.code.name


class InvalidArgument(SeparatrixError, ValueError):
    """The request is wrong, whether the client or the server noticed."""

    code = StatusCode.INVALID_ARGUMENT

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message, reason or "INVALID_INPUT")


class NotFound(SeparatrixError):
    code = StatusCode.NOT_FOUND


class AlreadyExists(SeparatrixError):
    """The request_id was used before, for another request."""

    code = StatusCode.ALREADY_EXISTS


class FailedPrecondition(SeparatrixError):
    """The request is well formed, but this model or store cannot do it."""

    code = StatusCode.FAILED_PRECONDITION


class Aborted(SeparatrixError):
    """The alias or the rollout did not have the expected version."""

    code = StatusCode.ABORTED


class ResourceExhausted(SeparatrixError):
    """A limit was passed, or the server is overloaded."""

    code = StatusCode.RESOURCE_EXHAUSTED


class Cancelled(SeparatrixError):
    code = StatusCode.CANCELLED


class DeadlineExceeded(SeparatrixError):
    code = StatusCode.DEADLINE_EXCEEDED


class Unavailable(SeparatrixError):
    """No server answered, or it could not answer for now."""

    code = StatusCode.UNAVAILABLE


class Unauthenticated(SeparatrixError):
    code = StatusCode.UNAUTHENTICATED


class PermissionDenied(SeparatrixError):
    code = StatusCode.PERMISSION_DENIED


class DataLoss(SeparatrixError):
    """A stored file is damaged."""

    code = StatusCode.DATA_LOSS


class Unimplemented(SeparatrixError):
    """What answers at the address is not a Separatrix server, or is an older one."""

    code = StatusCode.UNIMPLEMENTED


class InternalError(SeparatrixError):
    """A fault of the server, or a status that it has no reason to send."""

    code = StatusCode.INTERNAL


_BY_CODE = {cls.code.name: cls for cls in SeparatrixError.__subclasses__()}


def error_for(code_name: str, message: str, reason: str = "") -> SeparatrixError:
    return _BY_CODE.get(code_name, InternalError)(message, reason)


class _AsInvalidArgument:
    """Reports data that cannot be put into a message as the server would.

    A class, because a generator's context manager costs a one-row Predict a few microseconds.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, WireError | UnicodeError):
            raise InvalidArgument(str(error)) from None


as_invalid_argument = _AsInvalidArgument()


@contextmanager
def file_access(verb: str, path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidArgument(f"cannot {verb} {path}: {error.strerror}", "FILE_ERROR") from error
