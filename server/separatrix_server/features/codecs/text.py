"""Free text: a feature for each frequent term, holding its count or its TF-IDF.

    idf = 1 + ln((1 + texts) / (1 + texts that hold the term))

With "tfidf" a feature is count · idf, and a text's features are then scaled to unit length, as in
scikit-learn's TfidfVectorizer. With "log_tfidf" it is (1 + ln count) · idf, and the words and the
character n-grams each make half of the squared length. An unknown term counts towards that length,
as if one text had held it. So a text that is mostly unknown gets small features and a modest
answer, and an update can add terms with no change to the features of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from separatrix.names import fold_letters
from separatrix.table import Column
from separatrix_server.features.assembly import FeatureLists, Lookup
from separatrix_server.features.codecs.codec import Codec, EncodedColumn
from separatrix_server.features.column_reader import ColumnReader, text_at
from separatrix_server.features.encoder import State, Training
from separatrix_server.features.stored import Stored, packed_lines
from separatrix_server.features.terms import OPENING, Terms, frequent_terms, scan, text_blocks
from separatrix_server.features.text_options import MAX_CHARACTERS, MAX_NGRAMS, WEIGHTINGS
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.jit import jit
from separatrix_server.numerics.threads import in_threads

_LOG_TFIDF, _TFIDF, _COUNTS = range(len(WEIGHTINGS))
# A text with no known word is still read if its known character n-grams make this share of the
# squared length of them all. A lower share lets more gibberish pass, and a higher one flags more
# misspelt words.
_LEAST_KNOWN = 0.3
# A column is optional if this share of the training rows left it empty. A round figure.
_OPTIONAL_SHARE = 0.05
# An occurrence of a term is one int64, so that sorting brings equal ones together. From the top it
# has the number of its text, a bit that is set if it is unknown, its feature or else some of its
# hash, and a bit that is set if it is made of words.
_TEXT_SHIFT, _UNKNOWN = 44, 1 << 43


class _Vectors(NamedTuple):
    """Some texts' features, one text after another."""

    sizes: Array  # (texts,) how many each has
    features: Array
    values: Array
    unreadable: Array  # (texts,) bool


@dataclass(frozen=True)
class _Rules:
    """The stored settings. The defaults are those of format 1."""

    weighting: str
    ngrams: int
    characters: int = 0
    unknown_idf: float = 1.0
    most_terms: int = 0  # up to which updates may add terms
    optional: bool = True


class TextCodec(Codec):
    """A vocabulary and its weights. Terms are ordered by hash, and those of updates follow."""

    def __init__(self, hashes: Array, names: list[str], idf: Array, rules: _Rules) -> None:
        self.hashes, self.values, self.idf = read_only(hashes), names, read_only(idf)
        self.width, self.is_optional, self._rules = len(hashes), rules.optional, rules
        self._weighting = WEIGHTINGS.index(rules.weighting)

    @cached_property
    def _index(self) -> tuple[Array, Array, Array, int]:
        """The hashes in order, their features, and where each value of their leading bits starts.

        Hashes are spread evenly, so those bits say nearly where each one is. On short English
        sentences that finds them six times as fast as np.searchsorted.
        """
        features, bits = np.argsort(self.hashes, kind="stable"), self.width.bit_length()
        known = self.hashes[features]
        counts = np.bincount(known >> (63 - bits), minlength=1 << bits)
        return known, features, np.append(0, np.cumsum(counts)), 63 - bits

    @classmethod
    def fit(cls, reader: ColumnReader, training: Training) -> Self:
        asked = training.options.text_of(reader.column.name)
        totals = reader.weights(training.weight)
        is_empty = [not text or text.isspace() for text in reader.distinct.texts]
        rules = _Rules(
            asked.weighting,
            asked.ngrams,
            asked.longest_characters,
            unknown_idf=float(np.log(max(1, (1 + totals.sum()) / 2)) + 1),
            most_terms=2 * asked.max_terms * (asked.weighting == "log_tfidf"),
            optional=bool(totals[is_empty].sum() >= _OPTIONAL_SHARE * totals.sum()),
        )
        terms = _terms_of(reader, totals, rules, asked.max_terms, np.empty(0, np.int64))
        # Smoothed as if one more text held every term.
        idf = np.log((1 + totals.sum()) / (1 + terms.document_frequency)) + 1
        is_weighed = asked.weighting != "counts"
        return cls(terms.hashes, terms.names, idf if is_weighed else np.ones(len(idf)), rules)

    def extended(self, reader: ColumnReader) -> Self:
        rules = self._rules
        if (room := rules.most_terms - self.width) <= 0:
            return self
        terms = _terms_of(reader, reader.weights(None), rules, room, self._index[0])
        return type(self)(
            np.append(self.hashes, terms.hashes),
            [*self.values, *terms.names],
            np.append(self.idf, np.full(len(terms.names), rules.unknown_idf)),
            rules,
        )

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        ngrams = stored.choice("ngrams", tuple(range(1, MAX_NGRAMS + 1)))
        if stored.has("tfidf"):  # format 1
            names = stored.words("terms")
            rules = _Rules("tfidf" if stored.value("tfidf", bool) else "counts", ngrams)
        else:
            names = stored.lines("terms")
            rules = _Rules(
                stored.choice("weighting", WEIGHTINGS),
                ngrams,
                stored.choice("characters", tuple(range(MAX_CHARACTERS + 1))),
                stored.value("unknown_idf", float),
                stored.value("most_terms", int),
                stored.value("optional", bool),
            )
        hashes = stored.array("hashes", np.int64, len(names))
        stored.require((hashes > 0).all() and np.diff(np.sort(hashes)).all(), "hashes")
        is_weighed = rules.weighting != "counts"
        idf = stored.array("idf", np.float64, len(names)) if is_weighed else np.ones(len(names))
        stored.require(((idf > 0.5) & (idf < 1000)).all() and 0.5 < rules.unknown_idf < 1000, "idf")
        return cls(hashes, names, idf, rules)

    def state(self) -> State:
        arrays = {"hashes": self.hashes, "terms": packed_lines(self.values)}
        if self._weighting != _COUNTS:
            arrays["idf"] = self.idf
        return dict(vars(self._rules)), arrays

    def _vectors(self, texts: Sequence[str]) -> _Vectors:
        rules = self._rules
        terms = scan(list(map(fold_letters, texts)), rules.ngrams, rules.characters)
        keys = _keys(terms.hashes, terms.starts, *self._index)
        keys.sort()
        return _Vectors(*_weigh(keys, terms.starts, self.idf, rules.unknown_idf, self._weighting))

    def encode(self, reader: ColumnReader) -> EncodedColumn:
        texts, codes = reader.distinct
        parts = in_threads(lambda block: self._vectors(texts[block]), text_blocks(texts))
        sizes, features, values, unreadable = map(np.concatenate, zip(*parts, strict=True))
        lookup = Lookup(read_only(codes), np.append(0, np.cumsum(sizes)), features, values)
        return EncodedColumn(lookup, unreadable=unreadable[codes])

    def encode_one(self, column: Column, row: int, offset: int, lists: FeatureLists) -> None:
        _, features, values, unreadable = self._vectors([text_at(column, row)])
        lists.features += (features + offset).tolist()
        lists.values += values.tolist()
        if unreadable[0]:
            lists.unreadable.append(row)

    def most_values(self, column: Column) -> int:
        # Each character may be a word. A column that is not strings has numbers or dates as text.
        longest, rules = max(map(len, column.dictionary), default=32), self._rules
        terms = longest * rules.ngrams + min(longest, OPENING) * max(0, rules.characters - 1)
        return max(1, min(self.width, terms))


