"""Puts calibration and a rule on top of a fitted classifier, for Train, Update and Revise alike."""

from copy import copy
from typing import NamedTuple, TypeVar

import numpy as np

from separatrix.v1.model_pb2 import Decisions
from separatrix_server.errors import InvalidInput, NotPossible, quoted
from separatrix_server.learning.contract import StopReason
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.calibrate import Calibrate, Curves
from separatrix_server.predictor.decide import Decide, Rule
from separatrix_server.predictor.held import HeldAnswers, Keep
from separatrix_server.predictor.predictor import Adjustment, Predictor
from separatrix_server.predictor.stages import Encode
from separatrix_server.training.stages import thresholds
from separatrix_server.training.stages.calibration import fit_curves
from separatrix_server.training.stages.rules import cost_table

Stage = TypeVar("Stage", bound=Adjustment)

# Below this, the standard error of a share is over 0.05 at worst, and a note says so.
_FEW_ROWS = 100


class Evidence(NamedTuple):
    """What the stages are set from."""

    held: HeldAnswers | None = None
    curves: Curves | None = None  # to use as they are, if the version is calibrated
    validation: HeldAnswers | None = None  # they set nothing, and are kept to score a revision


class Staged(NamedTuple):
    """A predictor with its stages."""

    predictor: Predictor
    decisions: Decisions  # what was asked, what was chosen and what to expect
    notes: list[str]
    cut_short: StopReason | None = None  # why no fold was done, if the job was told to end


def _stage(predictor: Predictor, kind: type[Stage]) -> Stage | None:
    while isinstance(predictor, Adjustment):
        if isinstance(predictor, kind):
            return predictor
        predictor = predictor.then
    return None


def evidence_of(predictor: Predictor) -> Evidence:
    """The evidence that a version keeps."""
    keep, calibrate = _stage(predictor, Keep), _stage(predictor, Calibrate)
    curves = calibrate.curves if calibrate else None
    return Evidence(keep.held, curves, keep.validation) if keep else Evidence(None, curves)


def with_core(predictor: Predictor, core: Predictor) -> Predictor:
    """The same stages over another core, which has the same classes."""
    if not isinstance(predictor, Adjustment):
        return core
    changed = copy(predictor)
    changed.then = with_core(predictor.then, core)
    return changed


def without_encoding(predictor: Predictor) -> Predictor:
    """The same stages over one model, for rows that are already encoded."""
    core = predictor.core
    assert isinstance(core, Encode)
    return with_core(predictor, core.then)


def _nothing_held(what: str) -> NotPossible:
    return NotPossible(
        f"{what} is set on answers to held-out rows, and this version has none. A threshold, "
        "costs or `below` need none, if the model has probabilities. Otherwise train it again with "
        "`calibrate` or `validation`, on enough rows to hold some out",
        "NO_HELD_ANSWERS",
    )


class Answered(NamedTuple):
    """The held rows as the stage below the rule answers them."""

    probabilities: Array
    labels: Array
    truth: Array
    weight: Array

    def share(self, values: Array, among: Array) -> float | None:
        return float(np.average(values, weights=self.weight * among)) if among.any() else None

    def confidence(self, labels: Array) -> Array:
        confidence: Array = self.probabilities[np.arange(len(labels)), labels]
        return confidence


def answered(held: HeldAnswers, curves: Curves | None, learned: Array) -> Answered:
    """The held answers after calibration by any curves."""
    outputs = np.array(held.outputs)  # writable, as a model's are
    labels, _, probabilities = (
        curves.apply(outputs, learned) if curves else (outputs.argmax(axis=1), None, outputs)
    )
    return Answered(probabilities, labels, held.truth, held.weight)


def _threshold(decisions: Decisions, rows: Answered | None, positive: int) -> float:
    decide, kind = decisions.decide, decisions.decide.WhichOneof("rule")
    if kind == "threshold":
        return decide.threshold
    if rows is None:
        if decisions.HasField("threshold"):
            return decisions.threshold
        raise _nothing_held(f"a {kind}")
    if not (is_positive := rows.truth == positive).any():
        raise InvalidInput(
            f"no held-out row is of the positive class, so no {kind} can be promised. Train on "
            "more rows of that class, or give a threshold",
            "TARGET_NOT_REACHABLE",
        )
    choose = thresholds.for_recall if kind == "recall" else thresholds.for_precision
    target = getattr(decide, str(kind))
    return choose(rows.probabilities[:, positive], is_positive, rows.weight, target)


