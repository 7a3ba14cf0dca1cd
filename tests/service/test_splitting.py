"""Times, groups, copies and the caller's own validation rows, through a real server."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_iris

from separatrix import InvalidArgument
from tests.textbook import noted

MEMORISE = {"algorithm": "knn", "params": {"k": 1}}


def monthly(customers=150, months=9, seed=0):
    """The same customers each month. What their usage means drifts, and their habits are noise."""
    random = np.random.default_rng(seed)
    customer, month = np.tile(np.arange(customers), months), np.repeat(np.arange(months), customers)
    usage = random.normal(size=len(month))
    habit = random.normal(size=customers)[customer]
    table = pd.DataFrame(
        {
            "customer": [f"c{number}" for number in customer],
            "month": [f"2024-{number + 1:02}" for number in month],
            "age": random.normal(size=customers)[customer],
            "income": random.normal(size=customers)[customer],
            "usage": usage,
        }
    )
    return table, (2 * habit + usage + random.normal(size=len(month)) > 0).astype(int)


def blobs(rows=120, seed=0):
    random = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    return random.normal(size=(rows, 3)) + y[:, None], y


def test_with_the_time_named_the_figure_is_that_of_the_latest_months(client, name):
    table, y = monthly()
    order = np.random.default_rng(1).permutation(len(y))
    model = client.train(name, table.iloc[order], y[order], validation=0.2, time_column="month")
    late = (table["month"] >= "2024-08").to_numpy()
    later = client.evaluate(model, table[late].drop(columns="month"), y[late])
    assert (model.rows, model.time_column, model.group_column) == (7 * 150, "month", None)
    assert model.validation.metrics == pytest.approx(later.metrics)
    assert not noted(model, "looks like")


@pytest.mark.slow
def test_with_the_time_named_the_figure_holds_next_month(client, name):
    """Each month has a level and a rate of its own, which a random split lets a model look up."""
    random, month = np.random.default_rng(2), np.repeat(np.arange(200), 40)
    usage, price = random.normal(size=len(month)), random.normal(size=200)[month]
    table = pd.DataFrame({"month": month, "usage": usage, "price": price})
    y = usage + 1.5 * random.normal(size=200)[month] + random.normal(size=len(month)) > 0
    past, gaps = month < 120, []
    for named in ({"columns": {"month": "ignore"}}, {"time_column": "month"}):
        model = client.train(name, table[past], y[past], "random_forest", validation=0.4, **named)
        later = client.evaluate(model, table[~past], y[~past])
        gaps.append(model.validation.metrics["auc"] - later.metrics["auc"])
    assert gaps[0] > 0.15
    assert abs(gaps[1]) < 0.08


def test_with_the_group_named_the_figure_holds_for_new_customers(client, name):
    table, y = monthly()
    table["usage"] /= 1000
    unnamed = client.train(name, table.drop(columns="month"), y, validation=0.3, **MEMORISE)
    model = client.train(
        name, table.drop(columns="month"), y, validation=0.3, group_column="Customer", **MEMORISE
    )
    assert unnamed.validation.accuracy > 0.7 > 0.62 > model.validation.accuracy
    assert model.rows % 9 == 0
    assert len(client.predict(model, table[["age", "income", "usage"]])) == len(y)


def test_with_both_named_held_rows_are_later_and_of_other_groups(client, name):
    table, y = monthly()
    model = client.train(
        name, table, y, validation=1 / 3, time_column="month", group_column="customer"
    )
    held = model.validation.rows // 3
    assert 45 <= held <= 55
    assert model.rows == 6 * (150 - held)
    assert noted(model, "on neither side")


def test_a_time_and_a_group_that_were_not_named_are_pointed_out(client, name):
    table, y = monthly()
    model = client.train(name, table, y, validation=0.2)
    assert noted(model, "'customer'", "group_column")
    assert noted(model, "'month'", "time_column")


def test_an_ordinary_category_is_no_group(client, name):
    random = np.random.default_rng(0)
    state = random.integers(50, size=2000)
    table = {"state": [f"s{n}" for n in state], "spend_last_month": random.integers(900, size=2000)}
    model = client.train(name, table, random.random(2000) < state / 50, validation=0.2)
    assert not noted(model, "looks like")


def test_a_named_column_is_a_feature_if_it_is_given_a_type(client, name):
    table, y = monthly(20)
    model = client.train(name, table, y, group_column="customer", columns={"customer": "category"})
    assert model.columns[0].type == "category"


@pytest.mark.parametrize(
    "times",
    [
        ["2023-11", "2023-12", "2024-2", "2024-10"],
        ["Nov 2023", "December 2023", "Feb 2024", "Oct 2024"],
        ["2023Q4", "2024Q1", "2024Q2", "2025Q1"],
        ["30/11/2023", "01/12/2023", "02/02/2024", "01/10/2024"],
        pd.to_datetime(["2023-11-30", "2023-12-01", "2024-02-02", "2024-10-01"]),
        ["8", "9", "10", "11"],
        [None, -1.5, 2, 30],
        ["unknown", "2024-01", "2024-02", "2024-03"],
    ],
)
def test_times_are_ordered_however_they_are_spelled(client, name, times):
    moment = np.repeat([3, 0, 2, 1], [14, 10, 12, 20])
    x, y = blobs(len(moment))
    table = pd.DataFrame({"when": [times[at] for at in moment], "x": x[:, 0]})
    model = client.train(name, table, y, validation=0.2, time_column="when", missing=["unknown"])
    assert model.validation.rows == 14


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_column": "absent"}, "time_column: the rows have no column named 'absent'"),
        ({"time_column": "word"}, "row 0, column 'word'.*time_column takes dates"),
        ({"time_column": "one", "validation": 0.2}, "'one' has 1 moment"),
        ({"group_column": "one", "validation": 0.2}, "'one' has 1 group"),
        ({"group_column": "three", "search": {"c": [1, 2]}}, "3 group.*Set folds to 3"),
        ({"time_column": "three", "search": {"c": [1, 2]}}, "3 moment.*Set folds to 2"),
        ({"time_column": "label", "validation": 0.5}, "all of the class 0"),
    ],
)
def test_a_column_that_cannot_split_the_rows_is_refused(client, name, options, message):
    x, y = blobs()
    table = pd.DataFrame({"x": x[:, 0], "word": "a", "one": 1, "three": np.arange(120) % 3})
    with pytest.raises(InvalidArgument, match=message):
        client.train(name, table.assign(label=y), y, **options)


def test_a_matrix_has_no_column_to_name(client, name):
    with pytest.raises(InvalidArgument, match="group_column: the rows have no named columns"):
        client.train(name, *blobs(), group_column="customer")


def test_the_folds_of_a_search_keep_groups_together(client, name):
    table, y = monthly()
    table = table[["customer", "age", "income"]]
    model = client.train(
        name, table, y, "knn", search={"k": [1, 3]}, group_column="customer", metric="accuracy"
    )
    assert max(candidate.score for candidate in model.leaderboard) < 0.62


@pytest.mark.slow
def test_auto_keeps_groups_together_in_its_samples_and_folds(client, name):
    table, _ = monthly(800)
    y = np.tile(np.random.default_rng(1).integers(2, size=800), 9)
    table = table[["customer", "age", "income"]]
    model = client.train(
        name, table, y, "auto", time_budget=4, group_column="customer", metric="accuracy"
    )
    assert max(score for c in model.leaderboard for score in c.fold_scores or [0]) < 0.7


@pytest.mark.parametrize("named", ["time_column", "group_column"])
def test_calibration_makes_do_with_as_many_folds_as_there_are(client, name, named):
    x, y = blobs(240)
    table = {"part": np.arange(240) // 80, "x": x[:, 0]}
    model = client.train(name, table, y, "linear_svm", calibrate=True, **{named: "part"})
    assert model.has_probabilities


def test_an_update_splits_by_its_parents_time_column(client, name):
    table, y = monthly(30)
    client.train(name, table, y, "naive_bayes", time_column="month")
    child = client.update(name, table, y, validation=0.1)
    assert (child.time_column, child.validation.rows) == ("month", 30)
    assert client.update(name, table.drop(columns="month"), y).time_column == "month"
    with pytest.raises(InvalidArgument, match="time_column: the rows have no column"):
        client.update(name, table.drop(columns="month"), y, validation=0.1)


def with_an_id(x):
    return pd.DataFrame(x).add_prefix("x").assign(id=[f"row{n}" for n in range(len(x))])


def with_a_counter(x):
    return with_an_id(x).assign(id=np.arange(len(x)))


@pytest.mark.parametrize("form", [np.asarray, csr_array, with_an_id, with_a_counter])
def test_copies_of_a_row_stay_on_one_side(client, name, form):
    random = np.random.default_rng(0)
    copy = random.permutation(400) % 100
    x, y = random.normal(size=(100, 5))[copy], random.integers(2, size=100)[copy]
    model = client.train(name, form(x), y, validation=0.4, **MEMORISE)
    assert model.validation.accuracy < 0.7
    assert noted(model, "Copies", "300")


def test_rows_that_are_equal_by_chance_are_split_like_any_others(client, name):
    x = np.random.default_rng(0).integers(2, size=(400, 3))
    model = client.train(name, x, x.sum(1) % 2, "decision_tree", validation=0.25)
    assert (model.validation.accuracy, model.validation.rows) == (1, 100)


@pytest.mark.parametrize("leak", ["code", "word", "gap", "amount"])
def test_a_column_that_all_but_equals_the_label_is_named(client, name, leak):
    x, y = blobs(600)
    nearly = y ^ (np.arange(600) % 49 == 0)
    values = {
        "code": nearly,
        "word": np.where(nearly, "closed", "open"),
        "gap": np.where(y, x[:, 2], np.nan),
        "amount": y + x[:, 2] / 100,
    }
    model = client.train(name, {"x": x[:, 0], "z": x[:, 1], "refund": values[leak]}, y)
    assert noted(model, "Column 'refund' alone tells the label")


def test_a_giveaway_in_a_matrix_is_named_and_a_strong_measurement_is_not(client, name):
    iris = load_iris()
    assert not noted(client.train(name, with_an_id(iris.data), iris.target), "tells the label")
    leaky = np.column_stack([iris.data, iris.target])
    assert noted(client.train(name, leaky, iris.target, promote="never"), "Column 4 ")


def records(x):
    return [dict(zip("abc", row, strict=True)) for row in x.tolist()]


def reordered(x):
    return pd.DataFrame(x, columns=list("ABC")).assign(spare=1)[["C", "spare", "A", "B"]]


@pytest.mark.parametrize(
    ("form", "held_form"),
    [
        (np.asarray, np.ndarray.tolist),
        (csr_array, csr_array),
        (csr_array, np.asarray),
        (np.asarray, csr_array),
        (lambda x: np.rint(x).astype(int), np.asarray),
        (records, reordered),
        (records, np.asarray),
    ],
)
def test_the_callers_validation_rows_are_scored_and_not_learned(client, name, form, held_form):
    (x, y), (held_x, held_y) = blobs(), blobs(41, seed=1)
    plain = client.train(name, form(x), y, class_weight="balanced")
    model = client.train(
        name, form(x), y, class_weight="balanced", validation=(held_form(held_x), held_y)
    )
    assert (model.rows, model.validation.rows) == (120, 41)
    assert model.arrays["weights"] == pytest.approx(plain.arrays["weights"], rel=1e-4)
    expected = client.evaluate(model, held_form(held_x), held_y).metrics["log_loss"]
    assert model.validation.metrics["log_loss"] == pytest.approx(expected)


def test_either_the_training_or_the_validation_rows_may_be_uploaded(client, name):
    (x, y), held = blobs(), blobs(40, seed=1)
    stored = client.upload(x, y)
    expected = client.train(name, x, y, validation=held).validation.metrics
    assert client.train(name, stored, validation=held).validation.metrics == expected
    assert (
        client.train(name, stored, validation=client.upload(*held)).validation.metrics == expected
    )


def test_a_search_does_not_choose_on_the_callers_validation_rows(client, name):
    (x, y), (held_x, held_y) = blobs(), blobs(40, seed=1)
    boards = [
        client.train(name, x, y, search={"c": [0.01, 1]}, validation=given).leaderboard
        for given in (None, (held_x, 1 - held_y))
    ]
    assert [c.fold_scores for c in boards[0]] == [c.fold_scores for c in boards[1]]


def test_if_better_and_an_update_go_by_the_callers_validation_rows(client, name):
    (x, y), (held_x, held_y) = blobs(), blobs(40, seed=1)
    client.train(name, x, y, "naive_bayes")
    child = client.update(name, x, y, validation=(held_x, held_y, np.full(40, 2.0)))
    assert (child.rows, child.validation.rows) == (240, 40)
    assert not client.train(name, x, 1 - y, promote="if_better", validation=(held_x, held_y)).live
    assert client.train(name, x, 1 - y, promote="if_better", validation=(held_x, 1 - held_y)).live


def test_early_stopping_watches_the_callers_validation_rows(client, name):
    (x, y), (held_x, held_y) = blobs(), blobs(40, seed=1)
    model = client.train(name, x, y, "mlp", early_stopping=2, validation=(held_x, 1 - held_y))
    assert (model.stop_reason, model.rows) == ("early_stopping", 120)


def test_validation_rows_that_training_has_too_are_pointed_out(client, name):
    x, y = blobs()
    assert noted(client.train(name, x, y, validation=(x[:30], y[:30])), "30 validation row")


@pytest.mark.parametrize(
    ("held", "message"),
    [
        (({"n": ["1", "x"], "m": [1, 2]}, [0, 1]), "validation row 1, column 'n'"),
        (({"n": ["1", "2"], "m": [1, 2]}, [0]), "in the validation rows: X has 2 rows"),
        (({"n": ["1", "2"], "m": [1, 2]}, ["a", "b"]), "labels of another type"),
        (({"n": ["1", "2"], "m": [1, 2]}, [5, 6]), "no validation row has a label that training"),
        (({"n": ["1", "2"]}, [0, 1]), "validation row 0, column 'm'"),
        (([[1, 2, 3]], [0]), "X has 2 columns, but the validation rows have 3"),
        (([[1, 2]],), "validation must be a share"),
    ],
)
def test_a_refusal_names_the_validation_rows(client, name, held, message):
    x, y = blobs()
    with pytest.raises(InvalidArgument, match=message):
        client.train(name, {"n": list(map(str, x[:, 0])), "m": x[:, 1]}, y, validation=held)


def test_an_infinite_validation_cell_is_named_as_such(client, name):
    with pytest.raises(InvalidArgument, match="validation row 1, column 2 is infinite"):
        client.train(name, *blobs(), validation=([[0, 0, 0], [0, 0, np.inf]], [0, 1]))
