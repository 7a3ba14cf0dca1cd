"""Pretrained text encoders: storing, listing and deleting them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from separatrix.encoder_sources import find_source
from separatrix.errors import as_invalid_argument
from separatrix.files import FilePath, count_chunks, read_chunks
from separatrix.options import assign
from separatrix.results import Result, time_of
from separatrix.retries import Retry
from separatrix.session import Messages, Session
from separatrix.v1 import registry_pb2


@dataclass(frozen=True)
class EncoderInfo(Result):
    """A pretrained text encoder in the registry."""

    name: str
    source: str
    dimensions: int
    pooling: str
    max_tokens: int
    prefix: str
    int8: bool  # it runs in 8-bit integers
    size_bytes: int
    digest: str
    version_count: int  # of the versions that use it
    create_time: datetime | None

    @classmethod
    def decode(cls, info: registry_pb2.EncoderInfo) -> Self:
        return cls(
            name=info.name,
            source=info.source,
            dimensions=info.dimensions,
            pooling=info.settings.pooling,
            max_tokens=info.settings.max_tokens,
            prefix=info.settings.prefix,
            int8=info.int8,
            size_bytes=info.size_bytes,
            digest=info.digest,
            version_count=info.version_count,
            create_time=time_of(info, "create_time"),
        )


class EncoderCalls:
    _session: Session

    async def add_encoder(
        self,
        name: str,
        source: FilePath,
        *,
        file: str | None = None,
        pooling: str | None = None,
        prefix: str | None = None,
        max_tokens: int | None = None,
        exact: bool = False,
        progress: Callable[[int, int], object] | None = None,
        timeout: float | None = None,
    ) -> EncoderInfo:
        """Store an ONNX model from a folder or a Hugging Face id, for `text={"encoder": name}`.

        This process downloads it. `file` is the ONNX file within it, by default onnx/model.onnx
        or model.onnx. `pooling`, `prefix` and `max_tokens` replace the model's own. With `exact`
        it is not rounded to 8 bits. `progress` is given the bytes sent so far, and their total.
        """
        found = await self._session.transport.offload(find_source, source, file)
        first = registry_pb2.AddEncoderRequest(source=found.name, settings=found.settings)
        with as_invalid_argument:
            assign(first, name=name, exact=bool(exact))
            assign(first.settings, pooling=pooling, prefix=prefix, max_tokens=max_tokens)
        paths = {"tokenizer": found.tokenizer, "graph": found.graph}

        def requests() -> Iterator[registry_pb2.AddEncoderRequest]:
            yield first
            sent, total = 0, sum(path.stat().st_size for path in paths.values())
            for field, path in paths.items():
                for chunk in read_chunks(path):
                    request = registry_pb2.AddEncoderRequest()
                    setattr(request, field, chunk)
                    yield request
                    sent += len(chunk)
                    if progress:
                        progress(sent, total)

        timeout = self._session.allow(timeout, sum(map(count_chunks, paths.values())))
        reply = await self._session.call("AddEncoder", Messages(requests), timeout)
        return EncoderInfo.decode(reply.encoder)

    async def encoders(self) -> list[EncoderInfo]:
        """Every stored encoder, in the order of their names."""
        request = registry_pb2.ListEncodersRequest()
        found = await self._session.pages("ListEncoders", request, "encoders")
        return [EncoderInfo.decode(info) for info in found]

    async def delete_encoder(self, name: str) -> None:
        """Delete an encoder that no version and no unfinished job uses."""
        request = registry_pb2.DeleteEncoderRequest(name=name)
        await self._session.call("DeleteEncoder", request, retry=Retry.UNSENT)
