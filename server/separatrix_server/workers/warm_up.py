"""Compiles the machine code ahead of its first use, by fitting tiny models."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from scipy.sparse import csr_array

from separatrix.table import Column, Table
from separatrix.v1.model_pb2 import AbstainRule, Decisions, ModelVersion
from separatrix.wire.enums import enum_words
from separatrix.wire.lists import string_column
from separatrix.wire.params import ALGORITHMS, DEFAULT_ALGORITHM
from separatrix_server.errors import Refusal
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.features.factory import fit_encoder
from separatrix_server.learning.catalog import algorithm_names, find_algorithm
from separatrix_server.learning.contract import Problem
from separatrix_server.learning.driver import drive
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.learning.sampling import Splitter
from separatrix_server.learning.schema import ColumnType
from separatrix_server.numerics import jit_cache
from separatrix_server.numerics.arrays import Array, Matrix, as_matrix, read_only
from separatrix_server.numerics.decimals import read_array
from separatrix_server.numerics.hashing import mark_share, write_integer_keys, write_text_keys
from separatrix_server.numerics.jit import start_compiler
from separatrix_server.numerics.threads import ThreadExecutor
from separatrix_server.predictor.blend import Blend
from separatrix_server.predictor.couple import coupled
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.predictor.profile.histograms import fit_edges, histograms
from separatrix_server.predictor.reasons.explainer import Explainer
from separatrix_server.processes import die_with_parent
from separatrix_server.training.auto.neighbourhoods import BlendAnswers, find_neighbourhoods
from separatrix_server.training.preparation import ParentVersion, prepare
from separatrix_server.training.recipe import make_recipe
from separatrix_server.training.splits.copies import copy_groups
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.stages.decisions import Evidence, set_stages
from separatrix_server.training.targets import NO_CLASSES, Targets

_FORMS = ("float64", "float32", "sparse")  # of a matrix, each with machine code of its own


def _in_form(x: Array, form: str) -> Matrix:
    return as_matrix(csr_array(x) if form == "sparse" else x.astype(form))


def _try_algorithm(
    name: str, params: dict[str, Any], form: str, classes: int = 3, explain: bool = False
) -> None:
    y = np.arange(120, dtype=np.int32) % classes
    x = np.random.default_rng(0).random((len(y), 3)) + y[:, None]
    rows = _in_form(x, form)
    ones = np.ones(len(y))
    try:
        recipe = make_recipe(name, params, EncodingOptions(), 0)
        numbers = recipe.target == "numbers"
        labels = NO_CLASSES if numbers else np.arange(classes)
        targets = Targets(labels, y * 1.0 if numbers else y, ones, ones)
        prepared = prepare(recipe, Subset(rows, targets), ThreadExecutor())
        model = drive(prepared.start(sys.maxsize)).model
    except Refusal:
        return  # this algorithm does not take this form or this combination
    model.check(x.shape[1], len(prepared.learned))
    for query in (rows, as_matrix(rows[:1])):
        prepared.predictor(model).answer(query, probabilities=model.has_probabilities)
    if explain:
        Explainer(prepared.predictor(model, prepared.background())).explain(as_matrix(rows[:1]))


def _try_text() -> None:
    """A first fit and a correction."""
    y, ones = np.arange(12, dtype=np.int32) % 4, np.ones(12)
    rows = Table((string_column("text", [f"text {'abcd'[n % 4]} of row {n}" for n in range(12)]),))
    recipe, parent = make_recipe(DEFAULT_ALGORITHM, {}, EncodingOptions(), 0), None
    for _ in range(2):
        data = Subset(rows, Targets(np.arange(4), y, ones, ones))
        prepared = prepare(recipe, data, ThreadExecutor(), parent)
        predictor = prepared.predictor(drive(prepared.start(sys.maxsize)).model)
        predictor.answer(rows, probabilities=True)
        parent = ParentVersion(predictor, ModelVersion())


def _names() -> list[str]:
    return sorted(algorithm_names(), key=lambda name: name not in (DEFAULT_ALGORITHM, "perceptron"))


def load_compiled_code() -> Iterator[bool]:
    """A worker's idle work, in short steps. It only reads the cache: compiling would delay jobs."""
    start_compiler()
    if jit_cache.is_complete():
        _try_primitives()
        _try_stages()
    for name in _names():
        if jit_cache.is_complete():
            _try_algorithm(name, {}, "float64")
        else:
            find_algorithm(name)
        yield True
    if jit_cache.is_complete():
        _try_splits("float64")
        _try_neighbourhoods("float64")
        _try_text()


