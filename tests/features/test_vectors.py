"""A list of numbers of one length is that many features."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from separatrix import InvalidArgument
from separatrix.table import Column
from separatrix_server.errors import InvalidInput
from separatrix_server.numerics.arrays import dense
from tests.features.frames import column, fit, named_features, reloaded, table

X = np.random.default_rng(0).normal(size=(80, 5))
Y = X[:, 0] + X[:, 3] > 0
SOURCES = {
    "records": [{"point": row} for row in X.tolist()],
    "frame": pd.DataFrame({"point": list(X)}),
    "text": {"point": [json.dumps(row) for row in X.tolist()]},
}


@pytest.mark.parametrize("source", SOURCES)
def test_lists_from_any_source_give_the_answers_of_their_matrix(client, name, source):
    matrix = client.train(f"{name}-matrix", X, Y, scale="standard")
    model = client.train(name, SOURCES[source], Y, scale="standard")
    assert [(c.type, c.features, c.length) for c in model.columns] == [("vector", 5, 5)]
    assert list(model.feature_weights())[:2] == ["point[0]", "point[1]"]
    for rows in SOURCES.values():
        assert_allclose(client.predict_proba(name, rows), client.predict_proba(matrix, X), 1e-6)


def test_a_list_of_another_length_is_refused_by_its_row(client, name):
    client.train(name, SOURCES["records"], Y)
    for good in 0, 2, 30:
        with pytest.raises(InvalidArgument, match=f"row {good}, column 'point'.* has 2 numbers"):
            client.predict(name, [*SOURCES["records"][:good], {"point": [1, 2]}])
    with pytest.raises(InvalidArgument, match=r"row 80, column 'point'.* has 2 numbers"):
        client.train(name, [*SOURCES["records"], {"point": [1, 2]}], [*Y, True])


def test_a_missing_vector_is_the_mean_and_one_flag():
    encoder = reloaded(fit(table(p=["[1, 2]", None, "[3, 6]", "[8, 1]"]))[0])
    assert named_features(encoder, table(p=[None])) == {"p[0]": 4, "p[1]": 3, "p is missing": 1}
    assert encoder.encode(table(p=["[null, null]", "[]", "[1, null]"])).filled == 3


@pytest.mark.parametrize("takes", [(), ("sparse",), ("gaps",)])
def test_a_vector_has_the_same_bits_alone_and_in_a_batch(takes):
    values = np.where(X > 1.5, np.nan, X.round())
    kinds = column("kind", [f"k{row // 2}" for row in range(len(X))])
    rows = table(kinds, Column("point", "vector", values), mass=X[:, 0].tolist())
    encoder, x, _ = fit(rows, takes=takes)
    alone = [dense(reloaded(encoder).encode(rows[at : at + 4]).x) for at in range(0, len(X), 4)]
    assert_array_equal(np.vstack(alone), dense(x))
    assert isinstance(x, np.ndarray) == ("sparse" not in takes)


def test_a_lone_vector_column_is_not_copied():
    assert np.shares_memory(fit(table(Column("point", "vector", X)))[1], X)


@pytest.mark.parametrize(
    ("rows", "word", "problem"),
    [
        (table(Column("p", "vector", X)), "number", r"the vector \[.* is not a number"),
        (table(p=[1.0, 2.0]), "vector", "holds no list"),
        (table(p=["[1, 2]", "[1, inf]"]), "vector", r"row 1, column 'p'.*infinite"),
        (table(p=["[1, 2]", "oak"]), "vector", "'oak' is not a list of 2 numbers"),
    ],
)
def test_what_is_not_of_the_given_type_is_refused(rows, word, problem):
    with pytest.raises(InvalidInput, match=problem):
        fit(rows, columns={"p": word})


def test_lists_can_be_categories_on_request():
    rows = table(Column("p", "vector", np.array([[0.0, 1], [0.5, 1]])))
    assert fit(rows, columns={"p": "category"})[1].sum(axis=0).tolist() == [1, 1]
