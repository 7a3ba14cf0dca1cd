"""The checks that every algorithm passes. A new one is found and checked with no change here."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse

from separatrix.v1.model_pb2 import ModelVersion
from separatrix.wire.labels import encode_labels
from separatrix.wire.params import ALGORITHMS
from separatrix_server.errors import Cancelled, InvalidInput
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.learning.catalog import algorithm_names, find_algorithm
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.numerics.arrays import as_matrix
from separatrix_server.numerics.threads import ThreadExecutor, single_threaded
from separatrix_server.storage.model_files import StoredVersion, load_model, save_model
from separatrix_server.training.preparation import prepare
from separatrix_server.training.recipe import make_recipe
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import NO_CLASSES, Targets
from tests.textbook import blobs

X, Y = blobs(150, 5, distance=1.2)
X = np.round(X * 8) / 8 * (np.abs(X) > 0.3)  # exact in float32, and with some zeros
QUERIES = as_matrix(blobs(64, 5, seed=1, distance=1.2)[0])

every_algorithm = pytest.mark.parametrize("name", algorithm_names())


def prepared(name, x=X, y=Y, seed=0):
    recipe, ones = make_recipe(name, {}, EncodingOptions(), seed), np.ones(len(y))
    if recipe.target == "numbers":
        targets = Targets(NO_CLASSES, y.astype(float), ones, ones)
    else:
        targets = Targets(np.unique(y), y.astype(np.int32), ones, ones)
    return prepare(recipe, Subset(as_matrix(x), targets), ThreadExecutor())


def fitted(name, x=X, y=Y, seed=0, **supervision):
    ready = prepared(name, x, y, seed)
    return ready.predictor(drive(ready.start(2**40), Supervision(**supervision)).model)


def scores(predictor, x=QUERIES):
    return predictor.answer(as_matrix(x), scores=True).scores


def test_the_contract_and_the_code_name_the_same_algorithms_and_parameters():
    assert {*algorithm_names(), "auto"} == set(ALGORITHMS)
    for name in algorithm_names():
        declared = {field.name for field in dataclasses.fields(find_algorithm(name).params)}
        assert declared == set(ALGORITHMS[name].fields_by_name), name


@every_algorithm
def test_the_same_seed_gives_the_same_model_on_any_number_of_threads(name):
    x, y = blobs(3000, 8, distance=1.2)
    threaded = fitted(name, x, y, seed=5).then.model.arrays
    with single_threaded():
        alone = fitted(name, x, y, seed=5).then.model.arrays
    assert threaded.keys() == alone.keys()
    assert all(np.array_equal(threaded[key], alone[key]) for key in alone)


@every_algorithm
def test_it_streams_and_leaves_its_inputs_unchanged(name):
    x, y, events = X.copy(), Y.copy(), []
    fitted(name, x, y, log=events.extend).answer(as_matrix(x))
    assert events and np.array_equal(x, X) and np.array_equal(y, Y)


@every_algorithm
def test_a_rows_answer_does_not_depend_on_its_batch(name):
    predictor = fitted(name)
    together = predictor.answer(as_matrix(np.vstack([QUERIES, QUERIES[:1] * 5000])), scores=True)
    for row in range(0, len(QUERIES), 7):
        alone = predictor.answer(as_matrix(QUERIES[row : row + 1]), scores=True)
        assert (alone.labels[0], alone.ambiguous[0]) == (
            together.labels[row],
            together.ambiguous[row],
        )
        np.testing.assert_allclose(alone.scores[0], together.scores[row], rtol=1e-11, atol=1e-11)


@every_algorithm
def test_sparse_equals_dense_or_is_refused_before_it_starts(name):
    dense = fitted(name)
    np.testing.assert_allclose(scores(dense, sparse.csr_array(QUERIES)), scores(dense), atol=1e-9)
    if "sparse" in find_algorithm(name).takes:
        found = scores(fitted(name, sparse.csr_array(X)))
        np.testing.assert_allclose(found, scores(dense), atol=5e-3, rtol=1e-3)
    else:
        with pytest.raises(InvalidInput, match="cannot take sparse"):
            prepared(name, sparse.csr_array(X)).start(2**40)


@every_algorithm
def test_float32_equals_float64(name):
    found = scores(fitted(name, X.astype(np.float32)))
    np.testing.assert_allclose(found, scores(fitted(name)), atol=5e-3, rtol=1e-3)


@every_algorithm
def test_a_saved_model_answers_with_the_same_bits(name, tmp_path):
    predictor = fitted(name)
    record = ModelVersion(
        classes=encode_labels(predictor.classes) if len(predictor.classes) else None
    )
    version = StoredVersion(record, save_model(tmp_path, predictor, record))
    loaded = load_model(tmp_path, version).predictor
    assert np.array_equal(scores(loaded), scores(predictor))


@every_algorithm
def test_the_label_has_the_best_score_and_the_best_probability(name):
    predictor = fitted(name)
    answer = predictor.answer(QUERIES, True, predictor.has_probabilities)
    best = answer.scores.argmax(axis=1) if len(predictor.classes) else answer.scores[:, 0]
    assert np.array_equal(answer.labels, best)
    if predictor.has_probabilities:
        assert np.array_equal(answer.probabilities.argmax(axis=1), answer.labels)
        assert answer.probabilities.min() >= 0
        np.testing.assert_allclose(answer.probabilities.sum(axis=1), 1)


@every_algorithm
def test_it_can_be_cancelled_at_its_first_step(name):
    def cancel():
        raise Cancelled("cancelled")

    with pytest.raises(Cancelled):
        fitted(name, interruption=cancel)


@every_algorithm
def test_its_earliest_snapshot_is_a_whole_model(name):
    predictor = fitted(name, interruption=lambda: "time_limit")
    predictor.then.model.check(X.shape[1], len(predictor.classes))
    assert len(predictor.answer(QUERIES).labels) == len(QUERIES)
