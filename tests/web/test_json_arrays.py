"""The compiled reader of arrays of numbers, beside Python's own; and long lists in replies."""

import json
import random
from base64 import b64encode
from decimal import Decimal, localcontext

import numpy as np
import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st

from separatrix.v1.data_pb2 import Matrix
from separatrix.v1.prediction_pb2 import PredictResponse
from separatrix_server.app.budget import Budget, Caller
from separatrix_server.errors import InvalidInput, OverLimit
from separatrix_server.numerics.decimals import DECLINED, read_array
from separatrix_server.web.json.arrays import Place
from separatrix_server.web.json.messages import message_document, read_message
from separatrix_server.web.json.text import read_json, write_json

X = np.random.default_rng(0).normal(size=(500, 8))


def is_read(text):
    """Whether it was. If so, every bit is as Python reads it."""
    values = np.empty(len(text))
    codes = np.frombuffer(f" : {text}".encode(), np.uint8)
    end, count, rows = read_array(codes, 0, values.view(np.uint64))
    if end == DECLINED:
        return False
    expected = np.array(json.loads(codes[2:end].tobytes()), float)
    assert expected.shape == ((rows, count // rows) if rows else (count,)), text
    assert values[:count].tobytes() == expected.tobytes(), text
    return True


def test_numbers_as_programs_write_them_are_read_exactly():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=20_000) * 10.0 ** rng.integers(-300, 300, 20_000)).tolist()
    assert is_read(json.dumps([value for value in values if not 1e15 < abs(value) < 1e24]))
    for form in ("%.18e", "%.3f", "%.17G", "%d"):
        assert is_read(f"[{','.join(form % value for value in X.ravel() * 1000)}]")
    assert is_read(json.dumps(X.tolist(), indent="\t"))
    assert is_read("[null, -0, -0.0, -0e1, 0e999, 0.5, 1E+2, 0.000000000000000000000012345]")


def test_numbers_beside_a_tie_are_rounded_correctly_or_declined():
    rng, read = random.Random(0), 0
    for _ in range(3000):
        low = rng.uniform(1, 2) * 2.0 ** rng.choice([rng.randint(-1070, 1022), rng.randint(48, 64)])
        with localcontext(prec=rng.choice([17, 18, 19])):
            read += is_read(f"[{(Decimal(low) + Decimal(np.nextafter(low, np.inf))) / 2}]")
    assert read > 1000
    assert not any(map(is_read, ["[9007199254740993]", "[1e309]", "[5e-324]", f"[{2**64 + 1}]"]))
    assert not is_read(f"[0.{2**64 + 1}]") and not is_read(f"[1e{2**64 + 1}]")


@settings(max_examples=500)
@given(st.integers(0, 40), st.integers(0, 2), st.text('[],-+.eE019 n"\0é', max_size=2))
def test_nothing_is_read_that_is_not_json(at, cut, noise):
    text = "[[-10.25e-3, null, 0], [1.123456789,2,3]]"
    assert is_read(text[:at] + noise + text[at + cut :]) or noise or cut


def read(text, message_bytes=2**26):
    place = Place("rows", lambda document: [document])
    return read_json(text.encode(), Caller(Budget(2**30, 1)), message_bytes, place)


def test_only_the_list_at_the_place_becomes_an_array():
    rows = X.tolist()
    others = {"inner": {"rows": rows}, 'a"rows': rows, "text": json.dumps({"rows": rows})}
    assert read(json.dumps(others)) == others
    document = read(json.dumps(others | {"rows": rows}))
    assert document.pop("rows").tobytes() == X.tobytes() and document == others


def test_a_text_with_an_array_is_refused_as_any_other():
    text = json.dumps({"rows": X.tolist()})
    with pytest.raises(InvalidInput, match=f"column {len(text) + 1}"):
        read(text + "x")
    with pytest.raises(InvalidInput, match="duplicate key"):
        read(f"{text[:-1]}, {text[1:]}")
    with pytest.raises(OverLimit):
        read(text, message_bytes=8 * (X.size + len(X)))


def test_long_lists_and_bytes_are_written_and_read_whole():
    reply = PredictResponse(scores=[np.nan, *range(20_000)], row_versions=range(2**14), name="m")
    matrix = Matrix(values=random.Random(0).randbytes(400_001))
    for message in (reply, matrix):
        assert json.loads(write_json(message_document(message))) == json_format.MessageToDict(
            message
        )
    assert read_message({"values": b64encode(matrix.values).decode()}, Matrix()) == matrix
    assert read_message({"scores": [*range(20_000)]}, PredictResponse()).scores == reply.scores[1:]
