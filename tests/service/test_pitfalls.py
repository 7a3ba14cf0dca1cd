"""Faults that other classifiers are known for, tried on every algorithm that they can touch."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from separatrix import InvalidArgument, NotFound

BY_DISTANCE = ["nearest_centroid", "knn", "svm"]
BY_SPLITS = ["decision_tree", "random_forest", "gradient_boosting"]
BY_LIKELIHOOD = ["logistic", "ordinal_logistic", "lda", "naive_bayes", "mlp"]
CLASSIFIERS = ["perceptron", "linear_svm", *BY_DISTANCE, *BY_SPLITS, *BY_LIKELIHOOD]


@pytest.fixture
def fit(client, name):
    def train(algorithm, X, y, **options):
        return client.train(name, X, y, algorithm=algorithm, **options)

    return train


@pytest.mark.parametrize("algorithm", CLASSIFIERS)
class TestEveryClassifier:
    def test_one_class_no_rows_and_infinity_are_refused(self, client, name, fit, algorithm):
        for X, y in [([[1], [2]], [1, 1]), (np.empty((0, 1)), []), ([[1], [np.inf]], [0, 1])]:
            with pytest.raises(InvalidArgument):
                fit(algorithm, X, y)
        with pytest.raises(NotFound):
            client.model(name)

    def test_a_class_with_no_weight_is_never_the_answer(self, client, fit, algorithm):
        model = fit(algorithm, [[5], [9], [1]], [0, 1, 2], sample_weight=[1, 1, 0])
        answer = client.classify(model, [[1]], probabilities=model.has_probabilities)
        assert (model.classes, answer.labels.tolist()) == ([0, 1, 2], [0])
        if model.has_probabilities:
            assert answer.probabilities[0, 2] == 0

    def test_a_standardised_constant_has_no_effect(self, client, fit, algorithm):
        X = [[x, 0.1] for x in (0, 1, 2, 5, 6, 7)]
        model = fit(algorithm, X, [0, 0, 0, 1, 1, 1], scale="standard")
        same, other = client.classify(model, [[3, 0.1], [3, 0.2]]).scores
        np.testing.assert_array_equal(same, other)

    def test_columns_go_by_name_and_labels_keep_every_digit(self, client, fit, algorithm):
        model = fit(algorithm, pd.DataFrame({"p": [0, 10], "q": [10, 0]}), [2**53 + 1, 2**53])
        asked = pd.DataFrame({"extra": ["x"], "q": [9], "p": [1]})
        assert client.predict(model, asked).tolist() == [2**53 + 1]


@pytest.mark.parametrize("algorithm", BY_DISTANCE + BY_SPLITS + BY_LIKELIHOOD)
@pytest.mark.parametrize("low, high", [(1700000000, 1700000003), (16777216, 16777217)])
def test_close_values_far_from_zero_are_told_apart(client, fit, algorithm, low, high):
    model = fit(algorithm, [[low], [high]], [0, 1])
    assert client.predict(model, [[low], [high]]).tolist() == [0, 1]


@pytest.mark.parametrize("algorithm", ["linear_svm", "logistic", "mlp", "gradient_boosting"])
def test_rows_sorted_by_class_do_as_well_as_shuffled_ones(client, fit, algorithm):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 3))
    y = (X[:, 0] + X[:, 1] + random.normal(size=600) > 0).astype(int)
    shuffled, ordered = (
        client.evaluate(fit(algorithm, X[rows], y[rows]), X, y).accuracy
        for rows in (np.arange(600), np.argsort(y))
    )
    assert ordered == pytest.approx(shuffled, abs=0.02)


@pytest.mark.parametrize("offset, step", [(1e9, 1), (0, 1e-9), (-1e12, 1e3)])
def test_unpenalised_ordinal_probabilities_do_not_depend_on_units(client, fit, offset, step):
    low, high = [offset], [offset + step]
    y = [1, 0, 0, 0, 1, 1, 1, 0]
    model = fit("ordinal_logistic", [low] * 4 + [high] * 4, y, params={"penalty": "none"})
    positive = client.predict_proba(model, [low, high])[:, 1]
    assert positive == pytest.approx([1 / 4, 3 / 4], abs=1e-3)


@pytest.mark.parametrize("c", [1e-9, 1e9])
def test_ordinal_thresholds_are_not_penalised(client, fit, c):
    model = fit("ordinal_logistic", [[0]] * 4, [1, 1, 1, 0], params={"c": c})
    assert client.predict_proba(model, [[0]])[0, 1] == pytest.approx(3 / 4, abs=1e-3)


def test_repeated_and_unsorted_sparse_entries_add_up(client, fit):
    model = fit("nearest_centroid", [[3, 4], [0, 0]], ["A", "B"])
    row = csr_matrix(([4.0, 1.0, 2.0], [1, 0, 0], [0, 3]), shape=(1, 2))
    assert client.classify(model, row).scores.tolist() == [[0, -5]]
    assert (row.indices.tolist(), row.data.tolist()) == ([1, 0, 0], [4, 1, 2])


def test_a_perceptron_gives_up_on_two_hopeless_rows_and_says_so(fit):
    model = fit("perceptron", [[1700000000], [1700000003]], [0, 1])
    assert model.stop_reason == "iteration_limit"
    assert model.metrics["epochs"] < 2_000_000


@pytest.mark.parametrize(
    ("algorithm", "X", "params"),
    [
        ("svm", np.arange(8.0).reshape(4, 2), {"tolerance": 5}),  # which leaves no support vector
        ("knn", csr_matrix((4, 2)), {"k": 1}),
    ],
)
def test_a_model_that_stores_no_values_still_answers(client, fit, algorithm, X, params):
    model = fit(algorithm, X, [0, 0, 1, 1], params=params)
    assert set(client.predict(model, X)) <= {0, 1}
