import pickle

import numpy as np
import pytest

from separatrix_server.learning import chunks
from tests.learning.fits import fit
from tests.learning.synthetic import blobs


class CopyingExecutor:
    """Hands tasks over as another machine would get them."""

    width = 3

    def __init__(self):
        self.sizes = []

    def map(self, task, items):
        for item in items:
            self.sizes.append(item.x.size)
            yield pickle.loads(pickle.dumps(task))(item)


@pytest.mark.parametrize(
    "name",
    ["nearest_centroid", "naive_bayes", "lda", "linear_regression", "logistic", "ordinal_logistic"],
)
def test_large_data_goes_to_the_executor_in_bounded_chunks(name, monkeypatch):
    x, y = blobs(2000, 10, 3)
    whole = fit(name, x, y).model
    monkeypatch.setattr(chunks, "_MOST_NUMBERS", 3000)
    executor = CopyingExecutor()
    sent, threaded = fit(name, x, y, executor=executor).model, fit(name, x, y).model
    assert sum(executor.sizes) >= x.size
    assert max(executor.sizes) <= 3000
    for key, array in sent.arrays.items():
        np.testing.assert_array_equal(array, threaded.arrays[key])
    np.testing.assert_allclose(sent.decide(x).scores, whole.decide(x).scores, atol=1e-3)
