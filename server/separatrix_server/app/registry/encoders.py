"""The registry's sentence encoders: their arrival, by upload or with an import, and their end.

A file is put in place or removed only under the database's write lock, since one that is deleted
may be added again, under the same name, at any moment.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import Connection

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.registry_pb2 import AddEncoderRequest, EncoderInfo, EncoderSettings
from separatrix_server.app.budget import Caller
from separatrix_server.app.uploads import check_room
from separatrix_server.errors import AlreadyExists, InvalidInput, OverLimit, byte_count
from separatrix_server.features.sentences.parts import Parts, SentenceSettings, require_extra
from separatrix_server.logs import log
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.settings import Settings
from separatrix_server.storage.directory import new_id, remove, sync
from separatrix_server.storage.encoder_files import write_encoder
from separatrix_server.storage.sql import datasets, encoders
from separatrix_server.storage.sql.pages import Page, PageRequest
from separatrix_server.storage.store import Store

_MOST_BYTES = 2**31 - 1  # of a protobuf message, which an ONNX model is
_COPIES_OF_AN_UPLOAD = 5  # as it came, parsed, and as onnxruntime reads and then lays it out
_LONGEST_SOURCE = 500
_DEFAULT_TOKENS = 256


def _settings(message: EncoderSettings) -> SentenceSettings:
    return SentenceSettings(
        pooling=message.pooling or "mean",
        max_tokens=message.max_tokens if message.HasField("max_tokens") else _DEFAULT_TOKENS,
        prefix=message.prefix,
        pools_prefix=not message.prefix_unpooled,
        lower_case=message.lower_case,
    )


def _describe(settings: SentenceSettings, source: str, digest: str, size: int) -> EncoderInfo:
    message = EncoderSettings(
        pooling=settings.pooling,
        max_tokens=settings.max_tokens,
        prefix=settings.prefix,
        prefix_unpooled=not settings.pools_prefix,
        lower_case=settings.lower_case,
    )
    return EncoderInfo(
        source=source[:_LONGEST_SOURCE],
        settings=message,
        dimensions=settings.width,
        int8=settings.int8,
        digest=digest,
        size_bytes=size,
    )


def _name_for_import(sql: Connection, had: str, digest: str) -> str:
    """The name that an encoder has here already, or else one that is free."""
    if names := encoders.names_of(sql, digest):
        return had if had in names else names[0]
    for name in had, f"{had[:100]}-{digest[:8]}":
        if not encoders.named(sql, name):
            return name
    raise AlreadyExists(f"other encoders have the names {had!r} and {name!r}", "ENCODER_EXISTS")


class Encoders:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._database, self._directory, self._settings = store.database, store.directory, settings

    def list_encoders(self, page: PageRequest) -> Page[EncoderInfo]:
        with self._database.read() as sql:
            return encoders.list_encoders(sql, page)

    def _receive(
        self, requests: Iterable[AddEncoderRequest], caller: Caller
    ) -> tuple[bytes, bytes]:
        """Gather the graph and the tokenizer."""
        graph, tokenizer = bytearray(), bytearray()
        most = min(_MOST_BYTES, self._settings.max_fit_bytes)
        for request in requests:
            graph += request.graph
            tokenizer += request.tokenizer
            if len(graph) + len(tokenizer) > most:
                raise OverLimit(
                    f"an encoder may take {byte_count(most)}: the lesser of what an ONNX file can "
                    "hold and SEPARATRIX_MAX_FIT_BYTES",
                    "DATA_TOO_LARGE",
                )
        if not (graph and tokenizer):
            raise InvalidInput("an encoder needs both `graph` and `tokenizer`", "INVALID_ENCODER")
        caller.take_turn(_COPIES_OF_AN_UPLOAD * (len(graph) + len(tokenizer)))
        return bytes(graph), bytes(tokenizer)

    def add(
        self, first: AddEncoderRequest, requests: Iterable[AddEncoderRequest], caller: Caller
    ) -> EncoderInfo:
        """Store an uploaded encoder. `requests` are all of its messages, from the first."""
        require_extra()
        from separatrix_server.features.sentences.runtime import prepared

        name, settings = encoders.check_encoder_name(first.name), _settings(first.settings)
        parts = prepared(Parts(settings, *self._receive(requests, caller)), first.exact)
        caller.pause()
        with self._drafted(parts, first.source) as (draft, info), self._database.write() as sql:
            self._store(sql, name, draft, info)
            stored = encoders.find(sql, name)
        log("encoder added", encoder=name)
        return stored

    @contextmanager
    def _drafted(self, parts: Parts, source: str) -> Iterator[tuple[Path, EncoderInfo]]:
        """A file for `_store`. Nothing is left of it unless the block has given it a name."""
        draft, digest = self._directory.scratch / new_id(), None
        try:
            digest = write_encoder(draft, parts)
            yield draft, _describe(parts.settings, source, digest, draft.stat().st_size)
        finally:
            remove(draft)
            if digest:
                self._remove_if_unnamed(digest)

    def _store(self, sql: Connection, name: str, draft: Path, info: EncoderInfo) -> None:
        """Name a draft. Storing the same again changes nothing, but mends a damaged file."""
        if not (known := encoders.named(sql, name)):
            info.name = name
            encoders.add(sql, info)
            check_room(self._settings, datasets.stored_bytes(sql))
        elif known.digest != info.digest:
            raise AlreadyExists(
                f"there is another encoder named {name!r}. Choose a new name, or delete that one",
                "ENCODER_EXISTS",
            )
        draft.replace(self._directory.encoders / info.digest)
        sync(self._directory.encoders)

    def _remove_if_unnamed(self, digest: str) -> None:
        with self._database.write(urgent=True) as sql:
            if not encoders.names_of(sql, digest):
                remove(self._directory.encoders / digest)

    def delete(self, name: str) -> None:
        with self._database.write(urgent=True) as sql:
            digest = encoders.find(sql, name).digest
            encoders.remove(sql, name)
        self._remove_if_unnamed(digest)
        log("encoder deleted", encoder=name)

    @contextmanager
    def importing(
        self, predictor: Predictor, record: ModelVersion
    ) -> Iterator[Callable[[Connection], None]]:
        """Check an export's encoders, and give a function that stores them with its version.

        That function also puts the names that they have here into the record.
        """
        had = {digest: name for name, digest in sorted(record.encoders.items(), reverse=True)}
        record.ClearField("encoders")
        with ExitStack() as stack:
            drafts = []
            for encoder in predictor.sentence_encoders().values():
                encoder.load()
                source = f"the import of {record.name}"
                drafts.append(stack.enter_context(self._drafted(encoder.read(), source)))

            def store(sql: Connection) -> None:
                for draft, info in drafts:
                    name = _name_for_import(sql, had.get(info.digest, "encoder"), info.digest)
                    self._store(sql, name, draft, info)
                    record.encoders[name] = info.digest

            yield store
