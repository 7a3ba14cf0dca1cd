"""A server's answers to labelled rows, kept on disk and scored as Evaluate scores them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from tempfile import TemporaryFile
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from separatrix import Classification, Evaluation, Model
from separatrix.names import ColumnNames
from separatrix.table import Table
from separatrix.v1.model_pb2 import ModelVersion
from separatrix.wire.frames import to_column
from separatrix.wire.labels import CodedLabels, encode_labels, label_array
from separatrix_server.cli.files.labels import in_one_case
from separatrix_server.cli.files.options import LabelOptions
from separatrix_server.cli.files.reading import Batch
from separatrix_server.cli.scoring.answers import flags_unsure
from separatrix_server.cli.scoring.sending import counts_of
from separatrix_server.features.column_reader import ColumnReader
from separatrix_server.learning.metrics.figures import Block, leads
from separatrix_server.learning.metrics.streamed_figures import (
    StreamedClassFigures,
    StreamedNumberFigures,
)
from separatrix_server.numerics.arrays import Array
from separatrix_server.predictor.predictor import Answer
from separatrix_server.training.evaluation import Judged, describe
from separatrix_server.training.metric_choice import evaluated_targets, recorded_metric
from separatrix_server.training.recipe import target_of
from separatrix_server.training.splits.columns import read_groups
from separatrix_server.training.targets import Targets, check_total

_AMBIGUOUS, _UNSURE = 1, 2
_FIRST_SCORE = Block._fields.index("scores")


class RecordedAnswers:
    """An Arrow file of the fields of `Block`, with a column of scores for each class."""

    def __init__(self, version: Model, labelling: LabelOptions) -> None:
        self._version, self._labelling = version, labelling
        self._classes = label_array(version.classes) if version.classes else np.empty(0)
        self.rows, self._counts, self._groups = 0, Counter[str](), list[pa.Array]()
        # On disk, a true label is its index among those met, in the order that they were.
        self._label_codes: dict[Any, int] = {}
        self._class_of_code: Array | None = None
        self._writer: pa.RecordBatchFileWriter | None = None

    def __enter__(self) -> Self:
        self._file = TemporaryFile()
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def add(self, batch: Batch, answer: Classification) -> None:
        truth, labels, scores = batch.labels, answer.labels, list[Array]()
        if len(self._classes):
            coded, known = pa.array(truth).dictionary_encode(), self._label_codes
            codes = [known.setdefault(label, len(known)) for label in coded.dictionary.to_pylist()]
            truth = np.array(codes, np.int32)[coded.indices.to_numpy()]
            labels = pc.index_in(pa.array(labels), pa.array(self._classes))
            figures = answer.probabilities if answer.scores is None else leads(answer.scores)
            scores = list(np.transpose(np.asarray(figures)))
        weights = np.ones(len(labels)) if batch.weights is None else batch.weights
        flags = np.uint8(_AMBIGUOUS * answer.ambiguous + _UNSURE * answer.unsure)
        columns = [truth, weights, labels, flags, *scores]
        rows = pa.record_batch(columns, list(map(str, range(len(columns)))))
        self._writer = self._writer or pa.ipc.new_file(self._file, rows.schema)
        self._writer.write_batch(rows)
        self.rows += len(labels)
        self._counts += counts_of(answer)
        if self._version.group_column and isinstance(batch.X, Table):
            names = ColumnNames([column.name for column in batch.X.columns])
            for at in names.matching(self._version.group_column)[:1]:
                texts, groups = ColumnReader(batch.X.columns[at]).distinct
                self._groups.append(pa.DictionaryArray.from_arrays(groups, pa.array(texts)))

    def blocks(self, classes: Iterable[int] | None = None) -> Iterator[Block]:
        known = range(len(self._classes))
        asked = list(known if classes is None else classes)
        fields = [*range(_FIRST_SCORE), *(_FIRST_SCORE + at for at in asked if at in known)]
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        reader = pa.ipc.open_file(self._file, options=options)
        for rows in map(reader.get_batch, range(reader.num_record_batches)):
            truth, weight, answers, flags, *columns = (each.to_numpy() for each in rows.columns)
            # A class that the model lacks scores below all others.
            scores = np.column_stack(columns or [np.full(len(truth), -np.inf)])
            truth = truth if self._class_of_code is None else self._class_of_code[truth]
            yield Block(truth, weight, answers, flags, scores)

    def _label_targets(self, record: ModelVersion) -> Targets:
        """Targets with one row for each distinct label, which weighs as all that have it."""
        labels = spelt = list(self._label_codes)
        counts, weights = np.zeros(len(labels), np.int64), np.zeros(len(labels))
        for block in self.blocks([]):
            counts += np.bincount(block.truth, minlength=len(labels))
            weights += np.bincount(block.truth, block.weight, len(labels))
        if isinstance(labels[0], str):
            classes = self._version.classes
            labels = in_one_case(spelt, counts, classes, self._labelling, lambda e: repr(spelt[e]))
        return evaluated_targets(CodedLabels(label_array(labels)), weights, self._classes, record)

    def _judged(self, record: ModelVersion) -> tuple[Judged, Array]:
        """The judged answers, and the model's classes followed by any other labels."""
        if not len(self._classes):
            check_total(np.array([block.weight.sum() for block in self.blocks()]))
            return Judged(StreamedNumberFigures(self), []), self._classes
        targets = self._label_targets(record)
        self._class_of_code = targets.y
        positive = targets.metric.positive if len(self._classes) == 2 else None
        probable = self._version.has_probabilities
        figures = StreamedClassFigures(self, len(targets.classes), positive, probable)
        unsure = figures.flags & _UNSURE > 0 if flags_unsure(self._version) else None
        flagged = Answer(figures.answers, figures.flags & _AMBIGUOUS > 0, None, None, unsure=unsure)
        return Judged(figures, [flagged]), targets.classes

    def evaluation(self) -> Evaluation:
        """The figures of all the rows, of which there must be some. Call it once."""
        assert self._writer
        self._writer.close()
        version, groups = self._version, None
        positive = None if version.positive is None else encode_labels([version.positive])
        record = ModelVersion(metric=version.metric, positive=positive)
        judged, classes = self._judged(record)
        if self._groups:
            column = to_column("group", pa.chunked_array(self._groups))
            groups = read_groups(replace(column, categorical=False))
        ordered, metric = target_of(version.algorithm) == "ordered_classes", recorded_metric(record)
        figures = describe(judged, classes, len(self._classes), ordered, metric, groups)
        figures.rows = self.rows
        counts = {name: self._counts[name] for name in ("filled", "unseen")}
        return Evaluation.decode(figures, version.name, version.version, **counts)
