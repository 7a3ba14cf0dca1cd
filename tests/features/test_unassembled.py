"""A large table is binned from its columns, and must give what its matrix would."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from separatrix.table import Table
from separatrix.wire.frames import to_table
from separatrix_server.features import table_encoder
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.learning.driver import drive
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.unassembled import Unassembled
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.training.picture_sample import take_sample
from separatrix_server.training.preparation import prepare
from separatrix_server.training.recipe import make_recipe
from separatrix_server.training.splits.copies import copy_groups
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import Targets

ROWS = 7000
RECIPE = make_recipe("gradient_boosting", {"rounds": 3}, EncodingOptions(), seed=0)


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(table_encoder, "_MOST_ASSEMBLED", 1 << 18)
    random = np.random.default_rng(0)
    columns = {
        "few": random.choice(["a", "b", "c", None], ROWS).tolist(),
        "number": np.where(random.random(ROWS) < 0.1, np.nan, random.normal(size=ROWS)),
        "many": [f"v{value}" for value in random.integers(60, size=ROWS)],
        "vector": random.normal(size=(ROWS, 30)),
        "day": np.datetime64("2020-01-01") + random.integers(900, size=ROWS),
        "last": random.choice(["x", "y", "z"], ROWS).tolist(),
    }
    y = (columns["number"] > 0) + np.equal(columns["few"], "b").astype(np.int32)
    return Subset(to_table(columns), Targets(np.arange(3), y, np.ones(ROWS), np.ones(ROWS)))


def test_it_gives_the_model_the_background_and_the_sample_of_the_matrix(data):
    whole, lean = (prepare(RECIPE, data, ThreadExecutor(), for_one_fit=one) for one in (0, 1))
    x, columns = whole.problem.x, lean.problem.x
    assert isinstance(columns, Unassembled) and columns.nbytes < x.nbytes
    np.testing.assert_equal(columns.features(slice(0, x.shape[1])), x.T)
    for rows in (slice(1), np.array([6999, 5, 5])):
        np.testing.assert_equal(columns[rows], x[rows])
    np.testing.assert_equal(*(drive(each.start(2**40)).model.arrays for each in (whole, lean)))
    np.testing.assert_equal(whole.background().arrays(), lean.background().arrays())
    assert take_sample(whole) == take_sample(lean)


def test_a_few_very_wide_rows_have_the_background_of_their_matrix():
    table, ones = to_table({"genes": np.random.default_rng(0).random((60, 18_000))}), np.ones(60)
    data = Subset(table, Targets(np.arange(2), np.arange(60, dtype=np.int32) % 2, ones, ones))
    whole, lean = (prepare(RECIPE, data, ThreadExecutor(), for_one_fit=one) for one in (0, 1))
    assert isinstance(lean.problem.x, Unassembled)
    np.testing.assert_equal(whole.background().arrays(), lean.background().arrays())


@pytest.mark.parametrize("for_one_fit", [False, True])
def test_copies_stay_together_though_some_of_their_times_are_withheld(data, for_one_fit):
    twice = np.arange(ROWS) // 2
    columns = [column[twice] for column in data.rows.columns if column.name != "many"]
    rows, targets = Table(tuple(columns)), data.targets.of(twice)
    splitter = Splitter(targets.y, 0, partial(copy_groups, rows.columns, targets.y))
    copied = Subset(rows, targets, given_splitter=splitter)
    problem = prepare(RECIPE, copied, ThreadExecutor(), for_one_fit=for_one_fit).problem
    assert (problem.splitter.groups == 2 * twice).all()


@pytest.mark.parametrize(("name", "scale"), [("decision_tree", "none"), (RECIPE.name, "splines")])
def test_whatever_needs_the_matrix_gets_it(data, name, scale):
    recipe = make_recipe(name, {}, replace(RECIPE.encoding, scale=scale), seed=0)
    x = prepare(recipe, data, ThreadExecutor(), for_one_fit=True).problem.x
    assert not isinstance(x, Unassembled)
