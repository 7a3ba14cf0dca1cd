from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from separatrix.v1 import algorithms_pb2 as _algorithms_pb2
from separatrix.v1 import data_pb2 as _data_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StopReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STOP_REASON_UNSPECIFIED: _ClassVar[StopReason]
    STOP_REASON_CONVERGED: _ClassVar[StopReason]
    STOP_REASON_NOT_SEPARABLE: _ClassVar[StopReason]
    STOP_REASON_NO_PROGRESS: _ClassVar[StopReason]
    STOP_REASON_ITERATION_LIMIT: _ClassVar[StopReason]
    STOP_REASON_STOPPED: _ClassVar[StopReason]
    STOP_REASON_SEPARATED: _ClassVar[StopReason]
    STOP_REASON_EARLY_STOPPING: _ClassVar[StopReason]
    STOP_REASON_TIME_LIMIT: _ClassVar[StopReason]
STOP_REASON_UNSPECIFIED: StopReason
STOP_REASON_CONVERGED: StopReason
STOP_REASON_NOT_SEPARABLE: StopReason
STOP_REASON_NO_PROGRESS: StopReason
STOP_REASON_ITERATION_LIMIT: StopReason
STOP_REASON_STOPPED: StopReason
STOP_REASON_SEPARATED: StopReason
STOP_REASON_EARLY_STOPPING: StopReason
STOP_REASON_TIME_LIMIT: StopReason