def _below(decisions: Decisions, rows: Answered | None, rule: Rule, learned: Array) -> float:
    if decisions.abstain.HasField("below"):
        return decisions.abstain.below
    if rows is None:
        if decisions.HasField("below"):
            return decisions.below
        raise _nothing_held("an accuracy")
    labels, _ = rule.apply(rows.probabilities, rows.labels, learned)
    target = decisions.abstain.accuracy
    return thresholds.for_accuracy(
        rows.confidence(labels), labels == rows.truth, rows.weight, target
    )


def _choose_rule(
    decisions: Decisions, rows: Answered | None, positive: int, classes: Array, learned: Array
) -> Rule:
    """The rule, whose thresholds are also written to `decisions`."""
    rule = Rule()
    if decisions.decide.HasField("costs"):
        rule = Rule(costs=cost_table(decisions.decide.costs, classes))
    elif decisions.HasField("decide"):
        decisions.threshold = _threshold(decisions, rows, positive)
        rule = Rule(positive, decisions.threshold)
    if decisions.HasField("abstain"):
        decisions.below = _below(decisions, rows, rule, learned)
        rule = rule._replace(below=decisions.below)
    return rule


def _expected(rule: Rule, rows: Answered, positive: int, learned: Array) -> dict[str, float]:
    labels, unsure = rule.apply(rows.probabilities, rows.labels, learned)
    right, every = labels == rows.truth, np.ones(len(labels), bool)
    figures = {"accuracy": rows.share(right, every)}
    if rows.probabilities.shape[1] == 2 and positive >= 0:
        figures["recall"] = rows.share(right, rows.truth == positive)
        figures["precision"] = rows.share(right, labels == positive)
        figures["positive_share"] = rows.share(labels == positive, every)
    if len(rule.costs):
        figures["cost"] = rows.share(rule.costs[labels, rows.truth], every)
    if rule.below is not None:
        figures["answered_share"] = rows.share(~unsure, every)
        figures["answered_accuracy"] = rows.share(right, ~unsure)
    return {name: value for name, value in figures.items() if value is not None}


def _notes(decisions: Decisions, rows: Answered | None, rule: Rule, classes: Array) -> list[str]:
    if len(rule.costs) and not decisions.calibrated:
        return ["The costs are applied to the model's own probabilities, which are not calibrated."]
    if rows is None or decisions.decide.WhichOneof("rule") not in ("recall", "precision"):
        return []
    label, count = quoted(classes.tolist()[rule.positive]), (rows.truth == rule.positive).sum()
    notes = []
    if not rule.threshold:
        notes.append(
            f"The target is met only by answering {label} for every row. Choose another, or train "
            "on more rows or with an algorithm that ranks them more finely."
        )
    if count < _FEW_ROWS:
        notes.append(
            f"The threshold rests on only {count} held-out rows of {label}, so the figures to "
            "expect are rough."
        )
    return notes


def set_stages(core: Predictor, asked: Decisions, evidence: Evidence, positive: int) -> Staged:
    """Put the stages that are asked for on a core.

    `positive` is the index of the positive class of two, or -1 if that is not known.
    Without held answers, a target keeps the threshold that `asked` has for it, if any.
    """
    decisions, (held, curves, validation) = copy(asked), evidence
    learned = np.array(core.learned, np.int64)
    has_rule = asked.HasField("decide") or asked.HasField("abstain")
    decisions.calibrated |= has_rule and not core.has_probabilities
    decisions.calibrated |= asked.decide.HasField("costs") and held is not None
    decisions.held_rows = len(held.truth) if held else 0
    decisions.ClearField("expected")
    predictor = Keep(core, held, validation) if held else core
    if not decisions.calibrated:
        curves = None
    elif curves is None:
        if held is None:
            raise _nothing_held("calibration")
        curves = fit_curves(held, learned, core.has_probabilities)
    predictor = Calibrate(predictor, curves) if curves else predictor
    if not has_rule:
        return Staged(predictor, decisions, [])
    rows = answered(held, curves, learned) if held else None
    rule = _choose_rule(decisions, rows, positive, core.classes, learned)
    if rows:
        decisions.expected.update(_expected(rule, rows, positive, learned))
    return Staged(Decide(predictor, rule), decisions, _notes(decisions, rows, rule, core.classes))
