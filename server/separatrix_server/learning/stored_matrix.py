"""A dense or sparse matrix as some of a model's named arrays."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.model import Model
from separatrix_server.numerics.arrays import Array, Matrix, are_within, as_matrix


def store_rows(name: str, x: Matrix) -> dict[str, Array]:
    """A model's arrays for a matrix. Sparse rows take `name` for their values, and three more."""
    if isinstance(x, np.ndarray):
        return {name: x}
    sparse = csr_array(as_matrix(x))
    return {
        name: sparse.data,
        f"{name}_columns": sparse.indices,
        f"{name}_starts": sparse.indptr,
        f"{name}_shape": np.array(x.shape, np.int64),
    }


def stored_rows(name: str, arrays: Mapping[str, Array]) -> Matrix:
    if f"{name}_shape" not in arrays:
        return arrays[name]
    parts = arrays[name], arrays[f"{name}_columns"], arrays[f"{name}_starts"]
    return as_matrix(csr_array(parts, shape=tuple(arrays[f"{name}_shape"])))


def check_rows(name: str, model: Model, count: int, features: int) -> None:
    """Refuse a matrix of another shape, or one that would lead compiled code out of bounds."""
    if f"{name}_shape" not in model.arrays:
        model.expect(name, (count, features), np.float32, np.float64)
        return
    values = model.expect(name, (None,))
    columns = model.expect(f"{name}_columns", values.shape, np.int32)
    starts = model.expect(f"{name}_starts", (count + 1,), np.int32)
    if (
        model.expect(f"{name}_shape", (2,), np.int64).tolist() != [count, features]
        or (starts[0], starts[-1]) != (0, len(values))
        or (starts[1:] < starts[:-1]).any()
        or not are_within(columns, 0, features - 1)
    ):
        raise InvalidInput(f"the model's sparse array {name!r} points outside itself")
