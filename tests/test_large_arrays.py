"""The shortcuts for large arrays give what the plain paths give."""

import concurrent.futures
import threading
import tracemalloc
import warnings
import weakref

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import udiff
import udiff.numpy as np
from tests.harness import differences
from udiff import loops

RNG = numpy.random.default_rng(0)


def test_threads_give_numpys_values_and_one_warning():
    x = RNG.normal(size=(600, 1000))
    y, slope = udiff.jvp(lambda x: np.sin(3 * x) / (1 + x * x), (x,), (1.0,))
    assert_array_equal(y, numpy.sin(3 * x) / (1 + x * x))
    assert_allclose(slope, (3 * numpy.cos(3 * x) - 2 * x * y) / (1 + x * x), atol=1e-14)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        udiff.jvp(np.log, (x,), (1.0,))
    assert len(caught) == 1


@pytest.mark.parametrize("exponent", [3, 0.5, 2, -1, 1.5, -2.5])
def test_powers_by_threads_are_numpys(exponent):
    x = RNG.uniform(0.1, 2, loops.COSTLY + 1)
    y, slope = udiff.jvp(lambda x: np.tanh(x) ** exponent, (x,), (1.0,))
    assert_array_equal(y, numpy.tanh(x) ** exponent)
    assert_allclose(slope, exponent * numpy.tanh(x) ** (exponent - 1) / numpy.cosh(x) ** 2, rtol=1e-13)


def test_a_busy_pool_keeps_no_array_alive():
    release = threading.Event()
    busy = [loops._pool().submit(release.wait) for _ in range(loops.thread_count())]
    try:
        x = numpy.ones(loops.SHARED)
        assert (loops.shared(numpy.add, x, x) == 2).all()
        operand = weakref.ref(x)
        del x
        assert operand() is None
    finally:
        release.set()
        concurrent.futures.wait(busy)


def test_a_long_chain_in_tiles_keeps_its_care():
    x = RNG.uniform(1, 2, 500_001)
    x[-1] = 0

    def f(x):
        return np.where(x > 0, np.exp(np.sin(np.sqrt(x))) * x[0], 0) + np.tanh(np.exp(-x) * x) ** 2

    matrix = udiff.jacobian(f, sparse=True)(x)
    picked = [0, 1, 65_535, 65_536, 499_999, 500_000]
    assert_allclose(matrix[picked][:, picked].toarray(), udiff.jacobian(f)(x[picked]), rtol=1e-14)


@pytest.mark.parametrize("shift", [0, 1, -2, 5, 13])
@pytest.mark.parametrize("axis", [0, -1])
def test_roll(shift, axis):
    x = numpy.asfortranarray(RNG.normal(size=(5, 3)))
    y, change = udiff.jvp(lambda x: np.roll(x, shift, axis), (x,), (2 * x,))
    assert_array_equal(y, numpy.roll(x, shift, axis))
    assert_array_equal(change, 2 * y)


def test_a_factorisation_goes_with_its_matrix():
    gradient = udiff.grad(lambda p: np.linalg.slogdet(p * numpy.eye(500))[1])
    gradient(1.0)
    tracemalloc.start()
    assert_allclose(gradient(2.0), 250)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 1e6


@pytest.mark.parametrize(
    "view",
    [
        lambda u: u[1:, :-1],
        lambda u: u[::-2, 3::3].T,
        lambda u: u.diagonal(1),
        lambda u: np.broadcast_to(u[:, ::2], (2, 120, 55)),
        lambda u: np.lib.stride_tricks.sliding_window_view(u, 3, axis=1),
    ],
)
def test_gradient_through_slices_of_a_grid(view):
    def f(u, scale):
        return np.sum(np.sin(view(u))) + np.sum(3 * u[:, 1:] ** 2) * scale

    u, direction = RNG.normal(size=(2, 120, 110))
    gradient = udiff.grad(lambda scale, u: f(u, 2.0) + scale, (0, 1))(1.0, u)[1]
    assert_allclose(numpy.sum(gradient * direction), udiff.jvp(lambda u: f(u, 2.0), (u,), (direction,))[1])


def test_lasting_matrices_gather_no_references():
    a, b = numpy.eye(100), 2 * numpy.eye(100)
    gradient = udiff.grad(lambda y: np.sum(np.linalg.solve(a, y) + np.linalg.solve(b, y)))
    for _ in range(5):
        assert_allclose(gradient(numpy.ones(100)), 1.5)
    assert weakref.getweakrefcount(a) + weakref.getweakrefcount(b) <= 1


@pytest.mark.parametrize("dtype", [None, numpy.float32, complex])
def test_slopes_of_sin_and_cos_at_their_zeros(dtype):
    x = numpy.arange(300) * numpy.pi / 2
    for f, slope in ((np.sin, numpy.cos(x)), (np.cos, -numpy.sin(x))):
        change = udiff.jvp(lambda x, f=f: f(x, dtype=dtype), (x,), (1.0,))[1]
        assert_allclose(change, slope, rtol=1e-14, atol=1e-4 if dtype is numpy.float32 else 0)


