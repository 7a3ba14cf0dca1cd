"""Scores the answers that have had feedback, as Evaluate scores fresh ones."""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from separatrix.v1.model_pb2 import Evaluation
from separatrix.wire.labels import CodedLabels, decode_labels
from separatrix.wire.params import decode_algorithm
from separatrix_server.app.monitoring.feedback.labelled import Labelled
from separatrix_server.app.registry.compatibility import answer_type
from separatrix_server.learning.metrics.figures import ClassFigures, Figures, NumberFigures
from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.columns import widen
from separatrix_server.predictor.predictor import Answer
from separatrix_server.storage import segments
from separatrix_server.training.evaluation import Judged, describe
from separatrix_server.training.metric_choice import recorded_metric, recorded_positive
from separatrix_server.training.recipe import target_of
from separatrix_server.training.targets import index_labels


def _extended(known: Array, labels: Array) -> tuple[Array, Array]:
    return index_labels(CodedLabels(labels), known) if len(labels) else (known, np.empty(0, int))


class Scored:
    """Labelled answers of one or more versions, in one list of classes: the first one's first."""

    def __init__(self, parts: Sequence[Labelled]) -> None:
        self._leader = leader = parts[0].record
        self._classes, self._known = decode_labels(leader.classes), 0
        self._positive = recorded_positive(leader, self._classes)
        self.metric = recorded_metric(leader)
        self._probable = all(part.record.has_probabilities for part in parts)
        self._sizes = [len(part.records) for part in parts]
        self._times, self._flags, self._truth, self._labels = (
            np.concatenate([part.records[field] for part in parts])
            for field in ("time", "flags", "truth", "label")
        )
        if len(self._classes):
            self._align(parts)

    def _align(self, parts: Sequence[Labelled]) -> None:
        for part in parts:
            self._classes = _extended(self._classes, part.classes[: _own_classes(part)])[0]
        self._known, truths, labels, blocks = len(self._classes), [], [], []
        for part in parts:
            used = np.bincount(part.records["truth"], minlength=len(part.classes)) > 0
            used[: _own_classes(part)] = True  # a label that has been corrected is no more
            index = np.zeros(len(used), np.int64)
            self._classes, index[used] = _extended(self._classes, part.classes[used])
            truths.append(index[part.records["truth"]])
            labels.append(index[part.records["label"]])
            own, absent = index[: _own_classes(part)], 0.0 if self._probable else -np.inf
            blocks.append(widen(part.records["scores"], own, self._known, absent))
        self._truth, self._labels, self._merit = map(np.concatenate, (truths, labels, blocks))
        if self._known != 2:
            self._positive = None
        elif self._positive is None:
            first, second = np.bincount(self._truth, minlength=2)[:2]
            self._positive = int(second <= first)

    def _figures(self, rows: Array | slice) -> Figures:
        truth, labels = self._truth[rows], self._labels[rows]
        weight = np.ones(len(truth))
        if not len(self._classes):
            return NumberFigures(truth, weight, labels)
        block, classes = (labels, self._merit[rows]), len(self._classes)
        return ClassFigures(truth, weight, classes, self._positive, lambda: [block], self._probable)

    def _pooled_figures(self, rows: Array | slice = slice(None)) -> Figures:
        found = self._figures(rows)
        if isinstance(found, ClassFigures) and not self._probable and len(self._sizes) > 1:
            found.ranking = None  # versions' scores are on no one scale
        return found

    def figures_of_parts(self) -> list[Figures]:
        """Each version's figures. A metric means the same for all, whatever their classes."""
        return [self._figures(slice(*each)) for each in pairwise([0, *accumulate(self._sizes)])]

    def evaluation(self) -> Evaluation:
        flags = self._flags
        unsure = flags & segments.UNSURE > 0 if (flags & segments.FLAGS_UNSURE).any() else None
        answer = Answer(self._labels, flags & segments.AMBIGUOUS > 0, None, None, unsure=unsure)
        ordered = target_of(decode_algorithm(self._leader.algorithm)[0]) == "ordered_classes"
        ordered = ordered and self._known == len(decode_labels(self._leader.classes))
        judged = Judged(self._pooled_figures(), [answer])
        return describe(judged, self._classes, self._known, ordered, self.metric)

    def periods(self, starts: Sequence[float]) -> Iterator[tuple[int, dict[str, float]]]:
        """The rows and the metrics of each period, by the times of the answers."""
        period = np.searchsorted(starts[1:], self._times, "right").astype(np.uint16)
        order = np.argsort(period, kind="stable")
        for start, stop in pairwise([0, *np.cumsum(np.bincount(period, minlength=len(starts)))]):
            figures = self._pooled_figures(order[start:stop]) if stop > start else None
            names = ClassFigures.NAMES if len(self._classes) else NumberFigures.NAMES
            yield int(stop - start), figures.defined(names) if figures else {}


def _own_classes(part: Labelled) -> int:
    return int(part.records["scores"].shape[1])


def as_served(parts: Collection[Labelled]) -> list[Labelled]:
    """Each id once, with the last answer that a caller got. The newest version comes first.

    Versions with another type of label than that one's are left out.
    """
    served = [each for part in parts if len((each := part.served()).records)]
    served.sort(key=lambda part: -part.record.version)
    served = [part for part in served if answer_type(part.record) == answer_type(served[0].record)]
    if len(served) < 2:
        return served
    keys, times = (np.concatenate([p.records[field] for p in served]) for field in ("key", "time"))
    is_last = np.zeros(len(keys), bool)
    is_last[segments.latest_rows(keys, times)] = True
    chosen = np.split(is_last, np.cumsum([len(part.records) for part in served[:-1]]))
    return [part.where(rows) for part, rows in zip(served, chosen, strict=True) if rows.any()]
