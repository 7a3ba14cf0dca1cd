"""Our reader and writer of protobuf's JSON, beside the library's own."""

import json
import random

import numpy as np
import pytest
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given, settings
from hypothesis import strategies as st

from separatrix.table import Table
from separatrix.v1.prediction_pb2 import PredictRequest
from separatrix.v1.training_pb2 import TrainRequest
from separatrix.wire.errors import WireError
from separatrix.wire.features import decode_features
from separatrix_server.api.descriptors import is_map
from separatrix_server.errors import InvalidInput
from separatrix_server.web.json.messages import message_document, read_message
from separatrix_server.web.json.text import write_json
from tests.web.rpcs import UNARY

numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(1 - 2**53, 2**53 - 1)
scalars = st.one_of(numbers, st.none(), st.booleans(), st.sampled_from(["", "1", "a", "é\0"]))
keys = st.sampled_from(["a", "b", "A", " b", ""])
vectors = st.lists(numbers, min_size=2, max_size=2)
values = scalars | vectors | st.lists(scalars, max_size=2) | st.dictionaries(keys, scalars)
rows = st.one_of(
    st.lists(vectors, min_size=1, max_size=3),
    st.lists(st.lists(numbers | st.none() | st.booleans(), min_size=2, max_size=2), max_size=3),
    st.lists(st.lists(values, max_size=2), max_size=3),
)
records = st.lists(st.dictionaries(keys, values, max_size=3), max_size=3)


def outcome(read, features):
    """The rows that the server would go on with, or its refusal."""
    try:
        found = decode_features(read({"features": features}, PredictRequest()).features)
    except WireError as error:
        return type(error), str(error)
    if not isinstance(found, Table):
        return found.shape, found.tobytes()
    return [
        (
            column.name.strip().lower(),  # either spelling of a name may stand for both
            column.kind,
            [[*column.dictionary, None][code] for code in column.values]
            if column.kind == "string"
            else repr(column.values.tolist()),
            None if column.absent is None else column.absent.tolist(),
        )
        for column in found.columns
    ]


@settings(max_examples=300)
@given(st.fixed_dictionaries({"rows": rows}) | st.fixed_dictionaries({"records": records}))
def test_packed_rows_and_records_are_read_and_refused_as_unpacked_ones_are(features):
    assert outcome(read_message, features) == outcome(json_format.ParseDict, features)


@pytest.mark.parametrize("count", [1, 2])
def test_a_long_code_in_a_record_keeps_every_digit(count):
    codes = [{"sim": 89014103211118510720 + n} for n in range(count)]
    ((_, kind, cells, _),) = outcome(read_message, {"records": codes})
    assert (kind, cells) == ("string", [str(record["sim"]) for record in codes])


def random_value(field, rng):
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    return rng.choice(
        {
            field.TYPE_STRING: ["", 'é"\n'],
            field.TYPE_BYTES: [b"", b"\xfb\xff"],
            field.TYPE_BOOL: [True, False],
            field.TYPE_DOUBLE: [0.0, 0.1, -1e300, 3.0, np.inf, np.nan],
            field.TYPE_FLOAT: [0.0, 0.5, -np.inf],
            field.TYPE_INT64: [0, -(2**63), 2**53 + 1],
        }.get(field.type, [0, 2**31 - 1])
    )


def fill(message, rng, depth=0):
    message.SetInParent()
    name = message.DESCRIPTOR.full_name
    if name == "google.protobuf.Timestamp":
        return message.FromMilliseconds(rng.randrange(2**41))
    if name.startswith("google.") or name == "separatrix.v1.Features" or depth > 3:
        return None
    for field in [field for field in message.DESCRIPTOR.fields if rng.random() < 0.6]:
        target = getattr(message, field.name)
        if is_map(field):
            entry = field.message_type.fields_by_name
            key = random_value(entry["key"], rng)
            if entry["value"].message_type:
                fill(target[key], rng, depth + 1)
            else:
                target[key] = random_value(entry["value"], rng)
        elif field.message_type:
            fill(target.add() if field.is_repeated else target, rng, depth + 1)
        elif field.is_repeated:
            target.extend([random_value(field, rng) for _ in range(2)])
        else:
            setattr(message, field.name, random_value(field, rng))


@pytest.mark.parametrize("rpc", UNARY)
def test_every_message_is_written_and_read_as_the_library_does(rpc):
    for seed in range(8):
        kind = GetMessageClass(UNARY[rpc].output_type if seed % 2 else UNARY[rpc].input_type)
        fill(message := kind(), random.Random(seed))
        expected = json_format.MessageToDict(message)
        assert json.loads(write_json(message_document(message))) == expected
        spelled = json_format.MessageToDict(message, preserving_proto_field_name=seed < 4)
        assert json_format.MessageToDict(read_message(spelled, kind())) == expected


def nested(levels, wrap):
    return wrap(nested(levels - 1, wrap)) if levels else {}


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"scale": "standard"}, "scale is not valid: it must be one of SCALE_UNSPECIFIED, SCALE_"),
        ({"algorithm": {"knn": {}, "lda": {}}}, "both 'knn' and 'lda'"),
        ({"algorithm": "knn"}, "algorithm must be an object"),
        (
            {"algorithm": {"knn": {"k": 1.5}}},
            "knn.k is not valid: it must be a whole number of 32 bits, not 1.5",
        ),
        ({"data": {"labels": {"ints": [1, 2**63]}}}, "labels.ints is not valid"),
        ({"data": {"labels": {"strings": ["a", None]}}}, "labels.strings is not valid"),
        ({"data": {"labels": {"strings": [0, 1]}}}, "each item must be a string"),
        ({"data": {"labels": {"strings": "a"}}}, "it must be a list, not 'a'"),
        ({"name": ["a"]}, "name is not valid: it must be a string, not a list"),
        ({"validation": 10**400}, "validation is not valid"),
        ({"validation": True}, "validation is not valid"),
        ({"detach": "yes"}, "detach is not valid"),
        ({"text": {"columns": {"a": {"ngram": 2}}}}, "ngram"),
        ({"text": {"columns": {"a": []}}}, "must be an object"),
        ({"text": nested(60, lambda inner: {"columns": {"a": inner}})}, "deep"),
        ({"decide": {"costs": nested(60, lambda inner: {"a": inner})}}, "deep"),
        ({"data": {"features": {"matrix": {"values": "[1, 2, 3]"}}}}, "base64"),
    ],
)
def test_a_value_out_of_place_is_refused_with_its_path(document, words):
    with pytest.raises(InvalidInput) as refusal:
        read_message(document, TrainRequest())
    assert words in str(refusal.value)
