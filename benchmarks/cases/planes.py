"""The perceptron and the linear SVM."""

from functools import partial

from sklearn.linear_model import Perceptron
from sklearn.svm import LinearSVC

from benchmarks.case import Case
from benchmarks.datasets import documents, fashion, overlapping, uci

_LETTER = "Letter 16,000 x 16", partial(uci, "letter")
_FASHION = "Fashion-MNIST 60,000 x 784", fashion
_SMALL_FASHION = "Fashion-MNIST 10,000 x 784", partial(fashion, 10_000)
_TALL = "Gaussian 400,000 x 40", partial(overlapping, 400_000, 40, 2)
_WIDE = "Gaussian 2,000 x 10,000", partial(overlapping, 2_000, 10_000, 4)
_SPARSE = "Documents 100,000 x 1,000,000", partial(documents, 100_000, 1_000_000, 5)

_PERCEPTRON = partial(Perceptron, n_jobs=-1)
_TEN_EPOCHS = partial(_PERCEPTRON, max_iter=10, tol=None)
_PRIMAL, _DUAL = partial(LinearSVC, dual=False), partial(LinearSVC, dual=True)

CASES = [
    *(Case("perceptron", *data, _TEN_EPOCHS, {"max_epochs": 10}) for data in (_LETTER, _FASHION)),
    *(
        Case("perceptron", *data, _PERCEPTRON)
        for data in (_LETTER, _FASHION, _TALL, _WIDE, _SPARSE)
    ),
    *(Case("linear_svm", *data, _PRIMAL) for data in (_LETTER, _SMALL_FASHION, _TALL)),
    *(Case("linear_svm", *data, _DUAL) for data in (_WIDE, _SPARSE)),
    Case("linear_svm", *_SPARSE, partial(_DUAL, loss="hinge"), {"loss": "hinge"}),
]
