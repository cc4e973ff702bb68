"""Gradients through steps with dense Jacobians, at sizes where forward mode alone could not serve."""

import pickle
from unittest import mock

import numpy
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import udiff
import udiff.numpy as np
import udiff.scipy.linalg as linalg
from benchmarks.growth import peak_bytes
from udiff.scipy.sparse.linalg import spsolve
from udiff.tangents import policy

N = 2500
_rng = numpy.random.default_rng(0)
X, DIRECTION, KERNEL = _rng.normal(size=(3, N))
BANDS = _rng.uniform(-1, 1, (5, N)) + numpy.array([0, 0, 6, 0, 0])[:, None]
SPARSE = scipy.sparse.dia_array((BANDS, [2, 1, 0, -1, -2]), (N, N)).tocsc()
MATRIX = _rng.normal(size=(50, 50)) + 20 * numpy.eye(50)


def square(x):
    return x.reshape(50, 50) + 20 * numpy.eye(50)


def smoothed(x, steps=30):
    for _ in range(steps):
        x = np.concatenate([x[:1], np.sin(x[:-2] + x[1:-1] - x[2:]), x[-1:]])
    return x


def normalised(x):
    for _ in range(300):
        x = np.cumsum(x[::-1]) / N + x
        x = x / np.linalg.norm(x)
    return x


