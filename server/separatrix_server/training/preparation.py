"""From raw rows and a recipe to the problem that an algorithm solves."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from separatrix.v1.model_pb2 import ModelVersion
from separatrix_server.errors import NotPossible
from separatrix_server.features.encoder import Encoder, Labels, Rows
from separatrix_server.features.factory import fit_encoder
from separatrix_server.learning.contract import Fit, Parent, Problem, Shape
from separatrix_server.learning.model import Model
from separatrix_server.learning.schema import Schema
from separatrix_server.learning.unassembled import Unassembled
from separatrix_server.machine import release_freed_memory
from separatrix_server.numerics.arrays import Array, read_only
from separatrix_server.numerics.threads import Executor
from separatrix_server.predictor.background import Background, summarise
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.predictor.stages import Encode, Score
from separatrix_server.storage.examples import stored_size
from separatrix_server.training.recipe import Recipe
from separatrix_server.training.splits.copies import copy_groups
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.targets import class_indices


class ParentVersion(NamedTuple):
    """The version that an update continues."""

    predictor: Predictor
    record: ModelVersion


def shape_of(x: Rows | Unassembled, classes: int) -> Shape:
    stored = x.nbytes if isinstance(x, Unassembled) else stored_size(x)
    return Shape(x.shape[0], x.shape[1], classes, stored, isinstance(x, csr_array))


@dataclass(frozen=True)
class Prepared:
    """A fit that is ready to start, and what turns its model into a predictor."""

    recipe: Recipe
    problem: Problem
    encoder: Encoder
    classes: Array
    learned: Array  # as in Predictor
    notes: list[str]
    sample_weight: Array  # of the problem's rows, without class weights
    inherited_background: Background | None

    def start(self, memory_limit: int) -> Fit:
        self.recipe.check(shape_of(self.problem.x, self.problem.classes), memory_limit)
        return self.recipe.algorithm.fit(self.problem, self.recipe.typed_params())

    def scorer(self, model: Model) -> Score:
        """The stage that answers rows which are already encoded."""
        return Score(model, self.encoder.features, self.classes, self.learned)

    def settled_recipe(self, model: Model) -> Recipe:
        """The recipe, with the values that the fit chose for parameters which were unset."""
        chosen, params = self.recipe.algorithm.chosen(model), self.recipe.params
        settled = {
            name: chosen.get(name) if given is None else given for name, given in params.items()
        }
        return replace(self.recipe, params=settled)

    def background(self) -> Background:
        """An update keeps its parent's, as it does the encoding, so that their reasons compare."""
        problem, weight = self.problem, self.sample_weight
        if self.inherited_background:
            return self.inherited_background
        return summarise(problem.x, problem.y, weight, problem.schema, problem.seed)

    def predictor(self, model: Model, background: Background | None = None) -> Predictor:
        """One that will be stored should have the background, for its reasons."""
        return Encode(self.encoder, self.scorer(model), background)


def _withholds_times(schema: Schema, recipe: Recipe) -> bool:
    """Whether random training rows may lack their time, so that copies differ in their features."""
    return "gaps" in recipe.encoding.takes and any(c.type == "date" for c in schema.columns)


def prepare(
    recipe: Recipe,
    data: Subset,
    executor: Executor,
    parent: ParentVersion | None = None,
    *,
    for_one_fit: bool = False,
) -> Prepared:
    """Encode rows that all have a weight. An update's encoder is its parent's, with new terms.

    If they are `for_one_fit` of the recipe's own algorithm, the rows may be left `Unassembled`.
    """
    rows, targets = data.rows, data.targets
    classes, y, weight = targets.classes, targets.y, targets.weight
    learned = np.flatnonzero(np.bincount(y)) if len(classes) else np.empty(0, np.int64)
    start, background, notes = None, None, list[str]()
    if parent:
        if not (old := parent.predictor.only_leaf()):
            raise NotPossible("a blend cannot be updated; train it again", "NOT_UPDATABLE")
        encoder, places, background = old.encoder, None, old.background
        with data.naming_rows():
            if old.model.takes_new_features:
                encoder, places = encoder.extended(rows)
                background = background and background.widened(places, encoder.features)
            x = encoder.encode(rows).x
        inherited = class_indices(parent.predictor.classes[old.learned], classes)
        learned = np.union1d(learned, inherited)
        positions = read_only(np.searchsorted(learned, inherited))
        start = Parent(old.model, positions, parent.record.rows, places)
    if len(learned) < len(classes):
        y = np.searchsorted(learned, y).astype(np.int32)
    names = tuple(str(label) for label in classes[learned].tolist())
    splitter = data.splitter.relabelled(y, recipe.seed)
    if not parent:
        labels = Labels(y, names, splitter) if names else None
        unassembled = for_one_fit and recipe.algorithm.takes_unassembled
        options = replace(recipe.encoding, unassembled=unassembled)
        with data.naming_rows():
            encoder, x, notes = fit_encoder(rows, weight, options, labels)
    if isinstance(x, Unassembled):
        release_freed_memory()  # encoding leaves holes between the columns, too small for the bins
    elif splitter.is_pending and not _withholds_times(encoder.schema, recipe):
        # Look for copies among the features, so that the rows can be freed.
        splitter = replace(splitter, grouping=partial(copy_groups, x, y))
    problem = Problem(
        x,
        read_only(y),
        read_only(weight),
        names,
        recipe.seed,
        start,
        executor,
        encoder.schema,
        metric=targets.metric,
        given_splitter=splitter,
    )
    return Prepared(
        recipe, problem, encoder, classes, learned, list(notes), targets.sample_weight, background
    )
