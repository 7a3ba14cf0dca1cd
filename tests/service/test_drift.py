"""Drift and the estimated accuracy, from Train to Monitor through a real server."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.isotonic import IsotonicRegression

from tests.synthetic import orders, points

NEW = orders(500, 1)[0]
X, Y = points(4000, 0)
NEW_X, NEW_Y = points(20_000, 1)


@pytest.fixture(scope="module")
def export(client, tmp_path_factory):
    types = {"town": "category", "note": "text"}
    client.train("drift-orders", *orders(2000, 0), scale="standard", columns=types, missing=["-"])
    return client.export_model("drift-orders", tmp_path_factory.mktemp("drift") / "orders")


@pytest.fixture
def report_on(client, export, name):
    """The report of a fresh copy of the model, which has answered only these batches."""

    def report(*batches):
        client.import_model(export, name)
        for rows in batches:
            client.predict(name, rows)
        return client.monitor(name)

    return report


def test_rows_like_the_training_rows_raise_no_alarm_however_they_are_sent(report_on):
    later = NEW.assign(day=NEW["day"] + pd.Timedelta(days=400))
    respelled = later.assign(
        rate=later["rate"].astype(str),
        age=later["age"].astype(object).fillna("-").astype(str),
        plan=later["plan"].str.upper(),
        extra=1,
    ).rename(columns=str.title)
    records = later[:40].astype(object).where(later[:40].notna(), None).to_dict("records")
    report = report_on(respelled[40:].iloc[:, ::-1], *([record] for record in records))
    assert (report.drifted, report.answer_drift.drifted) == ([], False)
    assert report.estimated_accuracy and "assumes" in " ".join(report.notes)
    age = report.columns["age"]
    assert age.bins[-1] == "(empty)" and age.window[-1] == pytest.approx(NEW["age"].isna().mean())


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        ({"rate": NEW["rate"] / 100}, "about 100 times smaller than in training: the median was"),
        ({"income": NEW["income"] * 2.2}, "times larger"),
        ({"bonus": NEW["bonus"] * 100}, "100 times larger"),
        ({"rate": 0.0}, "now 0 in every row"),
        ({"day": pd.Timestamp("1970-01-01")}, "10 years before"),
        ({"income": None}, "empty in every row"),
        ({"plan": NEW["plan"].replace("plus", "gold")}, "a category that training never saw"),
        ({"note": "bitte schicken sie das paket"}, "unfamiliar words"),
        ({"place": [[-v for v in vector] for vector in NEW["place"]]}, "vectors point"),
        ({"rate": NEW["income"], "income": NEW["rate"]}, "the two may be swapped"),
        ({"plan": NEW["town"], "town": NEW["plan"]}, "the two may be swapped"),
    ],
)
def test_a_broken_column_is_named_in_words(report_on, changed, words):
    report = report_on(NEW.assign(**changed))
    assert sorted(report.drifted) == sorted(changed)
    assert all(words in report.columns[column].change for column in changed)
    if {"rate", "income", "plan", "bonus"} & set(changed):
        assert report.estimated_accuracy is None and "not estimated" in " ".join(report.notes)


def test_the_answers_drift_with_a_column_that_matters(report_on):
    report = report_on(NEW.assign(rate=NEW["rate"] + 4))
    assert report.drifted == ["rate"]
    assert report.answer_drift.drifted and "'good' went from" in report.answer_drift.change


def test_ten_rows_raise_no_alarm(report_on):
    report = report_on(NEW[:1].sample(10, replace=True))
    assert not report.drifted and "from 30 rows" in " ".join(report.notes)


def estimate_and_truth(client, model):
    """Up to 1,000 rows are all counted, so the estimate is the same in every run."""
    client.predict(model, NEW_X[:1000])
    return client.monitor(model).estimated_accuracy, client.evaluate(model, NEW_X, NEW_Y).accuracy


@pytest.mark.parametrize(
    ("algorithm", "params", "options"),
    [
        ("logistic", None, {}),
        ("logistic", None, {"class_weight": "balanced"}),
        ("logistic", None, {"decide": {"recall": 0.95}}),
        ("naive_bayes", None, {}),
        ("linear_svm", None, {}),
        ("random_forest", {"trees": 40}, {}),
        ("gradient_boosting", {"learning_rate": 0.3}, {}),
        ("mlp", {"tabular": True, "hidden": [16]}, {}),
        ("knn", None, {"calibrate": True}),
    ],
)
def test_the_estimate_is_near_the_true_accuracy(client, name, algorithm, params, options):
    client.train(name, X, Y, algorithm, params, **options)
    estimate, accuracy = estimate_and_truth(client, name)
    assert estimate == pytest.approx(accuracy, abs=0.02)


def test_the_estimate_follows_a_shift_within_the_range_as_isotonic_cbpe_does(client, name):
    client.train(name, X, Y)
    is_hard = np.abs(NEW_X[:, 0] - 0.75) < 0.6
    rows, labels = NEW_X[is_hard], NEW_Y[is_hard]
    client.predict(name, rows[:1000])
    report = client.monitor(name)
    calibrator = IsotonicRegression(out_of_bounds="clip").fit(
        client.predict_proba(name, X)[:, 1], Y
    )
    claimed = client.predict_proba(name, rows[:1000])[:, 1]
    chance = calibrator.predict(claimed)
    reference = np.where(claimed > 0.5, chance, 1 - chance).mean()
    accuracy = np.mean(client.predict(name, rows) == labels)
    assert report.drifted == ["column 0"] and accuracy < 0.7
    assert report.estimated_accuracy == pytest.approx(reference, abs=0.01)
    assert report.estimated_accuracy == pytest.approx(accuracy, abs=0.025)


def test_a_model_that_memorises_says_how_to_get_an_estimate(client, name):
    client.train(name, X, Y, "decision_tree")
    client.predict(name, NEW_X[:500])
    report = client.monitor(name)
    assert report.estimated_accuracy is None and "`calibrate`" in " ".join(report.notes)
    assert not report.drifted and not report.answer_drift.drifted


def test_a_revised_threshold_has_its_own_answers_and_estimate(client, name):
    client.train(name, X, Y)
    revised = client.revise(name, decide={"threshold": 0.05})
    estimate, accuracy = estimate_and_truth(client, revised)
    assert accuracy < 0.6 and estimate == pytest.approx(accuracy, abs=0.03)
    assert not client.monitor(revised).answer_drift.drifted


def test_a_small_update_keeps_the_profile_and_a_large_one_moves_it(client, name):
    shifted = NEW_X + np.array([0, 0, 0, 1.0])
    client.train(name, X[:1000], Y[:1000])
    for count, expected in ((1, ["column 3"]), (15_000, [])):
        version = client.update(name, shifted[:count], NEW_Y[:count])
        client.predict(version, shifted[-1000:])
        report = client.monitor(version)
        assert report.drifted == expected
    assert report.estimated_accuracy


def test_a_regression_has_drift_in_its_values_and_no_accuracy(client, name):
    client.train(name, X, 3 * X[:, 0] + 10, "linear_regression")
    client.predict(name, NEW_X[:500] + np.array([1, 0, 0, 0]))
    report = client.monitor(name)
    assert report.drifted == ["column 0"] and "higher" in report.answer_drift.change
    assert report.estimated_accuracy is None


def test_a_wide_sparse_matrix_is_watched_by_its_whole_rows(client, name):
    x = sparse.random_array((900, 50_000), density=0.0004, rng=0, format="csr")
    client.train(name, x[:500], Y[:500], "naive_bayes", {"distribution": "multinomial"})
    client.predict(name, x[500:])
    assert client.monitor(name).drifted == []
    client.predict(name, x[500:] * 100)
    report = client.monitor(name)
    assert report.drifted == ["whole rows"] and "64 of the 50,000" in " ".join(report.notes)


def test_a_changed_unit_is_named_in_a_column_that_is_nearly_always_zero(client, name):
    x, y = points(3000, 2)
    x[:, 3] = np.where(np.arange(3000) % 125 == 0, np.exp(x[:, 3]), 0)
    client.train(name, x[:2000], y[:2000])
    client.predict(name, x[2000:] * [1, 1, 1, 100])
    report = client.monitor(name)
    assert report.drifted == ["column 3"] and "100 times" in report.columns["column 3"].change


def test_a_swap_names_both_columns_though_one_is_unimportant(client, name):
    random = np.random.default_rng(0)
    x = random.poisson([0.55, 0.25], (2500, 2)).astype(float)
    client.train(name, x[:2000], x[:2000, 0] + random.normal(size=2000) > 1)
    client.predict(name, x[2000:, ::-1])
    report = client.monitor(name)
    assert report.drifted == ["column 0", "column 1"] and report.columns["column 1"].effect < 0.13
    assert "may be swapped" in report.columns["column 1"].change


def test_a_rare_value_below_a_common_one_is_seen_to_grow(client, name):
    x, y = points(2500, 2)
    x[:, 3] = np.arange(2500) % 50 > 0
    client.train(name, x[:2000], y[:2000])
    x[::2, 3] = 0
    client.predict(name, x[2000:])
    assert client.monitor(name).drifted == ["column 3"]
