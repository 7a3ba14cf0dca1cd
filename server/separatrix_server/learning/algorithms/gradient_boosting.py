"""Gradient-boosted trees (Friedman, "Greedy function approximation", 2001), with Newton steps.

It minimises the log loss Σ w(i) × -log softmax(F(x(i)))[y(i)], where F gives a score to each class.
F starts at the log of the classes' shares. Each round adds one tree to each class's score, fitted
to the loss's gradient and Hessian by that score. With two classes, the first one's score stays 0.

A fit may grow a member on each of several folds. Their mean score is still one sum of trees.

This module sets a fit up and runs its rounds. `solvers/boosting` has the parts.
"""

import numpy as np

from separatrix_server.learning.contract import (
    Algorithm,
    Fit,
    HeldProbabilities,
    HeldRows,
    Outcome,
    Problem,
    Report,
    Shape,
    Step,
    with_snapshot,
)
from separatrix_server.learning.divergence import unless_diverged
from separatrix_server.learning.models.trees import TreesModel
from separatrix_server.learning.sampling import Split
from separatrix_server.learning.solvers.boosting.binning import bin_features
from separatrix_server.learning.solvers.boosting.histograms import Rules
from separatrix_server.learning.solvers.boosting.members import Members
from separatrix_server.learning.solvers.boosting.packing import RUN_CELLS
from separatrix_server.learning.solvers.boosting.rounds import RoundGrower, join_rounds
from separatrix_server.learning.solvers.boosting.settings import (
    Params,
    Settings,
    settle,
    trees_per_round,
    usual_leaf,
)
from separatrix_server.learning.solvers.boosting.stopping import BestRound, Plan
from separatrix_server.learning.solvers.boosting.workspace import HISTOGRAM_BYTES, Round
from separatrix_server.learning.solvers.holdout import learning_every_class, stopping_split, whole
from separatrix_server.machine import core_count, release_freed_memory
from separatrix_server.numerics.arrays import Array, Matrix, stacked

_MIN_LEAF_HESSIAN = 1e-3  # as in scikit-learn's HistGradientBoostingClassifier
_LARGE_ROWS = 200_000  # whose sorted copies leave megabytes of holes in the heap; a round figure


def _with_held_rows(problem: Problem, held: HeldRows) -> tuple[Matrix, Plan]:
    """The problem's rows and then the held ones, for a lone member."""
    y, weight = np.append(problem.y, held.y), np.append(problem.weight, held.weight)
    split = Split(*np.split(np.arange(len(y)), [len(problem.y)]))
    return stacked(problem.x, held.x), Plan.of(y, weight, [split], kept=1)


def _plan(problem: Problem, settings: Settings) -> Plan:
    y, weight, splitter = problem.y, problem.weight, problem.splitter
    everything = whole(len(y))
    if not settings.early_stopping:
        return Plan.of(y, weight, [everything], kept=1)
    # Folds in time would learn from the earliest rows, and no member from the latest.
    if settings.folds > 1 and splitter.times is None and (folds := splitter.folds(settings.folds)):
        folds = [learning_every_class(y, fold) for fold in folds]
        return Plan.of(y, weight, folds, kept=len(folds))
    refit = [everything] if settings.refits and splitter.times is not None else []
    return Plan.of(y, weight, [*refit, stopping_split(splitter)], kept=1)


