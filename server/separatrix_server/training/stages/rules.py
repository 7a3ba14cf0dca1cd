"""Reads and checks the options `calibrate`, `decide` and `abstain`."""

import numpy as np
from google.protobuf.struct_pb2 import Struct

from separatrix.v1.model_pb2 import Decisions, ModelVersion
from separatrix.v1.training_pb2 import TrainRequest
from separatrix.values import as_text
from separatrix_server.errors import InvalidInput, NotPossible, OverLimit, quoted
from separatrix_server.numerics.arrays import Array, read_only

PROMISES = ("recall", "precision", "accuracy")  # the rules that are set on held answers
_MOST_CLASSES_WITH_COSTS = 500  # a row's work and the stored table grow with their square
_MOST_COST = 1e100  # so that no sum overflows


def requested_decisions(request: TrainRequest) -> Decisions:
    """What a request asks for. It is empty if that is nothing."""
    return Decisions(
        calibrated=request.calibrate,
        decide=request.decide if request.decide.WhichOneof("rule") else None,
        abstain=request.abstain if request.abstain.WhichOneof("rule") else None,
    )


def wants_stages(decisions: Decisions) -> bool:
    return decisions.calibrated or decisions.HasField("decide") or decisions.HasField("abstain")


def cost_table(costs: Struct, classes: Array) -> Array:
    """(answered, true) costs. A mistake that is not listed costs 1, and a right answer 0."""
    if len(classes) > _MOST_CLASSES_WITH_COSTS:
        raise OverLimit(
            f"costs are for at most {_MOST_CLASSES_WITH_COSTS} classes, and there are "
            f"{len(classes):,}"
        )
    index = {as_text(label): number for number, label in enumerate(classes.tolist())}
    table = 1 - np.eye(len(classes))
    form = 'costs go from the true class to the answered one, as {"bad": {"good": 10}}'
    for true, row in costs.fields.items():
        if not row.struct_value.fields:
            raise InvalidInput(f"{form}, and {quoted(true)} has no such entry")
        for answered, cost in row.struct_value.fields.items():
            if unknown := [key for key in (true, answered) if key not in index]:
                raise InvalidInput(
                    f"the costs name {quoted(unknown[0])}, which is not one of the classes, such "
                    f"as {quoted(next(iter(index)))}"
                )
            if not (cost.HasField("number_value") and abs(cost.number_value) <= _MOST_COST):
                raise InvalidInput(
                    f"the cost of answering {quoted(answered)} for {quoted(true)} must be a finite "
                    "number"
                )
            table[index[answered], index[true]] = cost.number_value
    if not costs.fields:
        raise InvalidInput(f"{form}, and none is given")
    if (table == table[0]).all():
        raise InvalidInput("with these costs every answer costs the same, so none can be chosen")
    return read_only(table)


def _check_share(option: str, kind: str, value: float) -> None:
    if kind in ("threshold", "below"):
        if not 0 <= value <= 1:
            raise InvalidInput(f"{option}: {kind} must be from 0 to 1, not {value:g}")
    elif not 0 < value < 1:
        raise InvalidInput(
            f"{option}: {kind} must be above 0 and below 1, such as 0.9, not {value:g}"
            + ". No number of rows can vouch for 1" * (value == 1)
        )


def check_decisions(decisions: Decisions, classes: Array) -> None:
    """Refuse what no model of these classes could do."""
    if wants_stages(decisions) and not len(classes):
        raise InvalidInput(
            "calibrate, decide and abstain are for classifiers, and this is a regression"
        )
    decide, abstain = decisions.decide, decisions.abstain
    if (kind := decide.WhichOneof("rule")) == "costs":
        cost_table(decide.costs, classes)
    elif kind:
        _check_share("decide", kind, getattr(decide, kind))
        if len(classes) != 2:
            raise InvalidInput(
                f"decide: {kind} is for two classes, and there are {len(classes)}. Use costs, or "
                "train on one class against the rest"
            )
    if kind := abstain.WhichOneof("rule"):
        _check_share("abstain", kind, getattr(abstain, kind))


def check_update(parent: ModelVersion, classes: Array) -> None:
    """Refuse an update that brings a third class to a rule for two."""
    kind = parent.decisions.decide.WhichOneof("rule")
    if kind == "costs":
        cost_table(parent.decisions.decide.costs, classes)
    elif kind and len(classes) != 2:
        raise NotPossible(
            f"{parent.name}:{parent.version} decides between two classes by a {kind}, and these "
            "rows bring another class. Remove the rule first, with revise(model, decide=False), "
            "or train again on all the rows",
            "NOT_UPDATABLE",
        )
