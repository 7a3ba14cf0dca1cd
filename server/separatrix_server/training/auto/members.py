"""The members that `auto` may try, and which results call for which."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from separatrix.table import Table
from separatrix_server.features.encoder import EncodingOptions, Rows
from separatrix_server.features.text_options import TextSettings
from separatrix_server.training.recipe import Recipe, varied

# Trees and networks get only so many of a text's terms, and no character n-grams. With all of them
# they would be far slower and larger than the linear model, which makes better use of rare terms.
_FEW_TERMS = 2_000


class Member(NamedTuple):
    recipe: Recipe
    after: str = ""  # it is tried only once this member has some weight in the blend


class _Setting(NamedTuple):
    name: str
    params: dict[str, Any]
    after: str = ""


# The members were chosen from about a dozen, by the blend's test log loss on sixteen real tables.
# The default trees, the network and the linear model give most of the gain. The other trees add up
# to 5% where the classes depend on fine detail, and little elsewhere.
_BOOSTING = [
    _Setting("trees", {}),
    _Setting(
        "shallow trees",
        {"cuts": 1, "max_leaves": 6, "max_features": 1, "learning_rate": 0.12},
        after="trees",
    ),
    _Setting(
        "deep random trees",
        {"cuts": 1, "max_leaves": 128, "max_features": 1, "min_samples_leaf": 3},
        after="trees",
    ),
    _Setting(
        "deep trees",
        {"cuts": 255, "max_leaves": 255, "min_samples_leaf": 3, "l2": 1, "learning_rate": 0.05},
        after="deep random trees",
    ),
]
FOREST = "forest"
# The second forest's nodes see few features, so it errs unlike any other member. On seventeen
# real tables it took 0.3% off the loss on average, and 2% at most.
_FORESTS = [
    _Setting(FOREST, {"trees": 60, "max_features": 0.4}, after="deep random trees"),
    _Setting("random forest", {"trees": 60, "max_features": 0.15}, after=FOREST),
]
_STEPS_OF_C = 3  # each by a factor of 10, to either side


def _linear(c: float) -> list[_Setting]:
    """A penalty to start from, and ever weaker and stronger ones while they help."""
    settings = [_Setting("linear", {"c": c})]
    for factor in (10, 0.1):
        after = "linear"
        for step in range(1, _STEPS_OF_C + 1):
            own = float(f"{c * factor**step:g}")
            settings.append(_Setting(f"linear c={own:g}", {"c": own}, after))
            after = settings[-1].name
    return settings


def _with_few_terms(options: EncodingOptions) -> EncodingOptions:
    """Options with few terms and no sentence encoder, whose dense features would slow trees."""

    def few(text: TextSettings) -> TextSettings:
        most = min(text.max_terms or _FEW_TERMS, _FEW_TERMS)
        return replace(text, characters=0, max_terms=most, encoder="")

    columns = {name: few(text) for name, text in options.text_columns.items()}
    return replace(options, text=few(options.text), text_columns=columns)


def members_for(base: Recipe, rows: Rows, scale_is_given: bool) -> dict[str, Member]:
    """The members by name. The first is the quickest, and is the one that must give a model."""
    types = {reading.type for reading in base.encoding.readings or ()} - {"ignore"}
    has_text, is_sparse = "text" in types, not isinstance(rows, Table | np.ndarray)
    members = {}

    def add(source: Recipe, algorithm: str, settings: list[_Setting], **shared: Any) -> None:
        for name, params, after in settings:
            members[name] = Member(varied(source, algorithm, params | shared)[1], after)

    # For text, logistic regression chooses its own penalty. A sparse row's values are taken to be
    # weights such as tf-idf, which are small, and which scaling would spoil.
    linear = [_Setting("linear", {})] if has_text else _linear(10 if is_sparse else 0.1)
    is_as_given = scale_is_given or is_sparse or types == {"text"}
    add(base, "logistic", linear, scale=base.encoding.scale if is_as_given else "splines")
    if has_text:
        base = replace(base, encoding=_with_few_terms(base.encoding))
    # Unasked, `mlp` gives a matrix the plain network, which is quicker and answers less well.
    kind = {"tabular": True} if isinstance(rows, np.ndarray) else {}
    add(base, "mlp", [_Setting("network", {"networks": 1, **kind})])
    if types != {"text"}:
        add(base, "gradient_boosting", _BOOSTING, scale="none", early_stopping=True, folds=1)
    if not (has_text or is_sparse):
        shared = members["trees"].recipe.encoding
        for name, params, after in _FORESTS:
            forest = varied(base, "random_forest", params)[1]
            members[name] = Member(replace(forest, encoding=shared), after)
    return members


def encoding_key(recipe: Recipe) -> object:
    """The same for those of a job's members that share an encoding."""
    options = recipe.encoding
    return options.scale, options.takes, options.text, *options.text_columns.values()