@pytest.mark.parametrize("size", [10, 40, 300, 3000])
def test_ties_in_a_partition_stay_paired_with_argpartition(size):
    k, labels = size // 2, numpy.arange(size, dtype=float)
    for x in RNG.integers(4, size=(20, size)).astype(float):
        sources, places = udiff.jvp(lambda x: np.partition(x, k), (x,), (labels,))[1], numpy.argpartition(x, k)
        assert sources[k] == places[k]
        assert set(sources[:k]) == set(places[:k])


def test_results_in_reused_memory_stay_intact():
    x = RNG.normal(size=400_000)
    kept = [udiff.jvp(lambda x, k=k: k * x * x, (x,), (1.0,))[1][::2] for k in range(8)]
    for k, slope in enumerate(kept):
        assert_allclose(slope, 2 * k * x[::2])


def test_short_axes():
    def energy(np, r):
        d = r[:, None] - r
        return np.sum(np.exp(-np.sum(d * d, axis=-1)) * np.sum(np.cross(r, r[::-1]) / r[:, :1], 1))

    r = RNG.uniform(1, 2, (40, 3))
    value, gradient = udiff.value_and_grad(lambda r: energy(np, r))(r)
    assert value == energy(numpy, r)
    assert_allclose(gradient, differences(lambda r: energy(numpy, r))(r), atol=1e-8)


def test_gathered_rows_give_a_canonical_matrix():
    first, second = RNG.integers(30, size=(2, 5000))

    def f(np, x):
        a, b = x.reshape(-1, 3)[first], x.reshape(-1, 3)[second]
        return np.concatenate([(np.cross(a, b) / np.sum(a * b, 1, keepdims=True)).reshape(-1), x[:7], numpy.ones(2)])

    x = RNG.uniform(1, 2, 90)
    matrix = udiff.jacobian(lambda x: f(np, x), sparse=True)(x)
    assert all((numpy.diff(row) > 0).all() for row in numpy.split(matrix.indices, matrix.indptr))
    assert_allclose(matrix.toarray(), differences(lambda x: f(numpy, x))(x), atol=1e-9)


@pytest.mark.parametrize("noise", [1.0, 1e-4, -0.5])
def test_covariance_matrices(noise):
    t, y = numpy.linspace(0, 10, 130), RNG.normal(size=130)
    base = numpy.exp(-((t[:, None] - t) ** 2))

    def likelihood(np, p):
        k = p[0] * base + p[1] * numpy.eye(130)
        return y @ np.linalg.solve(k, y) + np.linalg.slogdet(k)[1]

    value, gradient = udiff.value_and_grad(lambda p: likelihood(np, p))([2.0, noise])
    inverse = numpy.linalg.inv(2 * base + noise * numpy.eye(130))
    slope = inverse - numpy.outer(inverse @ y, inverse @ y)
    assert_allclose(value, likelihood(numpy, [2.0, noise]), rtol=1e-10)
    assert_allclose(gradient, [numpy.sum(slope * base), numpy.trace(slope)], rtol=1e-6)


def test_a_networks_gradient_needs_no_tangent_for_its_layers():
    inputs, labels = RNG.normal(size=(300, 20)), RNG.integers(10, size=300)

    def loss(np, w, scratch):
        scratch[...] = inputs
        hidden = np.maximum(scratch @ w[:2000].reshape(20, 100) + w[2000:2100], 0)
        scratch[...] = 0  # must not reach a product that was put off
        logits = (w[2100:].reshape(10, 100) @ hidden.T).T
        top = np.max(logits, axis=1, keepdims=True)
        return np.mean(np.log(np.sum(np.exp(logits - top), axis=1)) + top[:, 0] - logits[numpy.arange(300), labels])

    w, direction = RNG.normal(size=(2, 3100)) / 5
    tracemalloc.start()
    gradient = udiff.grad(lambda w: loss(np, w, inputs.copy()))(w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert_allclose(gradient @ direction, udiff.jvp(lambda w: loss(np, w, inputs.copy()), (w,), (direction,))[1])


def test_a_dropped_nan_behind_a_large_product():
    matrix, x = RNG.normal(size=(400, 100)), RNG.normal(size=100)
    y = matrix @ x
    with numpy.errstate(invalid="ignore"):
        gradient = udiff.grad(lambda x: np.sum(np.where(y > 0, np.sqrt(matrix @ x), 0)))(x)
    assert_allclose(gradient, (0.5 / numpy.sqrt(y[y > 0])) @ matrix[y > 0])


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
@pytest.mark.parametrize("widths", [0, 1, 2, 3, 5, (0, 2), [(1, 0), (0, 3), (2, 2)], ((1,), (2,), (0,))])
@pytest.mark.parametrize("order", "CF")
def test_pad_gives_numpys_values_and_layout(mode, widths, order):
    x = numpy.arange(60, dtype="f4").reshape((3, 4, 5), order=order)
    expected = numpy.pad(x, widths, mode)
    value, change = udiff.jvp(lambda x: numpy.pad(x, widths, mode), (x,), (2 * x,))
    assert (value.dtype, value.strides) == (expected.dtype, expected.strides)
    numpy.testing.assert_array_equal([value, change], [expected, 2 * expected])
