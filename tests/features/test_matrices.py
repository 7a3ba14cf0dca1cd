import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from separatrix_server.errors import InvalidInput
from separatrix_server.features.spread import spread_note
from separatrix_server.numerics.arrays import as_matrix, dense
from tests.features.frames import fit, reloaded, table

SCALES = ["none", "standard", "minmax"]
FORMS = [np.asarray, csr_array]


def matrix(values, form=np.asarray, dtype=float):
    return as_matrix(form(np.array(values, dtype)))


def gappy(seed, rows=41):
    rng = np.random.default_rng(seed)
    x = rng.normal(3, [1, 10, 100, 0.1], (rows, 4)).astype(np.float32).astype(float)
    x[rng.random(x.shape) < [0, 0.3, 0.8, 0.45]] = 0
    x[rng.random(x.shape) < 0.1] = np.nan
    x[0, 0] = np.nan
    return x


def test_a_finite_matrix_passes_through_with_no_copy():
    x = matrix(np.ones((4000, 500)))
    fit(x[:1])  # compiling allocates
    tracemalloc.start()
    encoder, encoded, notes = fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert encoded is x and encoder.encode(x).x is x and notes == []
    assert peak < x.nbytes / 100
    assert (encoder.inputs, encoder.features, encoder.schema.columns) == (500, 500, ())


@pytest.mark.parametrize(
    ("scale", "form", "peer"),
    [
        ("standard", np.asarray, StandardScaler()),
        ("minmax", np.asarray, MinMaxScaler()),
        ("standard", csr_array, StandardScaler(with_mean=False)),
        ("minmax", csr_array, MaxAbsScaler()),
    ],
)
@pytest.mark.parametrize("rows", [40, 70_001])
def test_filling_and_scaling_agree_with_scikit_learn(scale, form, peer, rows):
    x = gappy(0, rows)
    encoder, encoded, _ = fit(matrix(x, form), scale=scale)
    expected = peer.fit_transform(SimpleImputer(strategy="median").fit_transform(x))
    expected = np.hstack([expected, MissingIndicator().fit_transform(x)])
    assert isinstance(encoded, csr_array) == (form is csr_array)
    assert_allclose(dense(encoded), expected, atol=1e-10)
    assert encoder.encode(matrix(x, form)).filled == np.isnan(x).sum()


@given(st.integers(0, 999), st.sampled_from(SCALES), st.sampled_from(FORMS))
def test_weight_n_is_n_copies(seed, scale, form):
    x = gappy(seed, 12)
    copies = np.random.default_rng(seed).integers(0, 4, len(x))
    copies[0] = 1
    expected = fit(matrix(x.repeat(copies, axis=0), form), scale=scale)[0].encode(matrix(x)).x
    for unit in 1, 0.1:
        assert_allclose(
            dense(fit(matrix(x, form), copies * unit, scale=scale)[1]), expected, 0, 1e-9
        )


@pytest.mark.parametrize("scale", ["standard", "minmax"])
@pytest.mark.parametrize("form", FORMS)
def test_a_constant_column_has_no_effect(scale, form):
    encoder, encoded, _ = fit(matrix([[0.1]] * 6 + [[5]], form), [1] * 6 + [0], scale=scale)
    assert not dense(encoded).any()
    assert encoder.encode(matrix([[0.2]])).x.item() == 0


@pytest.mark.parametrize(
    "pair", [(1e9, 1e9 + 1), (1e15, 1e15 + 2), (1e-200, 3e-200), (-1e200, 1e200), (0, 1.7e308)]
)
def test_scaling_survives_any_units(pair):
    x = matrix([[value] for value in pair * 3])
    assert_allclose(fit(x, scale="standard")[1].ravel(), [-1, 1] * 3, rtol=1e-12)
    assert_allclose(fit(x, scale="minmax")[1].ravel(), [0, 1] * 3, rtol=1e-12)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_has_the_same_features_in_any_batch_type_or_form(scale, form, dtype):
    x = gappy(1, 20)
    encoder, encoded, _ = fit(matrix(x, form, dtype), scale=scale)
    for model in encoder, reloaded(encoder):
        for query in matrix(x), matrix(x, dtype=np.float32), matrix(x, csr_array):
            assert_array_equal(dense(model.encode(query).x), dense(encoded))
            alone = [dense(model.encode(as_matrix(query[[row]])).x) for row in range(len(x))]
            assert_array_equal(np.vstack(alone), dense(encoded))


