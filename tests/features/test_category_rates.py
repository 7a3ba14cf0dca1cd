import numpy as np
import pytest

from separatrix.table import Table
from separatrix.wire.lists import string_column
from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import EncodingOptions, Labels
from separatrix_server.features.factory import fit_encoder, restore_encoder
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.solvers.holdout import stopping_split

RANDOM = np.random.default_rng(0)
CODES = np.r_[RANDOM.integers(100, size=900), [100] * 100]  # the last is very common
Y = RANDOM.integers(2, size=1000).astype(np.int32)


def table(codes):
    return Table((string_column("shop", [f"s{code}" for code in codes]),))


def encoded(codes, y, splitter=None, weight=None):
    labels = Labels(y, tuple(map(str, range(y.max() + 1))), splitter or Splitter(y))
    options = EncodingOptions(columns={"shop": "category"}, takes=("categories",))
    return fit_encoder(table(codes), weight, options, labels)[:2]


def swapped(first, second):
    """The labels with two exchanged, which keeps the overall shares."""
    y = Y.copy()
    y[[first, second]] = y[[second, first]]
    return y


def test_few_values_stay_indicators():
    assert encoded(np.arange(1000) % 16, Y)[1].sum(0).tolist().count(62) == 8


def test_a_new_row_gets_the_smoothed_rate_of_all_the_training_rows():
    encoder, _ = encoded(CODES, Y)
    assert encoder.schema.feature_names() == ["shop frequency rank", "shop rate of 1"]
    found, own = encoder.encode(table([7, 100, "never seen"])), Y[CODES == 7]
    rate = (own.sum() + 10 * Y.mean()) / (len(own) + 10)
    np.testing.assert_allclose(found.x[:, 1], [rate, Y.mean(), Y.mean()], rtol=1e-6)
    assert found.x[1, 0] == 1 < found.x[0, 0] < found.x[2, 0] and found.unseen == 1


def test_no_training_row_sees_its_own_label():
    splitter, other = Splitter(Y), {label: np.flatnonzero(label != Y)[-1] for label in (0, 1)}
    x = encoded(CODES, Y, splitter)[1]
    for row in [*range(20), 900]:
        changed = encoded(CODES, swapped(row, other[Y[row]]), splitter)[1]
        np.testing.assert_equal(changed[row], x[row])


def test_a_class_weight_does_not_give_a_lone_rows_label_away():
    x = encoded(np.arange(1000), Y, weight=np.where(Y, 9.0, 1.0))[1]
    assert len(np.unique(x, axis=0)) == 1


def test_no_training_row_sees_the_labels_that_stop_boosting():
    splitter = Splitter(Y)
    held, y = stopping_split(splitter).held, Y.copy()
    y[held] = y[held[::-1]]
    assert (y != Y).any()
    np.testing.assert_equal(encoded(CODES, y, splitter)[1], encoded(CODES, Y, splitter)[1])


def test_a_row_sees_no_label_of_its_group_and_none_that_is_later():
    assert len(np.unique(encoded(CODES, Y, Splitter(Y, grouping=CODES))[1][:, 1])) == 1
    splitter, y = Splitter(Y, times=np.arange(1000.0)), np.r_[Y[:500], Y[:499:-1]]
    before, after = (encoded(CODES, labels, splitter)[1] for labels in (Y, y))
    np.testing.assert_equal(before[:501], after[:501])
    assert (before != after).any()


@pytest.mark.parametrize(("classes", "most"), [(3, 4), (11, 9), (100, 21), (1000, 31)])
def test_many_classes_are_told_apart_by_few_features(classes, most):
    codes = np.arange(5000) % 1000
    encoder, _ = encoded(codes, (codes % classes).astype(np.int32))
    assert encoder.features <= most
    assert len(np.unique(encoder.encode(table(range(1000))).x, axis=0)) == classes


def test_a_row_alone_or_after_storing_has_the_same_features():
    encoder, _ = encoded(CODES, Y)
    restored, codes = restore_encoder(*encoder.state()), [*range(95, 125), ""]
    alone = [restored.encode(table([code])).x[0] for code in codes]
    np.testing.assert_equal(alone, encoder.encode(table(codes)).x)


@pytest.mark.parametrize("damage", [lambda a: a[:-1], lambda a: a * np.float32("nan")])
def test_a_damaged_table_of_rates_is_refused(damage):
    settings, arrays = encoded(CODES, Y)[0].state()
    with pytest.raises(InvalidInput, match="table"):
        restore_encoder(settings, arrays | {"0.table": damage(arrays["0.table"])})
