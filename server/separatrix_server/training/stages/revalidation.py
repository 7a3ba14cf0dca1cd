"""The validation figures of a revised version, from the answers that its parent kept."""

import math

import numpy as np

from separatrix.v1.model_pb2 import Evaluation, ModelVersion
from separatrix_server.features.encoder import Encoder, Rows
from separatrix_server.learning.metrics.figures import Metric
from separatrix_server.predictor.held import HeldAnswers
from separatrix_server.predictor.predictor import Answer, Leaf, Predictor
from separatrix_server.training.evaluation import validation_evaluation
from separatrix_server.training.metric_choice import recorded_positive
from separatrix_server.training.stages.decisions import with_core
from separatrix_server.training.stages.rules import PROMISES
from separatrix_server.training.targets import Targets


class _Recorded(Predictor):
    """Takes a core's place. Each row that it is given holds that core's outputs for one row."""

    def __init__(self, core: Predictor) -> None:
        self.classes, self.learned = core.classes, core.learned
        self.inputs = self.features = self.row_cost = len(core.classes)
        self.has_probabilities = core.has_probabilities

    def answer(
        self, rows: Rows, scores: bool = False, probabilities: bool = False, first_row: int = 0
    ) -> Answer:
        outputs = np.array(rows)
        return Answer(outputs.argmax(axis=1), np.zeros(len(outputs), bool), outputs, outputs)

    def row_bytes(self, rows: Rows) -> int:
        return 8 * self.inputs

    def leaves(self, encoder: Encoder | None = None) -> list[Leaf]:
        return []


def _notes(record: ModelVersion, before: Evaluation) -> list[str]:
    decisions, notes = record.decisions, []
    if (rows := record.validation.rows) < before.rows:
        notes.append(f"Its validation figures are from {rows:,} of the {before.rows:,} rows.")
    kinds = {decisions.decide.WhichOneof("rule"), decisions.abstain.WhichOneof("rule")}
    is_fitted = decisions.calibrated or kinds.intersection(PROMISES)
    if is_fitted and decisions.held_from == "validation":
        notes.append("Its stages were set on the validation rows, whose figures flatter them.")
    return notes


def _inherit_intervals(found: Evaluation, before: Evaluation) -> None:
    """Keep the parent's interval of each figure that is unchanged, and no other.

    The rows' groups are not kept, and an interval by row would be too narrow.
    """
    found.ClearField("interval")
    found.ClearField("intervals")
    for name, interval in before.intervals.items():
        if math.isclose(before.metrics.get(name, math.nan), found.metrics.get(name, math.nan)):
            found.intervals[name].CopyFrom(interval)
    if found.metric in found.intervals:
        found.interval.CopyFrom(found.intervals[found.metric])


def revalidate(
    record: ModelVersion, predictor: Predictor, answers: HeldAnswers, before: Evaluation
) -> None:
    """Write the figures to `record`. `before` has the parent's."""
    classes, (outputs, truth, weight) = predictor.classes, answers
    metric = Metric(record.metric, recorded_positive(record, classes) or 0)
    targets = Targets(classes, truth, weight, weight, metric)
    stages = with_core(predictor, _Recorded(predictor.core))
    found = validation_evaluation(stages, outputs, targets, ordered="mae" in before.metrics)
    found.metrics["ambiguous_share"] = before.metrics.get("ambiguous_share", 0)
    if record.group_column:
        _inherit_intervals(found, before)
    record.validation.CopyFrom(found)
    record.metrics.update({f"validation_{name}": value for name, value in found.metrics.items()})
    record.notes.extend([*_notes(record, before), *found.notes])