STEPS = {
    "cumsum": np.cumsum,
    "cumprod": lambda x: np.cumprod(1 + x / 100),
    "fft": lambda x: np.abs(np.fft.fft(x)),
    "filter": lambda x: np.fft.irfft(np.fft.rfft(x) / numpy.arange(1, N // 2 + 2)),
    "convolve": lambda x: np.convolve(x, KERNEL, "same") / 50,
    "solve": lambda x: np.linalg.solve(square(x), MATRIX),
    "inv": lambda x: np.linalg.inv(square(x)),
    "cholesky": lambda x: np.linalg.cholesky(square(x) @ square(x).T),
    "qr": lambda x: np.linalg.qr(square(x))[0],
    "eigh": lambda x: np.linalg.eigh(square(x))[1] ** 2,
    "svd": lambda x: np.linalg.svd(square(x))[0] ** 2,
    "pinv": lambda x: np.linalg.pinv(x.reshape(100, 25)),
    "solve_triangular": lambda x: linalg.solve_triangular(square(x), MATRIX, trans="T"),
    "cho_solve": lambda x: linalg.cho_solve(linalg.cho_factor(square(x) @ square(x).T), MATRIX),
    "tridiagonal": lambda x: linalg.solve_banded((1, 1), BANDS[1:4] + x / 10, x),
    "banded": lambda x: linalg.solve_banded((2, 1), BANDS[1:] + 9 * numpy.eye(4)[1, :, None], x),
    "spsolve": lambda x: SPARSE @ np.sin(spsolve(SPARSE, x)),
    "scatter": lambda x: np.bincount(numpy.arange(N) % 7, np.cumsum(x) / 500),
    "stencils": smoothed,
    "numbers in a loop": normalised,
}


def loss_through(name):
    return lambda x: np.sum(np.sin(STEPS[name](x)))


def slope_of(f, x, direction):
    return udiff.jvp(f, (x,), (direction,))[1]


@pytest.mark.parametrize("name", STEPS)
def test_no_dense_tangent_is_made(name):
    f = loss_through(name)
    assert_allclose(udiff.grad(f)(X) @ DIRECTION, slope_of(f, X, DIRECTION), 1e-9)
    assert peak_bytes(udiff.grad(f), X) < 8 * N * N * (0.2 if name != "numbers in a loop" else 1)


@pytest.mark.parametrize("name", list(STEPS)[:-1])
def test_under_jit_and_at_second_order(name):
    f = loss_through(name)
    compiled = udiff.jit(udiff.grad(f))
    compiled(1.01 * X)
    expected = udiff.grad(f)(X)
    assert_allclose(compiled(X), expected, atol=1e-9 * abs(expected).max())
    assert compiled.stats.eager_runs == 0
    curvature = slope_of(lambda x: slope_of(f, x, KERNEL), X, DIRECTION)
    assert_allclose(udiff.hvp(f)(X, DIRECTION) @ KERNEL, curvature, 1e-8)


@pytest.mark.parametrize("name", ["cumsum", "eigh"])
def test_pickling(name):
    def f(x):
        y = np.cumsum(x) if name == "cumsum" else np.linalg.eigh(x.reshape(10, 20)[:, :10])[1]
        return np.sum(np.sin(pickle.loads(pickle.dumps(y))) - np.sin(y))

    assert_allclose(udiff.grad(f)(X[:200]), 0, atol=1e-11)


@pytest.mark.parametrize("name", ["cumsum", "filter", "convolve", "solve", "tridiagonal", "spsolve"])
def test_only_later_steps_move_at_the_outer_order(name):
    def f(x, rate):
        return np.sum(np.sin(rate * STEPS[name](x)))

    expected = udiff.grad(lambda rate: slope_of(lambda x: f(x, rate), X, DIRECTION))(0.5)
    assert_allclose(udiff.grad(lambda rate: udiff.grad(f)(X, rate) @ DIRECTION)(0.5), expected, 1e-9)


@pytest.mark.parametrize(
    ("constant", "use"),
    [
        (MATRIX, lambda a, x: np.linalg.solve(a, x.reshape(50, 50))),
        (MATRIX, lambda a, x: linalg.solve_triangular(a, x.reshape(50, 50))),
        (BANDS[1:4], lambda a, x: linalg.solve_banded((1, 1), a, x)),
        (KERNEL, np.convolve),
        (SPARSE, lambda a, x: a @ np.cumsum(x)),
        (numpy.arange(N)[::-1], lambda a, x: np.cumsum(x)[a]),
        (numpy.arange(N) % 7, lambda a, x: np.bincount(a, np.cumsum(x))),
        (X > 0, lambda a, x: np.where(a, np.cumsum(x), 0)),
    ],
)
@pytest.mark.parametrize("finish", [np.sum, lambda y: y.ravel()[:7]])
def test_later_writes_do_not_reach_steps_that_were_put_off(constant, use, finish):
    def f(x):
        scratch = constant.copy()
        y = use(scratch, x)
        (scratch.data if scipy.sparse.issparse(scratch) else scratch)[...] = 1
        return finish(y**2)

    expected = slope_of(lambda x: finish(use(constant, x) ** 2), X, DIRECTION)
    assert_allclose(udiff.jacobian(f)(X) @ DIRECTION, expected, 1e-9)


def test_a_gradient_that_outgrows_its_budget_tries_from_the_end_before_blocks():
    x, bins, calls = numpy.linspace(1, 2, 100_000), numpy.arange(100_000) // 2, []

    def f(x):
        calls.append(None)
        return np.sum(np.bincount(bins, x / np.mean(x)) ** 2)

    gradient = udiff.grad(f)(x)
    assert len(calls) == 2
    assert_allclose(gradient @ numpy.sqrt(x), slope_of(f, x, numpy.sqrt(x)), 1e-9)


def test_a_complex_result():
    def f(x):
        spectrum = np.fft.fft(x)
        return np.sum(spectrum.conj() * np.exp(1j * spectrum.imag / 50) * KERNEL)

    assert_allclose(udiff.jacobian(f)(X) @ DIRECTION, slope_of(f, X, DIRECTION), 1e-10)


@pytest.mark.parametrize("scale", [1e200, 1e-200])
@pytest.mark.parametrize("first", [True, False])
def test_slopes_that_leave_the_range_when_multiplied_from_the_end(scale, first):
    def f(x):
        y = np.cumsum(x * scale) if first else np.cumsum(x) * scale
        return np.sum(y / scale / scale)

    assert_allclose(udiff.grad(f)(X[:300]), numpy.arange(300, 0, -1) / scale)


def test_infinite_slopes_keep_their_order():
    x = numpy.append(0.0, numpy.ones(299))
    gradient = udiff.grad(lambda x: np.sum(np.sqrt(np.cumsum(x))))(x)
    assert gradient[0] == numpy.inf
    assert_allclose(gradient[1:], numpy.cumsum(0.5 / numpy.sqrt(numpy.arange(299, 0, -1)))[::-1])


@pytest.mark.parametrize("finish", [sum, np.array])
def test_loops_over_the_elements(finish):
    x, weights = X[:400], numpy.ones(400) if finish is sum else numpy.eye(400)
    jacobian = udiff.jacobian(lambda x: finish([y**2 for y in np.cumsum(x)]))(x)
    assert_allclose(jacobian, weights @ (2 * numpy.cumsum(x)[:, None] * numpy.tri(400)), atol=1e-9)


def test_many_sums_of_one_array():
    x, rates = X[:300], numpy.linspace(0, 1, 500)[:, None]

    def f(x):
        y = np.cumsum(x)
        return np.array([np.sum(np.sin(rate * y)) for rate in rates])

    assert_allclose(udiff.jacobian(f)(x), rates * numpy.cos(rates * numpy.cumsum(x)) @ numpy.tri(300), atol=1e-10)


def test_variables_read_a_gradient_and_then_a_jacobian():
    x = udiff.DiffArray(X[:300])
    x.var = udiff.Variable()
    y = np.sin(np.cumsum(x))
    jacobian = numpy.cos(numpy.cumsum(X[:300]))[:, None] * numpy.tri(300)
    assert_allclose(y.sum().diffs[x].value, jacobian.sum(0), atol=1e-12)
    assert_allclose(y.diffs[x].value, jacobian)
    assert_allclose((y @ y).diffs[x].value, 2 * y.value @ jacobian, atol=1e-12)


def test_a_long_loop_holds_a_bounded_number_of_steps():
    def f(x, steps):
        y = np.cumsum(x)
        for _ in range(steps):
            y = np.sin(y)
        return np.sum(y)

    x = X[:200]
    with mock.patch.object(policy, "DEFERRED_ELEMENTS", 50_000):
        assert peak_bytes(udiff.grad(f), x, 6000) < peak_bytes(udiff.grad(f), x, 3000) + 100_000
    assert_allclose(udiff.grad(f)(x, 6000) @ x, slope_of(lambda x: f(x, 6000), x, x), 1e-9)


def repeated_steps(x, matrices):
    y = np.cumsum(x)
    for matrix in matrices:
        y = np.tanh(matrix @ y)
    return np.sum(y)


def test_the_turns_of_a_loop_share_their_matrix():
    matrix = numpy.random.default_rng(1).normal(size=(400, 400)) / 20
    assert peak_bytes(udiff.grad(repeated_steps), X[:400], [matrix] * 100) < 10 * matrix.nbytes


def test_a_matrix_written_between_turns_is_not_shared():
    def f(x):
        matrix = numpy.random.default_rng(1).normal(size=(400, 400)) / 20

        def written_in_place():
            for row in range(5):
                matrix[row] *= -3
                yield matrix

        return repeated_steps(x, written_in_place())

    x = X[:400] / 20
    assert_allclose(udiff.grad(f)(x) @ DIRECTION[:400], udiff.jvp(f, (x,), (DIRECTION[:400],))[1], 1e-10)


def test_a_long_loop_holds_a_bounded_number_of_matrices():
    matrix, x = numpy.random.default_rng(1).normal(size=(400, 400)) / 20, X[:400]

    def f(x):
        return repeated_steps(x, (matrix + step / 1e5 for step in range(100)))

    with mock.patch.object(policy, "DEFERRED_ELEMENTS", matrix.size):
        assert peak_bytes(udiff.grad(f), x) < 25 * matrix.nbytes
        assert_allclose(udiff.grad(f)(x) @ x, udiff.jvp(f, (x,), (x,))[1], 1e-9)


def test_a_large_covariance_matrix():
    points = numpy.linspace(0, 10, 300)
    squared_distances = (points[:, None] - points) ** 2

    def f(p):
        covariance = p[0] * np.exp(-squared_distances / p[1]) + p[2] * numpy.eye(300)
        return np.sum(np.log(np.diag(np.linalg.cholesky(covariance)))) + np.linalg.slogdet(covariance)[1]

    p = numpy.array([1.0, 2.0, 0.5])
    assert_allclose(udiff.grad(f)(p), [slope_of(f, p, axis) for axis in numpy.eye(3)], 1e-7)

    # Both of those invert the same way, so compare with the formula too: f is 1.5 log det.
    kernel = numpy.exp(-squared_distances / p[1])
    inverse = numpy.linalg.inv(p[0] * kernel + p[2] * numpy.eye(300))
    changes = kernel, p[0] * kernel * squared_distances / p[1] ** 2, numpy.eye(300)
    assert_allclose(udiff.grad(f)(p), [1.5 * numpy.sum(inverse * change) for change in changes], 1e-10)