def _in_fixed_point(plan: Plan, classes: int, settings: Settings) -> tuple[Array, Rules]:
    """The rows' counts, and the limits on a tree, in the histograms' integer units."""
    weight = plan.weight
    copies = np.maximum(np.rint(weight), 1)  # a light row counts as one
    sampled = settings.subsample * (copies @ plan.learns[0])
    min_leaf = settings.min_samples_leaf or usual_leaf(sampled, classes)
    # A Hessian and a count share one int64. A count only has to reach `min_leaf`, so it is cut off
    # there, and their sum takes at most 40 bits or so. The summed weights fill the rest of 62.
    counts = np.minimum(copies, min(min_leaf, 2**40 // len(copies), 2**31 - 1)).astype(np.int32)
    count_bits = int(counts.sum()).bit_length()
    scale = 2.0 ** (62 - count_bits) / weight.sum()
    rules = Rules(
        max_leaves=int(np.clip(counts.sum() // min_leaf, 2, settings.max_leaves)),
        max_depth=settings.max_depth or settings.max_leaves,
        learning_rate=float(settings.learning_rate),
        min_leaf=min_leaf,
        count_bits=count_bits,
        most_count=int(counts.max()),
        even_weight=float(weight[0]) if weight.min() == weight.max() else 0.0,
        scale=float(scale),
        counts_are_weights=bool((counts == weight).all()),
        min_hessian=max(1.0, _MIN_LEAF_HESSIAN * min(1.0, weight.mean()) * scale),
        l2=min(settings.l2 * scale, 1e100),  # so that its square is finite
        row_share=float(settings.subsample),
        feature_share=float(settings.max_features),
        cuts=settings.cuts if settings.cuts < settings.bins else 0,
    )
    return counts, rules


def fit(problem: Problem, params: Params) -> Fit:
    rows, features = problem.x.shape
    settings = settle(params, rows, problem.classes, float(problem.weight.mean()), features)
    # Held rows go down the growing trees too, so their loss needs no prediction.
    if problem.held and settings.early_stopping:
        x, plan = _with_held_rows(problem, problem.held)
        weight = plan.weight * plan.learns[0]
    else:
        x, plan, weight = problem.x, _plan(problem, settings), problem.weight
    if not (len(plan.held) or params.rounds):  # nothing would stop it
        settings = settings._replace(rounds=Settings().rounds)
    counts, rules = _in_fixed_point(plan, problem.classes, settings)
    bins = yield from bin_features(x, weight, settings.bins, counts, rules.min_leaf)
    del x, weight, counts
    if len(plan.y) >= _LARGE_ROWS:
        release_freed_memory()
    members = Members(plan, bins, problem.classes)
    grower = RoundGrower(members.data, rules, problem.seed)
    best = BestRound(plan, problem.metric, settings.patience, settings.least_gain)
    rounds, labels, bias = list[Round](), members.kept_labels, members.bias
    # The bins of sparse rows leave out rare features, whose gaps the encoder keeps all the same.
    gaps, highest = bool(bins.has_gaps.any() or len(problem.schema.gaps)), 0.0

    def model() -> TreesModel:
        grown = join_rounds(rounds[: best.number], labels, plan.kept)
        return TreesModel.of([grown], features, bias, "softmax", gaps)

    members.update()
    held = None
    while len(rounds) < settings.rounds and not best.out_of_patience:
        growing = grower.grow(settings.leaves_after(len(rounds)))
        rounds.append((yield from with_snapshot(growing, model if best.number else None)))
        metrics = {"loss": members.update()}
        metrics = best.check(
            len(rounds), metrics, members.held_losses(), members.held_probabilities
        )
        highest = max(highest, metrics["loss"])
        last = best.out_of_patience or len(rounds) == settings.rounds
        # Most early rounds are the best so far. The round that ends such a run answers for it.
        if len(plan.held) and not problem.held and len(rounds) - best.number in (1, int(not last)):
            held = HeldProbabilities(plan.held, members.held_probabilities())
        yield Step([Report(len(rounds), metrics, keep=last)], model, checkpoint=True)
    del bins, members, grower
    # The number of rounds is a choice of model, so reaching it is no failure to converge.
    metrics = {**best.metrics, "rounds": float(best.number)}
    outcome = Outcome(
        model(), "early_stopping" if best.out_of_patience else "converged", metrics, held=held
    )
    return unless_diverged(outcome, problem, metrics["loss"], highest)


def memory(shape: Shape, params: Params) -> int:
    settings = settle(params, shape.rows, shape.classes, features=shape.features)
    leaves = min(settings.max_leaves, shape.rows)
    lines = settings.folds * trees_per_round(shape.classes)
    cells, bins = shape.features * RUN_CELLS, 2 * shape.rows * shape.features
    if shape.sparse:
        # A stored value takes 12 bytes, and binning holds about four copies of it.
        cells, bins = min(cells, shape.stored_bytes // 12), 4 * shape.stored_bytes
    histogram = 16 * cells
    workspace = 24 * shape.rows + 2 * histogram + min(leaves * histogram, HISTOGRAM_BYTES)
    rows = bins + shape.rows * (32 * lines + 100)
    trees = 150 * leaves * lines * settings.rounds
    return rows + 40 * cells + core_count() * workspace + trees


ALGORITHM = Algorithm(
    Params, fit, memory, takes=("sparse", "gaps", "categories"), takes_unassembled=True
)
