"""Structured logs, and what a caller may be told of an exception. Neither holds user data."""

import errno
import json
import logging
import traceback
from datetime import UTC, datetime

from separatrix.wire.errors import WireError
from separatrix_server.errors import DiskFull, InvalidInput, OverLimit, Refusal

_logger = logging.getLogger("separatrix")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = type(error).__name__
            line["stack"] = [
                f"{frame.filename}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
            # An exception's text can quote the data that caused it.
            if _logger.isEnabledFor(logging.DEBUG):
                line["detail"] = str(error)
        return json.dumps(line)


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _logger.setLevel(level.upper())


def log(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


def _expected(error: Exception) -> Refusal | None:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, WireError):
        return InvalidInput(str(error))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return DiskFull()
    if isinstance(error, MemoryError):
        return OverLimit("the server ran out of memory for this request", "OUT_OF_MEMORY")
    return None


def reason_of(error: Exception) -> str:
    """The reason that a caller is given for this exception."""
    return (_expected(error) or Refusal).reason


def log_unexpected(error: Exception) -> None:
    """Log a fault of the server's own. A refusal, as by a database that is down, is none."""
    if not _expected(error):
        _logger.error("internal error", exc_info=error)


def as_refusal(error: Exception) -> Refusal:
    """Any exception as one that is safe to show. An unexpected one is logged instead."""
    log_unexpected(error)
    return _expected(error) or Refusal("internal error; the server's log shows where")
