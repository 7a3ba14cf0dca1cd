import numpy as np
import pytest
from scipy import sparse

from separatrix_server.numerics.arrays import are_within, as_matrix, dense, row_slice, stacked


@pytest.mark.parametrize("rows", [slice(0, 30), slice(0, 1), slice(7, 19), slice(25, 40)])
def test_a_slice_of_sparse_rows_shares_their_values_and_leaves_them_whole(rows):
    values = np.random.default_rng(0).poisson(0.7, (30, 9)).astype(float)
    x = as_matrix(sparse.csr_array(values))
    part = row_slice(x, rows)
    np.testing.assert_array_equal(part.toarray(), values[rows])
    np.testing.assert_array_equal(x.toarray(), values)
    assert np.shares_memory(part.data, x.data)
    assert not any(array.flags.writeable for array in (part.data, part.indices, part.indptr))


@pytest.mark.parametrize("first", [np.array, sparse.csr_array])
@pytest.mark.parametrize("second", [np.array, sparse.csr_array])
def test_stacked_rows_are_held_as_the_first_matrix_is(first, second):
    values = np.random.default_rng(0).poisson(0.7, (30, 9)).astype(float)
    x = stacked(as_matrix(first(values[:7])), as_matrix(second(values[7:])))
    assert sparse.issparse(x) == (first is sparse.csr_array)
    np.testing.assert_array_equal(dense(x), values)


def test_a_range_includes_its_ends_and_no_nan():
    cases = [], [0, 2], [-1, 2], [0, 3], [1, np.nan]
    assert [are_within(np.array(case), 0, 2) for case in cases] == [True, True, False, False, False]
