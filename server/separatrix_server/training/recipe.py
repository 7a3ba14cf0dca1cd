"""How to fit: the checked form of a request's algorithm and options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from separatrix.names import normal_name
from separatrix.v1 import algorithms_pb2
from separatrix.v1.data_pb2 import ColumnType, Scale, TextOptions
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.v1.training_pb2 import PROMOTION_IF_BETTER, TrainRequest, UpdateRequest
from separatrix.wire.enums import enum_number, enum_word
from separatrix.wire.params import decode_algorithm, encode_algorithm, resolve_params
from separatrix_server.errors import InvalidInput, NotPossible, OverLimit, byte_count, quoted
from separatrix_server.features.encoder import EncodingOptions
from separatrix_server.features.text_options import TextSettings
from separatrix_server.learning.catalog import algorithm_names, find_algorithm
from separatrix_server.learning.contract import Algorithm, Shape, Target
from separatrix_server.training.stages.rules import requested_decisions, wants_stages

AUTO = "auto"
_DEFAULT_VALIDATION = 0.2
_TAG_CHARACTERS = 4096


def target_of(algorithm: str) -> Target:
    return "classes" if algorithm == AUTO else find_algorithm(algorithm).target


@dataclass(frozen=True)
class Recipe:
    name: str
    params: dict[str, Any]  # every parameter, None where it is unset
    encoding: EncodingOptions
    seed: int
    staged: bool = False  # it will be calibrated or given a rule, and so have probabilities

    @property
    def algorithm(self) -> Algorithm[Any]:
        return find_algorithm(self.name)

    @property
    def target(self) -> Target:
        return target_of(self.name)

    @property
    def message(self) -> algorithms_pb2.Algorithm:
        return encode_algorithm(self.name, {k: v for k, v in self.params.items() if v is not None})

    @property
    def needs_folds(self) -> bool:
        """Whether its version has stages that are set from out-of-fold answers."""
        return self.staged or bool(self.params.get("probability"))

    def typed_params(self) -> Any:
        return self.algorithm.params(**self.params)

    def memory_needed(self, shape: Shape) -> int:
        # The data itself is a mapped file, which the system can page, unless scaling copies it.
        copied = shape.stored_bytes if self.encoding.scale != "none" else 0
        return copied + self.algorithm.memory(shape, self.typed_params())

    def check(self, shape: Shape, memory_limit: int) -> None:
        """Refuse a fit that cannot work on data of this shape."""
        if shape.sparse and "sparse" not in self.algorithm.takes:
            able = [name for name in algorithm_names() if "sparse" in find_algorithm(name).takes]
            raise InvalidInput(
                f"{self.name} cannot take sparse rows. Send dense rows, or use {', '.join(able)}",
                "SPARSE_NOT_SUPPORTED",
            )
        if (needed := self.memory_needed(shape)) > memory_limit:
            raise OverLimit(
                f"{self.name} on {shape.rows:,} rows of {shape.features:,} features needs about "
                f"{byte_count(needed)} of memory, and a fit may use {byte_count(memory_limit)} "
                "(SEPARATRIX_MAX_FIT_BYTES)",
                "FIT_TOO_LARGE",
            )


def make_recipe(name: str, params: dict[str, Any], encoding: EncodingOptions, seed: int) -> Recipe:
    """Fill in the defaults, and check the parameters."""
    recipe = Recipe(name, resolve_params(name, params), encoding, seed)
    if name == AUTO:
        return recipe
    recipe.typed_params()
    return replace(recipe, encoding=replace(encoding, takes=recipe.algorithm.takes))


def varied(base: Recipe, name: str, changes: Mapping[str, Any]) -> tuple[str, Recipe]:
    """A recipe with other parameters or another "scale", and the words for what differs."""
    params = {key: value for key, value in base.params.items() if value is not None}
    params = (params if name == base.name else {}) | dict(changes)
    scale = enum_number(Scale.DESCRIPTOR, params.pop("scale", base.encoding.scale), "scale")
    encoding = replace(base.encoding, scale=enum_word(Scale.DESCRIPTOR, scale))
    recipe = make_recipe(name, params, encoding, base.seed)
    settled = recipe.params | {"scale": encoding.scale}
    words = (f"{key}={str(settled[key]).lower().removesuffix('.0')}" for key in changes)
    return " ".join([name, *words]), replace(recipe, staged=base.staged)


def known_word(enum: Any, number: int, field: str) -> str:
    """proto3 lets any number through as an enum value."""
    if number not in enum.DESCRIPTOR.values_by_number:
        raise InvalidInput(f"{field} has the unknown value {number}")
    return enum_word(enum.DESCRIPTOR, number)


def _text_settings(*messages: TextOptions) -> TextSettings:
    """What the messages set. A later one overrules an earlier one."""
    given = {field.name: value for text in messages for field, value in text.ListFields()}
    given.pop("columns", None)
    if "weighting" in given:
        given["weighting"] = known_word(TextOptions.Weighting, given["weighting"], "weighting")
    return TextSettings(**given)


def _encoding(request: TrainRequest) -> EncodingOptions:
    text = request.text
    if any(own.columns for own in text.columns.values()):
        raise InvalidInput("the text options of one column cannot have `columns` of their own")
    options: dict[str, Any] = {
        "scale": known_word(Scale, request.scale, "scale") or "none",
        "text": _text_settings(text),
        "text_columns": {name: _text_settings(text, own) for name, own in text.columns.items()},
        "missing": tuple(request.missing),
        "columns": {
            name: known_word(ColumnType, number, f"the type of column {quoted(name)}")
            for name, number in request.columns.items()
            if number
        },
    }
    typed = set(map(normal_name, options["columns"]))
    for name in (request.time_column, request.group_column):
        if name and normal_name(name) not in typed:
            options["columns"][name] = "ignore"
    options["columns"] |= {name: "text" for name in text.columns if normal_name(name) not in typed}
    return EncodingOptions(**options)


def requested_recipe(request: TrainRequest) -> Recipe:
    for field in ("seed", "early_stopping"):
        if getattr(request, field) < 0:
            raise InvalidInput(f"{field} may not be negative, and is {getattr(request, field)}")
    if sum(len(key) + len(value) for key, value in request.tags.items()) > _TAG_CHARACTERS:
        raise InvalidInput(f"tags may hold at most {_TAG_CHARACTERS:,} characters in all")
    recipe = make_recipe(*decode_algorithm(request.algorithm), _encoding(request), request.seed)
    return replace(recipe, staged=wants_stages(requested_decisions(request)))


def inherited_recipe(parent: ModelVersion) -> Recipe:
    """An update's recipe. The encoding is the parent's own, and is not fitted again."""
    encoding = EncodingOptions(missing=tuple(parent.missing))
    recipe = make_recipe(*decode_algorithm(parent.algorithm), encoding, parent.seed)
    if recipe.name == AUTO or not recipe.algorithm.updatable:
        able = [name for name in algorithm_names() if find_algorithm(name).updatable]
        raise NotPossible(
            f"{parent.name}:{parent.version} was made by {recipe.name}, and cannot be updated. "
            f"Train it again on all the rows, or use {', '.join(able)}",
            "NOT_UPDATABLE",
        )
    return replace(recipe, staged=wants_stages(parent.decisions))


def patience(request: TrainRequest | UpdateRequest) -> int:
    return request.early_stopping if isinstance(request, TrainRequest) else 0


def validation_share(request: TrainRequest | UpdateRequest) -> float:
    if not 0 <= request.validation < 1:
        raise InvalidInput(f"validation must be from 0 to below 1, not {request.validation}")
    if request.validation_rows:
        if request.validation:
            raise InvalidInput("give `validation` or `validation_rows`, not both")
        return 0.0
    needed = request.promote == PROMOTION_IF_BETTER or patience(request) > 0
    return request.validation or (_DEFAULT_VALIDATION if needed else 0.0)