def test_float32_rows_are_scaled_without_doubling_their_size():
    assert fit(matrix([[1], [2]], dtype=np.float32), scale="standard")[1].dtype == np.float32


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("value", "problem"), [(np.nan, "missing"), (-np.inf, "infinite")])
def test_a_model_trained_without_gaps_refuses_them(scale, form, value, problem):
    encoder = reloaded(fit(matrix([[1, 2], [3, 2]], form), scale=scale)[0])
    with pytest.raises(InvalidInput, match=f"row 2, column 1 .*{problem}"):
        encoder.encode(matrix([[1, 2], [0, 0], [3, value]], form))


def test_infinity_is_refused_at_training_wherever_it_is():
    x = np.zeros((100_000, 6))
    x[5, 0], x[99_998, 4] = np.nan, np.inf
    with pytest.raises(InvalidInput, match=r"row 99998, column 4 .*infinite"):
        fit(matrix(x))


def test_a_value_that_scaling_would_overflow_is_refused():
    encoder, _, _ = fit(matrix([[0], [1e-9]]), scale="standard")
    with pytest.raises(InvalidInput, match=r"1e\+308 is too large"):
        encoder.encode(matrix([[1e308]]))


def test_the_wrong_width_is_refused():
    with pytest.raises(InvalidInput, match="have 3 columns, but the model takes 2"):
        fit(matrix([[1, 2]]))[0].encode(matrix([[1, 2, 3]]))


def test_a_table_of_numbers_is_taken_in_order():
    encoder, _, _ = fit(matrix([[1, 2]]))
    assert encoder.encode(table(b=[5.0], a=["6"])).x.tolist() == [[5, 6]]
    with pytest.raises(InvalidInput, match=r"column 'a' .*'oak' is not a number"):
        encoder.encode(table(b=[5.0], a=["oak"]))


def test_a_million_sparse_columns_stay_sparse():
    x = as_matrix(csr_array(([2, np.nan, 4], ([0, 1, 299], [7, 7, 999_999])), (300, 10**6)))
    encoded = fit(x, scale="minmax")[1]
    assert encoded.data.tolist() == [1, 0, 1, 1] and encoded.indices[2] == 10**6
    assert np.isnan(x.data[1])


def test_centring_refuses_to_spread_out_a_vast_sparse_batch():
    encoder, _, _ = fit(matrix(np.eye(2, 10_000)), scale="standard")
    with pytest.raises(InvalidInput, match="send at most 26,843"):
        encoder.encode(as_matrix(csr_array((10**6, 10_000))))


@pytest.mark.parametrize(
    "options",
    [{"scale": "z"}, {"ngrams": 6}, {"max_terms": 0}, {"columns": {"a": "word"}}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InvalidInput, match="must be"):
        fit(matrix(np.eye(2)), **options)


def test_there_must_be_something_to_learn_from():
    with pytest.raises(InvalidInput, match="no rows"):
        fit(matrix(np.zeros((0, 2))))
    with pytest.raises(InvalidInput, match="weight 0"):
        fit(matrix([[1]]), [0])
    with pytest.raises(InvalidInput, match="have no names"):
        fit(matrix([[1]]), columns={"a": "text"})


@pytest.mark.parametrize("form", FORMS)
def test_very_different_spreads_point_to_scale(form):
    def note(spreads, **options):
        x = np.random.default_rng(0).normal(0.1, spreads, (5000, len(spreads)))
        encoder, encoded, _ = fit(matrix(x, form), **options)
        return spread_note(encoded, encoder.schema)

    assert "Column 2 varies" in note([1, 900, 1000, 0]) and "column 0," in note([1, 900, 1000])
    assert note([1, 900, 1000], scale="standard") is None
    assert note([1, 3, 0]) is None
    assert note([0.01] * 4 + [5] * 60) is None
