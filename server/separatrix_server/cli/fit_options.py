"""The options of `train` and `update`, and the client's keyword arguments that they become."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from separatrix.v1.algorithms_pb2 import Algorithm
from separatrix_server.cli.decisions import Abstain, Decide, parse_rule
from separatrix_server.cli.options import Force, option, pairs
from separatrix_server.errors import InvalidInput

if TYPE_CHECKING:
    from separatrix.options import TrainOptions, UpdateOptions
    from separatrix_server.cli.files.reading import LabelledFile

_ALGORITHMS = ", ".join(Algorithm.DESCRIPTOR.fields_by_name)
_option = partial(option, panel="The fit")


@dataclass(frozen=True)
class FitOptions:
    """The options that `train` and `update` share."""

    validation: Annotated[
        str | None,
        _option(
            "Rows to score the model on: a share to hold out, such as 0.2, or a file of them.",
            metavar="SHARE|FILE",
        ),
    ] = None
    class_weight: Annotated[
        list[str] | None, _option("'balanced', or repeat it for each class.", metavar="CLASS=N")
    ] = None
    metric: Annotated[
        str | None,
        _option(
            "What search, auto, early stopping and if_better go by: auc (the default), pr_auc, "
            "log_loss, accuracy, balanced_accuracy, f1 or macro_f1; r2, rmse or mae.",
            metavar="NAME",
        ),
    ] = None
    promote: Annotated[
        Literal["if_safe", "if_better", "always", "never"] | None,
        _option("Go live if_safe (the default), if_better, always or never.", metavar="WHEN"),
    ] = None
    force: Force = False
    request_id: Annotated[
        str | None, _option("Makes a retry safe: the same id gives the same job.")
    ] = None
    detach: Annotated[bool, _option("Print the job's id, and do not wait.", "--detach")] = False

    @property
    def validation_file(self) -> Path | None:
        if self.validation is None:
            return None
        with suppress(ValueError):
            float(self.validation)
            return None
        if not Path(self.validation).exists():
            raise InvalidInput(
                f"--validation {self.validation!r} is neither a share, such as 0.2, nor a file"
            )
        return Path(self.validation)

    def keywords(self, rows: "LabelledFile", held: "LabelledFile | None") -> "UpdateOptions":
        """The client's arguments. `held` is the rows of the validation file, if there is one."""
        weights: Any = None
        if self.class_weight == ["balanced"]:
            weights = "balanced"
        elif given := pairs(self.class_weight, "--class-weight"):
            weights = {_label(k, rows, "--class-weight"): v for k, v in given.items()}
        return {
            "sample_weight": rows.weights,
            "validation": (held.X, held.labels, held.weights)
            if held
            else float(self.validation or 0),
            "class_weight": weights,
            "metric": self.metric,
            "promote": self.promote,
            "force": self.force,
            "request_id": self.request_id,
        }