class ColumnInfo(_message.Message):
    __slots__ = ("name", "type", "features", "length")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: _data_pb2.ColumnType
    features: int
    length: int
    def __init__(self, name: _Optional[str] = ..., type: _Optional[_Union[_data_pb2.ColumnType, str]] = ..., features: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...

class ClassScores(_message.Message):
    __slots__ = ("precision", "recall", "f1", "support")
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    F1_FIELD_NUMBER: _ClassVar[int]
    SUPPORT_FIELD_NUMBER: _ClassVar[int]
    precision: float
    recall: float
    f1: float
    support: float
    def __init__(self, precision: _Optional[float] = ..., recall: _Optional[float] = ..., f1: _Optional[float] = ..., support: _Optional[float] = ...) -> None: ...

class Interval(_message.Message):
    __slots__ = ("low", "high")
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    low: float
    high: float
    def __init__(self, low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class Curve(_message.Message):
    __slots__ = ("x", "y", "thresholds", "shares")
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    x: _containers.RepeatedScalarFieldContainer[float]
    y: _containers.RepeatedScalarFieldContainer[float]
    thresholds: _containers.RepeatedScalarFieldContainer[float]
    shares: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, x: _Optional[_Iterable[float]] = ..., y: _Optional[_Iterable[float]] = ..., thresholds: _Optional[_Iterable[float]] = ..., shares: _Optional[_Iterable[float]] = ...) -> None: ...

class Evaluation(_message.Message):
    __slots__ = ("rows", "metrics", "classes", "per_class", "confusion", "metric", "lower_is_better", "interval", "baseline", "positive", "roc", "precision_recall", "reliability", "notes", "intervals")
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class IntervalsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Interval
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Interval, _Mapping]] = ...) -> None: ...
    ROWS_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    PER_CLASS_FIELD_NUMBER: _ClassVar[int]
    CONFUSION_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    LOWER_IS_BETTER_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_FIELD_NUMBER: _ClassVar[int]
    ROC_FIELD_NUMBER: _ClassVar[int]
    PRECISION_RECALL_FIELD_NUMBER: _ClassVar[int]
    RELIABILITY_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    INTERVALS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    metrics: _containers.ScalarMap[str, float]
    classes: _data_pb2.Labels
    per_class: _containers.RepeatedCompositeFieldContainer[ClassScores]
    confusion: _containers.RepeatedScalarFieldContainer[float]
    metric: str
    lower_is_better: bool
    interval: Interval
    baseline: float
    positive: _data_pb2.Labels
    roc: Curve
    precision_recall: Curve
    reliability: Curve
    notes: _containers.RepeatedScalarFieldContainer[str]
    intervals: _containers.MessageMap[str, Interval]
    def __init__(self, rows: _Optional[int] = ..., metrics: _Optional[_Mapping[str, float]] = ..., classes: _Optional[_Union[_data_pb2.Labels, _Mapping]] = ..., per_class: _Optional[_Iterable[_Union[ClassScores, _Mapping]]] = ..., confusion: _Optional[_Iterable[float]] = ..., metric: _Optional[str] = ..., lower_is_better: bool = ..., interval: _Optional[_Union[Interval, _Mapping]] = ..., baseline: _Optional[float] = ..., positive: _Optional[_Union[_data_pb2.Labels, _Mapping]] = ..., roc: _Optional[_Union[Curve, _Mapping]] = ..., precision_recall: _Optional[_Union[Curve, _Mapping]] = ..., reliability: _Optional[_Union[Curve, _Mapping]] = ..., notes: _Optional[_Iterable[str]] = ..., intervals: _Optional[_Mapping[str, Interval]] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("name", "algorithm", "scale", "score", "fold_scores", "seconds", "dropped", "weight")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    FOLD_SCORES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    name: str
    algorithm: _algorithms_pb2.Algorithm
    scale: _data_pb2.Scale
    score: float
    fold_scores: _containers.RepeatedScalarFieldContainer[float]
    seconds: float
    dropped: str
    weight: float
    def __init__(self, name: _Optional[str] = ..., algorithm: _Optional[_Union[_algorithms_pb2.Algorithm, _Mapping]] = ..., scale: _Optional[_Union[_data_pb2.Scale, str]] = ..., score: _Optional[float] = ..., fold_scores: _Optional[_Iterable[float]] = ..., seconds: _Optional[float] = ..., dropped: _Optional[str] = ..., weight: _Optional[float] = ...) -> None: ...

class DecideRule(_message.Message):
    __slots__ = ("threshold", "recall", "precision", "costs")
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    COSTS_FIELD_NUMBER: _ClassVar[int]
    threshold: float
    recall: float
    precision: float
    costs: _struct_pb2.Struct
    def __init__(self, threshold: _Optional[float] = ..., recall: _Optional[float] = ..., precision: _Optional[float] = ..., costs: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ...) -> None: ...

class AbstainRule(_message.Message):
    __slots__ = ("accuracy", "below")
    ACCURACY_FIELD_NUMBER: _ClassVar[int]
    BELOW_FIELD_NUMBER: _ClassVar[int]
    accuracy: float
    below: float
    def __init__(self, accuracy: _Optional[float] = ..., below: _Optional[float] = ...) -> None: ...

class Decisions(_message.Message):
    __slots__ = ("calibrated", "decide", "abstain", "threshold", "below", "expected", "held_rows", "held_from")
    class ExpectedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    CALIBRATED_FIELD_NUMBER: _ClassVar[int]
    DECIDE_FIELD_NUMBER: _ClassVar[int]
    ABSTAIN_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    BELOW_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    HELD_ROWS_FIELD_NUMBER: _ClassVar[int]
    HELD_FROM_FIELD_NUMBER: _ClassVar[int]
    calibrated: bool
    decide: DecideRule
    abstain: AbstainRule
    threshold: float
    below: float
    expected: _containers.ScalarMap[str, float]
    held_rows: int
    held_from: str
    def __init__(self, calibrated: bool = ..., decide: _Optional[_Union[DecideRule, _Mapping]] = ..., abstain: _Optional[_Union[AbstainRule, _Mapping]] = ..., threshold: _Optional[float] = ..., below: _Optional[float] = ..., expected: _Optional[_Mapping[str, float]] = ..., held_rows: _Optional[int] = ..., held_from: _Optional[str] = ...) -> None: ...

class ModelVersion(_message.Message):
    __slots__ = ("name", "version", "create_time", "job_id", "parent_version", "algorithm", "classes", "inputs", "features", "columns", "missing", "scale", "seed", "rows", "stop_reason", "metrics", "validation", "notes", "leaderboard", "has_probabilities", "size_bytes", "aliases", "tags", "decisions", "metric", "metric_named", "lower_is_better", "positive", "time_column", "group_column", "encoders")
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class TagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class EncodersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    LEADERBOARD_FIELD_NUMBER: _ClassVar[int]
    HAS_PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    DECISIONS_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    METRIC_NAMED_FIELD_NUMBER: _ClassVar[int]
    LOWER_IS_BETTER_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_FIELD_NUMBER: _ClassVar[int]
    TIME_COLUMN_FIELD_NUMBER: _ClassVar[int]
    GROUP_COLUMN_FIELD_NUMBER: _ClassVar[int]
    ENCODERS_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    create_time: _timestamp_pb2.Timestamp
    job_id: str
    parent_version: int
    algorithm: _algorithms_pb2.Algorithm
    classes: _data_pb2.Labels
    inputs: int
    features: int
    columns: _containers.RepeatedCompositeFieldContainer[ColumnInfo]
    missing: _containers.RepeatedScalarFieldContainer[str]
    scale: _data_pb2.Scale
    seed: int
    rows: int
    stop_reason: StopReason
    metrics: _containers.ScalarMap[str, float]
    validation: Evaluation
    notes: _containers.RepeatedScalarFieldContainer[str]
    leaderboard: _containers.RepeatedCompositeFieldContainer[Candidate]
    has_probabilities: bool
    size_bytes: int
    aliases: _containers.RepeatedScalarFieldContainer[str]
    tags: _containers.ScalarMap[str, str]
    decisions: Decisions
    metric: str
    metric_named: bool
    lower_is_better: bool
    positive: _data_pb2.Labels
    time_column: str
    group_column: str
    encoders: _containers.ScalarMap[str, str]
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., job_id: _Optional[str] = ..., parent_version: _Optional[int] = ..., algorithm: _Optional[_Union[_algorithms_pb2.Algorithm, _Mapping]] = ..., classes: _Optional[_Union[_data_pb2.Labels, _Mapping]] = ..., inputs: _Optional[int] = ..., features: _Optional[int] = ..., columns: _Optional[_Iterable[_Union[ColumnInfo, _Mapping]]] = ..., missing: _Optional[_Iterable[str]] = ..., scale: _Optional[_Union[_data_pb2.Scale, str]] = ..., seed: _Optional[int] = ..., rows: _Optional[int] = ..., stop_reason: _Optional[_Union[StopReason, str]] = ..., metrics: _Optional[_Mapping[str, float]] = ..., validation: _Optional[_Union[Evaluation, _Mapping]] = ..., notes: _Optional[_Iterable[str]] = ..., leaderboard: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., has_probabilities: bool = ..., size_bytes: _Optional[int] = ..., aliases: _Optional[_Iterable[str]] = ..., tags: _Optional[_Mapping[str, str]] = ..., decisions: _Optional[_Union[Decisions, _Mapping]] = ..., metric: _Optional[str] = ..., metric_named: bool = ..., lower_is_better: bool = ..., positive: _Optional[_Union[_data_pb2.Labels, _Mapping]] = ..., time_column: _Optional[str] = ..., group_column: _Optional[str] = ..., encoders: _Optional[_Mapping[str, str]] = ...) -> None: ...

class RolloutState(_message.Message):
    __slots__ = ("candidate_version", "live_version", "share", "shadow", "start_time")
    CANDIDATE_VERSION_FIELD_NUMBER: _ClassVar[int]
    LIVE_VERSION_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    candidate_version: int
    live_version: int
    share: float
    shadow: bool
    start_time: _timestamp_pb2.Timestamp
    def __init__(self, candidate_version: _Optional[int] = ..., live_version: _Optional[int] = ..., share: _Optional[float] = ..., shadow: bool = ..., start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Selection(_message.Message):
    __slots__ = ("search", "order_by", "ascending", "skip")
    SEARCH_FIELD_NUMBER: _ClassVar[int]
    ORDER_BY_FIELD_NUMBER: _ClassVar[int]
    ASCENDING_FIELD_NUMBER: _ClassVar[int]
    SKIP_FIELD_NUMBER: _ClassVar[int]
    search: str
    order_by: str
    ascending: bool
    skip: int
    def __init__(self, search: _Optional[str] = ..., order_by: _Optional[str] = ..., ascending: bool = ..., skip: _Optional[int] = ...) -> None: ...
