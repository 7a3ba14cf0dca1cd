"""From labelled rows and a recipe to a predictor and its record: split, choose, fit, validate."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from separatrix.v1.model_pb2 import Candidate, Decisions, ModelVersion
from separatrix.v1.training_pb2 import TrainRequest, UpdateRequest
from separatrix_server.learning.contract import Outcome, Report, StopReason
from separatrix_server.learning.driver import Supervision, drive
from separatrix_server.learning.model import Model
from separatrix_server.numerics.arrays import Array, as_matrix
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.storage.examples import LabelledRows
from separatrix_server.training.auto.version import train_auto
from separatrix_server.training.description import finished, summary_of
from separatrix_server.training.environment import Environment, Interruption
from separatrix_server.training.evaluation import headline
from separatrix_server.training.metric_choice import watched_metrics, with_metric
from separatrix_server.training.picture_sample import take_sample
from separatrix_server.training.preparation import ParentVersion, Prepared, prepare
from separatrix_server.training.profile.answers import ModelFit, with_profile
from separatrix_server.training.profile.inputs import profile_inputs, sample_rows
from separatrix_server.training.recipe import AUTO, Recipe, patience
from separatrix_server.training.search.grid import (
    DEFAULT_FOLDS,
    fold_count,
    grid_recipes,
    search_grid,
)
from separatrix_server.training.search.leaderboard import Leaderboard
from separatrix_server.training.search.trials import CrossValidation, TrialResult
from separatrix_server.training.sentences import columns_asked, columns_used, encode_ahead
from separatrix_server.training.splits.division import Division, divide, split_columns
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.stages.decisions import Staged
from separatrix_server.training.stages.out_of_fold import from_search, kept_by_a_search
from separatrix_server.training.stages.rules import requested_decisions
from separatrix_server.training.stages.staging import Staging
from separatrix_server.training.targets import NO_CLASSES, settle_targets

Request = TrainRequest | UpdateRequest

# A round figure. A search that is stopped, or out of time, still has to refit its winner.
_LEAST_REFIT_SECONDS = 0.5


class Trained(NamedTuple):
    predictor: Predictor
    record: ModelVersion  # not yet named
    held: Subset | None  # the validation rows


class _Choice(NamedTuple):
    """What to fit, and what a search that chose it leaves to the fit."""

    recipe: Recipe
    interruption: Interruption
    leaderboard: Sequence[Candidate] = ()
    cut_short: StopReason | None = None  # why the search ended early
    results: Sequence[TrialResult] = ()  # the winner's trials


def _choose(base: Recipe, request: Request, division: Division, where: Environment) -> _Choice:
    data, interruption = division.taught, where.interruption
    if not (isinstance(request, TrainRequest) and (recipes := grid_recipes(base, request))):
        return _Choice(base, interruption)
    folds = division.fold_count(fold_count(request))
    board = Leaderboard(recipes, data.targets.metric, where.log)
    kept = base.staged and kept_by_a_search(len(recipes), len(data.targets.classes), folds)
    validation = CrossValidation(
        data, folds, where.scratch, interruption, where.limits.memory, kept_rows=kept
    )
    winner = search_grid(board, validation, where)
    refit = replace(interruption, not_before=time.time() + _LEAST_REFIT_SECONDS)
    return _Choice(winner.recipe, refit, board.messages(winner), interruption(), winner.results)


def _renumbered(reports: Sequence[Report], numbers: Array | None) -> Sequence[Report]:
    """The reports, with the caller's number for each traced row."""
    if numbers is None:
        return reports
    return [r if r.row is None else r._replace(row=numbers[r.row]) for r in reports]


def _figures(prepared: Prepared, encoded: Subset, model: Model) -> dict[str, float]:
    return headline(prepared.scorer(model), encoded.rows, encoded.targets)


def _fit(
    prepared: Prepared, supervision: Supervision, memory_limit: int
) -> tuple[Outcome, int | None]:
    """The outcome, and the checkpoint that early stopping kept if it ended the fit."""
    outcome = drive(prepared.start(memory_limit), supervision)
    # What is acknowledged must load and answer. This also compiles its scoring code here, and not
    # in the serving process.
    outcome.model.check(prepared.encoder.features, len(prepared.learned))
    prepared.scorer(outcome.model).answer(as_matrix(prepared.problem.x[:1]))
    ran_out = supervision.patience and outcome.stop_reason == "early_stopping"
    return outcome, max(1, outcome.checkpoints - supervision.patience) if ran_out else None


