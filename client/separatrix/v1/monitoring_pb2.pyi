from google.protobuf import timestamp_pb2 as _timestamp_pb2
from separatrix.v1 import data_pb2 as _data_pb2
from separatrix.v1 import model_pb2 as _model_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class MonitorRequest(_message.Message):
    __slots__ = ("model", "hours")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    HOURS_FIELD_NUMBER: _ClassVar[int]
    model: str
    hours: float
    def __init__(self, model: _Optional[str] = ..., hours: _Optional[float] = ...) -> None: ...

class MonitorResponse(_message.Message):
    __slots__ = ("name", "start_time", "end_time", "report", "versions", "rollout", "period_seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    END_TIME_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    ROLLOUT_FIELD_NUMBER: _ClassVar[int]
    PERIOD_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    start_time: _timestamp_pb2.Timestamp
    end_time: _timestamp_pb2.Timestamp
    report: Report
    versions: _containers.RepeatedCompositeFieldContainer[Report]
    rollout: RolloutComparison
    period_seconds: int
    def __init__(self, name: _Optional[str] = ..., start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., end_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., versions: _Optional[_Iterable[_Union[Report, _Mapping]]] = ..., rollout: _Optional[_Union[RolloutComparison, _Mapping]] = ..., period_seconds: _Optional[int] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("version", "calls", "rows", "errors", "latency", "classes", "answers", "unsure_rows", "confidence", "drifted", "columns", "answer_drift", "estimated_accuracy", "observed", "periods", "notes")
    class ErrorsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    LATENCY_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    UNSURE_ROWS_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    DRIFTED_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    ANSWER_DRIFT_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    PERIODS_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    version: int
    calls: int
    rows: int
    errors: _containers.ScalarMap[str, int]
    latency: Latency
    classes: _data_pb2.Labels
    answers: _containers.RepeatedScalarFieldContainer[int]
    unsure_rows: int
    confidence: float
    drifted: _containers.RepeatedScalarFieldContainer[str]
    columns: _containers.RepeatedCompositeFieldContainer[Drift]
    answer_drift: Drift
    estimated_accuracy: float
    observed: _model_pb2.Evaluation
    periods: _containers.RepeatedCompositeFieldContainer[Period]
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, version: _Optional[int] = ..., calls: _Optional[int] = ..., rows: _Optional[int] = ..., errors: _Optional[_Mapping[str, int]] = ..., latency: _Optional[_Union[Latency, _Mapping]] = ..., classes: _Optional[_Union[_data_pb2.Labels, _Mapping]] = ..., answers: _Optional[_Iterable[int]] = ..., unsure_rows: _Optional[int] = ..., confidence: _Optional[float] = ..., drifted: _Optional[_Iterable[str]] = ..., columns: _Optional[_Iterable[_Union[Drift, _Mapping]]] = ..., answer_drift: _Optional[_Union[Drift, _Mapping]] = ..., estimated_accuracy: _Optional[float] = ..., observed: _Optional[_Union[_model_pb2.Evaluation, _Mapping]] = ..., periods: _Optional[_Iterable[_Union[Period, _Mapping]]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class Latency(_message.Message):
    __slots__ = ("median", "p95", "p99")
    MEDIAN_FIELD_NUMBER: _ClassVar[int]
    P95_FIELD_NUMBER: _ClassVar[int]
    P99_FIELD_NUMBER: _ClassVar[int]
    median: float
    p95: float
    p99: float
    def __init__(self, median: _Optional[float] = ..., p95: _Optional[float] = ..., p99: _Optional[float] = ...) -> None: ...

class Drift(_message.Message):
    __slots__ = ("column", "drifted", "effect", "importance", "change", "bins", "training", "window")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    DRIFTED_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    IMPORTANCE_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    BINS_FIELD_NUMBER: _ClassVar[int]
    TRAINING_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    column: str
    drifted: bool
    effect: float
    importance: float
    change: str
    bins: _containers.RepeatedScalarFieldContainer[str]
    training: _containers.RepeatedScalarFieldContainer[float]
    window: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, column: _Optional[str] = ..., drifted: bool = ..., effect: _Optional[float] = ..., importance: _Optional[float] = ..., change: _Optional[str] = ..., bins: _Optional[_Iterable[str]] = ..., training: _Optional[_Iterable[float]] = ..., window: _Optional[_Iterable[float]] = ...) -> None: ...

class Period(_message.Message):
    __slots__ = ("start_time", "calls", "rows", "errors", "latency", "answers", "unsure_rows", "confidence", "estimated_accuracy", "observed_rows", "observed")
    class ObservedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    LATENCY_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    UNSURE_ROWS_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_ROWS_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    start_time: _timestamp_pb2.Timestamp
    calls: int
    rows: int
    errors: int
    latency: Latency
    answers: _containers.RepeatedScalarFieldContainer[int]
    unsure_rows: int
    confidence: float
    estimated_accuracy: float
    observed_rows: int
    observed: _containers.ScalarMap[str, float]
    def __init__(self, start_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., calls: _Optional[int] = ..., rows: _Optional[int] = ..., errors: _Optional[int] = ..., latency: _Optional[_Union[Latency, _Mapping]] = ..., answers: _Optional[_Iterable[int]] = ..., unsure_rows: _Optional[int] = ..., confidence: _Optional[float] = ..., estimated_accuracy: _Optional[float] = ..., observed_rows: _Optional[int] = ..., observed: _Optional[_Mapping[str, float]] = ...) -> None: ...

class RolloutComparison(_message.Message):
    __slots__ = ("state", "live", "candidate", "compared_rows", "agreement", "dropped_rows", "metric", "lower_is_better", "difference", "interval", "verdict", "summary")
    STATE_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    CANDIDATE_FIELD_NUMBER: _ClassVar[int]
    COMPARED_ROWS_FIELD_NUMBER: _ClassVar[int]
    AGREEMENT_FIELD_NUMBER: _ClassVar[int]
    DROPPED_ROWS_FIELD_NUMBER: _ClassVar[int]
    METRIC_FIELD_NUMBER: _ClassVar[int]
    LOWER_IS_BETTER_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCE_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    state: _model_pb2.RolloutState
    live: Report
    candidate: Report
    compared_rows: int
    agreement: float
    dropped_rows: int
    metric: str
    lower_is_better: bool
    difference: float
    interval: _model_pb2.Interval
    verdict: str
    summary: str
    def __init__(self, state: _Optional[_Union[_model_pb2.RolloutState, _Mapping]] = ..., live: _Optional[_Union[Report, _Mapping]] = ..., candidate: _Optional[_Union[Report, _Mapping]] = ..., compared_rows: _Optional[int] = ..., agreement: _Optional[float] = ..., dropped_rows: _Optional[int] = ..., metric: _Optional[str] = ..., lower_is_better: bool = ..., difference: _Optional[float] = ..., interval: _Optional[_Union[_model_pb2.Interval, _Mapping]] = ..., verdict: _Optional[str] = ..., summary: _Optional[str] = ...) -> None: ...

class ListHealthRequest(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class ListHealthResponse(_message.Message):
    __slots__ = ("health",)
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    health: _containers.RepeatedCompositeFieldContainer[Health]
    def __init__(self, health: _Optional[_Iterable[_Union[Health, _Mapping]]] = ...) -> None: ...

class Health(_message.Message):
    __slots__ = ("name", "calls", "rows", "errors", "hourly_rows", "version", "drifted", "answers_drifted", "drifted_versions", "estimated_accuracy", "observed_rows", "observed_accuracy")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    HOURLY_ROWS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DRIFTED_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_DRIFTED_FIELD_NUMBER: _ClassVar[int]
    DRIFTED_VERSIONS_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_ROWS_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_ACCURACY_FIELD_NUMBER: _ClassVar[int]
    name: str
    calls: int
    rows: int
    errors: int
    hourly_rows: _containers.RepeatedScalarFieldContainer[int]
    version: int
    drifted: _containers.RepeatedScalarFieldContainer[str]
    answers_drifted: bool
    drifted_versions: _containers.RepeatedScalarFieldContainer[int]
    estimated_accuracy: float
    observed_rows: int
    observed_accuracy: float
    def __init__(self, name: _Optional[str] = ..., calls: _Optional[int] = ..., rows: _Optional[int] = ..., errors: _Optional[int] = ..., hourly_rows: _Optional[_Iterable[int]] = ..., version: _Optional[int] = ..., drifted: _Optional[_Iterable[str]] = ..., answers_drifted: bool = ..., drifted_versions: _Optional[_Iterable[int]] = ..., estimated_accuracy: _Optional[float] = ..., observed_rows: _Optional[int] = ..., observed_accuracy: _Optional[float] = ...) -> None: ...

class FeedbackRequest(_message.Message):
    __slots__ = ("name", "ids", "labels", "packed_ids")
    NAME_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    PACKED_IDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    ids: _containers.RepeatedScalarFieldContainer[str]
    labels: _data_pb2.Labels
    packed_ids: _data_pb2.PackedIds
    def __init__(self, name: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., labels: _Optional[_Union[_data_pb2.Labels, _Mapping]] = ..., packed_ids: _Optional[_Union[_data_pb2.PackedIds, _Mapping]] = ...) -> None: ...

class FeedbackResponse(_message.Message):
    __slots__ = ("matched", "unknown_ids")
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_IDS_FIELD_NUMBER: _ClassVar[int]
    matched: int
    unknown_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, matched: _Optional[int] = ..., unknown_ids: _Optional[_Iterable[str]] = ...) -> None: ...
