"""The record of a version."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from separatrix.v1.data_pb2 import Scale
from separatrix.v1.model_pb2 import Candidate, Evaluation, ModelVersion, StopReason
from separatrix.wire.enums import enum_number
from separatrix.wire.labels import encode_labels
from separatrix_server.features.spread import spread_note
from separatrix_server.learning.contract import Outcome
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.evaluation import validation_evaluation
from separatrix_server.training.preparation import Prepared
from separatrix_server.training.recipe import AUTO, Recipe
from separatrix_server.training.splits.columns import SplitColumns
from separatrix_server.training.splits.subset import Subset
from separatrix_server.training.stages.decisions import Staged, without_encoding
from separatrix_server.training.stages.staging import keeping_validation
from separatrix_server.training.versions import describe_columns


class Summary(NamedTuple):
    """How a job's training went."""

    rows: int  # that it learned from
    metric: Metric
    stop_reason: str
    metrics: Mapping[str, float]
    notes: Sequence[str]
    leaderboard: Sequence[Candidate]


def _record(
    recipe: Recipe, staged: Staged, summary: Summary, validation: Evaluation | None
) -> ModelVersion:
    metric = summary.metric
    predictor, classes = staged.predictor, staged.predictor.classes
    metrics = {name: value for name, value in summary.metrics.items() if math.isfinite(value)}
    if validation:
        metrics |= {f"validation_{name}": value for name, value in validation.metrics.items()}
    return ModelVersion(
        algorithm=recipe.message,
        classes=encode_labels(classes) if len(classes) else None,
        positive=encode_labels(classes[[metric.positive]]) if len(classes) == 2 else None,
        metric=metric.name,
        metric_named=metric.named,
        lower_is_better=metric.lower_is_better,
        inputs=predictor.inputs,
        features=predictor.features,
        columns=describe_columns(predictor.columns),
        missing=recipe.encoding.missing,
        scale=enum_number(Scale.DESCRIPTOR, recipe.encoding.scale, "scale"),
        seed=recipe.seed,
        rows=summary.rows,
        stop_reason=enum_number(StopReason.DESCRIPTOR, summary.stop_reason, "stop reason"),
        metrics=metrics,
        validation=validation,
        notes=[*summary.notes, *staged.notes, *(validation.notes if validation else ())],
        leaderboard=summary.leaderboard,
        has_probabilities=predictor.has_probabilities,
        decisions=staged.decisions if staged.decisions.ByteSize() else None,
    )


def finished(
    recipe: Recipe,
    staged: Staged,
    summary: Summary,
    names: SplitColumns,
    held: Subset | None,
    scratch: Path,
) -> tuple[Predictor, ModelVersion]:
    """A version, whether it is one model or a blend, judged on any validation rows.

    Those of one model are already encoded. Those of `auto` are the caller's.
    """
    validation = None
    if held:
        scorer = staged.predictor if recipe.name == AUTO else without_encoding(staged.predictor)
        ordered, groups = recipe.target == "ordered_classes", held.splitter.groups
        with held.naming_rows():
            validation = validation_evaluation(scorer, held.rows, held.targets, ordered, groups)
        staged = keeping_validation(staged, scorer.core, held, scratch)
    record = _record(recipe, staged, summary, validation)
    record.time_column, record.group_column = names
    return staged.predictor, record


def summary_of(prepared: Prepared, outcome: Outcome, leaderboard: Sequence[Candidate]) -> Summary:
    """The summary of a job that fitted one model."""
    recipe, problem = prepared.recipe, prepared.problem
    rows = len(problem.y) + (problem.parent.rows if problem.parent else 0)
    notes = [*prepared.notes, *outcome.notes]
    unscaled = recipe.encoding.scale == "none" and not problem.parent
    if unscaled and recipe.algorithm.distance_based(recipe.typed_params()):
        notes += filter(None, [spread_note(problem.x, problem.schema)])
    return Summary(rows, problem.metric, outcome.stop_reason, outcome.metrics, notes, leaderboard)
