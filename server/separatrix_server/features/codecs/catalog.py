"""Which codec encodes a column."""

from separatrix_server.features.codecs.categories import CategoryCodec
from separatrix_server.features.codecs.category_rates import CategoryRateCodec, needs_rates
from separatrix_server.features.codecs.codec import Codec
from separatrix_server.features.codecs.dates import DateCodec
from separatrix_server.features.codecs.numbers import BooleanCodec, NumberCodec
from separatrix_server.features.codecs.sentences import SentenceCodec
from separatrix_server.features.codecs.text import TextCodec
from separatrix_server.features.codecs.vectors import VectorCodec
from separatrix_server.features.column_reader import ColumnReader
from separatrix_server.features.encoder import Training
from separatrix_server.features.stored import Stored
from separatrix_server.learning.schema import ColumnType

_CODECS: dict[str, type[Codec]] = {
    "number": NumberCodec,
    "boolean": BooleanCodec,
    "date": DateCodec,
    "category": CategoryCodec,
    "text": TextCodec,
    "vector": VectorCodec,
}


def fit_codec(column_type: ColumnType, reader: ColumnReader, training: Training) -> Codec:
    if column_type == "category" and needs_rates(reader, training):
        return CategoryRateCodec.fit(reader, training)
    if column_type == "text" and training.options.text_of(reader.column.name).encoder:
        return SentenceCodec.fit(reader, training)
    return _CODECS[column_type].fit(reader, training)


def restore_codec(column_type: ColumnType, stored: Stored) -> Codec:
    if column_type == "category" and stored.has("codec"):
        stored.choice("codec", ("rates",))
        return CategoryRateCodec.restore(stored)
    if column_type == "text" and stored.has("sentence_encoder"):
        return SentenceCodec.restore(stored)
    return _CODECS[column_type].restore(stored)
