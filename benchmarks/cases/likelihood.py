"""Logistic and ordinal regression, centroids, LDA, naive Bayes and least squares."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from sklearn.neighbors import NearestCentroid

from benchmarks.case import Case
from benchmarks.datasets import Split, documents, fashion, overlapping, uci

Data = tuple[str, Callable[[], Split]]


def _numeric(data: Split) -> Split:
    """The same rows, with a noisy linear function of them as the target."""
    rng = np.random.default_rng(0)
    plane = rng.normal(size=data.x.shape[1])
    y, test_y = (x @ plane + rng.normal(size=x.shape[0]) for x in (data.x, data.test_x))
    return data._replace(y=y, test_y=test_y)


def _graded(data: Split) -> Split:
    """That target, cut into five ordered classes."""
    data = _numeric(data)
    edges = np.quantile(data.y, [0.2, 0.4, 0.6, 0.8])
    return data._replace(y=np.digitize(data.y, edges), test_y=np.digitize(data.test_y, edges))


def _with_target(target: Callable[[Split], Split], data: Data) -> Data:
    return data[0], lambda: target(data[1]())


SPAMBASE: Data = "Spambase 3,677 x 57", partial(uci, "spambase")
LETTER: Data = "Letter 16,000 x 16, 26 classes", partial(uci, "letter")
FASHION_PART: Data = "Fashion 10,000 x 784", partial(fashion, 10_000)
FASHION: Data = "Fashion 60,000 x 784", fashion
TALL: Data = "tall 400,000 x 50", partial(overlapping, 400_000, 50, 2)
WIDE: Data = "wide 1,000 x 10,000", partial(overlapping, 1_000, 10_000, 2)
SPARSE: Data = "sparse 50,000 x 1,000,000", partial(documents, 50_000, 1_000_000, 2)
TOPICS: Data = "sparse 20,000 x 50,000, 20 classes", partial(documents, 20_000, 50_000, 20)


def _case(algorithm: str, data: Data, peer: Callable[[], Any], **params: Any) -> Case:
    return Case(algorithm, *data, peer, params)


def _logistic(solver: str, **options: Any) -> Callable[[], Any]:
    return partial(LogisticRegression, solver=solver, max_iter=10_000, **options)


_LSQR_LDA = partial(LinearDiscriminantAnalysis, solver="lsqr")

CASES = [
    _case("logistic", SPAMBASE, _logistic("newton-cholesky")),
    _case("logistic", LETTER, _logistic("newton-cholesky")),
    _case("logistic", FASHION_PART, _logistic("newton-cg")),
    _case("logistic", TALL, _logistic("lbfgs")),
    # At the default tolerance, the peer stops 0.5% above the optimum here.
    _case("logistic", WIDE, _logistic("newton-cg", tol=1e-5)),
    _case("logistic", SPARSE, _logistic("liblinear", dual=True)),
    _case("logistic", TOPICS, _logistic("newton-cg")),
    _case("logistic", SPARSE, _logistic("liblinear", l1_ratio=1), penalty="l1"),
    # scikit-learn has no ordinal model, so the peer is its softmax on the same classes.
    _case("ordinal_logistic", _with_target(_graded, SPAMBASE), _logistic("newton-cholesky")),
    *(_case("nearest_centroid", data, NearestCentroid) for data in (LETTER, FASHION, WIDE)),
    *(_case("lda", data, _LSQR_LDA) for data in (LETTER, FASHION, TALL)),
    _case("lda", WIDE, LinearDiscriminantAnalysis),
    *(_case("naive_bayes", data, GaussianNB) for data in (LETTER, TALL, WIDE)),
    *(
        _case("naive_bayes", data, MultinomialNB, distribution="multinomial")
        for data in (FASHION, SPARSE, TOPICS)
    ),
    _case("naive_bayes", SPARSE, BernoulliNB, distribution="bernoulli"),
    _case("linear_regression", _with_target(_numeric, TALL), LinearRegression),
    *(
        _case("linear_regression", _with_target(_numeric, data), Ridge, c=1)
        for data in (TALL, WIDE, SPARSE)
    ),
]
