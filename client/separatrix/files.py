"""Local files, as the streams that exports, imports and backups travel in."""

import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from separatrix.errors import file_access
from separatrix.transport import Transport
from separatrix.wire.chunks import CHUNK_BYTES

FilePath: TypeAlias = str | os.PathLike[str]


def count_chunks(path: FilePath) -> int:
    with file_access("read", path):
        return 1 + Path(path).stat().st_size // CHUNK_BYTES


def read_chunks(path: FilePath) -> Iterator[bytes]:
    with file_access("read", path), Path(path).open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


async def save_chunks(path: FilePath, transport: Transport, replies: AsyncIterator[Any]) -> Path:
    """Replace the file only once all of it is on disk. Only its owner can read it."""
    target = Path(path)
    with file_access("write", path):
        descriptor, partial = tempfile.mkstemp(".partial", ".separatrix-", target.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                async for reply in replies:
                    await transport.offload(file.write, reply.chunk)
                file.flush()
                await transport.offload(os.fsync, descriptor)
            return Path(partial).replace(target)
        finally:
            Path(partial).unlink(missing_ok=True)
