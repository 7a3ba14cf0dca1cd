"""Encodes a job's texts before any fit, so that every fold and candidate only looks them up."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from separatrix.table import Column, Table
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.training_pb2 import TrainRequest, UpdateRequest
from separatrix_server.errors import Cancelled, OverLimit, byte_count
from separatrix_server.features.column_reader import ColumnReader
from separatrix_server.features.encoder import EncodingOptions, Rows
from separatrix_server.features.sentences.encoder import MEMORY_FOR_EACH_BYTE, SentenceEncoder
from separatrix_server.learning.contract import Report
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.environment import Environment

TextColumn: TypeAlias = tuple[Column, SentenceEncoder]

# The characters in one piece of work: about 0.2 s of all-MiniLM-L6-v2. More would fill its batches
# better, and take longer to cancel. A token is about four characters of English.
_PIECE_CHARACTERS, _TOKEN_CHARACTERS = 4000, 4
_BYTES_FOR_EACH_NUMBER = 40  # remembered in 4, and then a sparse entry of 12 in three copies

_last_loaded: deque[object] = deque(maxlen=1)  # so that a worker's next job need not load it again


def encoder_names(request: TrainRequest | UpdateRequest) -> set[str]:
    """The encoders that a request names. An update names none, and has its parent's."""
    if isinstance(request, UpdateRequest):
        return set()
    return {text.encoder for text in (request.text, *request.text.columns.values())} - {""}


def encoding_bytes(stored: int, numbers: int) -> int:
    """The memory for an encoder of this stored size, and for so many numbers of its vectors."""
    return MEMORY_FOR_EACH_BYTE * stored + _BYTES_FOR_EACH_NUMBER * numbers


def _encode(encoder: SentenceEncoder, texts: list[str]) -> Array:
    _last_loaded.append(encoder.load())
    return encoder.vectors(texts)


def _pieces(texts: Sequence[str], longest: int) -> Iterator[list[str]]:
    piece, size = list[str](), 0
    for text in texts:
        if size >= _PIECE_CHARACTERS:
            yield piece
            piece, size = [], 0
        piece.append(text)
        size += min(len(text), longest) + 2 * _TOKEN_CHARACTERS  # with its opening and closing
    yield piece


def _check_not_interrupted(where: Environment, done: int, total: int) -> None:
    progress = f"with {done:,} of its {total:,} texts encoded"
    if (reason := where.interruption()) == "stopped":
        raise Cancelled(f"the job was stopped {progress}, so there is no model to keep")
    if reason:
        raise OverLimit(
            f"the fit ran past its {where.limits.seconds:g} s (SEPARATRIX_MAX_FIT_SECONDS) "
            f"{progress}. Use fewer rows, or a smaller encoder",
            "FIT_TOO_LONG",
        )


def _remember(encoder: SentenceEncoder, texts: list[str], part: str, where: Environment) -> None:
    texts = sorted(encoder.unknown(texts), key=len)  # those of one length share a batch
    if not texts:
        return
    vectors, done = np.empty((len(texts), encoder.width), np.float32), 0
    pieces = list(_pieces(texts, _TOKEN_CHARACTERS * encoder.settings.max_tokens))
    for piece in where.executor.map(partial(_encode, encoder), pieces):
        vectors[done : done + len(piece)] = piece
        done += len(piece)
        where.log([Report(done, {"encoded_share": done / len(texts)}, part)])
        if done < len(texts):
            _check_not_interrupted(where, done, len(texts))
    encoder.remember(texts, vectors)


def _check_memory(columns: Sequence[TextColumn], limit: int) -> None:
    numbers = sum(len(column.values) * encoder.width for column, encoder in columns)
    if (needed := _BYTES_FOR_EACH_NUMBER * numbers) > limit:
        raise OverLimit(
            f"the encoder's vectors need about {byte_count(needed)} of memory, and a fit may use "
            f"{byte_count(limit)} (SEPARATRIX_MAX_FIT_BYTES). Use fewer rows",
            "FIT_TOO_LARGE",
        )


def encode_ahead(columns: Sequence[TextColumn], where: Environment, whose: str = "") -> float:
    """Have each column's encoder remember its texts. Returns the seconds that this took."""
    _check_memory(columns, where.limits.memory)
    started = time.time()
    for column, encoder in columns:
        texts = ColumnReader(column).distinct.texts
        _remember(encoder, texts, f"encoding {column.name}{whose}", where)
    return time.time() - started


def columns_asked(options: EncodingOptions, rows: Rows) -> list[TextColumn]:
    """The columns that a fit with these settled options will give to an encoder."""
    if not (options.sentence_encoders and isinstance(rows, Table)):
        return []
    return [
        (column, options.sentence_encoders[name])
        for column, reading in zip(rows.columns, options.readings or (), strict=True)
        if reading.type == "text" and (name := options.text_of(column.name).encoder)
    ]


def columns_used(predictor: Predictor, rows: Rows) -> list[TextColumn]:
    """The columns that a predictor will give to an encoder."""
    encoders = [leaf.encoder for leaf in predictor.leaves() if leaf.encoder.sentence_encoders]
    found = {
        (at, each.sentence_encoders[at]): column
        for each in encoders
        for at, column in each.text_columns(rows).items()
        if at in each.sentence_encoders
    }
    return [(column, encoder) for (_, encoder), column in found.items()]


def record_encoders(record: ModelVersion, predictor: Predictor, named: Mapping[str, str]) -> None:
    """Record those of the job's encoders, which are digests by name, that its version uses."""
    for name, digest in sorted(named.items()):
        if digest in predictor.sentence_encoders():
            record.encoders[name] = digest
        else:
            record.notes.append(
                f"The encoder {name!r} was not used, since no column that it is for was read as "
                'text. Give the column the type "text" in `columns`.'
            )
