"""What an encoding tells the learner of its features."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from separatrix_server.learning.schema import Schema
from separatrix_server.numerics.arrays import as_matrix, dense
from tests.features.frames import fit, reloaded, table

ROWS = table(
    id=["a", "b", "c"],
    mass=[1.0, None, 5.0],
    skipped=[1.0, 2.0, 3.0],
    tree=["oak", None, "elm"],
    size=[10.0, 20.0, 50.0],
    remark=["tall", "tall", "old"],
)
OPTIONS = {
    "columns": {"id": "ignore", "skipped": "ignore", "remark": "text"},
    "scale": "minmax",
    "characters": 0,
}


def test_each_feature_is_traced_to_its_column():
    encoder, x, _ = fit(ROWS, **OPTIONS)
    for schema in encoder.schema, reloaded(encoder).schema:
        places = [schema.column_of(feature) for feature in range(x.shape[1])]
        assert places == [1, 1, 3, 3, 3, 4, 5, 5]
        kinds = [schema.columns[at].kind for at in places]
        assert kinds == ["number", "number", *["indicator"] * 3, "number", "term", "term"]
        names = [schema.feature_name(feature) for feature in range(x.shape[1])]
        assert names == schema.feature_names()
        assert names[:6] == [
            "mass",
            "mass is missing",
            "tree is missing",
            "tree=elm",
            "tree=oak",
            "size",
        ]
        shift, factor = schema.scaling_of(5)
        assert dense(x)[:, 5] / factor + shift == pytest.approx([10, 20, 50])
        assert schema.scaling_of(1) == schema.scaling_of(2) == (0, 1)


def test_gaps_are_those_of_training():
    encoder = fit(ROWS, **OPTIONS)[0]
    for schema in encoder.schema, reloaded(encoder).schema:
        assert (list(schema.gaps), schema.flags) == ([0, 2], {1: 1})


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_the_flags_of_a_matrix_follow_its_columns(form):
    encoder = fit(as_matrix(form(np.array([[1, np.nan, 0], [2, 3, 0]]))))[0]
    for schema in encoder.schema, reloaded(encoder).schema:
        assert list(schema.gaps) == [1]
        assert [schema.column_of(feature) for feature in range(4)] == [0, 1, 2, 1]
        assert schema.feature_names() == ["x0", "x1", "x2", "x1 is missing"]
    assert not fit(as_matrix(form(np.eye(3))), scale="standard")[0].schema.gaps


def test_the_default_describes_a_plain_matrix_of_any_width():
    schema, last = Schema(), 10**9
    assert (schema.column_of(last), schema.type_of(last)) == (last, "number")
    assert (schema.feature_name(7), schema.scaling_of(7)) == ("column 7", (0, 1))
