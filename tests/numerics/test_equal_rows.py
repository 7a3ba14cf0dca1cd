import numpy as np
import pytest
from scipy import sparse

from separatrix_server.numerics import equal_rows
from separatrix_server.numerics.arrays import as_matrix, read_only

containers = pytest.mark.parametrize("container", [np.array, sparse.csr_array])
X = np.array([[1, 0], [1, -0.0], [0, 1], [1, 0], [0, 1], [-1, 0]])
Y = read_only(np.array([0, 0, 0, 1, 0, 0], np.int32))


@containers
def test_rows_are_equal_if_their_values_and_labels_are(container):
    assert equal_rows.first_equal_row(as_matrix(container(X)), Y).tolist() == [0, 0, 2, 3, 2, 5]


@containers
def test_a_collision_of_hashes_joins_no_different_rows(container, monkeypatch):
    monkeypatch.setattr(equal_rows, "first_equal", lambda hashes: np.zeros(len(hashes), np.int64))
    assert equal_rows.first_equal_row(as_matrix(container(X)), Y).tolist() == [0, 0, 2, 3, 4, 5]
