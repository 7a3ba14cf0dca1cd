"""Models of text, as a caller meets them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from separatrix.errors import InvalidArgument
from separatrix.sklearn import RemoteClassifier
from separatrix.wire.frames import to_table
from tests.features.frames import fit

WORDS = np.array(
    ["".join(word) for word in np.random.default_rng(0).choice(list("abdeiklmnorstu"), (700, 7))]
)


def tickets(count, classes, seed=0, wrong=0.0):
    """Three words of twenty that belong to the class or the next, and three that any may have."""
    random, y = np.random.default_rng(seed), np.resize(classes, count)
    own = 100 + 10 * y[:, None] + random.integers(20, size=(count, 3))
    words = WORDS[np.hstack([own, random.integers(100, size=(count, 3))])]
    y = np.where(random.random(count) < wrong, random.choice(classes, count), y)
    return [" ".join(row) for row in words], y


def accuracy(client, model, texts, y):
    return np.mean(client.predict(model, texts) == y)


@pytest.mark.parametrize(
    ("classes", "rows", "wrong"), [(2, 1000, 0.3), (50, 500, 0), (8, 1500, 0.3)]
)
def test_confidence_matches_accuracy(client, name, classes, rows, wrong):
    model = client.train(name, *tickets(rows, range(classes), wrong=wrong))
    texts, y = tickets(3000, range(classes), 1, wrong)
    answer = client.classify(name, texts, top=1)
    assert abs(answer.top_probabilities.mean() - np.mean(answer.labels == y)) < 0.05
    assert model.params["c"] == model.metrics["c"] != 1


@pytest.mark.parametrize(("classes", "solver"), [(2, "auto"), (5, "auto"), (2, "lbfgs")])
def test_a_given_c_gives_scikit_learns_answer(client, name, classes, solver):
    texts, y = tickets(150, range(classes), wrong=0.2)
    texts[100:] = texts[1:51]  # copies, of other classes
    random = np.random.default_rng(0)
    rows = {"text": texts, "price": 30 + y + 4 * random.normal(size=150)}
    weight = random.integers(1, 4, 150)
    client.train(name, rows, y, params={"c": 5, "solver": solver}, sample_weight=weight)
    x = fit(to_table(rows), weight)[1]
    peer = LogisticRegression(C=5, solver="newton-cg", tol=1e-9).fit(x, y, weight)
    np.testing.assert_allclose(client.predict_proba(name, rows), peer.predict_proba(x), atol=1e-3)


def test_a_weak_penalty_converges_on_many_rows_and_classes(client, name):
    params = {"c": 1000, "max_iterations": 50}
    model = client.train(name, *tickets(10_000, range(58)), params=params)
    assert model.stop_reason == "converged"


def test_misspelt_words_are_still_read_and_named(client, name):
    client.train(name, *tickets(200, [0, 2, 4]))
    texts, y = tickets(100, [0, 2, 4], 1)
    misspelt = [" ".join(word[:-1] + "z" for word in text.split()) for text in texts]
    assert accuracy(client, name, misspelt, y) > 0.9
    why = client.explain(name, misspelt[0])
    words = why.words[0]["text"]
    assert set(words) == set(misspelt[0].split())
    assert sum(words.values()) == pytest.approx(why.contributions[0, 0])


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda texts: pl.Series("say", texts)])
def test_short_plain_strings_are_text(client, name, form):
    model = client.train(name, form(["refund", "late parcel"] * 3), ["money", "post"] * 3)
    assert [column.type for column in model.columns] == ["text"]
    assert client.predict(name, "parcel").tolist() == ["post"]
    assert client.predict(name, form(["refunds", "late"])).tolist() == ["money", "post"]


def test_the_estimator_takes_plain_strings(server, name):
    estimator = RemoteClassifier(name=name, address=server.address).fit(*tickets(60, [0, 2]))
    texts, y = tickets(20, [0, 2], 1)
    assert estimator.score(texts, y) == 1 and estimator.predict(texts[1]).tolist() == [2]


@pytest.mark.parametrize("copies", [1, 10])
def test_unreadable_text_is_unsure_and_counted(client, name, copies):
    texts, y = tickets(60, [0, 2])
    client.train(name, texts, y)
    answer = client.classify(name, [texts[0], "", None, "?!", "xqzw yyvj"] * copies)
    assert answer.unsure.tolist() == [False, True, True, True, True] * copies
    assert answer.unreadable == 4 * copies


@pytest.mark.parametrize("optional", [False, True])
def test_an_empty_text_among_columns_is_unsure_unless_that_was_usual(client, name, optional):
    texts, y = tickets(60, [0, 2])
    texts[: 20 * optional] = [""] * 20 * optional
    client.train(name, {"note": texts, "size": y * 1.0}, y)
    answer = client.classify(name, {"note": "", "size": 2.0})
    assert (answer.unsure[0], answer.unreadable) == (not optional, 1)


def test_text_options_differ_by_column(client, name):
    rows, y = {"title": ["ab cd", "ef"], "body": ["ab cd", "ef"]}, [0, 1]
    text = {"weighting": "counts", "columns": {"title": {"ngrams": 1}, "Body": {}}}
    assert [c.features for c in client.train(name, rows, y, text=text).columns] == [3, 4]
    with pytest.raises(InvalidArgument, match="no column named 'bdy'"):
        client.train(name, rows, y, text={"columns": {"bdy": {"ngrams": 1}}})


@pytest.mark.parametrize("known", [[4, 8], [2, 4, 8, 10]])
def test_corrections_teach_new_classes_and_words_and_spare_the_rest(client, name, known):
    def table(texts):
        return {"text": texts, "size": 50.0 + np.arange(len(texts)) % 7, "title": texts}

    client.train(name, table(tickets(400, known)[0]), tickets(400, known)[1], scale="splines")
    for new in (6, 0):
        texts, y = tickets(30, [new], new)
        child = client.update(name, table(texts), y)
        assert accuracy(client, name, table(texts), y) == 1
    for classes in (known, [6, 0]):
        texts, y = tickets(200, classes, 9)
        assert accuracy(client, name, table(texts), y) > 0.95
    why = client.explain(name, table(texts[:2]))
    np.testing.assert_allclose(why.base + why.contributions.sum(1), why.scores, atol=1e-9)
    assert set(child.arrays) == {"weights", "bias"}


def test_the_latest_label_of_a_text_counts(client, name):
    texts, y = tickets(200, [0, 2, 4], wrong=0.2)
    client.train(name, texts, y)
    for label in (4, 2, 4, 0):
        client.update(name, texts[:1], [label])
        assert client.predict(name, texts[0]).tolist() == [label]


def test_many_updates_keep_the_answers_and_an_export_has_them(client, name, tmp_path):
    classes = range(0, 20, 2)
    client.train(name, *tickets(300, classes))
    for seed in range(1, 7):  # which is enough rows to start a new base
        client.update(name, *tickets(800, classes, seed))
    texts, y = tickets(300, classes, 9)
    assert accuracy(client, name, texts, y) > 0.98
    client.export_model(name, tmp_path / "desk.sepx")
    client.import_model(tmp_path / "desk.sepx", f"{name}-copy")
    assert (client.predict_proba(f"{name}-copy", texts) == client.predict_proba(name, texts)).all()
