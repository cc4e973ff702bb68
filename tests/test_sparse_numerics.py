"""Stencils, tables and bins on many points have sparse Jacobians, in memory linear in their size."""

import tracemalloc

import numpy
import pytest
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np

N = 200_000
RNG = numpy.random.default_rng(0)
X, DIRECTION, BINS = RNG.uniform(0, 1, N), RNG.uniform(-1, 1, N), RNG.integers(0, 100, N)
GRID = numpy.linspace(1, 2, N) ** 2

LINEAR = {
    "diff": (lambda x: np.diff(x, 2), 3),
    "gradient": (np.gradient, 2),
    "gradient on a grid": (lambda x: np.gradient(x, GRID, edge_order=2) / N, 3),
    "convolve": (lambda x: np.convolve([1, -2, 3], x, "same"), 3),
    "correlate": (lambda x: np.correlate(x, [1, -2, 3, 4]), 4),
    "correlate a kernel": (lambda x: np.correlate(x[:4], GRID, "same"), 4),
    "interp": (lambda x: np.interp(GRID * 0.9, GRID, x), 2),
    "bincount": (lambda x: np.bincount(BINS, x), 1),
    "histogram": (lambda x: np.histogram(GRID, 50, weights=x)[0], 1),
    "pad": (lambda x: np.pad(x.reshape(400, -1), 2, "reflect"), 1),
    "trapezoid": (lambda x: np.trapezoid(x, GRID), 1),
}


@pytest.mark.parametrize("name", LINEAR)
def test_linear_map(name):
    f, width = LINEAR[name]
    tracemalloc.start()
    jacobian = udiff.jacobian(f, sparse=True)(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * N
    assert jacobian.nnz < 1.1 * width * N
    assert_allclose(jacobian @ DIRECTION, numpy.ravel(f(DIRECTION)), atol=1e-10)
    assert_allclose(udiff.jvp(f, (X,), (DIRECTION,))[1], f(DIRECTION), atol=1e-10)


def test_running_median():
    windows = numpy.lib.stride_tricks.sliding_window_view
    jacobian = udiff.jacobian(lambda x: np.nanmedian(windows(x, 5), axis=1), sparse=True)(X)
    assert jacobian.nnz == N - 4
    assert_allclose(jacobian @ X, numpy.median(windows(X, 5), axis=1))


def test_second_order_of_a_long_convolution():
    def f(x):
        return np.sum(np.convolve(x, x[:50], "valid"))

    x, v = X[:2000], DIRECTION[:2000]
    curvature = udiff.jvp(lambda x: udiff.jvp(f, (x,), (v,))[1], (x,), (v,))[1]
    assert_allclose(curvature, 2 * f(v))
