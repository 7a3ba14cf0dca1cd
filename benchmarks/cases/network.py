"""The multi-layer perceptron. The peer needs scaled columns to be accurate, so both get them."""

from functools import partial

from sklearn.neural_network import MLPClassifier

from benchmarks.case import Case
from benchmarks.cases.trees import REAL
from benchmarks.datasets import Split, documents, standardised


def _scaled(name: str) -> Split:
    data = REAL[name]()
    return data if "Fashion" in name else standardised(data)


_peer = partial(MLPClassifier, random_state=0)

CASES = [
    *(Case("mlp", name, partial(_scaled, name), _peer) for name in REAL),
    Case("mlp", "sparse 2,000 x 2,000", partial(documents, 2_000, 2_000, 5), _peer),
]
