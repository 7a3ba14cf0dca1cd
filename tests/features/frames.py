"""Small tables and encoders for the tests of this folder."""

import json

import numpy as np

from separatrix.table import Column, Table
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.features.factory import fit_encoder, restore_encoder
from separatrix_server.features.parsing import Spelling, infer_spelling, read_cells
from separatrix_server.features.text_options import TextSettings
from separatrix_server.numerics.arrays import dense


def column(name, values):
    """Strings, booleans or numbers, by the first value that is not None."""
    first = next((value for value in values if value is not None), None)
    if isinstance(first, str):
        dictionary = tuple(dict.fromkeys(value for value in values if value is not None))
        places = {value: code for code, value in enumerate(dictionary)}
        codes = np.array([places.get(value, -1) for value in values], np.int32)
        return Column(name, "string", codes, dictionary)
    return Column(name, "boolean" if isinstance(first, bool) else "number", np.array(values, float))


def table(*columns, **named):
    return Table((*columns, *(column(name, values) for name, values in named.items())))


def read(texts, kind):
    """The values of a column's cells, in the spelling that they show."""
    return read_cells(texts, kind, infer_spelling(texts, kind, Spelling())).tolist()


def types(encoder):
    return {info.name: info.type for info in encoder.schema.columns}


def fit(rows, weight=None, **options):
    weight = None if weight is None else np.array(weight, float)
    text = {name: options.pop(name) for name in TextSettings.__slots__ if name in options}
    return fit_encoder(rows, weight, EncodingOptions(text=TextSettings(**text), **options))


def named_features(encoder, rows):
    """The features of the first row that are not 0."""
    first = dense(encoder.encode(rows).x)[0]
    return {
        name: value
        for name, value in zip(encoder.schema.feature_names(), first, strict=True)
        if value
    }


def reloaded(encoder):
    settings, arrays = encoder.state()
    copies = {name: array.copy() for name, array in arrays.items()}
    return restore_encoder(json.loads(json.dumps(settings, allow_nan=False)), copies)


def mixed_table(rows=60, seed=0):
    """Every type of column, with gaps."""
    rng = np.random.default_rng(seed)

    def gappy(values):
        return [None if rng.random() < 0.15 else value for value in values]

    words = [f"{a}{b}" for a in "bcdfg" for b in "aeiou"]
    return table(
        id=[f"r{seed}-{row}" for row in range(rows)],
        mass=gappy(rng.normal(4000, 800, rows).tolist()),
        size=gappy([f"{value:.2f}" for value in rng.normal(0, 3, rows)]),
        adult=gappy((rng.random(rows) < 0.5).tolist()),
        seen=gappy([f"2024-03-{day:02}" for day in rng.integers(1, 29, rows)]),
        island=gappy(rng.choice(["Dream", "dream ", "Biscoe", f"Isle{seed}"], rows).tolist()),
        remark=gappy([" ".join(rng.choice(words, 6)) for _ in range(rows)]),
    )