def _choices(name: str) -> Iterator[dict[str, Any]]:
    """The defaults, each value of each enum parameter, and whatever else has code of its own."""
    yield {}
    for field in ALGORITHMS[name].fields:
        if field.enum_type:
            yield from ({field.name: word} for word in enum_words(field.enum_type).values())
    if name == "mlp":  # the inputs of a table, and a batch that is worth two threads
        yield {"tabular": True, "max_epochs": 1}
        yield {"hidden": [400, 400], "batch_size": 120, "max_epochs": 1}


def _compile_algorithm(name: str) -> None:
    for form in _FORMS:
        _try_algorithm(name, {}, form, classes=2, explain=True)
        for params in _choices(name):
            _try_algorithm(name, params, form)


def _try_encoders() -> None:
    x = np.arange(40.0).reshape(20, 2)
    notes = string_column("note", [f"row {n} of some text" for n in range(len(x))])
    table = Table((Column("mass", "number", x[:, 0]), notes, replace(notes, name="kind")))
    matrices = [_in_form(x, form) for form in _FORMS]
    for rows, scale, sparse in product(
        [table, *matrices], ("none", "standard", "splines"), (False, True)
    ):
        columns: dict[str, ColumnType] = (
            {"note": "text", "kind": "category"} if rows is table else {}
        )
        options = EncodingOptions(scale=scale, columns=columns, takes=("sparse",) if sparse else ())
        fit_encoder(rows, None, options)[0].encode(rows)


def _try_primitives() -> None:
    """The compiled code of metrics, profiles and ids."""
    Metric("auc").loss(np.arange(2), np.ones(2), np.eye(2))
    histograms(np.eye(2), fit_edges(np.eye(2))[0])
    keys = np.empty(1, np.uint64)
    write_integer_keys(read_only(np.ones(1, np.int64)), keys)
    write_text_keys(np.frombuffer(b"1\0", np.uint8), keys)
    mark_share(keys, 0, 0.5, np.empty(1, bool))


def _try_splits(form: str) -> None:
    x, y = np.arange(40.0).reshape(20, 2) // 4 / 3, np.zeros(20, np.int32)
    copy_groups(_in_form(x, form), y)
    Splitter(y, 0, np.arange(20) // 2).holdout(0.2)


def _try_neighbourhoods(form: str) -> None:
    y, x = np.arange(200, dtype=np.int32) % 2, np.random.default_rng(0).random((200, 2))
    rows = _in_form(x, form)
    problem = Problem(rows, y, np.ones(200), ("a", "b"))
    splits = problem.splitter.folds(2)
    answered = np.hstack([split.held for split in splits])
    held = BlendAnswers(splits, answered, np.arange(200) // 100, np.full(x.shape, 0.5))
    find_neighbourhoods(problem, held, np.ones(2), lambda: False)


def _try_stages() -> None:
    """One-vs-one planes under every stage, and in a blend."""
    y, ones = np.arange(6, dtype=np.int32) % 3, np.ones(6)
    rows = as_matrix(np.eye(6))
    recipe = make_recipe("perceptron", {"multiclass": "ovo"}, EncodingOptions(), 0)
    prepared = prepare(recipe, Subset(rows, Targets(np.arange(3), y, ones, ones)), ThreadExecutor())
    core = coupled(prepared.predictor(drive(prepared.start(sys.maxsize)).model))
    evidence = Evidence(HeldAnswers(np.eye(3)[y], y, ones))
    asked = Decisions(abstain=AbstainRule(below=0.5))
    staged = set_stages(core, asked, evidence, -1).predictor
    Blend([staged], np.ones(1)).answer(rows)


def compile_all(map_each: Any = map) -> None:
    """Fill the cache of machine code. `map_each` is a `map` that may use other processes."""
    if not jit_cache.is_complete():
        list(map_each(_compile_algorithm, _names()))
        _try_encoders()
        _try_text()
        for form in _FORMS:
            _try_splits(form)
            _try_neighbourhoods(form)
        _try_primitives()
        _try_stages()
        read_array(np.frombuffer(b":[1]", np.uint8), 0, np.empty(1, np.uint64))
        jit_cache.mark_complete()


def _compile_in_background() -> None:
    die_with_parent()
    if not (folder := jit_cache.writable_folder()):
        return
    try:
        with FileLock(folder / "compiling.lock", timeout=0):
            for name in _names():
                _try_algorithm(name, {}, "float64")
            compile_all()
    except Timeout:
        return  # another server is at it


if __name__ == "__main__":
    _compile_in_background()
