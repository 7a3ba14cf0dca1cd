import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from separatrix.v1.data_pb2 import Examples, Labels
from separatrix.wire.errors import WireError
from separatrix.wire.examples import to_examples
from separatrix.wire.features import decode_features
from separatrix.wire.frames import to_table
from separatrix.wire.labels import decode_labels, encode_labels

KINDS = [st.integers(-(2**63), 2**63 - 1), st.booleans(), st.text(), st.floats(-1e9, 1e9)]


def sent(examples, part=slice(0, None)):
    message = Examples()
    examples.write(message, part)
    return message


def typed(labels):
    return [(type(label), label) for label in labels]


@given(st.one_of([st.lists(kind, min_size=1) for kind in KINDS]))
def test_labels_come_back_with_their_type(labels):
    in_request = sent(to_examples(np.ones((len(labels), 1)), labels)).labels
    for message in (encode_labels(labels), in_request):
        assert typed(decode_labels(message).tolist()) == typed(labels)


@pytest.mark.parametrize(
    "container", [np.array, pd.Series, pd.Categorical, pd.array, pl.Series, pa.array]
)
@pytest.mark.parametrize("labels", [["07", "7"], [False, True], [2**53, 2**53 + 1], [0.5, 1.0]])
def test_no_container_coerces_labels(container, labels):
    message = sent(to_examples([[0], [1]], container(labels))).labels
    assert typed(decode_labels(message).tolist()) == typed(labels)


def test_a_whole_float_does_not_round_the_integers_beside_it():
    assert encode_labels([1.0, 2**53 + 1]).ints == [1, 2**53 + 1]


@pytest.mark.parametrize(
    ("y", "complaint"),
    [
        ([1, "1"], "row 0 is 1 and row 1 is '1'"),
        ([True, 1], "mixes types"),
        (pd.Series([1, True], dtype=object), "mixes types"),
        (["a", None], "row 1 of y is missing"),
        (["a", np.nan], "row 1 of y is missing"),
        (pd.Series(["a", None]), "row 1 of y is missing"),
        (pd.array([1, None]), "row 1 of y is missing"),
        (np.ma.array([1, 2], mask=[0, 1]), "row 1 of y is missing"),
        ([1, np.nan], "row 1 of y is nan"),
        ([1, 2**63], "row 1 of y does not fit"),
        (np.array([1, 2**63], "u8"), "row 1 of y does not fit"),
        ([b"a", b"b"], "row 0 of y is a bytes"),
        ([[1, 2], [3, 4]], r"shape \(2, 2\)"),
        ([1], "X has 2 rows, but y has 1"),
        (None, "y is missing"),
        ("kind", "no named columns"),
    ],
)
def test_bad_labels_are_refused(y, complaint):
    with pytest.raises(WireError, match=complaint):
        to_examples([[0], [1]], y)


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        (Labels(ints=[1], strings=["a"]), "ints and strings"),
        (Labels(ints=[1], codes=b"\1\0\0\0"), "row 0 of the labels has code 1"),
        (Labels(ints=[1], codes=b"\xff" * 4), "code -1"),
        (Labels(codes=bytes(4)), "there are 0 values"),
        (Labels(ints=[1], codes=bytes(3)), "3 bytes"),
        (Labels(numbers=[0, np.inf]), "row 1"),
    ],
)
def test_a_bad_message_is_refused(message, complaint):
    with pytest.raises(WireError, match=complaint):
        decode_labels(message)


def test_a_chunk_names_each_of_its_own_labels_once():
    labels = sent(to_examples(np.ones((6, 1)), list("aabbcb")), slice(2, 6)).labels
    assert labels.strings == ["b", "c"]
    assert decode_labels(labels).tolist() == list("bbcb")


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table, to_table])
def test_named_labels_and_weights_are_no_features(container):
    X = container({"x": [1, 2], "Kind ": [True, False], "w": [3, 4]})
    message = sent(to_examples(X, "kind", "w"))
    assert [column.name for column in decode_features(message.features).columns] == ["x"]
    assert (message.labels.bools, message.weights) == ([True, False], [3, 4])


def test_only_an_ordered_categorical_supplies_the_classes():
    order, y = ["cold", "warm", "hot"], ["hot", "cold"]
    ordered = pd.Series(pd.Categorical(y, order, ordered=True))
    for labels in (
        ordered,
        pa.chunked_array([pa.array(ordered)]),
        pl.Series(y, dtype=pl.Enum(order)),
    ):
        assert to_examples([[0], [1]], labels).classes == order
    assert to_examples([[0], [1]], pd.Categorical(y, order)).classes is None


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan], ["a", "b"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(WireError, match="sample_weight"):
        to_examples([[0], [1]], [0, 1], weights)
