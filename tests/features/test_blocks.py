"""A large request is encoded in blocks of bounded size."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from separatrix.table import Column
from separatrix_server.errors import InvalidInput
from separatrix_server.numerics.arrays import as_matrix, dense
from tests.features.frames import fit, mixed_table, table


def peak_bytes(task):
    task()  # compiles
    tracemalloc.start()
    try:
        task()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [3, 20, 150])
def test_blocks_give_the_features_and_counts_of_the_whole(size):
    encoder, rows = fit(mixed_table())[0], mixed_table(300, 1)
    whole = encoder.encode(rows)
    parts = [encoder.encode(rows[at : at + size], at) for at in range(0, 300, size)]
    assert_array_equal(np.vstack([dense(part.x) for part in parts]), dense(whole.x))
    assert sum(part.filled for part in parts) == whole.filled > 0
    assert sum(part.unseen for part in parts) == whole.unseen > 0


@pytest.mark.parametrize("before", [1, 20])
@pytest.mark.parametrize("named", [False, True])
def test_a_refusal_gives_the_callers_own_row(named, before):
    encoder = fit(table(a=[1.0, 2.0]) if named else as_matrix(np.eye(2, 1)))[0]
    numbers = np.array([[1.0]] * before + [[np.inf]])
    words = table(a=["1"] * before + ["heavy"])
    for rows in as_matrix(numbers), as_matrix(csr_array(numbers)), words:
        with pytest.raises(InvalidInput, match=f"^row {1000 + before}, column"):
            encoder.encode(rows, first_row=1000)


def test_a_slice_does_not_pay_for_the_whole_dictionary():
    names = tuple(f"u{index}" for index in range(200_000))
    rows = table(Column("user", "string", np.arange(len(names), dtype=np.int32), names, True))
    encoder = fit(rows[:20])[0]
    assert peak_bytes(lambda: encoder.encode(rows[-50:])) < 50_000


@pytest.mark.parametrize("sparse", [False, True])
def test_row_bytes_bounds_the_memory_of_a_table(sparse):
    essay = " ".join(f"{a}{b}" for a in "abcdefghijklmnop" for b in "abcdefghijklmnop")
    rows = table(user=[f"u{row // 2}" for row in range(1000)], essay=[essay] * 1000)
    encoder = fit(rows, takes=("sparse",) * sparse, characters=0)[0]
    peak = peak_bytes(lambda: encoder.encode(rows))
    assert peak < 1000 * encoder.row_bytes(rows) < 5 * peak


def test_row_bytes_knows_when_sparse_rows_become_dense():
    x = np.eye(500)
    rows = as_matrix(csr_array(x))
    assert fit(rows, scale="standard")[0].row_bytes(rows) < 100
    shifting = fit(as_matrix(x), scale="standard")[0]
    assert peak_bytes(lambda: shifting.encode(rows)) < 500 * shifting.row_bytes(rows)
