"""Gaps and covers, which every kind of tree stores alike."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from tests.learning.fits import fit, labels, matrix

LEARNERS = ["decision_tree", "random_forest", "gradient_boosting"]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("gap_class", [0, 1])
def test_one_split_keeps_gaps_with_the_side_that_they_are_like(learner, gap_class):
    x = np.r_[np.arange(200.0), [np.nan] * 40]
    y = np.where(np.isnan(x), gap_class, x >= 100)
    model = fit(learner, x[:, None], y, {"max_depth": 1}).model
    assert labels(model, [[5], [195], [np.nan]]).tolist() == [0, 1, gap_class]


@pytest.mark.parametrize("learner", LEARNERS)
def test_gap_or_not_keeps_values_beyond_training_with_the_values(learner):
    x = np.r_[np.arange(100.0), [np.nan] * 100]
    model = fit(learner, x[:, None], np.isnan(x), {"max_depth": 1}).model
    model.check(1, 2)
    assert labels(model, [[-1e300], [50], [1e300], [np.nan]]).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("cut", "heavier"), [(50, 1), (150, 0)])
def test_a_gap_at_a_split_that_saw_none_follows_the_greater_weight(learner, cut, heavier):
    x = np.column_stack([np.arange(200.0), np.full(200, np.nan)])
    model = fit(learner, x, x[:, 0] >= cut, {"max_depth": 1}).model
    assert labels(model, [[np.nan, 0]]).tolist() == [heavier]


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("decimals", [0, 4])
@pytest.mark.parametrize("min_leaf", [1, 30])
def test_a_tree_with_gaps_matches_scikit_learn(criterion, decimals, min_leaf):
    random = np.random.default_rng(0)
    y, weight = random.integers(3, size=1200), random.uniform(0.5, 1, 1200)
    x = (random.normal(size=(1200, 4)) + random.normal(size=(3, 4))[y]).round(decimals)
    x[random.random(x.shape) < random.uniform(0, 0.4, (3, 4))[y]] = np.nan
    params = {"criterion": criterion, "max_depth": 3, "min_samples_leaf": min_leaf}
    model = fit("decision_tree", x, y, params, weight=weight).model
    peer = DecisionTreeClassifier(**params).fit(x, y, weight)
    np.testing.assert_allclose(model.decide(matrix(x)).scores, peer.predict_proba(x), atol=1e-9)


@pytest.mark.parametrize("learner", ["decision_tree", "gradient_boosting"])
def test_covers_are_the_training_weight_on_each_side_of_each_split(learner):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(400, 3)), random.uniform(0.1, 5, 400)
    y = x.sum(1) + random.normal(size=400) > 0
    x[random.random(x.shape) < 0.2] = np.nan
    params = {"rounds": 3} if learner == "gradient_boosting" else {}
    trees = fit(learner, x, y, params, weight=weight).model.trees
    for root in trees.roots:
        unit, pending = trees.covers[root].sum() / weight.sum(), [(root, np.arange(400))]
        while pending:
            split, rows = pending.pop()
            values = x[rows, trees.splits[split, 0]]
            gaps_right = np.isnan(values) & (trees.gaps_right[split] == 1)
            right = (values > trees.thresholds[split]) | gaps_right
            sides = rows[~right], rows[right]
            expected = [weight[side].sum() * unit for side in sides]
            np.testing.assert_allclose(trees.covers[split], expected, rtol=1e-5)
            children = zip(trees.splits[split, 1:], sides, strict=True)
            pending += [(link, side) for link, side in children if link >= 0]
