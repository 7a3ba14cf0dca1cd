from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from separatrix_server.numerics.arrays import as_matrix
from separatrix_server.numerics.moments import column_statistics, group_moments
from tests.learning.synthetic import blobs

CONTAINERS = [np.array, sparse.csr_array]


@given(st.integers(0, 1000), st.integers(1, 29), st.sampled_from(CONTAINERS))
def test_merged_blocks_give_the_weighted_moments_of_the_whole(seed, cut, container):
    x, y = blobs(30, 3, 3, seed)
    x, y = np.c_[x * (x > 0), 1e9 + x[:, 0], np.full(30, 0.1)], y.astype(np.int32)
    weight = np.random.default_rng(seed).uniform(0.1, 3, 30)
    first, second = (
        group_moments(as_matrix(container(x[part])), weight[part], y[part], 3)
        for part in (slice(0, cut), slice(cut, 30))
    )
    moments = first.merge(second)
    for label in range(3):
        own, w = x[y == label], weight[y == label]
        mean = np.average(own, axis=0, weights=w)
        assert moments.counts[label] == pytest.approx(w.sum())
        np.testing.assert_allclose(moments.means[label], mean, rtol=1e-13)
        np.testing.assert_allclose(moments.squares[label], w @ (own - mean) ** 2, 1e-5, 1e-25)
    assert (moments.pooled().means[0, -1], moments.pooled().squares[0, -1]) == (0.1, 0)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("unit", [2.0**-700, 1.0, 2.0**700])
def test_statistics_agree_with_exact_fractions_at_any_magnitude(container, unit):
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 4)) * [1, 1, 1, 0] + [0, 0, 1e9, 0.1]
    x[:, 1] *= x[:, 1] > 0
    weight = random.uniform(0.1, 3, 40)
    x[0, 0], weight[0] = 1e9, 1e-20  # a first row that would be a poor origin
    x[1], weight[1] = -1e30, 0
    fill, gappy = np.full(4, 0.5), x * unit
    x[5, 0], gappy[5, 0] = 0.5, np.nan
    found = column_statistics(as_matrix(container(gappy)), weight, fill * unit)
    exact = np.vectorize(Fraction)
    share = exact(weight) / exact(weight).sum()
    mean = share @ exact(x)
    deviation = np.sqrt((share @ (exact(x) - mean) ** 2).astype(float))
    np.testing.assert_allclose(found.mean / unit, mean.astype(float), rtol=1e-14)
    np.testing.assert_allclose(found.deviation / unit, deviation, rtol=1e-14)
    np.testing.assert_array_equal(found.low / unit, x[weight > 0].min(axis=0))
    np.testing.assert_array_equal(found.high / unit, x[weight > 0].max(axis=0))
    np.testing.assert_allclose(found.nonzero, weight @ (x != 0) / weight.sum())


def test_statistics_of_many_blocks_are_those_of_the_whole():
    x = np.random.default_rng(0).normal(5, 2, (1000, 600))
    found = column_statistics(x)
    np.testing.assert_allclose(found[:4], [x.min(0), x.max(0), x.mean(0), x.std(0)], rtol=1e-13)
    assert (found.nonzero == 1).all()
