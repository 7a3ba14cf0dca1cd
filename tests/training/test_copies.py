"""Copies are told from rows that are equal by chance."""

import numpy as np
import pytest

from separatrix.table import Column
from separatrix.wire.lists import string_column
from separatrix_server.numerics.arrays import as_matrix
from separatrix_server.training.splits.copies import copy_groups

ORIGINAL = np.arange(400) % 100


def groups_of(x, y):
    return copy_groups(as_matrix(x * 1.0), y.astype(np.int32))


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.random((100, 1)),
        lambda random: np.c_[random.random(100), random.integers(2, size=100)],
        lambda random: random.integers(10, size=(100, 8)),
        lambda random: random.integers(2, size=(100, 30)),
        lambda random: np.where(random.random((100, 12)) < 0.3, np.nan, random.random((100, 12))),
    ],
)
def test_copies_are_found_in_any_kind_of_numbers(draw):
    x = draw(np.random.default_rng(0))
    assert groups_of(x[ORIGINAL], ORIGINAL % 2).tolist() == ORIGINAL.tolist()


def test_copies_of_a_text_are_found_and_a_lone_category_has_none():
    words = [f"{chr(97 + n % 10)}{chr(97 + n // 10)}" for n in ORIGINAL]
    texts = string_column("text", [f"please call me back about {word}" for word in words])
    assert copy_groups((texts,), ORIGINAL % 2).tolist() == ORIGINAL.tolist()
    assert copy_groups((string_column("kind", words),), ORIGINAL % 2) is None


def test_a_rare_class_that_was_oversampled_is_found():
    original = np.r_[np.arange(1000), np.arange(980) % 20]
    x = np.random.default_rng(0).normal(size=(1000, 4))
    assert groups_of(x[original], original < 20).tolist() == original.tolist()


@pytest.mark.parametrize("rows", [60, 1000, 10_000])
@pytest.mark.parametrize(("values", "columns"), [(2, 3), (2, 12), (10, 3), (10, 5), (30, 1)])
def test_coarse_columns_have_no_copies_even_as_indicators(rows, values, columns):
    x = np.random.default_rng(0).integers(values, size=(rows, columns))
    indicators = np.hstack([np.eye(values)[column] for column in x.T])
    assert groups_of(x, x.sum(1) % 2) is None
    assert groups_of(indicators, x.sum(1) % 2) is None


def test_equal_rows_with_labels_of_their_own_are_not_copies():
    random = np.random.default_rng(0)
    assert groups_of(random.random((100, 4))[ORIGINAL], random.integers(2, size=400)) is None


def test_a_row_that_many_share_is_a_common_case():
    x = np.random.default_rng(0).random((400, 4))
    x[:100] = 0
    assert groups_of(x, x[:, 0] > 0.5) is None


def test_a_vector_has_the_copies_that_its_numbers_have_as_a_matrix():
    x = np.random.default_rng(0).integers(10, size=(100, 8))[ORIGINAL]
    assert copy_groups((Column("v", "vector", x * 1.0),), ORIGINAL % 2).tolist() == [*ORIGINAL]
    assert copy_groups((Column("v", "vector", x[:, :4] % 2.0),), ORIGINAL % 2) is None
