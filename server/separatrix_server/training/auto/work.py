"""How much work a member of boosted trees is, from counts and not from the clock.

Small trees cost a pass over the rows, much as any other member does. Large ones cost far more on
few rows of many features, since each split searches every bin of every feature.
"""

import numpy as np
from scipy.sparse import coo_array

from separatrix_server.learning.model import Model
from separatrix_server.learning.models.trees import TreesModel
from separatrix_server.numerics.arrays import Matrix

# The bins that a member's folds may search: so many, and so many more for each row. A bin takes one
# to four nanoseconds. Round figures, past which a member took longer than all the others together.
_BINS_AT_LEAST, _BINS_FOR_A_ROW = 4e8, 1.5e5
_SAMPLED_VALUES, _MOST_BINS = 2**17, 255


def _bins(x: Matrix) -> int:
    """Roughly how many bins the features have in all."""
    sample = coo_array(x[:: 1 + x.size // _SAMPLED_VALUES])
    distinct = np.unique(sample.col + 1j * np.nan_to_num(sample.data))
    return int(np.minimum(1 + np.bincount(distinct.real.astype(np.int64)), _MOST_BINS).sum())


def is_too_slow(first: Model, x: Matrix, folds: int) -> bool:
    """Whether so many more folds like the first are more work than these rows warrant."""
    if not (isinstance(first, TreesModel) and first.settings["rule"] == "softmax"):
        return False
    work = folds * len(first.trees.splits) * _bins(x)
    return bool(work > _BINS_AT_LEAST + _BINS_FOR_A_ROW * x.shape[0])