def _terms_of(reader: ColumnReader, totals: Array, rules: _Rules, most: int, known: Array) -> Terms:
    folded = list(map(fold_letters, reader.distinct.texts)) if most else []
    return frequent_terms(folded, totals, rules.ngrams, rules.characters, most, known)


@jit
def _keys(
    terms: Array, starts: Array, known: Array, features: Array, directory: Array, shift: int
) -> Array:
    """Each occurrence of a term, as `_TEXT_SHIFT` describes it."""
    keys = np.empty(len(terms), np.int64)
    for text in range(len(starts) - 1):
        for at in range(starts[text], starts[text + 1]):
            term = terms[at]
            low, high = directory[term >> shift], directory[(term >> shift) + 1]
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if known[middle] <= term else (low, middle)
            if low < high and known[low] == term:
                keys[at] = (text << _TEXT_SHIFT) | (features[low] << 1) | (term & 1)
            else:
                keys[at] = (text << _TEXT_SHIFT) | _UNKNOWN | (term & (_UNKNOWN - 1))
    return keys


@jit
def _weigh(
    keys: Array, starts: Array, idf: Array, unknown_idf: float, weighting: int
) -> tuple[Array, Array, Array, Array]:
    """The `_Vectors` of sorted keys."""
    sizes, unreadable = np.empty(len(starts) - 1, np.int64), np.empty(len(starts) - 1, np.bool_)
    features, values = np.empty(len(keys), np.int32), np.empty(len(keys))
    kinds = np.empty(len(keys), np.uint8)  # 0 for characters and 1 for words
    whole, known = np.empty(2), np.empty(2)  # the squared lengths of each kind
    end = 0
    for text in range(len(sizes)):
        begin, count = end, 0
        whole[0] = whole[1] = known[0] = known[1] = 0.0
        for at in range(starts[text], starts[text + 1]):
            count += 1
            if at + 1 < len(keys) and keys[at + 1] == keys[at]:
                continue
            value = 1 + np.log(count) if weighting == _LOG_TFIDF and count > 1 else float(count)
            kind, feature, count = keys[at] & 1, (keys[at] & (_UNKNOWN - 1)) >> 1, 0
            value *= unknown_idf if keys[at] & _UNKNOWN else idf[feature]
            whole[kind] += value * value
            if not keys[at] & _UNKNOWN:
                known[kind] += value * value
                features[end], values[end], kinds[end] = feature, value, kind
                end += 1
        sizes[text] = end - begin
        unreadable[text] = known[1] == 0 and known[0] <= _LEAST_KNOWN * whole[0]
        for entry in range(begin, end):
            if weighting == _LOG_TFIDF:
                values[entry] /= np.sqrt(whole[kinds[entry]] * (2 if whole[0] else 1))
            elif weighting == _TFIDF:
                values[entry] /= np.sqrt(known[0] + known[1])
    return sizes, features[:end].copy(), values[:end].copy(), unreadable
