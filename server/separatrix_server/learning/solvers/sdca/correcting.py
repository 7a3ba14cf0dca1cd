"""An update of a model of text, which goes on with the dual ascent over its kept rows and the new.

    minimise  |W - base|² / 2 + c Σ weight × -t · log softmax(xᵀW)

For a row of an update, t is its class. For a row of the sample it is what `base` answered, so those
rows hold the other answers in place, and tell a new class what it is not. The objective is the same
however the rows were cut into updates, so errors do not pile up.
"""

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import softmax

from separatrix_server.learning.contract import Fit, Outcome, Parent, Problem, Report, Step
from separatrix_server.learning.model import Model
from separatrix_server.learning.models.correctable import CorrectableModel, Kept, Moves
from separatrix_server.learning.solvers.sdca.ascent import (
    Ascent,
    TrainingSet,
    cost_per_c,
    fingerprints,
    scores_of,
)
from separatrix_server.learning.solvers.sdca.fitting import sample_rows
from separatrix_server.numerics.arrays import Array

# Round figures, which trade an update's precision against its time and its size in the store.
_LEAST_MOVE, _SETTLED, _FEWEST_PASSES, _MOST_PASSES = 0.02, 0.2, 2, 8
# In an update of so few rows, each is taken as a correction. While one is still answered wrongly,
# its weight is multiplied by the factor, up to so many times. More would fix more rows that
# contradict their neighbours, at those neighbours' expense.
_MOST_CORRECTIONS, _FACTOR, _MOST_RAISES = 200, 3.0, 3
_OVERRULED = 1e-3  # a kept row's weight beside a correction that has its very text
_ROUNDING = 1e-12  # of a fingerprint, whose sum goes in the order of the row's stored values
# A new `base` is started once this many times the sample's rows are kept, or the model has grown
# this many times over. It costs a whole model in the store, and keeps updates and loads quick.
_MOST_GROWTH = 2
_FEWEST_MOVES = 1 << 16  # which are never too many


def equals_any(x: csr_array, rows: Array) -> Array:
    """Whether each row of `x` equals one of these rows, in whatever order its values are stored."""
    prints = fingerprints(x)
    wanted = np.sort(prints[rows])
    return wanted.searchsorted(prints + _ROUNDING) > wanted.searchsorted(prints - _ROUNDING)


class _Update:
    """The ascent over a parent's kept rows and then the new ones."""

    def __init__(self, problem: Problem, parent: Parent, old: CorrectableModel) -> None:
        self._old, self._problem, planes = old, problem, problem.classes
        moved = np.arange(len(old.basis.places)) if parent.places is None else parent.places
        self._basis, kept = old.basis.widened(moved, problem.x.shape[1]), old.kept
        known = parent.positions[old.stored_arrays["class_of_plane"]]
        self._classes = np.append(known, np.setdiff1d(np.arange(planes), known))
        base, sampled = old.stored_arrays["base"], np.flatnonzero(kept.planes < 0)
        self._cost = float(old.settings["c"]) * cost_per_c(base.shape[1])  # type: ignore[arg-type]

        x = vstack([kept.matrix(self._basis.size), self._basis.rows(problem.x)], "csr")
        y = np.append(kept.planes, np.argsort(self._classes)[problem.y]).astype(np.int32)
        self._new = np.arange(len(kept.planes), len(y))
        y[sampled] = ~np.arange(len(sampled))
        weights = old.padded_base(self._basis.size, planes)
        soft = np.zeros((len(sampled), planes), np.float32)
        answered = scores_of(x, sampled, weights)[:, : base.shape[1]]
        soft[:, : base.shape[1]] = softmax(answered, axis=1)
        old.add_moves(weights)
        rows = TrainingSet(x, y, np.append(kept.row_weights, problem.weight), soft)
        self._ascent = Ascent(rows, weights, problem.seed + parent.rows)
        self._before = old.alpha(len(y), planes)
        self._ascent.alpha = self._before.copy()

    def run(self) -> Fit:
        ascent, iteration = self._ascent, 0
        is_correction = len(self._new) <= _MOST_CORRECTIONS
        if is_correction:
            self._overrule_copies()
        yield from ascent.step(self._new, self._cost, _LEAST_MOVE)
        for iteration in range(1, _MOST_PASSES + 1):
            seen = yield from ascent.make_pass(self._cost, _LEAST_MOVE)
            yield from ascent.step(self._new, self._cost, _LEAST_MOVE)
            raised = is_correction and iteration <= _MOST_RAISES and self._raise_wrong_rows()
            is_last = iteration >= _FEWEST_PASSES and seen.change < _SETTLED and not raised
            metrics = {"loss": seen.loss / ascent.rows.weight.sum()}
            report = Report(iteration, metrics, keep=is_last or iteration == _MOST_PASSES)
            yield Step([report], self._model, checkpoint=True)
            if is_last:
                break
        notes = []
        if is_correction and (wrong := len(self._wrong_rows())):
            notes.append(
                f"{wrong:,} of the {len(self._new):,} new rows are still answered otherwise, since "
                "rows that are much like them have another class."
            )
        return Outcome(self._model(), "converged" if is_last else "iteration_limit", metrics, notes)

    def _wrong_rows(self) -> Array:
        answers = self._ascent.scores(self._new).argmax(axis=1)
        return self._new[answers != self._ascent.rows.y[self._new]]

    def _raise_wrong_rows(self) -> bool:
        self._ascent.rows.weight[wrong := self._wrong_rows()] *= _FACTOR
        return bool(len(wrong))

    def _overrule_copies(self) -> None:
        """Take the weight off the kept copies of each new row that is answered wrongly.

        So the latest label of a text counts, and a label can be changed, and changed back.
        """
        x, _, weight, _ = self._ascent.rows
        is_copy = equals_any(x, self._wrong_rows())[: self._new[0]]
        weight[np.flatnonzero(is_copy)] = _OVERRULED * self._problem.weight.min()

    def _model(self) -> Model:
        (x, y, weight, _), old, alpha = self._ascent.rows, self._old, self._ascent.alpha
        cells = np.nonzero(alpha != self._before)
        added = (*(part.astype(np.int32) for part in cells), alpha[cells] - self._before[cells])
        moves = Moves._make(map(np.append, old.moves, added))
        base, kept = old.stored_arrays["base"], Kept.of(x, np.maximum(y, -1), weight.copy())
        most_kept = max(int(old.settings["most_kept"]), 1)  # type: ignore[arg-type]
        if (
            len(y) > _MOST_GROWTH * most_kept
            or self._ascent.weights.size > _MOST_GROWTH * base.size
            or len(moves.moves) > max(_FEWEST_MOVES, base.size // 3)  # which take as many bytes
        ):
            base, kept, moves = self._ascent.weights.copy(), self._sample(most_kept), Moves()
        c = self._cost / cost_per_c(base.shape[1])  # so it changes when `base` gets a third plane
        return CorrectableModel.of(base, self._classes, (self._basis, kept, moves), c, most_kept)

    def _sample(self, count: int) -> Kept:
        """The rows to keep beside a new `base`. Corrected rows are the likeliest to stay."""
        rows = self._ascent.rows
        p = softmax(self._ascent.scores(np.arange(len(rows.y))), axis=1)
        errors = np.where(rows.y < 0, 1 - p.max(axis=1), 1.0)
        return sample_rows(rows._replace(y=p.argmax(axis=1)), errors, count, self._problem.seed)


def correct(problem: Problem, parent: Parent, old: CorrectableModel) -> Fit:
    """Update a model with the problem's rows."""
    return (yield from _Update(problem, parent, old).run())