def _staging(
    choice: _Choice,
    request: Request,
    taught: Subset,
    where: Environment,
    parent: ParentVersion | None,
) -> Staging | None:
    """What will set the version's stages, if it is to have any."""
    recipe = choice.recipe
    if not recipe.needs_folds:
        return None
    if isinstance(request, TrainRequest):
        asked, folds = requested_decisions(request), fold_count(request)
    else:
        assert parent
        asked, folds = parent.record.decisions, DEFAULT_FOLDS
    # Stages that the caller asked for are not given the refit's extra time.
    interruption = where.interruption if recipe.staged else choice.interruption
    validation = CrossValidation(
        taught, folds, where.scratch, interruption, where.limits.memory, parent=parent
    )
    searched = from_search(choice.results, taught.size, recipe.seed)
    return Staging(asked, recipe, validation, where, searched)


def _divide(
    recipe: Recipe,
    request: Request,
    sent: LabelledRows,
    parent: ParentVersion | None,
    where: Environment,
) -> Division:
    rows, labels, weights = sent
    most = where.limits.classes
    inherited = parent.predictor.classes if parent else NO_CLASSES
    targets = settle_targets(labels, weights, recipe.target, request, most, inherited)
    targets = with_metric(targets, recipe.target, request, parent and parent.record)
    return divide(rows, targets, recipe, request, parent and parent.record, where.scratch)


def _encode_texts(
    division: Division, parent: ParentVersion | None, where: Environment
) -> Environment:
    """Run any sentence encoders. The time that they take is not part of auto's budget."""
    rows, options = division.whole.rows, division.recipe.encoding
    columns = columns_used(parent.predictor, rows) if parent else columns_asked(options, rows)
    return where._replace(started=where.started + encode_ahead(columns, where))


def _encoded(held: Subset, prepared: Prepared) -> Subset:
    with held.naming_rows():
        return held._replace(rows=prepared.encoder.encode(held.rows).x)


def _train_blend(request: TrainRequest, division: Division, where: Environment) -> Trained:
    recipe, held, names = division.recipe, division.held, split_columns(request, None)
    staged, summary = train_auto(request, division, where)
    blend, record = finished(recipe, staged, summary, names, held, where.scratch)
    rows = sample_rows(division.taught, blend.columns, recipe.seed, where.scratch)
    return Trained(with_profile(blend, record, profile_inputs(blend, rows)), record, held)


def train(
    recipe: Recipe,
    request: Request,
    sent: LabelledRows,
    where: Environment,
    parent: ParentVersion | None = None,
) -> Trained:
    """Make a version. `request` has the options beyond the recipe, such as validation."""
    division = _divide(recipe, request, sent, parent, where)
    where = _encode_texts(division, parent, where)
    if recipe.name == AUTO:
        assert isinstance(request, TrainRequest)
        return _train_blend(request, division, where)
    recipe, taught, held = division.recipe, division.taught, division.held
    names = split_columns(request, parent and parent.record)
    choice = _choose(recipe, request, division, where)
    prepared = prepare(choice.recipe, taught, where.executor, parent, for_one_fit=True)
    numbers, encoded = taught.numbers, held and _encoded(held, prepared)
    notes = division.notes(prepared.encoder.schema, searched=bool(choice.leaderboard))
    staging = _staging(choice, request, taught, where, parent)
    columns = () if parent else prepared.encoder.schema.columns
    rows = sample_rows(taught, columns, recipe.seed, where.scratch)
    del sent, division, taught  # a table's columns can be freed once they are encoded
    where.keep_sample(take_sample(prepared, numbers))
    supervision = Supervision(
        log=lambda reports: where.log(_renumbered(reports, numbers)),
        interruption=choice.interruption,
        validate=partial(_figures, prepared, encoded) if encoded else None,
        patience=patience(request),
        watched=watched_metrics(held.targets) if held else (),
    )
    outcome, checkpoint = _fit(prepared, supervision, where.limits.memory)
    core = prepared.predictor(outcome.model, prepared.background())
    staged = Staged(core, Decisions(), [])
    if staging:
        # Each fold chooses the unset parameters again, as the fit did. A value that is given is
        # solved for exactly, which on text takes several times as long.
        staged = replace(staging, recipe=prepared.recipe).add_stages(core, checkpoint)
    prepared = replace(prepared, recipe=prepared.settled_recipe(outcome.model))
    reason = choice.cut_short or staged.cut_short or outcome.stop_reason
    outcome = outcome._replace(stop_reason=reason, notes=[*outcome.notes, *notes])
    summary = summary_of(prepared, outcome, choice.leaderboard)
    predictor, record = finished(prepared.recipe, staged, summary, names, encoded, where.scratch)
    inputs, fitted = profile_inputs(core, rows, parent), ModelFit(prepared, outcome)
    return Trained(with_profile(predictor, record, inputs, fitted, parent), record, held)
