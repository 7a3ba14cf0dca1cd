"""`auto` measures a member's work by its trees, and not by the clock."""

import numpy as np

from separatrix_server.training.auto.work import is_too_slow
from tests.learning.fits import fit, matrix


def test_only_large_trees_on_few_rows_of_many_features_are_too_slow():
    x = matrix(np.random.default_rng(0).normal(size=(400, 200)))
    y, params = np.arange(400) % 2, {"rounds": 20, "min_samples_leaf": 2, "learning_rate": 0.01}
    small, large = (
        fit("gradient_boosting", x, y, params | {"max_leaves": leaves}).model for leaves in (4, 128)
    )
    assert is_too_slow(large, x, folds=20) and not is_too_slow(small, x, folds=20)
    assert not is_too_slow(large, matrix(x.round()), folds=20)  # far fewer bins
