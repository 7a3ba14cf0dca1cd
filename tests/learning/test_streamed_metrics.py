"""Figures from blocks of rows are those of the rows as a whole, in little memory."""

import tracemalloc

import numpy as np
import pytest

from separatrix_server.learning.metrics.figures import Block, ClassFigures, NumberFigures
from separatrix_server.learning.metrics.streamed_figures import (
    StreamedClassFigures,
    StreamedNumberFigures,
)
from separatrix_server.learning.metrics.uncertainty import interval


class Rows:
    def __init__(self, rows, classes, digits, weighted):
        random = np.random.default_rng(rows)
        self.rows, self.truth = rows, random.integers(classes, size=rows)
        odds = np.exp(random.normal(size=(rows, classes)) + np.eye(classes)[self.truth])
        self.scores = (odds / odds.sum(axis=1, keepdims=True)).round(digits)
        self.answers = self.scores.argmax(axis=1)
        self.weight = (
            random.random(rows) * (random.random(rows) > 0.1) if weighted else np.ones(rows)
        )

    def blocks(self, classes=None):
        for start in range(0, self.rows, 2000):
            at = slice(start, start + 2000)
            truth, scores = self.truth[at], self.scores[at]
            scores = scores if classes is None else scores[:, classes]
            yield Block(truth, self.weight[at], self.answers[at], 0 * truth, scores)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize(("classes", "positive"), [(2, 0), (4, None)])
def test_blocks_give_the_figures_of_the_whole(classes, positive, digits, weighted):
    rows = Rows(5001, classes, digits, weighted)
    answered = [(rows.answers, rows.scores)]
    whole = ClassFigures(rows.truth, rows.weight, classes, positive, lambda: answered, True)
    streamed = StreamedClassFigures(rows, classes, positive, True)
    values = whole.defined(whole.NAMES)
    assert streamed.defined(whole.NAMES) == pytest.approx(values, rel=1e-10)
    for name in values.keys() & {"auc", "pr_auc", "log_loss", "balanced_accuracy", "macro_f1"}:
        np.testing.assert_allclose(streamed.influence(name), whole.influence(name), atol=1e-14)
        assert interval(streamed, name) == pytest.approx(interval(whole, name), rel=1e-10)
    # Where a step of a curve falls on a row exactly, rounding chooses between it and the next.
    for ours, theirs in zip(streamed.ranking.curves(), whole.ranking.curves(), strict=True):
        np.testing.assert_allclose(ours[:2], theirs[:2], atol=1e-10 if weighted else 0.01)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_blocks_give_the_regression_figures_of_the_whole(unit):
    rows = Rows(5001, 2, 12, True)
    rows.truth, rows.answers = rows.truth * unit, rows.scores[:, 1] * unit
    rows.weight[:2000] = 0
    whole = NumberFigures(rows.truth, rows.weight, rows.answers)
    streamed = StreamedNumberFigures(rows)
    for name in whole.NAMES:
        ours, theirs = (
            [f.value(name), f.baseline(name), *interval(f, name)] for f in (streamed, whole)
        )
        np.testing.assert_allclose(ours, theirs, rtol=1e-10)


def test_a_row_takes_few_bytes():
    rows = Rows(300_000, 2, 12, False)
    tracemalloc.start()
    try:
        figures = StreamedClassFigures(rows, 2, 1, True)
        assert figures.defined(figures.NAMES) and interval(figures, "auc")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 30 * rows.rows
