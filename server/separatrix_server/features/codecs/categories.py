"""Categories: a feature of 0 or 1 for each value that training saw, the gap among them."""

import re
from typing import Self

import numpy as np

from separatrix.names import normal_name
from separatrix.table import Column
from separatrix_server.features.assembly import FeatureLists, Lookup
from separatrix_server.features.codecs.codec import Codec, EncodedColumn
from separatrix_server.features.column_reader import ColumnReader, text_at
from separatrix_server.features.encoder import Cells, State, Training
from separatrix_server.features.stored import Stored, packed
from separatrix_server.numerics.arrays import Array, read_only

_WHOLE = re.compile(r"(-?\d+)\.0+")
_PADDED = re.compile(r"(-?\d+\.\d*[1-9])0+")
_UNSEEN = -1


def _without_zeros(pattern: re.Pattern[str], key: str) -> str:
    match = key.endswith("0") and pattern.fullmatch(key)
    return match[1] if match else key


def _key(text: str) -> str:
    """The same for "Oslo " and "oslo", and for "4" and "4.0", but not for "004"."""
    return _without_zeros(_WHOLE, normal_name(text))


class CategoryCodec(Codec):
    def __init__(self, values: list[str]) -> None:
        self.values, self.width = values, len(values)
        keys = {_key(value): feature for feature, value in enumerate(values)}
        # The number 1.5 finds "1.50", yet "3.1" and "3.10" stay apart where both were seen.
        self._features = {_without_zeros(_PADDED, key): feature for key, feature in keys.items()}
        self._features |= keys
        self._features.update(zip(values, range(len(values)), strict=True))
        self.gaps = [keys[""]] if "" in keys else []

    @classmethod
    def fit(cls, reader: ColumnReader, training: Training) -> Self:
        spellings: dict[str, str] = {}
        texts, totals = reader.distinct.texts, reader.weights(training.weight)
        for text, total in zip(texts, totals.tolist(), strict=True):
            if total > 0:
                key, shown = _key(text), text.strip()
                spellings[key] = min(shown, spellings.get(key, shown))
        return cls([spellings[key] for key in sorted(spellings)])

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        return cls(stored.words("values"))

    def state(self) -> State:
        return {}, {"values": packed(self.values)}

    def index_of(self, text: str) -> int:
        """Its place among `values`, or -1 if training never saw it."""
        features = self._features
        if text in features:
            return features[text]
        key = _key(text)
        return features.get(key if key in features else _without_zeros(_PADDED, key), _UNSEEN)

    def indices_of(self, texts: list[str]) -> Array:
        return np.fromiter(map(self.index_of, texts), np.int32, len(texts))

    def read(self, reader: ColumnReader) -> Cells:
        texts, codes = reader.distinct
        return Cells(codes, texts, self.indices_of(texts))

    def encode(self, reader: ColumnReader) -> EncodedColumn:
        texts, codes = reader.distinct
        features = self.indices_of(texts)
        seen = features != _UNSEEN
        starts = np.append(0, np.cumsum(seen))
        lookup = Lookup(read_only(codes), starts, features[seen], np.ones(starts[-1]))
        return EncodedColumn(lookup, unseen=0 if seen.all() else int(reader.counts[~seen].sum()))

    def encode_one(self, column: Column, row: int, offset: int, lists: FeatureLists) -> None:
        feature = self.index_of(text_at(column, row))
        if feature == _UNSEEN:
            lists.unseen += 1
        else:
            lists.features.append(offset + feature)
            lists.values.append(1.0)
