"""The options `decide` and `abstain`, to and from their messages."""

import reprlib
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from separatrix.v1.model_pb2 import AbstainRule, DecideRule
from separatrix.values import as_text
from separatrix.wire.errors import WireError


def _number(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise WireError(f"{what} must be a number, not {reprlib.repr(value)}")
    return float(value)


def _costs(costs: Any) -> dict[str, dict[str, float]]:
    if not (isinstance(costs, Mapping) and all(isinstance(r, Mapping) for r in costs.values())):
        raise WireError(
            'costs go from the true class to the answered one, as {"bad": {"good": 10}}, not '
            f"{reprlib.repr(costs)}"
        )
    return {
        as_text(true): {as_text(label): _number(cost, "a cost") for label, cost in row.items()}
        for true, row in costs.items()
    }


def write_rule(message: DecideRule | AbstainRule, rule: Any, option: str) -> None:
    """None leaves the message unset. False or an empty dict sets it with no rule."""
    if rule is None:
        return
    message.SetInParent()
    if rule is False or (isinstance(rule, Mapping) and not rule):
        return
    kinds = list(message.DESCRIPTOR.fields_by_name)
    if not isinstance(rule, Mapping) or len(rule) > 1 or next(iter(rule)) not in kinds:
        raise WireError(
            f"{option} must be a dict with exactly one of {', '.join(kinds)}, not "
            f"{reprlib.repr(rule)}"
        )
    ((kind, value),) = rule.items()
    if kind == "costs" and isinstance(message, DecideRule):
        message.costs.SetInParent()
        message.costs.update(_costs(value))
    else:
        setattr(message, kind, _number(value, f"{option}: {kind}"))


def read_rule(message: DecideRule | AbstainRule, classes: Sequence[Any]) -> dict[str, Any] | None:
    """A rule as the option that gives it."""
    if not (kind := message.WhichOneof("rule")):
        return None
    value = getattr(message, kind)
    if kind == "costs":
        labels = {as_text(label): label for label in classes}
        value = {
            labels.get(true, true): {labels.get(key, key): row[key] for key in sorted(row.keys())}
            for true, row in sorted(value.items())
        }
    return {kind: value}
