"""Merging the models of a blend changes none of its answers."""

import sys

import numpy as np
import pytest
from scipy.special import softmax

from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.learning.driver import drive
from separatrix_server.numerics.arrays import as_matrix
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.predictor.manifest import from_manifest, to_manifest
from separatrix_server.training.auto.assembly import Term, assemble
from separatrix_server.training.preparation import prepare
from separatrix_server.training.recipe import make_recipe
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import Targets
from tests.textbook import blobs

PARAMS = {"logistic": {}, "gradient_boosting": {"rounds": 5}, "mlp": {"max_epochs": 3}}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithms", [["logistic"], ["gradient_boosting"], list(PARAMS)])
def test_the_merged_blend_is_the_weighted_sum_of_log_probabilities(algorithms, classes):
    random, terms, bias = np.random.default_rng(0), [], np.arange(classes) / 3
    query = as_matrix(blobs(10, 4, classes)[0])
    scores = np.tile(bias, (10, 1))
    for seed, algorithm in enumerate(algorithms * 2):
        x, y = blobs(60, 4, classes, seed, distance=1)
        targets = Targets(np.arange(classes), y.astype(np.int32), np.ones(60), np.ones(60))
        recipe = make_recipe(algorithm, PARAMS[algorithm], EncodingOptions(), seed)
        prepared = prepare(recipe, Subset(as_matrix(x), targets), ThreadExecutor())
        terms.append(term := Term(drive(prepared.start(sys.maxsize)).model, random.random()))
        scores += term.weight * np.log(term.model.probabilities(term.model.decide(query).scores))
    blend = from_manifest(*to_manifest(assemble([(prepared, terms)], bias)), np.arange(classes))
    assert len(blend.leaves()) == len(algorithms) + ("mlp" in algorithms)
    assert blend.answer(query, probabilities=True).probabilities == pytest.approx(
        softmax(scores, 1)
    )


def test_networks_of_the_same_inputs_become_one_model():
    x, y = blobs(60, 4, 3, distance=1)
    data = Subset(as_matrix(x), Targets(np.arange(3), y.astype(np.int32), np.ones(60), np.ones(60)))
    terms, scores = [], 0
    for seed in range(3):
        recipe = make_recipe("mlp", {"max_epochs": 3, "tabular": True}, EncodingOptions(), seed)
        prepared = prepare(recipe, data, ThreadExecutor())
        terms.append(Term(drive(prepared.start(sys.maxsize)).model, 0.4))
        scores += 0.4 * terms[-1].model.decide(data.rows).scores
    blend = from_manifest(*to_manifest(assemble([(prepared, terms)], np.zeros(3))), np.arange(3))
    assert len(blend.leaves()) == 1
    answers = blend.answer(data.rows, probabilities=True).probabilities
    assert answers == pytest.approx(softmax(scores, 1), abs=1e-6)
