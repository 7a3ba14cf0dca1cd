import numpy as np
import pytest
from scipy import sparse

from separatrix_server.numerics.arrays import as_matrix, dense
from separatrix_server.numerics.columns import drop_empty_columns, far_shift, shifted, widen


@pytest.mark.parametrize("threshold", [0.0, 0.8, 1e9])
def test_only_columns_above_the_threshold_or_asked_for_remain(threshold):
    random = np.random.default_rng(0)
    full = random.normal(size=(20, 5000)) * (random.random((20, 5000)) < 0.01)
    weight = random.uniform(0.5, 2, 20)
    x, kept = drop_empty_columns(as_matrix(sparse.csr_array(full)), weight, threshold, [7])
    wanted = (weight @ np.abs(full) > threshold) | (np.arange(5000) == 7)
    np.testing.assert_array_equal(kept, np.flatnonzero(wanted))
    np.testing.assert_array_equal(widen(dense(x), kept, 5000), full * wanted)


def test_a_matrix_of_zeros_keeps_one_column():
    x, kept = drop_empty_columns(as_matrix(sparse.csr_array((3, 5000))))
    assert (x.shape, kept.tolist()) == ((3, 1), [0])


@pytest.mark.parametrize(("container", "gappy"), [(np.array, 1e9), (sparse.csr_array, 0)])
def test_far_columns_move_unless_that_would_fill_sparse_rows(container, gappy):
    full = np.array([[1e9, 1e9, 1], [1e9 + 1, 0, 2]])
    x = as_matrix(container(full))
    shift = far_shift(x, full[0], np.full(3, 100))
    assert shift.tolist() == [1e9, gappy, 0]
    np.testing.assert_array_equal(dense(shifted(x, shift)), full - shift)
    assert shifted(x, np.zeros(3)) is x


@pytest.mark.parametrize(
    ("places", "expected"),
    [([0, 1], [[5, 7]]), ([1, 0], [[7, 5]]), ([2, 0], [[7, -1, 5]])],
)
def test_widening_puts_columns_at_their_places_in_any_order(places, expected):
    wide = widen(np.array([[5.0, 7.0]]), np.array(places), len(expected[0]), -1)
    assert wide.tolist() == expected
