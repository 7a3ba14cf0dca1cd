"""Making an encoder: from training rows, or from its stored state."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.table import Table
from separatrix_server.errors import InvalidInput
from separatrix_server.features.column_types import settle_columns
from separatrix_server.features.encoder import Encoder, EncodingOptions, Labels, Rows, Training
from separatrix_server.features.matrix_encoder import MatrixEncoder
from separatrix_server.features.missing import BlankingEncoder, GapSpellings
from separatrix_server.features.rescaling import is_finite
from separatrix_server.features.sentences.encoder import FindEncoder, find_none
from separatrix_server.features.splines import SplineEncoder
from separatrix_server.features.stored import Stored
from separatrix_server.features.table_encoder import TableEncoder
from separatrix_server.learning.schema import ColumnType
from separatrix_server.numerics.arrays import Array, Matrix


def settled(options: EncodingOptions, rows: Rows, weight: Array | None = None) -> EncodingOptions:
    """The options, with what all these rows show of their columns, for a fit on any of them.

    A fold alone could take a category for an identifier, or lack the one row that has a gap.
    """
    if not isinstance(rows, Table):
        return replace(options, has_gaps=not is_finite(rows))
    table = rows if weight is None or weight.all() else rows[weight > 0]
    blanked = GapSpellings(options.missing).blanked_table(table)
    return replace(options, readings=settle_columns(blanked, options.columns))


def column_types(table: Table, options: EncodingOptions) -> list[ColumnType]:
    """The type that each column will get, with no codec fitted."""
    return [reading.type for reading in settled(options, table).readings or ()]


def fit_encoder(
    rows: Rows, weight: Array | None, options: EncodingOptions, labels: Labels | None = None
) -> tuple[Encoder, Matrix, list[str]]:
    """An encoder learned from these rows alone, the rows encoded, and notes for the caller.

    Weight n counts as n copies of a row. A finite matrix that is not scaled comes back as it is.
    Where a codec learns from the labels, these rows' features are not those that `encode` gives.
    """
    if 0 in rows.shape:
        raise InvalidInput(f"there are no {'columns' if rows.shape[0] else 'rows'} to learn from")
    if weight is not None and not weight.any():
        raise InvalidInput("every row has weight 0")
    if weight is not None and (weight == 1).all():
        weight = None  # the same answer, with no sorting for the medians
    training = Training(options, weight, labels)
    if options.missing:
        spellings = GapSpellings(options.missing)
        # A matrix may then have gaps later, even if these rows have none.
        options = replace(options, missing=(), has_gaps=True)
        encoder, x, notes = fit_encoder(spellings.blanked(rows), weight, options, labels)
        return BlankingEncoder(spellings, encoder), x, notes
    if options.scale == "splines":
        return _fit_splines(rows, training)
    if isinstance(rows, Table):
        return TableEncoder.fit(rows, training)
    return MatrixEncoder.fit(rows, training)


def _fit_splines(rows: Rows, training: Training) -> tuple[Encoder, Matrix, list[str]]:
    options, weight, labels = training
    if not isinstance(rows, Table | np.ndarray):  # scores and pieces would make a sparse row dense
        return fit_encoder(rows, weight, replace(options, scale="standard"), labels)
    takes = tuple(native for native in options.takes if native != "gaps")
    plain = replace(options, scale="none", takes=takes, unassembled=False)
    first, x, notes = fit_encoder(rows, weight, plain, labels)
    return *SplineEncoder.fit(first, x, weight), notes


def restore_encoder(
    settings: dict[str, Any], arrays: Mapping[str, Array], find: FindEncoder = find_none
) -> Encoder:
    """The encoder whose `state` this is. Anything else is InvalidInput."""
    stored = Stored(settings, arrays, find_encoder=find)
    form = stored.choice("form", ("matrix", "table"))
    encoder: Encoder = (TableEncoder if form == "table" else MatrixEncoder).restore(stored)
    if stored.has(SplineEncoder.PREFIX + "features"):
        encoder = SplineEncoder.restore(encoder, stored)
    if stored.has("missing"):
        return BlankingEncoder(GapSpellings(stored.words("missing")), encoder)
    return encoder
