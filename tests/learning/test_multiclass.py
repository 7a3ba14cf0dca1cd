import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.datasets import load_iris

from separatrix_server.learning.contract import Parent, Report
from separatrix_server.learning.multiclass import inherited, planes_of, train_in_turns
from separatrix_server.numerics.threads import ThreadExecutor
from tests.learning.fits import fit, problem


def test_pairs_come_in_order_with_the_later_class_positive():
    task = problem([[0]] * 5, list("cabca"))
    planes = planes_of(task, "ovo")
    assert [plane.name for plane in planes] == ["a vs b", "a vs c", "b vs c"]
    rows = planes[1].rows(task.y)
    assert rows.tolist() == [0, 1, 3, 4]
    assert planes[1].signs(task.y[rows]).tolist() == [1, -1, 1, -1]


@pytest.mark.parametrize(("rule", "expected"), [("ovr", [-5, 0, 5]), ("ovo", [0, 5, 0])])
def test_a_parents_plane_moves_round_a_new_class(rule, expected):
    parent = Parent(None, np.array([0, 2]), 1)
    assert inherited(np.array([5]), parent, rule, 3).tolist() == expected


@dataclass
class Countdown:
    left: int

    @property
    def stop_reason(self):
        return None if self.left else "converged"

    def train(self):
        while self.left:
            self.left -= 1
            yield [Report(1, {})], 0.5


def test_only_so_many_trainers_are_open_at_once():
    trainers = [Countdown(6) for _ in range(7)]
    steps = train_in_turns(ThreadExecutor(), Countdown.train, trainers, trainers.copy, most_open=2)
    opened = [sum(0 < trainer.left < 6 for trainer in step.snapshot()) for step in steps]
    assert (len(opened), max(opened)) == (21, 2)
    assert all(trainer.stop_reason for trainer in trainers)


class DistantExecutor:
    """Runs every task twice, and sends its result through a pickle."""

    width = 3

    def map(self, task, items):
        for item in items:
            task(item)
            yield pickle.loads(pickle.dumps(task(item), protocol=5))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("perceptron", {"max_epochs": 3000}),
        ("perceptron", {"max_epochs": 3000, "kernel": "rbf", "gamma": 0.001}),
        ("linear_svm", {"loss": "hinge"}),
    ],
)
def test_the_executor_does_not_change_the_model(name, params):
    x, y = load_iris(return_X_y=True)
    here = fit(name, x, y, {"multiclass": "ovo", **params}).model
    there = fit(name, x, y, {"multiclass": "ovo", **params}, executor=DistantExecutor()).model
    np.testing.assert_equal(there.arrays, here.arrays)


@pytest.mark.parametrize(
    ("name", "params"), [("perceptron", {}), ("perceptron", {"form": "dual"}), ("linear_svm", {})]
)
def test_an_update_leaves_the_pairs_of_absent_classes_alone(name, params):
    x, y = load_iris(return_X_y=True)
    params = {"multiclass": "ovo", **params}
    first = fit(name, x, y, params).model
    parent = Parent(first, np.arange(3), 150)
    child = fit(name, [[6, 3, 4.5, 1.4]], [0], params, classes=[0, 1, 2], parent=parent).model
    changed = (child.arrays["weights"] != first.arrays["weights"]).any(axis=1)
    assert changed.tolist() == [True, True, False]