@dataclass(frozen=True)
class ModelOptions:
    """The options that only `train` takes."""

    algorithm: Annotated[
        str | None, _option(f"Default: logistic. One of {_ALGORITHMS}.", "--algorithm", "-a")
    ] = None
    settings: Annotated[
        list[str] | None,
        _option(
            "A parameter; `separatrix algorithms NAME` lists them. Repeatable.",
            "--set",
            metavar="KEY=VALUE",
        ),
    ] = None
    scale: Annotated[
        Literal["none", "standard", "minmax", "splines"] | None,
        _option("none, standard, minmax or splines. It is stored with the model.", metavar="HOW"),
    ] = None
    classes: Annotated[
        str | None, _option("The classes in their order, for ordinal models.", metavar="A,B,C")
    ] = None
    positive: Annotated[
        str | None, _option("The positive class of two. Default: the rarer.", metavar="CLASS")
    ] = None
    time_column: Annotated[
        str | None,
        _option("Hold out the latest rows by this column, in every split.", metavar="COLUMN"),
    ] = None
    group_column: Annotated[
        str | None,
        _option("Keep the rows of each value on one side of every split.", metavar="COLUMN"),
    ] = None
    early_stopping: Annotated[
        int | None, _option("Stop after this many checks of held-out rows with no gain.")
    ] = None
    seed: Annotated[int | None, _option("The same seed and rows give the same model.")] = None
    search: Annotated[
        list[str] | None,
        _option(
            "Cross-validate these values of a parameter, or of scale. Repeatable.",
            panel="Choosing",
            metavar="KEY=A,B,C",
        ),
    ] = None
    folds: Annotated[int | None, _option("Default: 5.", panel="Choosing")] = None
    time_budget: Annotated[
        float | None, _option("Seconds for --algorithm auto.", panel="Choosing")
    ] = None
    column: Annotated[
        list[str] | None,
        _option(
            "A column's type: number, boolean, category, date, text, vector or ignore. Repeatable.",
            panel="Columns",
            metavar="NAME=TYPE",
        ),
    ] = None
    missing: Annotated[
        list[str] | None,
        _option(
            "Another spelling of a gap, such as unknown or -999. The model keeps it. Repeatable.",
            panel="Columns",
            metavar="TEXT",
        ),
    ] = None
    text: Annotated[
        list[str] | None,
        _option(
            "For text columns, or as COLUMN.KEY=VALUE for one: weighting=log_tfidf, tfidf or "
            "counts, ngrams=2, characters=4, max_terms=100000, encoder=NAME.",
            panel="Columns",
            metavar="KEY=VALUE",
        ),
    ] = None
    calibrate: Annotated[
        bool, _option("Fit true probabilities.", "--calibrate", panel="Decisions")
    ] = False
    decide: Decide = None
    abstain: Abstain = None

    def keywords(self) -> "TrainOptions":
        """All the arguments but those that name classes, whose type the labels decide."""
        return {
            "scale": self.scale,
            "early_stopping": self.early_stopping,
            "seed": self.seed,
            "time_column": self.time_column,
            "group_column": self.group_column,
            "search": {key: _values(text) for key, text in pairs(self.search, "--search").items()},
            "folds": self.folds,
            "calibrate": self.calibrate,
            "decide": parse_rule(self.decide, "--decide"),
            "abstain": parse_rule(self.abstain, "--abstain"),
            "time_budget": self.time_budget,
            "columns": {k: v.lower() for k, v in pairs(self.column, "--column").items()},
            "missing": self.missing,
            "text": _text_options(pairs(self.text, "--text")),
        }

    def positive_class(self, rows: "LabelledFile") -> Any:
        return None if self.positive is None else _label(self.positive, rows, "--positive")

    def class_order(self, rows: "LabelledFile") -> list[Any] | None:
        if self.classes is None:
            return None
        return [_label(text, rows, "--classes") for text in self.classes.split(",")]


def _text_options(given: dict[str, str]) -> dict[str, Any]:
    """The client's `text` argument. A key such as body.ngrams is an option of one column."""
    options: dict[str, Any] = {}
    columns: dict[str, dict[str, Any]] = {}
    for key, text in given.items():
        column, _, name = key.rpartition(".")
        own = columns.setdefault(column, {}) if column else options
        own[name] = text.strip() if name == "encoder" else _value(text)
    return {"columns": columns} | options


def _value(text: str) -> Any:
    """The text read as JSON, or as itself if it is not JSON."""
    with suppress(ValueError):
        return json.loads(text)
    return text.strip()


def _values(text: str) -> list[Any]:
    """The values in "0.1,1,10" or, for a parameter that is itself a list, in "[50],[100,50]"."""
    values = _value(f"[{text}]")
    return values if isinstance(values, list) else [_value(item) for item in text.split(",")]


def _label(text: str, rows: "LabelledFile", flag: str) -> Any:
    from separatrix_server.cli.files.labels import as_label

    example = rows.labels.item(0)
    if (label := as_label(text, type(example))) is None:
        raise InvalidInput(f"{flag}: {text!r} is not like the file's labels ({example!r})")
    return label
