"""A gap is information, however it is spelled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.naive_bayes import BernoulliNB, GaussianNB

from separatrix import InvalidArgument
from separatrix_server.errors import InvalidInput
from separatrix_server.features.factory import restore_encoder
from separatrix_server.learning.catalog import algorithm_names, find_algorithm
from separatrix_server.numerics.arrays import as_matrix, dense
from tests.features.frames import fit, named_features, reloaded, table

CLASSIFIERS = [name for name in algorithm_names() if find_algorithm(name).target != "numbers"]


def tick_boxes(rows=120):
    """The box is ticked for class 0 and blank for class 1. The other column says nothing."""
    y = np.arange(rows) % 2
    noise = np.random.default_rng(0).uniform(0.4, 0.6, rows)
    return pd.DataFrame({"ticked": np.where(y, np.nan, 1), "noise": noise}), y


@pytest.mark.parametrize("algorithm", CLASSIFIERS)
def test_every_algorithm_learns_a_tick_box(client, name, algorithm):
    rows, y = tick_boxes()
    client.train(name, rows, y, algorithm)
    assert_array_equal(client.predict(name, rows), y)
    assert client.predict(name, [{"ticked": None, "noise": 0.5}]).tolist() == [1]


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("algorithm", "params", "scale"),
    [
        ("logistic", {}, "standard"),
        ("naive_bayes", {"distribution": "multinomial"}, "none"),
        ("gradient_boosting", {}, "minmax"),
    ],
)
def test_a_tick_box_in_a_matrix_is_learned_too(client, name, form, algorithm, params, scale):
    rows, y = tick_boxes()
    client.train(name, form(rows.to_numpy()), y, algorithm, params, scale=scale)
    assert_array_equal(client.predict(name, form(rows.to_numpy())), y)


@pytest.mark.parametrize("algorithm", ["logistic", "gradient_boosting"])
def test_a_missing_income_is_told_from_the_median_income(client, name, algorithm):
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.2
    income = rng.choice([20.0, 30, 40, 50, 60], len(y))
    income[rng.random(len(y)) < np.where(y, 0.6, 0.1)] = np.nan
    client.train(name, {"income": income}, y, algorithm)
    chances = client.predict_proba(name, [{"income": 40}, {"income": None}])[:, 1]
    assert_allclose(chances, [y[~np.isnan(income)].mean(), y[np.isnan(income)].mean()], atol=0.05)


def test_a_flag_has_a_weight_of_its_own_and_survives_an_update(client, name):
    rows, y = tick_boxes()
    client.train(name, rows.to_numpy(), y)
    later = rows.to_numpy().copy()
    later[0, 1] = np.nan  # a column that had no gap
    weights = client.update(name, later, y).feature_weights()
    assert list(weights) == ["x0", "x1", "x0 is missing"] and weights["x0 is missing"] > 1


def test_gaussian_naive_bayes_scores_a_flag_as_a_bernoulli(client, name):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    x = rng.normal(y, 1)[:, None]
    x[0] = np.nan  # so that the other class has no variance in the flag
    client.train(name, x, y, "naive_bayes")
    filled, flags = np.where(np.isnan(x), np.nanmedian(x), x), np.isnan(x)
    flag_part = BernoulliNB(alpha=1 / 400, fit_prior=False).fit(flags, y)
    scores = GaussianNB().fit(filled, y).predict_joint_log_proba(filled)
    scores += flag_part.predict_joint_log_proba(flags)
    expected = 1 / (1 + np.exp(scores[:, 0] - scores[:, 1]))
    assert_allclose(client.predict_proba(name, x)[:, 1], expected, atol=1e-4)


def test_the_one_gap_of_a_matrix_may_fall_among_the_held_rows(client, name):
    x = np.random.default_rng(0).normal(size=(30, 2))
    y = x[:, 0] > 0
    x[7, 1] = np.nan
    model = client.train(name, x, y, search={"c": [1, 10]}, folds=3)
    assert [entry.dropped for entry in model.leaderboard if entry.dropped] == []


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("scale", ["none", "minmax"])
def test_trees_find_nan_only_where_training_had_a_gap(form, scale):
    trained = as_matrix(form(np.array([[0, 0], [np.nan, 1], [1, 1]])))
    encoder = reloaded(fit(trained, takes=("gaps",), scale=scale)[0])
    x, filled, *_ = encoder.encode(as_matrix(form(np.array([[np.nan, np.nan], [1, 0]]))))
    assert_array_equal(dense(x), [[np.nan, 1], [1, 0]])
    assert filled == 2 and list(encoder.schema.gaps) == [0]


@pytest.mark.parametrize("algorithm", ["logistic", "decision_tree"])
def test_a_picture_keeps_its_axes_when_a_few_rows_have_gaps(client, name, algorithm):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    y = rows.a > rows.b
    rows.loc[:2, "a"] = np.nan
    job = client.submit(name, rows, y, algorithm)
    job.result()
    picture = job.picture()
    assert [axis["name"] for axis in picture["axes"]] == ["a", "b"]
    assert_allclose(picture["points"], rows[3:])
    side, (across, up) = picture["regions"]["side"], (axis["range"] for axis in picture["axes"])
    shown = np.repeat(picture["regions"]["values"], picture["regions"]["lengths"])[::97]
    cells = np.arange(side**2)[::97]
    centres = {
        "a": np.interp(cells % side + 0.5, [0, side], across),
        "b": np.interp(cells // side + 0.5, [0, side], up),
    }
    assert_array_equal(shown, client.predict(name, centres))


@pytest.mark.parametrize("algorithm", ["logistic", "decision_tree"])
def test_rows_that_often_have_gaps_are_all_projected(client, name, algorithm):
    job = client.submit(name, *tick_boxes(), algorithm)
    job.result()
    picture = job.picture()
    assert picture["projected_from"] and len(np.unique(picture["points"], axis=0)) > 100


@pytest.mark.parametrize("spelling", ["\\N", "None", "-", ".", "<NA>", "#DIV/0!"])
def test_the_usual_spellings_of_a_gap_need_no_option(client, name, spelling):
    ages = [spelling if row % 11 == 0 else str(20 + row % 50) for row in range(110)]
    model = client.train(name, {"age": ages}, [row % 50 > 25 for row in range(110)])
    assert model.columns[0].type == "number"
    answer = client.classify(name, [{"age": "21"}, {"age": spelling}])
    assert (answer.labels[0], answer.filled, answer.unseen) == (False, 1, 0)


def test_missing_adds_spellings_that_the_version_keeps(client, name):
    rows = {"age": ["30", "Unknown", "50", "-999.0"] * 5, "mass": [1.5, -999, 2.5, 3.5] * 5}
    y = [0, 1, 0, 1] * 5
    model = client.train(name, rows, y, missing=["unknown", -999])
    assert list(model.feature_weights()) == ["age", "age is missing", "mass", "mass is missing"]
    assert client.update(name, rows, y).missing == model.missing == ["unknown", "-999"]
    spelled = client.classify(name, [{"age": -999, "mass": "UNKNOWN"}], probabilities=True)
    blank = client.predict_proba(name, [{"age": None, "mass": None}])
    assert spelled.filled == 2 and spelled.probabilities.tolist() == blank.tolist()
    with pytest.raises(InvalidArgument, match="missing must be a list"):
        client.train(name, rows, y, missing={"age": "unknown"})


def test_missing_applies_to_categories_dates_and_matrices():
    rows = table(tree=["oak", "other"], day=["2024-03-01", "1900-01-01"])
    encoder = reloaded(fit(rows, missing=("other", "1 Jan 1900", "1900-01-01"))[0])
    assert named_features(encoder, rows[1:]) == {"tree is missing": 1, "day is missing": 1}
    for form in np.array, csr_array:
        x = as_matrix(form(np.array([[1.0], [3.0]])))
        encoder = reloaded(fit(x, missing=("-1",))[0])
        assert dense(encoder.encode(as_matrix(form(np.array([[-1.0]])))).x).tolist() == [[2]]
    with pytest.raises(InvalidInput, match="send dense rows"):
        fit(x, missing=("0",))


def test_a_version_from_before_flags_and_calendars_keeps_its_one_feature_for_a_column():
    steps = {"decimal": None, "day_first": None, "unit": "", "fill": 2.0, "shift": 1.0}
    columns = [{"name": word, "type": word, "factor": 0.5, **steps} for word in ("number", "date")]
    settings = {"form": "table", "sparse": False, "scaled": False, "columns": columns}
    encoder = reloaded(restore_encoder(settings, {}))
    for copies in 1, 20:
        rows = table(number=[None] * copies, date=["1970-01-02"] * copies)
        assert encoder.encode(rows).x[0].tolist() == [0.5, 43199.5]
