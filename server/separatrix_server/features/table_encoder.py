"""The encoder of a model that was trained on named columns."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import accumulate
from typing import NamedTuple, Self, TypeVar

import numpy as np

from separatrix.names import listed, normal_name
from separatrix.table import PLAIN_TEXT, Column, Table
from separatrix_server.errors import InvalidInput
from separatrix_server.features.assembly import (
    ColumnMatrix,
    FeatureLists,
    dense_matrix,
    sparse_matrix,
)
from separatrix_server.features.codecs.catalog import fit_codec, restore_codec
from separatrix_server.features.codecs.codec import Codec, EncodedColumn
from separatrix_server.features.codecs.numbers import NumberCodec
from separatrix_server.features.column_reader import BadCell, ColumnReader, refuse_absent
from separatrix_server.features.column_types import column_positions, settle_columns
from separatrix_server.features.encoder import (
    COLUMN_TYPES,
    MAX_VALUES,
    Cells,
    Encoded,
    Encoder,
    Reading,
    Rows,
    State,
    Training,
    densified,
)
from separatrix_server.features.rescaling import Marks, Rescaler
from separatrix_server.features.stored import Stored
from separatrix_server.learning.schema import FLAG, ColumnSchema, ColumnType, Native, Schema
from separatrix_server.numerics.arrays import Array, Matrix
from separatrix_server.numerics.threads import in_threads

T = TypeVar("T")
R = TypeVar("R")

# So few rows are encoded cell by cell. With 15 columns of numbers and categories, one row took
# 16 µs that way and 700 µs column by column, and the two met near 90 rows. A cell that has to be
# parsed or is text costs more, hence the lower limit.
_FEW_ROWS = 16
_MOST_ASSEMBLED = 1 << 20  # values, where there is a choice. A round figure: 8 MB hardly matters
_THREADED_ROWS = 20_000  # a round figure: in shorter columns the time is mostly the interpreter's


class Field(NamedTuple):
    """A column of the training table."""

    name: str
    type: ColumnType
    codec: Codec | None  # None if it is left out


def _schema(fields: Sequence[Field], features: int) -> Schema:
    columns, gaps, flags, start = [], [], {}, 0
    scaling = np.zeros(features), np.ones(features)
    for at, (name, column_type, codec) in enumerate(fields):
        if codec is None:
            columns.append(ColumnSchema(name, column_type, 0))
            continue
        columns.append(ColumnSchema(name, column_type, codec.width, codec.values, codec.parts))
        gaps += [start + gap for gap in codec.gaps]
        if FLAG in codec.parts:
            flags[start + codec.parts.index(FLAG)] = at
        for whole, own in zip(scaling, codec.scaling or (), strict=False):
            whole[start : start + len(own)] = own
        start += codec.width
    return Schema(tuple(columns), gaps, scaling, flags)


def _is_sparse(fields: Sequence[Field], takes: Sequence[Native]) -> bool:
    """Whether so many features are 0 that sparse rows are smaller and faster."""
    width = dense_width = 0
    for _, column_type, codec in fields:
        if codec:
            width += codec.width
            is_narrow = column_type == "category" and "categories" in takes
            dense_width += codec.width if is_narrow else codec.dense_width
    return "sparse" in takes and width > max(32, 4 * dense_width)


class TableEncoder(Encoder):
    """Finds each column by its name, and lays the features of their codecs side by side."""

    def __init__(self, fields: Sequence[Field], sparse: bool, scaled: bool) -> None:
        self._fields, self._sparse, self._scaled = fields, sparse, scaled
        self._used = [at for at, field in enumerate(fields) if field.codec]
        self._names = [field.name for field in fields if field.codec]
        self._codecs = [field.codec for field in fields if field.codec]
        *self._offsets, self.features = accumulate((c.width for c in self._codecs), initial=0)
        self.inputs, self.schema = len(fields), _schema(fields, self.features)
        self.keeps_gaps = any(codec.keeps_gaps for codec in self._codecs)
        texts = [field.codec for field in fields if field.codec and field.type == "text"]
        # A row is unsure if so many of its texts are unreadable: all of them. It never is if the
        # model has learned to go by the other columns alone.
        has_others = len(texts) < len(self._codecs) and all(text.is_optional for text in texts)
        self._has_text, self._unsure_from = bool(texts), len(texts) + has_others
        self.sentence_encoders = {
            at: codec.sentence_encoder
            for at, codec in zip(self._used, self._codecs, strict=True)
            if codec.sentence_encoder
        }
        unused = [field.name for field in fields if not field.codec]
        find = _text_position if len(self._codecs) == len(texts) == 1 else column_positions
        # A caller sends the same names every time.
        self._positions = lru_cache(8)(partial(find, self._names, unused=unused))

    @classmethod
    def fit(cls, table: Table, training: Training) -> tuple[Self, Matrix, list[str]]:
        options, count = training.options, table.shape[0]
        readings = options.readings or settle_columns(table, options.columns)
        pairs = zip(table.columns, readings, strict=True)
        readers = [ColumnReader(column, reading.spelling) for column, reading in pairs]
        columns = list(zip(readers, readings, strict=True))
        fields = _each(partial(_fit_field, training=training), columns, count)
        notes = [reading.note for reading in readings if reading.note]
        if not any(field.codec and field.codec.width for field in fields):
            raise InvalidInput(" ".join(["no column is left to learn from.", *notes[:3]]))
        encoder = cls(fields, _is_sparse(fields, options.takes), options.scale != "none")
        used = [reader for reader, field in zip(readers, fields, strict=True) if field.codec]
        encoded = encoder._encode_columns(used, count, training)
        return encoder, encoded.x, notes + encoded.notes()

    @classmethod
    def restore(cls, stored: Stored) -> Self:
        fields = []
        for index, settings in enumerate(stored.value("columns", list)):
            part = Stored(settings, stored.arrays, f"{index}.", stored.find_encoder)
            name, column_type = part.value("name", str), part.choice("type", COLUMN_TYPES)
            part.require(not any("\ud800" <= letter <= "\udfff" for letter in name), "name")
            codec = None if column_type == "ignore" else restore_codec(column_type, part)
            fields.append(Field(name, column_type, codec))
        encoder = cls(fields, stored.value("sparse", bool), stored.value("scaled", bool))
        names = {field.name for field in fields}
        stored.require(0 < encoder.features < 2**31 and len(names) == len(fields), "columns")
        return encoder

    def state(self) -> State:
        columns, arrays = [], {}
        for index, (name, column_type, codec) in enumerate(self._fields):
            settings, own = codec.state() if codec else ({}, {})
            columns.append({"name": name, "type": column_type, **settings})
            arrays.update({f"{index}.{key}": array for key, array in own.items()})
        layout = {"form": "table", "sparse": self._sparse, "scaled": self._scaled}
        return layout | {"columns": columns}, arrays

    def encode(self, rows: Rows, first_row: int = 0) -> Encoded:
        try:
            if not isinstance(rows, Table):
                if self._all_numbers is not None:
                    self.check_width(rows)
                    return self._all_numbers.apply(rows)
                rows = self._named(rows)
            columns = rows.columns
            positions = self._positions(tuple([column.name for column in columns]))
            for at in positions:
                if columns[at].absent is not None:
                    refuse_absent(columns[at])
            if (count := len(columns[0].values)) > _FEW_ROWS:
                return self._encode_columns([ColumnReader(columns[at]) for at in positions], count)
            lists = FeatureLists(self._sparse)
            for row in range(count):
                for codec, at, offset in zip(self._codecs, positions, self._offsets, strict=True):
                    codec.encode_one(columns[at], row, offset, lists)
                lists.starts.append(len(lists.features))
        except BadCell as error:
            raise error.after(first_row) from None
        unsure = np.zeros(count, bool) if self._has_text else None
        encoded = Encoded(lists.matrix(self.features), lists.filled, lists.unseen, 0, unsure)
        if not lists.unreadable:
            return encoded
        return self._flagged(encoded, np.bincount(lists.unreadable, minlength=count))

    def _flagged(self, encoded: Encoded, unreadable: Array) -> Encoded:
        """`unreadable` is how many such texts each row has."""
        unsure = unreadable >= self._unsure_from
        return encoded._replace(unreadable=int(unreadable.sum()), unsure=unsure)

    def _used_columns(self, table: Table) -> dict[int, Column]:
        """The table's column for each codec, by its position in the schema."""
        positions = self._positions(tuple([column.name for column in table.columns]))
        return {at: table.columns[sent] for at, sent in zip(self._used, positions, strict=True)}

    def extended(self, rows: Rows) -> tuple[Encoder, Array]:
        if not isinstance(rows, Table):
            return super().extended(rows)
        fields, places = list(self._fields), np.arange(self.features)
        for (at, column), old in zip(self._used_columns(rows).items(), self._codecs, strict=True):
            new = old.extended(ColumnReader(column))
            places[self.schema.starts[at] + len(old.values) :] += new.width - old.width
            fields[at] = fields[at]._replace(codec=new)
        return TableEncoder(fields, self._sparse, self._scaled), places

    def read(self, rows: Rows) -> dict[int, Cells]:
        columns = self._used_columns(rows if isinstance(rows, Table) else self._named(rows))
        pairs = zip(columns.items(), self._codecs, strict=True)
        return {at: codec.read(ColumnReader(column)) for (at, column), codec in pairs}

    def text_columns(self, rows: Rows) -> dict[int, Column]:
        columns = self._used_columns(rows) if isinstance(rows, Table) else {}
        return {at: column for at, column in columns.items() if self._fields[at].type == "text"}

    def row_bytes(self, rows: Rows) -> int:
        values = self.inputs
        if isinstance(rows, Table):
            pairs = zip(self._codecs, self._used_columns(rows).values(), strict=True)
            values = sum(codec.most_values(column) for codec, column in pairs)
        # A value and its index take 12 bytes, and are held up to four times on the way.
        return 48 * values + (0 if self._sparse else 8 * self.features)

    def _encode_columns(
        self, readers: Sequence[ColumnReader], count: int, training: Training | None = None
    ) -> Encoded:
        def encode(pair: tuple[Codec, ColumnReader]) -> EncodedColumn:
            codec, reader = pair
            return codec.encode_training(reader, training) if training else codec.encode(reader)

        if not self._sparse:
            self._check_dense_size(count)
        pairs = list(zip(self._codecs, readers, strict=True))
        columns, filled, unseen, unreadable = zip(*_each(encode, pairs, count), strict=True)
        assemble: Callable[..., Matrix] = sparse_matrix if self._sparse else dense_matrix
        is_large = not self._sparse and count * self.features > _MOST_ASSEMBLED
        if is_large and training and training.options.unassembled:
            assemble = ColumnMatrix
        x = assemble(columns, self._offsets, (count, self.features))
        encoded = Encoded(x, sum(filled), sum(unseen))
        flags = [own for own in unreadable if own is not None]
        return self._flagged(encoded, np.sum(flags, axis=0)) if flags else encoded

    def _check_dense_size(self, count: int) -> None:
        given = count * sum(codec.dense_width for codec in self._codecs)
        if count * self.features > max(MAX_VALUES, 4 * given):
            widest = max(self.schema.columns, key=lambda column: column.features)
            raise InvalidInput(
                f"{count:,} rows of {self.features:,} dense features would take "
                f"{count * self.features * 8 / 2**30:,.1f} GiB, and column {widest.name!r} makes "
                f"{widest.features:,} of them. Send fewer rows, or train without that column, with "
                "a lower text.max_terms, or with an algorithm that takes sparse rows"
            )

    @cached_property
    def _all_numbers(self) -> Rescaler | None:
        """Every column's steps at once, if all columns are plain numbers that had no gaps."""
        steps = [codec.steps for codec in self._codecs if type(codec) is NumberCodec]
        if len(steps) < self.inputs or self.schema.gaps:
            return None
        fill, shift, factor = np.array(steps).T.copy()
        return Rescaler(fill, shift, factor, Marks(), self._names)

    def _named(self, x: Matrix) -> Table:
        """A matrix as the training table's columns in order: all, or only those that are used."""
        columns = self.schema.columns
        if any(column.type not in ("number", "boolean", "ignore") for column in columns):
            raise InvalidInput(
                "this model has columns that are not numbers, so send a table or records with "
                f"the names {listed(self._names)}"
            )
        if x.shape[1] == len(self._names):
            columns = tuple(column for column in columns if column.type != "ignore")
        else:
            self.check_width(x)
        dense = x if isinstance(x, np.ndarray) else densified(x)
        pairs = zip(columns, dense.T, strict=True)
        return Table(tuple(Column(c.name, "number", v.astype(np.float64)) for c, v in pairs))


def _text_position(wanted: Sequence[str], names: Sequence[str], unused: Sequence[str]) -> list[int]:
    """Where the one column of a model of text is. Plain strings have no name of their own."""
    if len(names) == 1 and PLAIN_TEXT in (wanted[0], names[0]) and names[0] not in unused:
        return [0]
    return column_positions(wanted, names, unused)


def _each(task: Callable[[T], R], columns: Sequence[T], rows: int) -> list[R]:
    return in_threads(task, columns) if rows >= _THREADED_ROWS else list(map(task, columns))


def _fit_field(column: tuple[ColumnReader, Reading], training: Training) -> Field:
    reader, (column_type, _, _) = column
    name = reader.column.name
    if column_type == "ignore":
        return Field(name, column_type, None)
    try:
        return Field(name, column_type, fit_codec(column_type, reader, training))
    except InvalidInput as error:
        is_given = normal_name(name) in map(normal_name, training.options.columns)
        if is_given or reader.column.kind != "string":
            raise
        raise InvalidInput(
            f"{error}. If this is not a column of {column_type}s, give it a type in `columns`. "
            "If that spells a gap, list it in `missing`"
        ) from None
