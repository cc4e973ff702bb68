"""Large problems stay sparse, in memory that is linear in their size."""

import tracemalloc

import numpy
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np
from tests.test_transforms import rosenbrock

N = 1_000_000


@pytest.fixture
def x():
    tracemalloc.start()
    yield numpy.random.default_rng(0).uniform(0.5, 1, N)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9


def test_gradient_of_a_million_terms(x):
    assert_allclose(udiff.grad(rosenbrock)(x), scipy.optimize.rosen_der(x), atol=1e-11)


def by_slices(u):
    out = np.zeros(N)
    out[1:-1] = u[:-2] - 2 * u[1:-1] ** 2 + u[2:]
    return out


def by_rolling(u):
    return (np.roll(u, 1) - 2 * u**2 + np.roll(u, -1)) * (numpy.arange(N) % (N - 1) > 0)


@pytest.mark.parametrize("stencil", [by_slices, by_rolling])
def test_stencil_on_a_million_points(x, stencil):
    expected = scipy.sparse.diags_array([1, -4 * x, 1], offsets=[-1, 0, 1], shape=(N, N), dtype=float).tocsr()
    jacobian = udiff.jacobian(stencil, sparse=True)(x)
    assert abs(jacobian[1:-1] - expected[1:-1]).max() < 1e-14
    assert not jacobian[[0, N - 1]].count_nonzero()


def test_a_sum_broadcast_back_stays_a_factor(x):
    def entropy(x):
        p = x / np.sum(x)
        return -np.sum(p * np.log(p))

    p = x / x.sum()
    assert_allclose(udiff.grad(entropy)(x), (numpy.sum(p * numpy.log(p)) - numpy.log(p)) / x.sum(), atol=1e-17)


def test_one_dense_row_and_one_dense_column(x):
    jacobian = udiff.jacobian(lambda x: np.concatenate([x[1:] * x[0], np.sum(x**2)[None]]), sparse=True)(x)
    assert jacobian.nnz == 3 * N - 2
    assert_allclose(jacobian @ x, [*(2 * x[1:] * x[0]), 2 * x @ x])
