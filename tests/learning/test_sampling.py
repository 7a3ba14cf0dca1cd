import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from separatrix_server.learning.sampling import folds, holdout

labels = st.lists(st.integers(0, 5), min_size=1, max_size=80).map(np.array)


@given(labels, st.floats(0.01, 0.99), st.integers(0, 9))
def test_a_holdout_takes_its_share_of_each_class_and_leaves_each_a_row(y, share, seed):
    train, held = holdout(y, share, seed, stratify=True)
    assert sorted([*train, *held]) == list(range(len(y)))
    assert (list(train), list(held)) == (sorted(train), sorted(held))
    assert set(y[train]) == set(y)
    assert (len(held) > 0) == (len(y) > len(set(y)))
    assert (
        np.abs(np.bincount(y[held], minlength=6) - share * np.bincount(y, minlength=6)).max() <= 1
    )


def test_many_small_classes_still_give_up_their_share():
    assert len(holdout(np.arange(400) // 4, 0.1, 0, stratify=True)[1]) == 40


def test_numbers_are_split_as_one_group_by_the_seed():
    y = np.linspace(0, 1, 50)
    first, again, other = (list(holdout(y, 0.2, seed, stratify=False)[1]) for seed in (1, 1, 2))
    assert len(first) == 10
    assert first == again != other


@given(labels, st.integers(2, 7), st.booleans())
def test_folds_hold_every_row_once_and_are_even(y, count, stratify):
    parts = folds(y, count, 0, stratify)
    assert sorted(np.concatenate([held for _, held in parts])) == list(range(len(y)))
    assert all(sorted([*train, *held]) == list(range(len(y))) for train, held in parts)
    counts = np.array([np.bincount(y[held], minlength=6) for _, held in parts])
    assert np.ptp(counts.sum(1)) <= 1
    assert not stratify or np.ptp(counts, axis=0).max() <= 1
