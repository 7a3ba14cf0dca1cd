"""The neighbourhoods that correct a blend: their scores, their gradient, and what they may see."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import log_softmax

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.contract import Problem
from separatrix_server.learning.models.neighbourhood import Neighbourhood, NeighbourhoodModel
from separatrix_server.learning.neighbourhood_gradient import add_row_gradient
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.schema import ColumnSchema, Schema
from separatrix_server.numerics.arrays import as_matrix, read_only
from separatrix_server.training.auto.neighbourhoods import (
    BlendAnswers,
    axes_of,
    find_neighbourhoods,
)

SCHEMA = Schema((ColumnSchema("size", "number", 1), ColumnSchema("wood", "category", 3)))


def rows(count, seed):
    random = np.random.default_rng(seed)
    sizes = np.where(random.random(count) < 0.1, np.nan, random.normal(size=count).round(1))
    return as_matrix(np.column_stack([sizes, np.eye(4)[random.integers(4, size=count), :3]]))


def reference(near, position, visible=1):
    positions, observed, expected, slopes, steps, prior = (a.astype(float) for a in near)
    gaps = np.abs(positions.T - position)
    similarity = visible * np.exp(-gaps @ slopes - (gaps > 0) @ steps)
    return np.log((prior + observed @ similarity) / (prior + expected @ similarity))


@pytest.fixture(scope="module")
def parts():
    x, random = rows(1500, 0), np.random.default_rng(0)
    axes, _ = axes_of(x, SCHEMA, np.array([2.0, 1.0]))
    counts = np.eye(3)[:, random.integers(3, size=1500)], random.dirichlet([1] * 3, 1500).T
    arrays = axes.positions(x).T, *counts, [9, 0], [1, 2], [0.5]
    return axes, Neighbourhood(*(read_only(np.array(a, np.float32, order="C")) for a in arrays))


def test_its_scores_follow_the_equation_for_dense_rows_sparse_rows_and_one_row(parts):
    (axes, near), x = parts, rows(40, 1)
    model = NeighbourhoodModel(axes._asdict() | near._asdict(), {})
    model.check(4, 3)
    scores = model.decide(x).scores
    wanted = [reference(near, position) for position in axes.positions(x)]
    assert scores == pytest.approx(np.array(wanted), abs=1e-4)
    assert (model.decide(as_matrix(csr_array(x))).scores == scores).all()
    assert (model.decide(as_matrix(x[7:8])).scores == scores[7]).all()


def test_positions_keep_the_order_of_numbers_and_the_identity_of_categories(parts):
    x = rows(1500, 0)[:300]
    ranks, woods = parts[0].positions(x).T
    known = ~np.isnan(x[:, 0])
    assert (np.sign(ranks[:, None] - ranks) == np.sign(x[:, :1] - x[:, 0]))[known][:, known].all()
    assert (ranks[~known] < ranks[known].min()).all()
    assert ((woods[:, None] == woods) == (x[:, None, 1:] == x[:, 1:]).all(axis=2)).all()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *[("axis_of_feature", 5), ("prior", -0.5), ("slopes", -20), ("expected", -2)],
        *[("knots", np.nan), ("observed", 1e38), ("positions", -3e38), ("prior", 3e38)],
    ],
)
def test_a_damaged_model_is_refused(parts, name, change):
    arrays = parts[0]._asdict() | parts[1]._asdict()
    with pytest.raises(InvalidInput):
        NeighbourhoodModel(arrays | {name: arrays[name] + change}, {}).check(4, 3)


def test_the_gradient_equals_finite_differences(parts):
    (axes, near), scores = parts, np.log([0.2, 0.3, 0.5])
    position, visible = axes.positions(rows(1, 2))[0], (np.arange(1500) % 9 < 1).astype(np.float32)

    def loss(values):
        changed = near._replace(slopes=values[:2], steps=values[2:4], prior=values[4:5])
        return -1.5 * log_softmax(scores + values[5] * reference(changed, position, visible))[1]

    values, found = np.array([9, 0, 1, 2, 0.5, 0.7]), np.zeros(6)
    add_row_gradient(near, 0.7, (position, scores, 1, 1.5), read_only(visible), found)
    wanted = [(loss(values + step) - loss(values - step)) / 2e-6 for step in 1e-6 * np.eye(6)]
    assert found == pytest.approx(wanted, rel=1e-2, abs=1e-5)


@pytest.mark.parametrize("split", ["plain", "holdout", "groups", "times", "noise"])
def test_only_the_rows_that_a_fold_learned_from_are_neighbours(split):
    """Rows come in fours that share a label. A split that keeps a four together gains nothing."""
    random, party = np.random.default_rng(0), np.arange(1200) // 4
    x = np.column_stack([random.integers(10, size=(300, 4))[party], random.random(1200)])
    y = random.integers(2, size=1200, dtype=np.int32)[
        np.arange(1200) if split == "noise" else party
    ]
    options = {"groups": {"grouping": party}, "times": {"times": 1.0 * party}}.get(split, {})
    splitter = Splitter(y, **options)
    splits = [splitter.holdout(0.2)] if split == "holdout" else splitter.folds(4)
    answered = np.concatenate([held for _, held in splits])
    folds = np.repeat(range(len(splits)), [len(held) for _, held in splits])
    problem = Problem(as_matrix(x), y, np.ones(1200), ("a", "b"), given_splitter=splitter)
    held = BlendAnswers(splits, answered, folds, np.full((len(answered), 2), 0.5))
    held, _ = find_neighbourhoods(problem, held, np.ones(5), lambda: False)
    loss = -np.log(held.probabilities[np.arange(len(answered)), y[answered]]).mean()
    assert loss < 0.25 if split in ("plain", "holdout") else loss > 0.97 * np.log(2)
