"""What is done with a finished version, be it in a server or in the caller's own process."""

from collections.abc import Callable, Sequence

from separatrix.table import Table
from separatrix.v1.data_pb2 import ColumnType
from separatrix.v1.model_pb2 import ColumnInfo, Evaluation, ModelVersion
from separatrix.wire.enums import enum_number
from separatrix.wire.labels import CodedLabels
from separatrix.wire.params import decode_algorithm, with_defaults
from separatrix_server.errors import InvalidInput
from separatrix_server.features.encoder import Rows
from separatrix_server.learning.schema import ColumnSchema
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Predictor
from separatrix_server.training.evaluation import describe, judge
from separatrix_server.training.metric_choice import evaluated_targets
from separatrix_server.training.recipe import target_of
from separatrix_server.training.splits.columns import SplitColumns, read_groups
from separatrix_server.training.targets import check_class_count


def describe_columns(columns: Sequence[ColumnSchema]) -> list[ColumnInfo]:
    return [
        ColumnInfo(
            name=column.name,
            type=enum_number(ColumnType.DESCRIPTOR, column.type, "type"),
            features=column.features,
            length=column.length,
        )
        for column in columns
    ]


def check_description(record: ModelVersion, predictor: Predictor) -> None:
    """Refuse an export whose record cannot be that of its predictor."""
    target = target_of(decode_algorithm(with_defaults(record.algorithm))[0])
    if (target == "numbers") == bool(len(predictor.classes)) or min(record.seed, record.rows) < 0:
        raise InvalidInput(
            "the model file does not match its own description", "INVALID_MODEL_FILE"
        )


def _groups(rows: Rows, group_column: str) -> Array | None:
    """Each row's group, if the rows have a version's group column."""
    name = SplitColumns(group=group_column).found_in(rows, required=False).group
    columns = rows.columns if isinstance(rows, Table) and name else ()
    return next((read_groups(column) for column in columns if column.name == name), None)


def evaluate_version(
    predictor: Predictor,
    record: ModelVersion,
    rows: Rows,
    labels: CodedLabels,
    weights: Array | None,
    max_classes: int | None = None,
    before_each_block: Callable[[], None] = lambda: None,
) -> tuple[Evaluation, int, int]:
    """The figures, and how many values were filled and unseen."""
    targets = evaluated_targets(labels, weights, predictor.classes, record)
    if max_classes:
        check_class_count(len(targets.classes), max(max_classes, len(predictor.classes)))
    ordered = target_of(decode_algorithm(record.algorithm)[0]) == "ordered_classes"
    groups, known = _groups(rows, record.group_column), len(predictor.classes)
    judged = judge(predictor, rows, targets, before_each_block)
    figures = describe(judged, targets.classes, known, ordered, targets.metric.name, groups)
    return figures, sum(a.filled for a in judged.answers), sum(a.unseen for a in judged.answers)
