"""Trees whose votes are averaged (a tree, a forest) or summed into log odds (boosting)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from separatrix_server.errors import InvalidInput
from separatrix_server.learning.decisions import label_by_scores
from separatrix_server.learning.model import Decision, Model
from separatrix_server.learning.solvers.trees.structure import (
    FEATURE,
    LEFT,
    GrownTrees,
    Trees,
    concatenate,
)
from separatrix_server.learning.solvers.trees.traversal import add_votes, gather_features
from separatrix_server.numerics.arrays import Array, Matrix, are_within, read_only
from separatrix_server.numerics.rows import SparseRows, row_view
from separatrix_server.numerics.softmax import softmax

_NODE_COST = 25  # a rough figure for one step down a tree, in multiply-adds


class TreesModel(Model):
    """Holds the arrays of `Trees`, `bias` (classes,) and `feature_importances` (features,).

    The setting `rule` is "mean", whose scores are probabilities, or "softmax". The setting
    `gaps` says whether training had any; if not, the encoder fills every gap. Trees of format 1
    have no such setting, no `gaps_right` and no `covers`.
    """

    kind = "trees"
    has_probabilities = True

    @classmethod
    def of(
        cls, parts: Sequence[GrownTrees], features: int, bias: Array, rule: str, gaps: bool
    ) -> "TreesModel":
        trees = concatenate([part.trees for part in parts])
        gains = np.maximum(np.concatenate([part.gains for part in parts]), 0)
        totals = np.bincount(trees.splits[:, FEATURE], gains, features)
        extras = {"bias": bias, "feature_importances": totals / (totals.sum() or 1.0)}
        return cls(trees._asdict() | extras, {"rule": rule, "gaps": gaps})

    @property
    def takes_gaps(self) -> bool:
        return self.has_covers and self.settings.get("gaps") is True

    @property
    def has_covers(self) -> bool:
        return "covers" in self.arrays

    @cached_property
    def trees(self) -> Trees:
        arrays, splits = dict(self.arrays), len(self.arrays["splits"])
        if not self.has_covers:
            arrays["gaps_right"] = read_only(np.zeros(splits, np.uint8))
            arrays["covers"] = read_only(np.ones((splits, 2), np.float32))
        return Trees(*(arrays[name] for name in Trees._fields))

    @cached_property
    def used_features(self) -> Array:
        """The features that some split reads, ascending."""
        return np.flatnonzero(np.bincount(self.trees.splits[:, FEATURE]))

    @cached_property
    def _on_used_features(self) -> tuple[Array, Trees]:
        """Each feature's place among the used ones or -1, and trees that split on those places."""
        places = np.full(len(self.arrays["feature_importances"]), -1, np.int32)
        places[self.used_features] = np.arange(len(self.used_features))
        splits = self.trees.splits.copy()
        splits[:, FEATURE] = places[splits[:, FEATURE]]
        return places, self.trees._replace(splits=read_only(splits))

    def narrowed(self, x: Matrix) -> tuple[Array, Trees]:
        """A block's `used_features` as dense rows, and the trees that read such rows."""
        places, trees = self._on_used_features
        rows = row_view(x)
        if not isinstance(rows, SparseRows):
            return read_only(rows.take(self.used_features, axis=1)), trees
        out = np.zeros((x.shape[0], len(self.used_features)))
        gather_features(rows, places, out)
        return read_only(out), trees

    def check(self, features: int, classes: int) -> None:
        if self.settings.get("rule") not in ("mean", "softmax") or classes < 2:
            raise InvalidInput('a model of trees needs classes, and the rule "mean" or "softmax"')
        self.expect("bias", (classes,))
        self.expect("feature_importances", (features,))
        self._check_splits(features, leaves=self._checked_leaves(classes))

    def _checked_leaves(self, classes: int) -> int:
        starts = self.expect("leaf_starts", (None,), np.int32)
        voted = self.expect("vote_classes", (None,), np.int32)
        values = self.expect("vote_values", voted.shape)
        if not (
            len(starts) > 1
            and are_within(starts, 0, len(voted))
            and are_within(np.diff(starts), 1, classes)
            and are_within(voted, 0, classes - 1)
            and (self.settings["rule"] == "softmax" or are_within(values, 0, 1))
        ):
            raise InvalidInput("the model's leaves do not hold valid votes for its classes")
        return len(starts) - 1

    def _check_splits(self, features: int, leaves: int) -> None:
        roots = self.expect("roots", (None,), np.int32)
        splits = self.expect("splits", (None, 3), np.int32)
        self.expect("thresholds", (len(splits),))
        if self.has_covers:
            gaps_right = self.expect("gaps_right", (len(splits),), np.uint8)
            covers = self.expect("covers", (len(splits), 2), np.float32)
            if not (are_within(gaps_right, 0, 1) and covers.min(initial=1) > 0):
                raise InvalidInput("the model's splits have no valid side for gaps, or no cover")
        if not are_within(splits[:, FEATURE], 0, features - 1):
            raise InvalidInput("the model's trees split on a feature that it does not have")
        links = np.concatenate([roots, splits[:, LEFT], splits[:, LEFT + 1]])
        # With one way into each split, no path from a root can come to a split twice.
        if not (
            len(roots)
            and are_within(links, -leaves, len(splits) - 1)
            and np.bincount(links.compress(links >= 0)).max(initial=0) <= 1
        ):
            raise InvalidInput("the model's links do not form trees")

    @cached_property
    def score_count(self) -> int:
        return len(self.arrays["bias"])

    def row_cost(self, values: int) -> int:
        trees = len(self.trees.roots)
        depth = (len(self.trees.splits) // trees).bit_length()  # if the trees are balanced
        return _NODE_COST * trees * (depth + 1) + self.score_count

    def row_scratch(self, values: int) -> int:
        is_sparse = values < len(self.arrays["feature_importances"])
        return len(self.used_features) if is_sparse else 0

    def decide_block(self, x: Matrix, out: Decision) -> None:
        scores, trees = out.scores, len(self.trees.roots)
        scores[:] = self.arrays["bias"]
        rows, arrays = (x, self.trees) if isinstance(x, np.ndarray) else self.narrowed(x)
        # The least of the values is NaN if any is.
        add_votes(rows, self.takes_gaps and bool(np.isnan(rows.min(initial=0))), arrays, scores)
        if trees > 1 and self.settings["rule"] == "mean":
            scores /= trees
        label_by_scores(out)

    def probabilities(self, scores: Array) -> Array:
        return scores if self.settings["rule"] == "mean" else softmax(scores)


MODEL = TreesModel
